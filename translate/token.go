package translate

import (
	"slices"
	"time"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/iggy"
)

// CreateTokenRequest describes a scoped token.
type CreateTokenRequest struct {
	// The stream's name.
	Stream string `json:"stream" validate:"required" example:"shop"`
	// The topic's name. Without it the token covers every topic of the stream.
	Topic *string `json:"topic,omitempty" example:"orders"`
	// The consumer group's name. consume needs this or queue.
	Group *string `json:"group,omitempty"`
	// The queue's name.
	Queue *string `json:"queue,omitempty"`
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

// Resolve returns the scope and the life that the request asks for.
func (r *CreateTokenRequest) Resolve() (auth.Scope, time.Duration, error) {
	scope := auth.Scope{Stream: r.Stream, Topic: orZero(r.Topic), Group: orZero(r.Group), Queue: orZero(r.Queue)}
	for i, name := range []*string{&r.Stream, r.Topic, r.Group, r.Queue} {
		if name != nil && iggy.CheckName(*name) != nil {
			return scope, 0, iggy.Invalid(iggy.InvalidName, []string{"stream", "topic", "group", "queue"}[i], "must be a name of 1 to %d bytes", iggy.MaxName)
		}
	}
	for _, name := range r.Actions {
		scope.Actions |= 1 << slices.Index(auth.ActionNames, name)
	}
	if r.TTL != nil && *r.TTL == Never {
		return scope, auth.Endless, nil
	}
	life, err := within("ttl", r.TTL, auth.DefaultTokenLife, time.Millisecond, auth.LongestTokenLife)
	return scope, life, err
}

// NewToken describes a scoped token. A zero time is never.
func NewToken(text string, expires time.Time) Token {
	token := Token{Token: text}
	if !expires.IsZero() {
		token.ExpiresAt = new(expires.UnixMicro())
	}
	return token
}
