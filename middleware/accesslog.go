package middleware

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/trace"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/translate"
)

// AccessLog writes a line for each request. It leaves out the query and every header, where credentials travel.
type AccessLog struct {
	Logger *slog.Logger
	// JSON is the Logger's output, if its format is JSON. Lines then go there directly, which is several times cheaper.
	JSON io.Writer
}

// An accessLine leaves out the fields from user on where they are empty.
type accessLine struct {
	time                            time.Time
	level                           slog.Level
	requestID, method, path, remote string
	status, micros, bytes           int64
	user                            *uint32
	issuer, subject                 string
	traceID, code, failure          string
}

func levelOf(done telemetry.Request) slog.Level {
	switch {
	case done.Status == http.StatusInternalServerError:
		return slog.LevelError
	case done.Route == "/healthz" || done.Route == "/readyz" || done.Route == "/metrics":
		return slog.LevelDebug
	case done.Status > http.StatusNotImplemented:
		return slog.LevelWarn
	}
	return slog.LevelInfo
}

func (a *AccessLog) record(x *Exchange, r *http.Request, done telemetry.Request, start time.Time, took time.Duration) {
	ctx, level := r.Context(), levelOf(done)
	if !a.Logger.Enabled(ctx, level) {
		return
	}
	line := accessLine{
		time: start.Add(took), level: level, requestID: x.RequestID, method: done.Method, path: r.URL.Path, remote: r.RemoteAddr,
		status: int64(done.Status), micros: took.Microseconds(), bytes: int64(x.bytes), code: string(done.Code),
		issuer: x.Issuer, subject: x.Subject,
	}
	if host, proxied := CallerHost(r); proxied {
		line.remote = host
	}
	if x.HasUser {
		line.user = &x.User
	}
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		line.traceID = span.TraceID().String()
	}
	if x.failure != nil && translate.Statuses[done.Code] >= http.StatusInternalServerError {
		line.failure = x.failure.Error()
	}
	a.write(ctx, &line)
}

// write ignores failures, since there is nowhere to report one.
func (a *AccessLog) write(ctx context.Context, line *accessLine) {
	if a.JSON == nil {
		_ = a.Logger.Handler().Handle(ctx, line.record())
		return
	}
	out := buffer.Get(0)
	out.B = line.appendJSON(out.B)
	_, _ = a.JSON.Write(out.B)
	out.Free()
}

func (l *accessLine) optional() [5][2]string {
	return [...][2]string{{"issuer", l.issuer}, {"subject", l.subject}, {"trace_id", l.traceID}, {"code", l.code}, {"error", l.failure}}
}

func (l *accessLine) record() slog.Record {
	record := slog.NewRecord(l.time, l.level, "request", 0)
	record.AddAttrs(
		slog.String("request_id", l.requestID), slog.String("method", l.method), slog.String("path", l.path),
		slog.Int64("status", l.status), slog.Int64("duration_us", l.micros), slog.Int64("bytes", l.bytes), slog.String("remote", l.remote),
	)
	if l.user != nil {
		record.AddAttrs(slog.Uint64("user_id", uint64(*l.user)))
	}
	for _, field := range l.optional() {
		if field[1] != "" {
			record.AddAttrs(slog.String(field[0], field[1]))
		}
	}
	return record
}

// appendJSON is the fast path of record. FuzzAccessLine holds it to what slog writes.
func (l *accessLine) appendJSON(dst []byte) []byte {
	text := func(before, value string) {
		dst, _ = jsontext.AppendQuote(append(dst, before...), value) // bytes that are not UTF-8 are replaced
	}
	number := func(before string, value int64) { dst = strconv.AppendInt(append(dst, before...), value, 10) }
	dst = l.time.AppendFormat(append(dst, `{"time":"`...), time.RFC3339Nano)
	text(`","level":`, l.level.String())
	text(`,"msg":"request","request_id":`, l.requestID)
	text(`,"method":`, l.method)
	text(`,"path":`, l.path)
	number(`,"status":`, l.status)
	number(`,"duration_us":`, l.micros)
	number(`,"bytes":`, l.bytes)
	text(`,"remote":`, l.remote)
	if l.user != nil {
		number(`,"user_id":`, int64(*l.user))
	}
	for _, field := range l.optional() {
		if field[1] != "" {
			text(`,"`+field[0]+`":`, field[1])
		}
	}
	return append(dst, "}\n"...)
}
