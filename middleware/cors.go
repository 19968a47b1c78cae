package middleware

import (
	"net/http"

	"github.com/rs/cors"

	"iggy-gateway/internal/iggy"
)

// CORS lets pages on the allowed origins use the API, and refuses a request from any other page before it does anything.
// CORS alone would only hide the reply: a form or a plain fetch would still write.
func CORS(allowed []string) func(http.Handler) http.Handler {
	options := cors.Options{
		AllowedOrigins: allowed,
		AllowedMethods: []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
		AllowedHeaders: []string{"*"}, // a raw send can keep any header
		ExposedHeaders: []string{"Location", "Retry-After", RequestIDHeader, "Idempotency-Replayed"},
		MaxAge:         600,
	}
	if len(allowed) == 0 { // which the library would read as "all"
		options.AllowOriginFunc = func(string) bool { return false }
	}
	policy, sameOrigin := cors.New(options), http.NewCrossOriginProtection()
	return func(next http.Handler) http.Handler {
		withHeaders := policy.Handler(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fromPage := len(r.Header["Origin"]) > 0
			if !fromPage && (len(r.Header["Sec-Fetch-Site"]) == 0 || r.Method == http.MethodGet || r.Method == http.MethodHead) {
				next.ServeHTTP(w, r)
				return
			}
			asWrite := *r // the standard check passes every GET
			asWrite.Method = http.MethodPost
			switch {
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
