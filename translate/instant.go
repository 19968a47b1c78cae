package translate

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Instant is Unix microseconds. Input may also be an RFC 3339 time, a Unix time in another unit, or a time ago.
type Instant uint64

var errInstant = errors.New(`must be an RFC 3339 time such as "2026-01-31T09:00:00Z", a Unix time in seconds, milliseconds, microseconds or nanoseconds, or a time ago such as "-10m"`)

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
	if ago, relative := strings.CutPrefix(text, "-"); relative {
		return instantBefore(time.Now(), ago)
	}
	// The plus sign of a time zone arrives as a space unless the query was escaped.
	t, err := time.Parse(time.RFC3339Nano, strings.ReplaceAll(text, " ", "+"))
	if err != nil {
		return 0, errInstant
	}
	return Instant(max(t.UnixMicro(), 0)), nil
}

// instantBefore insists on a unit, since -1 could as well be a Unix time.
func instantBefore(now time.Time, ago string) (Instant, error) {
	duration, err := ParseDuration(ago)
	if err != nil || duration == Never || !strings.ContainsAny(ago, "smhd") {
		return 0, errInstant
	}
	micros := uint64(now.UnixMicro())
	return Instant(micros - min(uint64(duration), micros)), nil
}

// UnmarshalJSONFrom takes a string or a number.
func (i *Instant) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	text, err := scalarText(in, errInstant)
	if err == nil {
		*i, err = ParseInstant(text)
	}
	return err
}
