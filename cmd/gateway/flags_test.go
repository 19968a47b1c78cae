package main

import (
	"fmt"
	"os"
	"path/filepath"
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

// Each file has the flags that one release brought. Add one for a later release; never edit one.
func TestNoReleasedFlagIsWithdrawnOrChanged(t *testing.T) {
	paths, err := filepath.Glob("testdata/flags-v*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	flags := describeFlags(newParser())
	for _, path := range paths {
		released, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotEmpty(t, released)
		for line := range strings.Lines(string(released)) {
			assert.Contains(t, flags, strings.TrimSpace(line), path)
		}
	}
}
