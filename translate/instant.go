package translate

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Instant is Unix microseconds. Input may also be an RFC 3339 time, or a Unix time in another unit.
type Instant uint64

var errInstant = errors.New(`must be an RFC 3339 time such as "2026-01-31T09:00:00Z", or a Unix time in seconds, milliseconds, microseconds or nanoseconds`)

// unixMicros reads a Unix time whose unit is told by its size. That is unambiguous from 1973 to the year 5138.
func unixMicros[T uint64 | float64](n T) T {
	switch {
	case n < 1e11:
		return n * 1e6
	case n < 1e14:
		return n * 1e3
	case n < 1e17:
		return n
	default:
		return n / 1e3
	}
}

// ParseInstant reads the text of an Instant.
func ParseInstant(text string) (Instant, error) {
	if n, err := strconv.ParseUint(text, 10, 63); err == nil {
		return Instant(unixMicros(n)), nil
	}
	// Python's time.time() has a fraction, and some JSON encoders write large numbers with an exponent.
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n < math.MaxInt64 {
		return Instant(math.Round(unixMicros(n))), nil
	}
	// The plus sign of a time zone arrives as a space unless the query was escaped.
	t, err := time.Parse(time.RFC3339Nano, strings.ReplaceAll(text, " ", "+"))
	if err != nil {
		return 0, errInstant
	}
	return Instant(max(t.UnixMicro(), 0)), nil
}

// UnmarshalJSONFrom takes a string or a number.
func (i *Instant) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	text, err := scalarText(in, errInstant)
	if err == nil {
		*i, err = ParseInstant(text)
	}
	return err
}
