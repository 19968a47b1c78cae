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
	Stream, Topic string
	// Consume covers this group and this queue, and none if one is empty.
	Group, Queue string
	Actions      Action
}

// A Target is a topic, and for Consume one of its groups or queues.
type Target struct {
	iggy.GroupRef
	// Queue, if set, stands in place of the group.
	Queue string
}

// CheckExpiry fails once the Principal has expired.
func (p *Principal) CheckExpiry(now time.Time) error {
	if !p.Expires.IsZero() && !now.Before(p.Expires) {
		return iggy.Errorf(iggy.TokenExpired, "The token expired at %s.", p.Expires.UTC().Format(time.RFC3339))
	}
	return nil
}

// Allows fails unless the Principal may take one action on a target.
func (p *Principal) Allows(action Action, target Target) error {
	s := p.Scope
	switch {
	case s == nil:
		return nil
	case action == Administer:
		return iggy.Errorf(iggy.OutOfScope, "A scoped token cannot do this. Use Iggy credentials.")
	case s.Actions&action == 0:
		return iggy.Errorf(iggy.OutOfScope, "The token's scope lacks the action %s. Mint one that has it.", ActionNames[bits.TrailingZeros8(uint8(action))])
	case !s.covers(action, target):
		return iggy.Errorf(iggy.OutOfScope, "The token's scope is another stream, topic, group or queue. Scope goes by name, so use names, not ids.")
	}
	return nil
}

func (s *Scope) covers(action Action, target Target) bool {
	is := func(name string, id iggy.Identifier) bool {
		given, byName := id.Name()
		return byName && name == given
	}
	switch {
	case !is(s.Stream, target.Stream), s.Topic != "" && !is(s.Topic, target.Topic):
		return false
	case action != Consume:
		return true
	case target.Queue != "":
		return s.Queue == target.Queue
	default:
		return is(s.Group, target.Group)
	}
}
