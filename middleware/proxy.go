package middleware

import (
	"net"
	"net/http"
	"net/netip"

	chimiddleware "github.com/go-chi/chi/v5/middleware"
)

// TrustProxies takes a caller's address from X-Forwarded-For where a request comes from one of these networks.
// It reads the header from the right, past the trusted hops, so a caller cannot choose its own address.
func TrustProxies(networks []netip.Prefix) func(http.Handler) http.Handler {
	if len(networks) == 0 {
		return func(next http.Handler) http.Handler { return next }
	}
	texts := make([]string, len(networks))
	for i, network := range networks {
		texts[i] = network.String()
	}
	return chimiddleware.ClientIPFromXFF(texts...)
}

// CallerHost returns the caller's IP address, and whether it is another than that of the connection.
func CallerHost(r *http.Request) (host string, proxied bool) {
	host, _, _ = net.SplitHostPort(r.RemoteAddr) // an address that is not host:port counts as one caller
	if len(r.Header["X-Forwarded-For"]) == 0 {
		return host, false
	}
	if named := chimiddleware.GetClientIP(r.Context()); named != "" && named != host {
		return named, true
	}
	return host, false
}
