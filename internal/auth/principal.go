// Package auth turns a credential into a principal: which Iggy login acts for a caller, what it may do, and until when.
package auth

import (
	"crypto/sha256"
	"encoding/hex"
	"math/bits"
	"slices"
	"time"

	"iggy-gateway/internal/filter"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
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
	Stream string
	// With no Topics it covers every topic of the stream.
	Topics []string
	// Consume covers this group and this queue, and none if one is empty.
	Group, Queue string
	Actions      Action

	// Claims is what the minter says of the bearer.
	Claims filter.Claims
	// Where, if set, is an expression that every message which the bearer reads has to meet.
	Where string
	// Headers are set on every message that the bearer sends.
	Headers []iggy.Field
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
	case !is(s.Stream, target.Stream), len(s.Topics) > 0 && !slices.ContainsFunc(s.Topics, func(name string) bool { return is(name, target.Topic) }):
		return false
	case action != Consume:
		return true
	case target.Queue != "":
		return s.Queue == target.Queue
	default:
		return is(s.Group, target.Group)
	}
}

// Claims returns those of the Principal's scope, if it has one.
func (p *Principal) Claims() filter.Claims {
	if p.Scope == nil {
		return ""
	}
	return p.Scope.Claims
}

// Filter returns what the Principal may read of the messages that an expression picks. That may be nil, for all.
func (p *Principal) Filter(asked *filter.Expression) (*filter.Filter, error) {
	if p.Scope == nil || p.Scope.Where == "" {
		return filter.New(p.Claims(), asked), nil
	}
	granted, err := filter.Compile(p.Scope.Where)
	if err != nil {
		return nil, iggy.Errorf(iggy.InvalidToken, "The token has a filter that this gateway cannot use. Mint a new one.").Because(err)
	}
	return filter.New(p.Claims(), granted, asked), nil
}

// Stamp gives messages the headers of the Principal's scope, in place of their own with those keys.
func (p *Principal) Stamp(messages []iggy.Message) error {
	if p.Scope == nil || len(p.Scope.Headers) == 0 {
		return nil
	}
	for i := range messages {
		m := &messages[i]
		if len(m.RawHeaders) > 0 {
			return iggy.Errorf(iggy.OutOfScope, "The token sets headers on what it sends, so it cannot send raw_headers. Use headers.")
		}
		stamped := slices.Clone(p.Scope.Headers) // messages may share their slices
		for _, own := range m.Headers {
			overrides := func(granted iggy.Field) bool { return own.Key == granted.Key || own.Continues(granted) }
			if !slices.ContainsFunc(p.Scope.Headers, overrides) {
				stamped = append(stamped, own)
			}
		}
		m.Headers = stamped
	}
	return nil
}

// Voice is the same for Principals of one user that may stand in for each other as senders.
func (p *Principal) Voice() string {
	if p.Scope == nil || p.Scope.Claims == "" && len(p.Scope.Headers) == 0 {
		return ""
	}
	digest := sha256.Sum256(appendHeaders(pack.AppendStrings(nil, string(p.Scope.Claims)), p.Scope.Headers))
	return hex.EncodeToString(digest[:16])
}
