package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// describeFlags has a line for each flag of each command, with its variable, its type and its default.
func describeFlags(parser *kong.Kong) (lines []string) {
	for _, command := range append(parser.Model.Children, parser.Model.Node) {
		for _, flag := range command.Flags {
			lines = append(lines, fmt.Sprintf("%s --%s %v %s default=%q enum=%q negatable=%t",
				command.Name, flag.Name, flag.Envs, flag.Target.Type(), flag.Default, flag.Enum, flag.Tag.Negatable != ""))
		}
	}
	return lines
}

// The file has the flags of the first release. Add one for a later release; never edit one.
func TestNoReleasedFlagIsWithdrawnOrChanged(t *testing.T) {
	released, err := os.ReadFile("testdata/flags-v1.txt")
	require.NoError(t, err)
	require.NotEmpty(t, released)
	flags := describeFlags(newParser())
	for line := range strings.Lines(string(released)) {
		assert.Contains(t, flags, strings.TrimSpace(line))
	}
}
