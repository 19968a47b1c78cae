package translate

import (
	"slices"
	"strings"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/seal"
)

const (
	// ScopedPrefix starts every scoped token. No personal access token has an underscore.
	ScopedPrefix = "igt_"
	tokenVersion = 1
	tokenPurpose = "token v1"

	defaultTokenLife = 10 * time.Minute
	longestTokenLife = 30 * 24 * time.Hour
)

// Action is a set of things that a scoped token may do.
type Action uint8

// The actions, in the order of actionNames.
const (
	ActionRead Action = 1 << iota
	ActionSend
	ActionConsume
)

var actionNames = []string{"read", "send", "consume"}

// A Grant is what a scoped token holds.
type Grant struct {
	Credential iggy.Credential
	// An empty Topic is every topic of the stream.
	Stream, Topic, Group string
	Actions              Action
	// Expires is zero for never.
	Expires time.Time
}

// CreateTokenRequest describes a scoped token.
type CreateTokenRequest struct {
	// The stream's name.
	Stream string `json:"stream" validate:"required" example:"shop"`
	// The topic's name. Without it the token covers every topic of the stream.
	Topic *string `json:"topic,omitempty" example:"orders"`
	// The consumer group's name, which consume needs.
	Group *string `json:"group,omitempty"`
	// What the token may do.
	Actions []string `json:"actions" validate:"required,min=1,dive,oneof=read send consume" enums:"read,send,consume" example:"read"`
	// Up to 30d; 10m by default. A send-only token for one topic may have "never" if a personal access token asks for it.
	TTL *Duration `json:"ttl,omitempty" swaggertype:"string" example:"10m"`
} // @name CreateScopedTokenRequest

// Token is a credential that is limited in scope and time.
type Token struct {
	// Use it as a bearer token, or in the query as access_token.
	Token string `json:"token" example:"igt_AXkC9dQ1…"`
	// Unix microseconds, or null for never.
	ExpiresAt *int64 `json:"expires_at" extensions:"x-nullable" example:"1798169858078643"`
} // @name ScopedToken

// Grant returns what the request asks for on behalf of a credential.
func (r *CreateTokenRequest) Grant(credential iggy.Credential, now time.Time) (*Grant, error) {
	g := &Grant{Credential: credential, Stream: r.Stream, Topic: orZero(r.Topic), Group: orZero(r.Group)}
	for i, name := range []*string{&r.Stream, r.Topic, r.Group} {
		if name != nil && iggy.CheckName(*name) != nil {
			return nil, iggy.Invalid(iggy.InvalidName, []string{"stream", "topic", "group"}[i], "must be a name of 1 to %d bytes", iggy.MaxName)
		}
	}
	for _, name := range r.Actions {
		g.Actions |= 1 << slices.Index(actionNames, name)
	}
	if g.Actions&ActionConsume != 0 && g.Group == "" {
		return nil, iggy.Invalid(iggy.InvalidField, "group", "is required with the action consume")
	}
	if r.TTL != nil && *r.TTL == Never {
		if g.Actions != ActionSend || g.Topic == "" || !credential.IsToken() {
			return nil, iggy.Invalid(iggy.InvalidField, "ttl",
				`can be "never" only for a send-only token for one topic that is minted with a personal access token, whose deletion revokes it`)
		}
		return g, nil
	}
	life, err := within("ttl", r.TTL, defaultTokenLife, time.Millisecond, longestTokenLife)
	g.Expires = now.Add(life)
	return g, err
}

// Seal returns the token that holds the Grant.
func (g *Grant) Seal(sealer *seal.Sealer) Token {
	var token Token
	if !g.Expires.IsZero() {
		token.ExpiresAt = new(g.Expires.UnixMicro())
	}
	plain := appendNumbers(nil, uint64(orZero(token.ExpiresAt)), uint64(g.Actions))
	plain = appendTexts(plain, g.Credential.Username, g.Credential.Secret, g.Stream, g.Topic, g.Group)
	// Padding keeps the token's length from giving away the password's.
	const block = 128
	plain = append(plain, make([]byte, block-len(plain)%block)...)
	token.Token = string(appendPacked([]byte(ScopedPrefix), sealer.Seal([]byte{tokenVersion}, tokenPurpose, plain)))
	return token
}

// OpenToken returns the Grant of a scoped token that is still good at now.
func OpenToken(token string, sealer *seal.Sealer, now time.Time) (*Grant, error) {
	version, sealed, ok := unpack(strings.TrimPrefix(token, ScopedPrefix))
	if !ok {
		return nil, iggy.Errorf(iggy.InvalidToken, "The token was altered or cut short. Pass it exactly as it was given.")
	} else if version != tokenVersion {
		return nil, iggy.Errorf(iggy.InvalidToken, "The token has version %d, and this gateway reads version %d. Mint a new one.", version, tokenVersion)
	}
	plain, _ := sealer.Open(tokenPurpose, sealed) // nothing, if it does not open
	f := fieldReader{rest: plain}
	expires := int64(f.u64())
	g := &Grant{
		Actions: Action(f.u32()), Credential: iggy.Credential{Username: f.text(), Secret: f.text()},
		Stream: f.text(), Topic: f.text(), Group: f.text(),
	}
	if f.failed {
		return nil, iggy.Errorf(iggy.InvalidToken, "The token was altered, or sealed with a secret that this gateway does not have. Mint a new one.")
	}
	if expires != 0 {
		g.Expires = time.UnixMicro(expires)
	}
	return g, g.CheckExpiry(now)
}

// CheckExpiry fails once the Grant has expired.
func (g *Grant) CheckExpiry(now time.Time) error {
	if !g.Expires.IsZero() && !now.Before(g.Expires) {
		return iggy.Errorf(iggy.TokenExpired, "The token expired at %s. Mint a new one with POST /tokens.", g.Expires.UTC().Format(time.RFC3339))
	}
	return nil
}

// Allows fails unless the Grant covers an action, which is 0 for the routes that no token reaches, on what a path names.
func (g *Grant) Allows(action Action, ref iggy.GroupRef) error {
	covers := func(name string, id iggy.Identifier) bool {
		given, _ := id.Name()
		return name == "" || name == given
	}
	switch {
	case action == 0:
		return iggy.Errorf(iggy.OutOfScope, "A scoped token cannot use this route. Use Iggy credentials.")
	case g.Actions&action == 0:
		name := actionNames[slices.Index([]Action{ActionRead, ActionSend, ActionConsume}, action)]
		return iggy.Errorf(iggy.OutOfScope, "The token's scope lacks the action %s. Mint one that has it.", name)
	case !covers(g.Stream, ref.Stream) || !covers(g.Topic, ref.Topic) || action == ActionConsume && !covers(g.Group, ref.Group):
		return iggy.Errorf(iggy.OutOfScope, "The token's scope is another stream, topic or group. Scope goes by name, so use names in the path, not ids.")
	}
	return nil
}
