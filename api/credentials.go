package api

import (
	"net/http"
	"strings"

	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// credentials returns what the request brings to say who sends it.
func (c *call) credentials() service.Credentials {
	// The query comes first: a webhook's sender may fill the header with a secret of its own.
	if token, inQuery := c.query.Text(translate.AccessTokenParameter); inQuery {
		c.Header().Set("Cache-Control", "private, no-store") // a cache would take the reply for a public one
		return service.Credentials{Token: token, TokenInURL: true}
	}
	return credentialsIn(c.r)
}

// credentialsIn reads a request's Authorization header.
func credentialsIn(r *http.Request) (given service.Credentials) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return service.Credentials{Token: strings.TrimSpace(token)}
	}
	given.Username, given.Password, _ = r.BasicAuth()
	return given
}

// credentialsOf reads the value of an Authorization header.
func credentialsOf(authorization string) service.Credentials {
	return credentialsIn(&http.Request{Header: http.Header{"Authorization": {authorization}}})
}
