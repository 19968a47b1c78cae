package auth

import (
	"bytes"
	"slices"

	"iggy-gateway/internal/iggy"
)

// HasSameScope reports whether two Principals are the same person, and narrow their logins in the same way.
// An identity's claims may differ, since each of its tokens has an expiry and an id of its own.
func (p *Principal) HasSameScope(other *Principal) bool {
	switch {
	case p.Subject() != other.Subject():
		return false
	case p.Identity != nil && other.Identity != nil:
		return slices.EqualFunc(p.Identity.Grants, other.Identity.Grants, coverTheSame)
	case p.Scope != nil && other.Scope != nil:
		return coverTheSame(*p.Scope, *other.Scope)
	default:
		return p.isUnscoped() && other.isUnscoped()
	}
}

func (p *Principal) isUnscoped() bool { return p.Scope == nil && p.Identity == nil && p.SQS == nil }

// coverTheSame leaves the claims out, which are part of a scoped token's Subject.
func coverTheSame(a, b Scope) bool {
	sameHeader := func(x, y iggy.Field) bool { return x.Key == y.Key && x.Kind == y.Kind && bytes.Equal(x.Value, y.Value) }
	return a.Stream == b.Stream && a.Group == b.Group && a.Queue == b.Queue && a.Actions == b.Actions && a.Where == b.Where &&
		slices.Equal(slices.Sorted(slices.Values(a.Topics)), slices.Sorted(slices.Values(b.Topics))) &&
		slices.EqualFunc(a.Headers, b.Headers, sameHeader)
}
