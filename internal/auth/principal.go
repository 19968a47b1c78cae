// Package auth turns a credential into a principal: which Iggy login acts for a caller, what it may do, and until when.
package auth

import (
	"math/bits"
	"time"

	"iggy-gateway/internal/iggy"
)

// Action is a set of things that a principal may do.
type Action uint8

// The actions. A scoped token stores their values.
const (
	Read Action = 1 << iota
	Send
	Consume

	// Administer is everything else, which no Scope allows.
	Administer Action = 0
)

// ActionNames is in the order of the actions' bits.
var ActionNames = []string{"read", "send", "consume"}

// A Principal is a caller. Iggy decides what its login may do, and its Scope can only narrow that.
type Principal struct {
	Login iggy.Credential
	// Scope is nil for a caller who gave the login itself.
	Scope *Scope
	// Expires is zero for never.
	Expires time.Time
}

// A Scope is what a scoped token covers.
type Scope struct {
	// An empty Topic is every topic of the stream.
	Stream, Topic, Group string
	Actions              Action
}

// CheckExpiry fails once the Principal has expired.
func (p *Principal) CheckExpiry(now time.Time) error {
	if !p.Expires.IsZero() && !now.Before(p.Expires) {
		return iggy.Errorf(iggy.TokenExpired, "The token expired at %s.", p.Expires.UTC().Format(time.RFC3339))
	}
	return nil
}

// Allows fails unless the Principal may take one action on a topic, or on a group of it.
func (p *Principal) Allows(action Action, ref iggy.GroupRef) error {
	covers := func(name string, id iggy.Identifier) bool {
		given, _ := id.Name()
		return name == "" || name == given
	}
	s := p.Scope
	switch {
	case s == nil:
		return nil
	case action == Administer:
		return iggy.Errorf(iggy.OutOfScope, "A scoped token cannot do this. Use Iggy credentials.")
	case s.Actions&action == 0:
		return iggy.Errorf(iggy.OutOfScope, "The token's scope lacks the action %s. Mint one that has it.", ActionNames[bits.TrailingZeros8(uint8(action))])
	case !covers(s.Stream, ref.Stream) || !covers(s.Topic, ref.Topic) || action == Consume && !covers(s.Group, ref.Group):
		return iggy.Errorf(iggy.OutOfScope, "The token's scope is another stream, topic or group. Scope goes by name, so use names, not ids.")
	}
	return nil
}
