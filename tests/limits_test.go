package tests

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/buffer"
)

// dial sends the start of a request and leaves the connection open.
func (w *world) dial(format string, args ...any) *bufio.Reader {
	w.t.Helper()
	conn, err := net.Dial("tcp", w.main.Address)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, format, args...)
	require.NoError(w.t, err)
	return bufio.NewReader(conn)
}

func (w *world) beginPost(c caller, path string, size int) *bufio.Reader {
	return w.dial("POST %s HTTP/1.1\r\nHost: x\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\nfirst\nsec", path, c.header.Get("Authorization"), size)
}

func TestSlowCallersAreCutOff(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		headers, body, upload := w.dial("GET / HTTP/1.1\r\nHost"), w.beginPost(w.caller, topic+"/messages/raw", 99), w.beginPost(w.caller, topic+"/messages/lines", 1<<30)
		for slow, want := range map[*bufio.Reader]string{headers: "", body: "body_timeout", upload: `"resume_from_line":2`} {
			answer, err := io.ReadAll(slow)
			require.NoError(t, err)
			require.Contains(t, string(answer), want)
		}
		// A wait is no slow body.
		w.post(topic+"/consumers/c/poll", `{"auto_commit":true}`).holds("first")
		w.post(topic+"/consumers/c/poll", `{"wait":"1500ms"}`).holds()
	}, "--header-timeout", "1s", "--body-timeout", "1s")
}

func TestFullMemoryRefusesOneUserAndServesTheRest(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		group := w.group(topic)
		w.send(topic, 0, "a")
		delivery := w.post(group+"/receive", "").holds("a")
		for range 4 { // the body is to be counted even if it gets a recycled buffer with room for all of it
			roomy := buffer.Buffer{B: make([]byte, 0, 7<<19)}
			roomy.Free()
		}
		w.dial("POST %s/messages/raw HTTP/1.1\r\nHost: x\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n%s",
			topic, w.header.Get("Authorization"), 4<<20, strings.Repeat("x", 3<<20))
		w.awaitMetric("iggy_gateway_memory_reserved_bytes", 3<<20)
		medium := strings.Repeat("x", 100<<10)
		w.post(topic+"/messages/raw", "%s", medium).problem(503, "overloaded")
		w.settle(group+"/ack", delivery, "").is(200)
		other, _ := w.user(`{"global":{"send_messages":true}}`)
		other.post(topic+"/messages/raw", "%s", medium).is(201)
		w.get(topic).has("messages_count", "2")
	}, "--max-memory", "4MiB")
}

func TestOneUserCannotTakeEveryStreamOrMember(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		group := w.group(topic)
		for range 3 {
			w.events(topic + "/events").expect("position")
			w.post(group+"/members", "").is(201)
		}
		w.get(topic+"/messages?wait=1s").problem(429, "too_many_open_streams")
		w.events(topic + "/events").expect("end")
		w.post(group+"/members", "").problem(429, "too_many_members")
		other, _ := w.user(`{"global":{"read_topics":true}}`)
		other.get(topic + "/messages?wait=1ms").is(200)
		other.post(group+"/members", "").is(201)
	}, "--max-streams", "4", "--max-members", "4")
}

func TestIdleConnectionsMakeRoom(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		var held []*bufio.Reader
		for range 5 {
			conn := w.dial("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
			response, err := http.ReadResponse(conn, nil)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			held = append(held, conn)
		}
		_, err := held[0].ReadByte()
		require.ErrorIs(t, err, io.EOF)
	}, "--max-connections", "3")
}

func TestIdleCredentialsMakeRoom(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		var users []caller
		for range 4 {
			user, _ := w.user(`{"global":{"read_topics":true}}`)
			user.get(topic).is(200)
			users = append(users, user)
		}
		require.LessOrEqual(t, w.metric("iggy_gateway_backend_credentials"), 2.0)
		users[0].events(topic + "/events").expect("position")
		users[1].events(topic + "/events").expect("position")
		users[2].get(topic).problem(503, "overloaded", "--max-credentials")
	}, "--max-credentials", "2")
}

func TestBackendConnectionsAreBounded(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		group := w.group(w.topic(1))
		w.get("/readyz").is(200)
		w.post(group+"/members", "").is(201)
		w.post(group+"/members", "").problem(503, "overloaded", "--max-backend-connections")
		require.Equal(t, 3, w.sandbox.Census().Connections)
	}, "--max-backend-connections", "3")
}

func TestRateLimitIsPerUser(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		other, _ := w.user(`{}`)
		limited := w.replica("--rate-limit", "0.001")
		limited.get("/me").is(200)
		limited.get("/me").problem(429, "rate_limited")
		other.via(limited.caller).get("/me").is(200)
	})
}

func TestFailedLoginsAreThrottledAndGoodOnesMerged(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		eventually(t, "guessing is throttled", func() bool { return w.as("iggy", unique("guess")).get("/me").text("code") == "login_throttled" })
		w.get("/me").is(200)

		user, _ := w.user(`{}`)
		before := w.commands("login")
		var requests []func() *reply
		for range 30 {
			requests = append(requests, later(func() *reply { return user.try(http.MethodGet, "/me", "") }))
		}
		for _, request := range requests {
			request().is(200)
		}
		require.Equal(t, before+1, w.commands("login"))
	}, "--recheck", "1h")
}

func TestShutdownDoesNotWaitForAReaderWhoHasStalled(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		for range 8 {
			w.fast().do(http.MethodPost, topic+"/messages/raw", strings.Repeat("x", 3<<20)).is(201)
		}
		stalled, err := w.open(http.MethodGet, topic+"/events?start=oldest&max_bytes=33554432", nil)
		require.NoError(t, err)
		defer stalled.Body.Close()
		eventually(t, "a write is under way", func() bool { return w.metric("iggy_gateway_memory_reserved_bytes") > 0 })
		var stopped atomic.Bool
		go func() { w.main.stop(); stopped.Store(true) }()
		eventually(t, "the gateway has stopped", stopped.Load)
	}, "--body-timeout", "2m")
}

func TestShutdown(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		topic, quiet := w.topic(1), w.topic(1)
		group := w.group(topic)
		w.send(topic, 0, "a")
		delivery := w.post(group+"/receive", `{"lease":"10m"}`).holds("a")
		stream := w.events(quiet + "/events")
		waiting := later(func() *reply { return w.try(http.MethodGet, quiet+"/messages?wait=60s", "") })
		w.awaitMetric("iggy_gateway_waiters", 2)

		stopped := later(func() bool { w.main.stop(); return true })
		waiting().holds()
		require.Equal(t, "shutting_down", stream.expect("end").text("code"))
		w.get("/readyz").problem(503, "shutting_down")
		w.post(group+"/receive", "").problem(503, "shutting_down")
		w.send(topic, 0, "b")
		w.settle(group+"/ack", delivery, "").is(200)
		stopped()
		eventually(t, "the server has nothing of the gateway's", func() bool {
			census := w.sandbox.Census()
			return census.Connections+census.Sessions+census.Members == 0
		})
		w.replica().post(group+"/receive", "").holds("b")
	}, "--drain", "10m")
}
