// Package translate turns the API's JSON shapes into protocol values and back. It opens no file or socket.
package translate

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"iggy-gateway/internal/iggy"
)

// Identifier reads a path segment that has been percent-decoded. what names it in errors.
func Identifier(what, segment string) (iggy.Identifier, error) {
	name, forced := strings.CutPrefix(segment, iggy.NamePrefix)
	if number, ok := canonicalNumber(segment); ok && !forced {
		return iggy.Number(number), nil
	}
	id, err := iggy.Name(name)
	if bad, ok := errors.AsType[*iggy.Error](err); ok {
		return id, &iggy.Error{
			Code: iggy.InvalidIdentifier, Detail: "The " + what + " in the path is not an id or a name. " + bad.Detail,
			Fields: []iggy.FieldError{{Field: what, Message: "must be a number or 1 to 255 bytes of UTF-8"}},
		}
	}
	return id, nil
}

// Number reads a path segment that can only be a number.
func Number(what, segment string) (uint32, error) {
	number, ok := canonicalNumber(segment)
	if !ok {
		return 0, iggy.Invalid(iggy.InvalidIdentifier, what, "must be a whole number from 0 to 4294967295")
	}
	return number, nil
}

// QueueName reads the path segment of a queue, which has no number.
func QueueName(segment string) (string, error) {
	id, err := Identifier("queue", segment)
	if name, isName := id.Name(); isName || err != nil {
		return name, err
	}
	return segment, nil
}

func canonicalNumber(s string) (uint32, bool) {
	if !iggy.AllDigits(s) || len(s) > 1 && s[0] == '0' {
		return 0, false
	}
	number, err := strconv.ParseUint(s, 10, 32)
	return uint32(number), err == nil
}

// Segment returns the path segment that reaches a name.
func Segment(name string) string {
	if iggy.CheckNewName("", name) != nil {
		name = iggy.NamePrefix + name
	}
	return url.PathEscape(name)
}

// SegmentOf returns the path segment that reaches an id or a name.
func SegmentOf(id iggy.Identifier) string {
	if name, isName := id.Name(); isName {
		return Segment(name)
	}
	return id.Text()
}

// safe keeps a server's number within what every JSON reader can hold.
func safe(n uint64) int64 { return int64(min(n, iggy.MaxSafe)) }

func mapped[A, B any](items []A, convert func(*A) B) []B {
	out := make([]B, len(items))
	for i := range items {
		out[i] = convert(&items[i])
	}
	return out
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
