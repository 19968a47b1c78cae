// Package translate turns the API's JSON shapes into protocol values and back. It opens no file or socket.
package translate

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"iggy-gateway/internal/iggy"
)

// namePrefix marks a path segment as a name even if the rest looks like a number.
const namePrefix = "name:"

// Identifier reads a path segment that has been percent-decoded. what names it in errors.
func Identifier(what, segment string) (iggy.Identifier, error) {
	name, forced := strings.CutPrefix(segment, namePrefix)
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
	if !allDigits(s) || len(s) > 1 && s[0] == '0' {
		return 0, false
	}
	number, err := strconv.ParseUint(s, 10, 32)
	return uint32(number), err == nil
}

func allDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// Segment returns the path segment that reaches a name.
func Segment(name string) string {
	if CheckNewName("", name) != nil {
		name = namePrefix + name
	}
	return url.PathEscape(name)
}

// CheckNewName refuses a name that could not be used in a path as it is typed.
func CheckNewName(field, name string) error {
	switch {
	case name == "" || len(name) > iggy.MaxName:
		return iggy.Invalid(iggy.InvalidName, field, "must be 1 to %d bytes long, and is %d", iggy.MaxName, len(name))
	case allDigits(name):
		return iggy.Invalid(iggy.InvalidName, field, "cannot be all digits, which a path would take for an id; add a letter")
	case name == "." || name == "..":
		return iggy.Invalid(iggy.InvalidName, field, "cannot be %q, which clients remove from paths", name)
	case strings.HasPrefix(name, namePrefix):
		return iggy.Invalid(iggy.InvalidName, field, "cannot start with %q, which has a meaning in paths", namePrefix)
	}
	return nil
}

// Rename returns the name to change to, or "" if the request keeps the present one, which another client may have chosen freely.
func Rename(field string, requested *string, present string) (string, error) {
	if requested == nil || *requested == present {
		return "", nil
	}
	if err := CheckNewName(field, *requested); err != nil {
		return "", err
	}
	return *requested, nil
}

// maxSafe is the largest integer that JavaScript holds exactly.
const maxSafe = 1<<53 - 1

// safe keeps a server's number within what every JSON reader can hold.
func safe(n uint64) int64 { return int64(min(n, maxSafe)) }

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
