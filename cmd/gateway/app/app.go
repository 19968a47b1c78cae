// Package app wires the gateway together, and starts and stops it. Tests run the same wiring as the command.
package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"golang.org/x/time/rate"

	"iggy-gateway/api"
	"iggy-gateway/internal/config"
	"iggy-gateway/internal/listen"
	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/schedule"
	"iggy-gateway/middleware"
)

// Gateway is a running gateway.
type Gateway struct {
	// Address is the one that it listens on.
	Address string
	// Routes lets a test compare the routes with the OpenAPI document.
	Routes chi.Routes
	// Failed receives an error if the listener stops by itself.
	Failed chan error

	cfg       *Config
	logger    *slog.Logger
	logs      *logWriter
	api       *api.API
	server    *http.Server
	sandbox   *sandbox.Server
	watcher   *config.Watcher
	scheduler *schedule.Scheduler
	// serving is held for reading by each request, and for good by Stop: closing a server does not wait for its handlers.
	serving     sync.RWMutex
	fullWarning rate.Sometimes
}

// Start returns once the gateway listens. It does not need Iggy to be up.
func Start(cfg *Config, logs io.Writer) (_ *Gateway, err error) {
	g := &Gateway{cfg: cfg, Failed: make(chan error, 1), fullWarning: rate.Sometimes{Interval: time.Minute}}
	g.logger, g.logs = newLogger(cfg, logs)
	defer func() {
		if err != nil {
			g.logs.Close()
		}
	}()
	cfg.fitOpenFiles(openFilesLimit(), g.logger)

	var serving, toBackend, toPeers *tls.Config
	var servingErr, backendErr, peersErr error
	if cfg.TLSCert != "" {
		serving, servingErr = serverTLS(cfg.TLSCert, cfg.TLSKey)
		toPeers, peersErr = clientTLS("--peer-ca", cfg.PeerCA, cfg.PeerServerName)
	}
	if cfg.backendTLS() {
		toBackend, backendErr = clientTLS("--backend-ca", cfg.BackendCA, cfg.BackendServerName)
	}
	rules, rulesErr := loadRules(cfg)
	if err := errors.Join(servingErr, backendErr, peersErr, rulesErr); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	g.Address = listener.Addr().String()
	if err := g.wire(toBackend, toPeers); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if err := g.obey(rules); err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	router := g.api.Router()
	g.Routes = router
	access := &middleware.AccessLog{Logger: g.logger}
	if cfg.LogFormat == "json" {
		access.JSON = g.logs
	}
	handler := middleware.Observe(access, g.api.Telemetry, cfg.BodyTimeout)(middleware.CORS(cfg.CORSOrigin)(g.api.WithSQS(router)))
	handler = middleware.TrustProxies(cfg.trustedProxies())(handler)
	g.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !g.serving.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer g.serving.RUnlock()
			if ring := g.api.Peers; ring == nil || !ring.Serve(w, r) {
				handler.ServeHTTP(w, r)
			}
		}),
		TLSConfig:         serving,
		ConnContext:       listen.ConnContext,
		ReadHeaderTimeout: cfg.HeaderTimeout,
		ReadTimeout:       cfg.BodyTimeout,
		IdleTimeout:       2 * time.Minute, // longer than a load balancer's, which should be the one to close
		MaxHeaderBytes:    64 << 10,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: cfg.BodyTimeout},
		ErrorLog:          slog.NewLogLogger(g.logger.Handler(), slog.LevelDebug),
	}
	listener = listen.Limit(listener, cfg.MaxConnections, g.closeIdle)
	scheme, serve := "http", g.server.Serve
	if serving != nil {
		scheme, serve = "https", func(l net.Listener) error { return g.server.ServeTLS(l, "", "") }
	}
	go func() {
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			g.Failed <- err
		}
	}()
	g.logger.Info("listening", "url", scheme+"://"+g.Address, "console", scheme+"://"+g.Address+"/console", "version", Version())
	if g.api.Peers != nil {
		g.api.Peers.Join()
	}
	g.warnOfSecrets()
	go func() { _, _ = g.api.Service.Check(context.Background()) }() // which logs what it finds
	return g, nil
}

func (g *Gateway) closeIdle() {
	g.fullWarning.Do(func() {
		g.logger.Warn("all connections are in use, so idle ones are closed and new ones wait", "max_connections", g.cfg.MaxConnections)
	})
	g.server.SetKeepAlivesEnabled(false) // which closes the idle connections
	g.server.SetKeepAlivesEnabled(true)
}

// Logger returns the logger that the flags describe.
func (g *Gateway) Logger() *slog.Logger { return g.logger }

func (g *Gateway) warnOfSecrets() {
	switch {
	case len(g.cfg.Secret) == 0 && !g.cfg.Sandbox:
		g.logger.Warn("no --secret is set, so scoped tokens and consumer groups' receipts stop working when this gateway restarts")
	case slices.ContainsFunc(g.cfg.Secret, func(s string) bool { return len(s) < shortestSecret }):
		g.logger.Warn("an earlier --secret is short enough to guess; drop it once its tokens have expired")
	}
}

// Stop shuts the gateway down in an order that loses nothing: it fails /readyz and waits for --shutdown-delay,
// finishes its pushes, ends waits, streams and sockets, hands its queues over, takes its groups' acks for up to --drain,
// finishes the requests that are running, and logs out. When ctx ends it stops waiting for callers.
func (g *Gateway) Stop(ctx context.Context) {
	defer g.logs.Close()
	g.logger.Info("shutting down")
	g.api.FailReadiness()
	select {
	case <-time.After(g.cfg.ShutdownDelay):
	case <-ctx.Done():
	}

	draining, cancel := context.WithTimeout(ctx, g.cfg.Drain)
	defer cancel()
	g.stopPushing(draining)
	g.api.Service.Drain(draining)
	if g.api.Peers != nil {
		g.api.Peers.EndForwardedWaits()
	}

	finishing, cancel := context.WithTimeout(ctx, g.cfg.BackendTimeout)
	defer cancel()
	context.AfterFunc(finishing, g.api.CutSockets.Begin)
	if err := g.server.Shutdown(finishing); err != nil {
		g.logger.Warn("closing connections whose requests have not finished", "error", errors.Join(err, g.server.Close()))
	}
	g.serving.Lock()
	if g.api.Peers != nil {
		g.api.Peers.Close()
	}
	g.api.Identities.Close()
	g.api.Service.Close()
	if g.sandbox != nil {
		g.sandbox.Close()
	}
	const exportTimeout = 5 * time.Second
	exporting, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	if err := g.api.Telemetry.Shutdown(exporting); err != nil {
		g.logger.Warn("could not send the last telemetry", "error", err)
	}
	g.logger.Info("stopped")
}

// StartSandbox starts an in-memory server. An empty model is 0.9.
func StartSandbox(address, model string, logger *slog.Logger) (*sandbox.Server, error) {
	model = cmp.Or(model, "0.9")
	server, err := sandbox.Start(sandbox.Config{Model: model, Addresses: []string{address}, OnViolation: func(violation string) {
		logger.Error("a real server would not have survived a request", "violation", violation)
	}})
	if err == nil {
		logger.Warn("the sandbox keeps its data in memory only; log in as iggy with password iggy", "address", server.Addresses()[0], "dialect", model)
	}
	return server, err
}
