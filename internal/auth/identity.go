package auth

import (
	"sync/atomic"

	"iggy-gateway/internal/filter"
	"iggy-gateway/internal/iggy"
)

// An Identity is a caller who has no Iggy credential, and for whom the operator lets an account act.
type Identity struct {
	Issuer, Subject string
	Claims          filter.Claims
	// Grants are those that apply to this caller. It may do what any of them allows.
	Grants []Scope
	// Withdrawn, if set, turns true when the rules that gave the Grants have changed.
	Withdrawn *atomic.Bool
}

// grantFor returns the first grant that allows an action, or nil.
func (i *Identity) grantFor(action Action, target Target) *Scope {
	for n := range i.Grants {
		if grant := &i.Grants[n]; grant.Actions&action != 0 && grant.covers(action, target) {
			return grant
		}
	}
	return nil
}

func (i *Identity) allows(action Action, target Target) error {
	switch {
	case action == Administer:
		return iggy.Errorf(iggy.OutOfScope, "No grant can allow this. Use Iggy credentials.")
	case i.grantFor(action, target) == nil:
		return iggy.Errorf(iggy.OutOfScope,
			"No grant that matches the token's claims has the action %s here. Grants go by name, so use names, not ids.", action.name())
	}
	return nil
}

func (i *Identity) filter(stream iggy.Identifier, asked *filter.Expression) (*filter.Filter, error) {
	var permits []filter.Permit
	for _, grant := range i.Grants {
		if grant.Actions&Read == 0 || !is(grant.Stream, stream) {
			continue
		}
		where, err := grant.condition()
		if err != nil {
			return nil, err
		}
		if where == nil && len(grant.Topics) == 0 {
			return filter.New(i.Claims, asked), nil
		}
		permits = append(permits, filter.Permit{Topics: grant.Topics, Where: where})
	}
	return filter.Permitted(i.Claims, permits, asked), nil
}

// CheckStanding fails once the grants may no longer be those that the caller would get. The Identity may be nil.
func (i *Identity) CheckStanding() error {
	if i != nil && i.Withdrawn != nil && i.Withdrawn.Load() {
		return iggy.Errorf(iggy.ShuttingDown, "The gateway's grants have changed. Connect again to go on from here.")
	}
	return nil
}
