package middleware

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"runtime/debug"
	"time"

	"iggy-gateway/internal/telemetry"
)

// RequestIDHeader carries a request's id, in both directions.
const RequestIDHeader = "X-Request-Id"

// statusCallerLeft is what logs and metrics show for a request whose caller did not wait for the reply.
const statusCallerLeft = 499

var (
	usableRequestID = regexp.MustCompile(`^[\w.:-]{1,64}$`)
	noSniff         = []string{"nosniff"}
)

// Observe gives each request an Exchange, an id, a span, metrics and a log line, and turns a panic into a problem.
// writeTimeout is how long a caller may take to accept a reply, or one part of a stream.
func Observe(log *AccessLog, t *telemetry.Telemetry, writeTimeout time.Duration) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			start, method := time.Now(), knownMethod(r.Method)
			x := &Exchange{ResponseWriter: w, RequestID: requestID(r), request: r, writeTimeout: writeTimeout}
			header := w.Header()
			header[RequestIDHeader], header["X-Content-Type-Options"] = []string{x.RequestID}, noSniff
			ctx, traced := t.Extract(r)
			ctx, span := t.StartRequest(ctx, r, method)
			x.Traced = traced
			if ctx != r.Context() {
				r = r.WithContext(ctx)
			}
			defer func() {
				panicked := recover()
				abort := panicked == http.ErrAbortHandler || panicked != nil && x.Started() //nolint:errorlint // It is never wrapped.
				if panicked != nil && panicked != http.ErrAbortHandler {                    //nolint:errorlint // Likewise.
					if problem := x.Problem(fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())); !abort {
						x.SendProblem(problem)
					}
				}
				done := telemetry.Request{Method: method, Scheme: "http", Route: x.Route, Status: cmp.Or(x.status, http.StatusOK), Code: x.code()}
				if r.TLS != nil {
					done.Scheme = "https"
				}
				if done.Status >= http.StatusBadGateway && ctx.Err() != nil {
					done.Status = statusCallerLeft
				}
				took := time.Since(start)
				t.RecordRequest(ctx, done, took, x.Streaming)
				if span != nil {
					telemetry.EndRequest(span, done, x.RequestID)
				}
				log.record(x, r, done, start, took)
				x.timeWrites() // net/http writes the last of a reply after the handler
				x.endResetting(abort)
				if abort {
					panic(http.ErrAbortHandler)
				}
			}()
			next.ServeHTTP(x, r)
		})
	}
}

// knownMethod keeps a caller from making up metric labels.
func knownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return method
	}
	return "_OTHER"
}

func requestID(r *http.Request) string {
	if given := r.Header[RequestIDHeader]; len(given) > 0 && usableRequestID.MatchString(given[0]) {
		return given[0]
	}
	var id [8]byte
	binary.BigEndian.PutUint64(id[:], rand.Uint64())
	return hex.EncodeToString(id[:])
}
