package translate

import (
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
)

func TestIdentifiers(t *testing.T) {
	for segment, want := range map[string]string{
		"0": "0", "4294967295": "4294967295", "4294967296": `"4294967296"`, "007": `"007"`, "+7": `"+7"`,
		"name:2024": `"2024"`, "name:name:x": `"name:x"`, "a b": `"a b"`,
	} {
		id, err := Identifier("topic", segment)
		require.NoError(t, err)
		require.Equal(t, want, id.String())
	}
	require.Equal(t, []string{"name:2024", "name:..", "a%2Fb"}, []string{Segment("2024"), Segment(".."), Segment("a/b")})
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{
		"30": "30s", "0.25": "250ms", "90m": "1h30m", "7d": "7d", "1.5h": "1h30m", "1d1us": "1d1us", "0": "0s", "never": "never",
	} {
		d, err := ParseDuration(text)
		require.NoError(t, err, text)
		require.Equal(t, want, d.String())
	}
	for _, text := range []string{"", "-1", "5 s", "s", "1w", "NaN", "Inf", "1e30", "999999999d", "5s5"} {
		_, err := ParseDuration(text)
		require.Error(t, err, text)
	}
}

func TestEveryCodeHasAStatusAndIsInTheManual(t *testing.T) {
	source, err := os.ReadFile("../internal/iggy/code.go")
	require.NoError(t, err)
	manual, err := os.ReadFile("../docs/api.md")
	require.NoError(t, err)
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllSubmatch(source, -1)
	require.Len(t, Statuses, len(codes))
	for _, code := range codes {
		status := strconv.Itoa(Statuses[iggy.Code(code[1])])
		require.True(t, regexp.MustCompile(`(?m)^\| `+status+" .*`"+string(code[1])+"`").Match(manual), "%s is not listed under %s", code[1], status)
	}
}
