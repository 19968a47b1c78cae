package tests

import (
	"encoding/base64"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricsv1 "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracesv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spansv1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"iggy-gateway/internal/sandbox"
)

// collector is an OTLP receiver on loopback.
type collector struct {
	mu      sync.Mutex
	raw     strings.Builder
	spans   []*spansv1.Span
	metrics []string
}

// collect points the OTEL_* variables at a new collector, so the test cannot run in parallel.
func collect(t *testing.T) *collector {
	t.Helper()
	c := &collector{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.raw.Write(body)
		var traces tracesv1.ExportTraceServiceRequest
		var metrics metricsv1.ExportMetricsServiceRequest
		if r.URL.Path == "/v1/traces" && assert.NoError(t, proto.Unmarshal(body, &traces)) {
			c.spans = append(c.spans, traces.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()...)
		} else if assert.NoError(t, proto.Unmarshal(body, &metrics)) {
			for _, metric := range metrics.GetResourceMetrics()[0].GetScopeMetrics()[0].GetMetrics() {
				c.metrics = append(c.metrics, metric.GetName())
			}
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_SERVICE_NAME", "named-by-the-variable")
	return c
}

func (c *collector) span(t *testing.T, suffix string) *spansv1.Span {
	t.Helper()
	i := slices.IndexFunc(c.spans, func(s *spansv1.Span) bool { return strings.HasSuffix(s.GetName(), suffix) })
	require.GreaterOrEqual(t, i, 0, "no span is named …%s", suffix)
	return c.spans[i]
}

const (
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	traceparent = "00-" + traceID + "-00f067aa0ba902b7-01"
)

func TestTracesAndMetricsReachACollector(t *testing.T) {
	otlp := collect(t)
	box := startSandbox(t, sandbox.Config{Model: "0.9"})
	w := newWorld(t, box, box.Addresses()[0])
	topic := w.topic(1)
	group := w.group(topic)
	w.with("traceparent", traceparent).post(topic+"/messages", `{"messages":[{"payload_text":"a"},{"payload_text":"bc","headers":{"traceparent":"own"}}]}`).is(201)
	delivery := w.post(group+"/receive", "").holds("a", "bc").has("messages.1.headers.traceparent", `"own"`)
	w.settle(group+"/ack", delivery, "").is(200)
	w.get(topic + "/partitions/9/messages").is(404)
	w.do("BREW", "/coffee", "").is(404)

	for pattern, want := range map[string]float64{
		`http_server_request_duration_seconds_count\{.*status_code="201",http_route="/streams/\{stream\}/topics/\{topic\}/messages".*\}`: 1,
		`http_server_request_duration_seconds_count\{.*iggy_gateway_problem="partition_not_found".*\}`:                                   1,
		`messaging_client_operation_duration_seconds_count\{messaging_operation_name="store_offset".*\}`:                                 1,
		"messaging_client_sent_messages_total": 2, "messaging_client_consumed_messages_total": 2, "iggy_gateway_sent_bytes_total": 3,
		"iggy_gateway_merged_requests_count": 1, `iggy_gateway_lease_events_total\{event="acked"\}`: 1, "iggy_gateway_members": 1,
	} {
		assert.InDelta(t, want, w.metric(pattern), 0, pattern)
	}
	assert.NotRegexp(t, w.name+"|BREW|coffee", string(w.get("/metrics").body))

	w.main.stop()
	request, send := otlp.span(t, "POST /streams/{stream}/topics/{topic}/messages"), otlp.span(t, "send")
	assert.Equal(t, traceID+" 00f067aa0ba902b7", hex.EncodeToString(request.GetTraceId())+" "+hex.EncodeToString(request.GetParentSpanId()))
	assert.Equal(t, request.GetSpanId(), send.GetParentSpanId())
	assert.Equal(t, otlp.span(t, "/ack").GetSpanId(), otlp.span(t, "store_offset").GetParentSpanId())
	assert.Equal(t, "00-"+traceID+"-"+hex.EncodeToString(request.GetSpanId())+"-01", delivery.text("messages.0.headers.traceparent"))
	links := otlp.span(t, "/receive").GetLinks()
	require.Len(t, links, 1)
	assert.Equal(t, request.GetSpanId(), links[0].GetSpanId())
	assert.Subset(t, otlp.metrics, []string{"http.server.request.duration", "messaging.client.sent.messages", "iggy_gateway.backend.connections"})
	assert.Contains(t, otlp.raw.String(), "named-by-the-variable")
	assert.Contains(t, w.main.log.String(), `"trace_id":"`+traceID)
}

func TestTraceparentTravelsUnlessSwitchedOff(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic, traced := w.topic(1), w.with("traceparent", traceparent)
		for _, c := range []caller{traced, traced.via(w.replica("--no-traceparent").caller), w.with("traceparent", "nonsense"), w.caller} {
			c.post(topic+"/messages/raw", "x").is(201)
		}
		w.get(topic+"/messages").has("messages.#.headers", `[{"traceparent":%q},{},{},{}]`, traceparent)
	})
}

