package middleware

import (
	"math"
	"net/http"
	"strconv"
	"strings"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/translate"
)

const (
	basicChallenge  = `Basic realm="iggy-gateway", charset="UTF-8"`
	bearerChallenge = `Bearer realm="iggy-gateway"` //nolint:gosec // A challenge, not a secret.
)

// advise sets the headers by which standard clients learn what to do about the failure that a reply reports.
func (x *Exchange) advise(status int) {
	header := x.Header()
	switch {
	case status == http.StatusUnauthorized && x.Challenge != "":
		header.Set("WWW-Authenticate", x.Challenge)
	case status == http.StatusUnauthorized && hasToken(x.request):
		header.Set("WWW-Authenticate", bearerChallenge+`, error="invalid_token"`)
	case status == http.StatusUnauthorized && fromBrowser(x.request):
		// Offered Basic, a browser would ask its user, and from then on send the answer unasked.
		header.Set("WWW-Authenticate", bearerChallenge)
	case status == http.StatusUnauthorized:
		header["Www-Authenticate"] = []string{basicChallenge, bearerChallenge} // some clients read only the first
	case status == http.StatusForbidden && x.code() == iggy.OutOfScope:
		header.Set("WWW-Authenticate", bearerChallenge+`, error="insufficient_scope"`)
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		seconds := math.Ceil(iggy.RetryAfter(x.failure).Seconds())
		header.Set("Retry-After", strconv.Itoa(max(int(seconds), 1)))
	}
}

func hasToken(r *http.Request) bool {
	scheme, _, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") || hasTokenInQuery(r)
}

func hasTokenInQuery(r *http.Request) bool { return r.URL.Query().Has(translate.AccessTokenParameter) }

// fromBrowser has to go by User-Agent too, as browsers send Sec-Fetch-Dest only over HTTPS and to localhost.
func fromBrowser(r *http.Request) bool {
	agent := r.UserAgent()
	callsItselfOne := strings.HasPrefix(agent, "Mozilla/") && !strings.Contains(agent, "PowerShell/")
	return callsItselfOne || len(r.Header["Sec-Fetch-Dest"]) > 0 || len(r.Header["Sec-Fetch-Site"]) > 0 || len(r.Header["Origin"]) > 0
}
