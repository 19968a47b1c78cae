package api

import (
	"strings"
	"time"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/translate"
)

// identify reads a request's credential. It does not ask Iggy whether it is good.
func (c *call) identify() (auth.Principal, error) {
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	// The query comes first: a webhook's sender may fill the header with a secret of its own.
	if inQuery, given := c.query.Text(translate.AccessTokenParameter); given {
		if !strings.HasPrefix(inQuery, auth.ScopedPrefix) && !c.api.Identities.Takes(inQuery) {
			return auth.Principal{}, iggy.Errorf(iggy.InvalidToken,
				"Only a token from POST /tokens or from a configured identity provider may travel in the query, where it is easily logged. Put any other in the Authorization header.")
		}
		scheme, token = "Bearer", inQuery
		c.Header().Set("Cache-Control", "private, no-store") // a cache would take the reply for a public one
	}
	if strings.EqualFold(scheme, "Bearer") && token != "" {
		if c.api.Identities.Takes(token) {
			return c.api.Identities.Authenticate(c.ctx, token, time.Now())
		}
		return c.api.Service.Tokens.Open(token, time.Now())
	}
	if username, password, basic := c.r.BasicAuth(); basic && username != "" {
		return auth.Principal{Login: iggy.Credential{Username: username, Secret: password}}, nil
	}
	return auth.Principal{}, iggy.Errorf(iggy.Unauthenticated,
		"Send Iggy credentials: a username and password by HTTP Basic (curl -u), or a token as Authorization: Bearer.")
}