func TestNoCredentialIsRecorded(t *testing.T) {
	otlp := collect(t)
	box := startSandbox(t, sandbox.Config{Model: "0.9"})
	w := newWorld(t, box, box.Addresses()[0], "--log-level", "debug", "--peers", freeAddress(t), "--secret", secret)
	topic := w.topic(1)
	group := w.group(topic)
	user, name := w.user(`{"global":{"manage_streams":true,"manage_users":true}}`)
	access := w.accessToken(user, "pat")
	scoped := user.post("/tokens", `{"stream":%q,"group":%q,"actions":["send","consume"]}`, w.name, path.Base(group)).text("token")
	var problems strings.Builder
	use := func() {
		for _, r := range []*reply{
			user.get("/stats"), w.bearer(access).get("/streams/none"), w.bearer(access + "x").get("/me"), w.as(name, "wrong-password").get("/me"),
			w.anonymous().post(group+"/receive?access_token="+scoped, ""), w.anonymous().get("/me?access_token=" + scoped),
			w.anonymous().get("/nothing?access_token=" + scoped), w.anonymous().get("/me?acces_token=" + scoped), w.anonymous().get("/me?access_token=" + scoped[:50]),
			user.post("/users", `{"username":"x","password":"new-password"}`), user.post("/users", `{"username":"abc","password":new-password}`),
			user.put("/users/"+name+"/password", `{"current_password":"wrong-password","new_password":"new-password"}`),
		} {
			problems.Write(r.body)
		}
	}
	use()
	box.StopNode(0)
	use()
	metrics := string(w.get("/metrics").body)
	w.main.stop()
	basic := base64.StdEncoding.EncodeToString([]byte(name + ":open sesame"))
	for place, text := range map[string]string{"log": w.main.log.String(), "OTLP": otlp.raw.String(), "metrics": metrics, "problems": problems.String()} {
		require.Contains(t, text, "backend_unavailable", "%s recorded nothing", place)
		for _, credential := range []string{"open sesame", basic, "wrong-password", "new-password", access[:20], scoped[10:40], secret} {
			assert.NotContains(t, text, credential, place)
		}
	}
}

func TestVariablesThatCannotBeUsedAreOnlyWarnedOf(t *testing.T) {
	otlp := collect(t)
	t.Setenv("OTEL_TRACES_EXPORTER", "zipkin, OTLP")
	t.Setenv("OTEL_METRICS_EXPORTER", "NONE")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "smoke")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "team=payments,nonsense")
	t.Setenv("OTEL_PROPAGATORS", "B3,pigeon")
	box := startSandbox(t, sandbox.Config{Model: "0.9"})
	w := newWorld(t, box, box.Addresses()[0])
	topic := w.topic(1)
	w.with("b3", traceID+"-00f067aa0ba902b7-1").post(topic+"/messages/raw", "x").is(201)
	w.with("traceparent", traceparent).post(topic+"/messages/raw", "x").is(201)
	assert.Contains(t, w.get(topic+"/messages").has("messages.1.headers", "{}").text("messages.0.headers.traceparent"), traceID)

	w.main.stop()
	assert.Equal(t, traceID, hex.EncodeToString(otlp.span(t, "/raw").GetTraceId()))
	assert.Contains(t, otlp.raw.String(), "payments")
	assert.Empty(t, otlp.metrics)
	for _, unusable := range []string{"zipkin", "smoke", "OTEL_RESOURCE_ATTRIBUTES", "pigeon"} {
		assert.Regexp(t, `"level":"WARN".*`+unusable, w.main.log.String())
	}
}

func TestTracestateTravelsWithItsTraceparent(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic, state := w.topic(1), "a="+strings.Repeat("1", 200)+",b="+strings.Repeat("2", 200)
		w.with("traceparent", traceparent).with("tracestate", state).
			post(topic+"/messages", `{"messages":[{"payload_text":"a"},{"payload_text":"b","headers":{"traceparent":"own"}}]}`).is(201)
		w.get(topic+"/messages").has("messages.#.headers", `[{"traceparent":%q,"tracestate":%q},{"traceparent":"own"}]`, traceparent, state)
	})
}
