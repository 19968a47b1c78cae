package filter

import (
	"slices"

	"cel.dev/cel-go/common/types"

	"iggy-gateway/internal/iggy"
)

// Claims is a JSON object that says who a caller is. Empty is none.
type Claims string

// A Filter lets through the messages for which all of its expressions are true, and which one of its permits allows
// if it has any. A nil one lets all through. It is for one goroutine.
type Filter struct {
	expressions []*Expression
	permits     []Permit
	costly      bool
	subject     subject
	// general is the rule of the expressions alone, and byTopic adds the permits to it.
	general rule
	byTopic map[string]*rule
}

// New returns the Filter of those expressions that are not nil, or nil if there are none.
func New(claims Claims, expressions ...*Expression) *Filter {
	var f *Filter
	for _, e := range expressions {
		if e == nil {
			continue
		}
		if f == nil {
			f = &Filter{subject: subject{claims: claims}}
		}
		f.expressions = append(f.expressions, e)
		f.costly = f.costly || e.costly
		f.general.keys = fewerKeys(f.general.keys, f.subject.keysOf(e.root))
	}
	return f
}

// Keys returns headers of which every message of a topic that matches has at least one, or nil if none are known.
func (f *Filter) Keys(topic string) []Key {
	if f == nil {
		return nil
	}
	return f.ruleFor(topic).keys
}

// Costly reports whether one message can take long.
func (f *Filter) Costly() bool { return f != nil && f.costly }

// Match reports whether a message gets through. One for which an expression fails does not.
func (f *Filter) Match(topic string, partition uint32, m *iggy.Message) bool {
	if f == nil {
		return true
	}
	rule := f.ruleFor(topic)
	if rule.keys != nil && !slices.ContainsFunc(rule.keys, func(key Key) bool { return key.in(m) }) {
		return false
	}
	if f.costly {
		costlyLane <- struct{}{}
		defer func() { <-costlyLane }()
	}
	f.subject.set(topic, partition, m)
	defer f.subject.forget()
	if !f.holds(rule) {
		return false
	}
	// The payload was read on trust, so that the many messages that do not match need no validating. That loses
	// none: where a failed operand leaves a condition true, as in `failure || true`, so does any value in its place.
	if f.subject.distrustPayload() {
		return f.holds(rule)
	}
	return true
}

func (f *Filter) holds(r *rule) bool {
	for _, e := range f.expressions {
		if !f.meets(e) {
			return false
		}
	}
	return !r.restricted || slices.ContainsFunc(r.anyOf, f.meets)
}

func (f *Filter) meets(e *Expression) bool {
	result, _, err := e.program.Eval(&f.subject)
	return err == nil && result == types.True
}
