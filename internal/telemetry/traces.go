package telemetry

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// The headers that carry a trace in a message, whichever propagator brought it.
const (
	traceparent = "traceparent"
	tracestate  = "tracestate"
)

var w3c propagation.TraceContext

// Extract returns a request's context with the trace that it came with, and whether there is one.
func (t *Telemetry) Extract(r *http.Request) (ctx context.Context, traced bool) {
	switch carrier := propagation.HeaderCarrier(r.Header); {
	case t.propagator != nil:
		ctx = t.propagator.Extract(r.Context(), carrier)
	case len(r.Header["Traceparent"]) > 0:
		ctx = w3c.Extract(r.Context(), carrier)
	default:
		return r.Context(), false
	}
	return ctx, trace.SpanContextFromContext(ctx).IsValid()
}

// StartRequest starts a request's span, which is nil unless traces are exported.
func (t *Telemetry) StartRequest(ctx context.Context, r *http.Request, method string) (context.Context, trace.Span) {
	if t.tracer == nil {
		return ctx, nil
	}
	// The query is left out because it can hold a token.
	return t.tracer.Start(ctx, method, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(
		attribute.String("url.path", r.URL.Path), attribute.String("user_agent.original", r.UserAgent())))
}

// EndRequest ends a span of StartRequest.
func EndRequest(span trace.Span, r Request, requestID string) {
	if r.Route != "" {
		span.SetName(r.Method + " " + r.Route)
	}
	span.SetAttributes(append(r.attributes(), attribute.String("iggy_gateway.request_id", requestID))...)
	if r.Status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, string(r.Code))
	}
	span.End()
}

// RecordCommand counts an Iggy command, and gives it a span under its request's.
func (t *Telemetry) RecordCommand(ctx context.Context, e backend.CommandEvent) {
	labels := commandLabels{e.Name, iggy.CodeOf(e.Err)}
	if ctx.Err() != nil || labels.code == iggy.NotFound { // the caller left, or the answer is "none": no fault of the server's
		labels.code = ""
	}
	t.commands.Record(ctx, time.Since(e.Start).Seconds(), t.commandSets.get(labels, commandLabels.attributes).toRecord...)
	t.traceCommand(ctx, labels, e)
}

// TraceMerged gives a request a span for the send command that it shared with others.
func (t *Telemetry) TraceMerged(ctx context.Context, start time.Time, err error) {
	t.traceCommand(ctx, commandLabels{"send", iggy.CodeOf(err)}, backend.CommandEvent{Start: start})
}

func (t *Telemetry) traceCommand(ctx context.Context, labels commandLabels, e backend.CommandEvent) {
	if t.tracer == nil || !trace.SpanFromContext(ctx).IsRecording() {
		return
	}
	attributes := labels.attributes()
	if host, port, err := net.SplitHostPort(e.Address); err == nil {
		number, _ := strconv.Atoi(port)
		attributes = append(attributes, attribute.String("server.address", host), attribute.Int("server.port", number))
	}
	_, span := t.tracer.Start(ctx, labels.name, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(e.Start), trace.WithAttributes(attributes...))
	if labels.code != "" {
		span.SetStatus(codes.Error, string(labels.code))
	}
	span.End()
}

// NameDestination says which topic a request is about.
func NameDestination(ctx context.Context, stream, topic string) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(system, attribute.String("messaging.destination.name", stream+"/"+topic))
	}
}

// Inject puts the trace of ctx in the headers of a request to a peer.
func (t *Telemetry) Inject(ctx context.Context, header http.Header) {
	propagator := t.propagator
	if propagator == nil {
		propagator = w3c
	}
	propagator.Inject(ctx, propagation.HeaderCarrier(header))
}

// MessageHeaders returns the headers by which a message continues the trace of ctx, the traceparent first.
func MessageHeaders(ctx context.Context) (headers []iggy.Field) {
	carrier := propagation.MapCarrier{}
	w3c.Inject(ctx, carrier)
	for _, name := range []string{traceparent, tracestate} {
		if value := carrier[name]; value != "" {
			headers = append(headers, iggy.StringField(name, value))
		}
	}
	return headers
}

// A Linker links a request's span to the sends of the messages that it returns.
type Linker struct {
	span trace.Span
	last string
}

// NewLinker returns the Linker for a request.
func NewLinker(ctx context.Context) Linker {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		return Linker{span: span}
	}
	return Linker{}
}

// Link adds a link to the trace in a message's headers, unless the message before had the same.
func (l *Linker) Link(m *iggy.Message) {
	if l.span == nil {
		return
	}
	if h, ok := iggy.FindField(m.Headers, traceparent); ok && string(h.Value) != l.last {
		l.last = string(h.Value)
		if sent := trace.SpanContextFromContext(w3c.Extract(context.Background(), propagation.MapCarrier{traceparent: l.last})); sent.IsValid() {
			l.span.AddLink(trace.Link{SpanContext: sent})
		}
	}
}
