// Package spell finds the name that was meant by a wrong one.
package spell

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest names the known word that was probably meant by a wrong one, if there is one, and then all of them.
func Suggest(wrong string, known []string) string {
	if len(known) == 0 {
		return "There are none here"
	}
	choices := "The choices are " + strings.Join(known, ", ")
	meant, found := NearMiss(wrong, known)
	if !found && len(wrong) > 2 {
		meant, found = firstThatContains(known, strings.ToLower(wrong))
	}
	if !found {
		return choices
	}
	return fmt.Sprintf("Did you mean %s? %s", meant, choices)
}

func firstThatContains(words []string, part string) (string, bool) {
	i := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, part) })
	if i < 0 {
		return "", false
	}
	return words[i], true
}

// NearMiss returns the known word of which wrong is a misspelling or the first part.
func NearMiss(wrong string, known []string) (meant string, found bool) {
	const longestCompared = 64
	typed, fewest := bareLetters(wrong[:min(len(wrong), longestCompared)]), 0
	for _, word := range known {
		slips, near := slipsBetween(typed, word)
		if near && (!found || slips < fewest) {
			meant, found, fewest = word, true, slips
		}
	}
	return meant, found
}

// slipsBetween counts the letters in which typed differs from a word, and reports whether they are few enough for a typo.
func slipsBetween(typed, word string) (slips int, near bool) {
	const longWord = 7
	letters := bareLetters(word)
	slips = levenshtein.ComputeDistance(typed, letters)
	firstPart, _, _ := strings.Cut(word, "_")
	swapped := slips == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(typed))), slices.Sorted(slices.Values([]byte(letters))))
	return slips, slips <= 1 || swapped || slips == 2 && len(letters) >= longWord || typed == firstPart
}

// bareLetters makes partitionId, partition-id and PARTITION_ID alike.
func bareLetters(name string) string { return separators.Replace(strings.ToLower(name)) }

var separators = strings.NewReplacer("_", "", "-", "", " ", "")
