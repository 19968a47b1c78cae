// Package api has the routes and their handlers. The annotations on the handlers are the source of the OpenAPI document.
//
//	@title			iggy-gateway
//	@version		1
//	@description	JSON over HTTP for Apache Iggy. A stream, topic, group, consumer or user in a path is a numeric id or a name.
//	@description	Every error is a Problem with a stable code. A 503 means nothing was written.
//	@description	A 2xx to a send means that Iggy has the messages, on disk unless the topic is not durable.
//	@description
//	@description	**To start on the docs page,** press Authorize and log in under basic. In the sandbox, the username and the password are both "iggy".
//	@description	Then try the operations from the top. The examples create a stream, a user and a token named "docs-tour", and change nothing else.
//	@description	The page rounds numbers above 2^53 in what it shows; the gateway does not.
//	@license.name	Apache-2.0
//	@license.url	https://www.apache.org/licenses/LICENSE-2.0
package api

import (
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/hook"
	"iggy-gateway/internal/identity"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/peers"
	"iggy-gateway/internal/push"
	"iggy-gateway/internal/service"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/internal/wait"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// API holds what the handlers work with. Peers may be nil.
type API struct {
	Version string
	Limits  translate.Limits
	// BodyTimeout is how long an upload or a frame may stall, and LoginTimeout how long a socket may take to log in.
	BodyTimeout, LoginTimeout time.Duration
	// CutSockets closes every socket at once. http.Server cannot do that, because it stops tracking a connection at its upgrade.
	CutSockets wait.Shutdown
	Logger     *slog.Logger

	Service   *service.Service
	Peers     *peers.Ring
	Telemetry *telemetry.Telemetry

	Identities *identity.Authenticator
	Pusher     *push.Pusher

	hooks   atomic.Pointer[hook.Set]
	leaving atomic.Bool
}

// Router returns the routes. It must run under middleware.Observe.
func (a *API) Router() *chi.Mux {
	mux := chi.NewRouter()
	for _, r := range a.routes() {
		handler := a.serve(r)
		mux.Method(r.method, r.pattern, handler)
		if r.method == http.MethodGet {
			mux.Method(http.MethodHead, r.pattern, handler)
		}
	}
	if a.Peers != nil {
		mux.Post(peerSendsPath, a.serve(route{pattern: peerSendsPath, handle: a.sendForPeer, action: auth.Send}))
	}
	mux.NotFound(func(w http.ResponseWriter, r *http.Request) {
		hint := "See /docs for the routes."
		if trimmed := strings.TrimRight(routePath(r), "/"); len(methodsOf(mux, trimmed)) > 0 {
			hint = "Remove the slash at the end."
		}
		middleware.ExchangeOf(w).Fail(iggy.Errorf(iggy.RouteNotFound, "There is no such route. %s", hint))
	})
	mux.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		allowed := strings.Join(methodsOf(mux, routePath(r)), ", ")
		if allowed == "" { // chi comes here for a method that it has never heard of, whatever the path
			mux.NotFoundHandler()(w, r)
			return
		}
		w.Header().Set("Allow", allowed)
		middleware.ExchangeOf(w).Fail(iggy.Errorf(iggy.MethodNotAllowed, "This route takes %s.", allowed))
	})
	return mux
}

// routePath is the path that chi matches.
func routePath(r *http.Request) string {
	if r.URL.RawPath != "" {
		return r.URL.RawPath
	}
	return r.URL.Path
}

func methodsOf(mux *chi.Mux, path string) []string {
	var methods []string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions} {
		if mux.Match(chi.NewRouteContext(), method, path) {
			methods = append(methods, method)
		}
	}
	return methods
}
