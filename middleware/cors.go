package middleware

import (
	"net/http"
	"slices"
	"strings"

	"github.com/rs/cors"

	"iggy-gateway/internal/iggy"
)

// HooksPrefix starts the paths on which each request proves itself, so that its origin does not matter.
const HooksPrefix = "/hooks/"

// CORS lets pages on the allowed origins use the API, and refuses a request from any other page before it does anything.
// CORS alone would only hide the reply: a form or a plain fetch would still write.
func CORS(allowed []string) func(http.Handler) http.Handler {
	policy, sameOrigin := cors.New(corsOptions(allowed)), http.NewCrossOriginProtection()
	// Browsers refuse the answer "*" to a request with credentials, as sendBeacon's is. Where "*" is allowed, one that brings its own
	// token is told its origin instead. No other is, or any page could ride on what a proxy in front makes of a user's cookies.
	withOwnToken, anyOrigin := policy, slices.Contains(allowed, "*")
	if anyOrigin {
		options := corsOptions(nil)
		options.AllowOriginFunc = func(string) bool { return true }
		withOwnToken = cors.New(options)
	}
	return func(next http.Handler) http.Handler {
		withHeaders, withHeadersForToken := policy.Handler(next), withOwnToken.Handler(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fromPage := len(r.Header["Origin"]) > 0
			harmless := !fromPage && (len(r.Header["Sec-Fetch-Site"]) == 0 || r.Method == http.MethodGet || r.Method == http.MethodHead)
			if harmless || strings.HasPrefix(r.URL.Path, HooksPrefix) {
				next.ServeHTTP(w, r)
				return
			}
			asWrite := *r // the standard check passes every GET
			asWrite.Method = http.MethodPost
			// With "*", a browser sends no remembered password with another origin's fetch. But it does with a WebSocket handshake,
			// and any page could then act as the user. So the header of such a handshake is dropped.
			if anyOrigin && len(r.Header["Upgrade"]) > 0 && sameOrigin.Check(&asWrite) != nil {
				r.Header.Del("Authorization")
			}
			switch {
			case fromPage && policy.OriginAllowed(r) && hasTokenInQuery(r):
				withHeadersForToken.ServeHTTP(w, r)
			case fromPage && policy.OriginAllowed(r):
				withHeaders.ServeHTTP(w, r)
			case sameOrigin.Check(&asWrite) == nil:
				next.ServeHTTP(w, r)
			default:
				ExchangeOf(w).Fail(iggy.Errorf(iggy.OriginNotAllowed,
					"Pages on this origin may not use the gateway. Nothing was done. Add the origin to --cors-origin."))
			}
		})
	}
}

func corsOptions(allowed []string) cors.Options {
	options := cors.Options{
		AllowedOrigins:   allowed,
		AllowedMethods:   []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
		AllowedHeaders:   []string{"*"}, // a raw send can keep any header
		ExposedHeaders:   []string{"Location", "Retry-After", "WWW-Authenticate", RequestIDHeader, WarningHeader, "Idempotency-Replayed"},
		AllowCredentials: !slices.Contains(allowed, "*"),
		MaxAge:           600,
	}
	if len(allowed) == 0 { // which the library would read as "all"
		options.AllowOriginFunc = func(string) bool { return false }
	}
	return options
}
