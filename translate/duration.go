package translate

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"iggy-gateway/internal/iggy"
)

// Duration is microseconds, or Never. In JSON it is a string such as "90s", "7d" or "never"; input may be a number of seconds.
type Duration uint64

// Never is the endless Duration.
const Never = Duration(iggy.Unlimited)

var (
	durationUnits = []struct {
		name string
		size Duration
	}{{"d", 86400e6}, {"h", 3600e6}, {"m", 60e6}, {"s", 1e6}, {"ms", 1e3}, {"us", 1}}
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?)(ms|us|d|h|m|s)`)

	errDuration = errors.New(`must be a duration such as "500ms", "30s", "1h30m", "7d" or "never", or a number of seconds`)
)

// ParseDuration reads the text of a Duration.
func ParseDuration(text string) (Duration, error) {
	if text == "never" {
		return Never, nil
	}
	micros, err := strconv.ParseFloat(text, 64)
	micros *= 1e6
	if err != nil {
		micros = 0
		for rest := text; rest != "" || text == ""; {
			part := durationPart.FindStringSubmatch(rest)
			if part == nil {
				return 0, errDuration
			}
			amount, _ := strconv.ParseFloat(part[1], 64) // the pattern admits only numbers, and one too large is caught below
			for _, unit := range durationUnits {
				if unit.name == part[2] {
					micros += amount * float64(unit.size)
				}
			}
			rest = rest[len(part[0]):]
		}
	}
	if !(micros >= 0 && micros <= maxSafe) {
		return 0, errDuration
	}
	return Duration(math.Round(micros)), nil
}

func (d Duration) String() string {
	switch {
	case d > maxSafe: // more than 285 years
		return "never"
	case d == 0:
		return "0s"
	}
	var text strings.Builder
	for _, unit := range durationUnits {
		if d >= unit.size {
			text.WriteString(strconv.FormatUint(uint64(d/unit.size), 10) + unit.name)
			d %= unit.size
		}
	}
	return text.String()
}

// MarshalText writes the form that ParseDuration reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSONFrom takes a string or a number.
func (d *Duration) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	text, err := scalarText(in, errDuration)
	if err == nil {
		*d, err = ParseDuration(text)
	}
	return err
}

// scalarText returns a string's content or a number's digits. For any other value it returns wrong.
func scalarText(in *jsontext.Decoder, wrong error) (string, error) {
	value, err := in.ReadValue()
	switch {
	case err != nil:
		return "", err
	case value.Kind() == '0':
		return string(value), nil
	case value.Kind() == '"':
		text, err := jsontext.AppendUnquote(nil, value)
		return string(text), err
	}
	return "", wrong
}

// within returns an optional duration, or its default, once it is known to lie in a range.
func within(field string, d *Duration, otherwise, least, most time.Duration) (time.Duration, error) {
	if d == nil {
		return min(otherwise, most), nil
	}
	if *d < Duration(least.Microseconds()) || *d > Duration(most.Microseconds()) {
		return 0, iggy.Invalid(iggy.InvalidField, field, "must be from %s to %s", Duration(least.Microseconds()), Duration(most.Microseconds()))
	}
	return time.Duration(*d) * time.Microsecond, nil
}
