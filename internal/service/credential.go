package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/iggy"
)

// Credentials are what a request brings to say who sends it.
type Credentials struct {
	// Token is a JWT, a scoped token or a personal access token. It counts before the password.
	Token string
	// TokenInURL is true if the token came in a place that is easily logged.
	TokenInURL         bool
	Username, Password string
}

// Identify tells what kind of credential a request has, and who it stands for. It does not ask Iggy whether the login is good.
func (s *Service) Identify(ctx context.Context, given Credentials) (auth.Principal, error) {
	switch {
	case s.cfg.Identities.Takes(given.Token):
		return s.cfg.Identities.Authenticate(ctx, given.Token, time.Now())
	case given.TokenInURL && !strings.HasPrefix(given.Token, auth.ScopedPrefix):
		return auth.Principal{}, iggy.Errorf(iggy.InvalidToken,
			"Only a token from POST /tokens or from a configured identity provider may travel in the query, where it is easily logged. Put any other in the Authorization header.")
	case given.Token != "":
		return s.cfg.Tokens.Open(given.Token, time.Now())
	case given.Username != "":
		return auth.Principal{Login: iggy.Credential{Username: given.Username, Secret: given.Password}}, nil
	}
	return auth.Principal{}, iggy.Errorf(iggy.Unauthenticated,
		"Send Iggy credentials: a username and password by HTTP Basic (curl -u), or a token as Authorization: Bearer.")
}

// checkCredential fails once the caller's token has expired, or its grants have changed.
// It follows whatever may take long: the wait for a body, or for messages.
func (s *Session) checkCredential() error {
	return cmp.Or(s.checkExpiry(), s.caller.Identity.CheckStanding())
}

// checkExpiry goes by a Connection's newest token, which may have come after the request.
func (s *Session) checkExpiry() error {
	if s.connection != nil {
		return s.connection.login.Load().caller.CheckExpiry(time.Now())
	}
	return s.caller.CheckExpiry(time.Now())
}

// untilExpiry shortens a wait that would outlast the caller's token. A Connection ends its waits itself, unless it is renewed.
func (s *Session) untilExpiry(wait time.Duration) time.Duration {
	if s.caller.Expires.IsZero() || s.connection != nil {
		return wait
	}
	return max(min(wait, time.Until(s.caller.Expires)), 0)
}
