package tests

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

// listen serves each connection to a loopback port with serve, until the test ends.
func listen(t testing.TB, serve func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			tasks.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		tasks.Wait()
	})
	return listener.Addr().String()
}

// oldServer answers each code with a status, and closes the connection on any other, or on a body for "get me".
func oldServer(statuses map[byte]byte) func(net.Conn) {
	return func(conn net.Conn) {
		for in, head := bufio.NewReader(conn), make([]byte, 8); ; {
			if _, err := io.ReadFull(in, head); err != nil {
				return
			}
			status, known := statuses[head[4]]
			if _, err := in.Discard(int(head[0]) - 4); err != nil || !known {
				return
			}
			_, _ = conn.Write([]byte{status, 0, 0, 0, 0, 0, 0, 0})
		}
	}
}

func TestWhatIsNotIggyIsNamed(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(web.Close)
	says := func(text string) string {
		return listen(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, text)
			_, _ = io.Copy(io.Discard, conn)
		})
	}
	newer := startSandbox(t, sandbox.Config{Model: "0.10", Protocol: 13 << 10}).Addresses()[0]
	for _, wrong := range []struct{ address, code, words string }{
		{freeAddress(t), "backend_unavailable", "Start it"},
		{web.Listener.Addr().String(), "backend_unavailable", "TCP port"},
		{says("HTTP/1.1 400 Bad Request\r\n\r\n"), "backend_unsupported", "speaks HTTP"},
		{says("SSH-2.0-Example_1.0\r\n"), "backend_unsupported", "does not speak Iggy"},
		{says(""), "backend_unavailable", "does not answer"},
		{listen(t, func(net.Conn) {}), "backend_unavailable", "--backend-tls"},
		{listen(t, oldServer(map[byte]byte{1: 0, 12: 0})), "backend_unsupported", "Iggy 0.6"},
		{listen(t, oldServer(map[byte]byte{1: 0, 10: 0})), "backend_unsupported", "Iggy 0.5"},
		{listen(t, oldServer(map[byte]byte{1: 0, 20: 3})), "backend_unsupported", "0.2.12 to 0.4"},
		{listen(t, oldServer(map[byte]byte{1: 0, 10: 40, 120: 40, 41: 40, 305 & 255: 9})), "backend_unsupported", "0.1.6 to 0.2.11"},
		{listen(t, oldServer(map[byte]byte{1: 0, 10: 40})), "backend_unsupported", "0.0.32 or older"},
		{newer, "backend_unsupported", "accepts protocols 0.13.0 to 0.13.0, and the gateway speaks 0.11.0 (Iggy 0.9) and 0.12.2"},
	} {
		t.Run(wrong.words, func(t *testing.T) {
			t.Parallel()
			g := startGateway(t, "--backend", wrong.address)
			g.get("/healthz").is(200)
			g.get("/readyz").problem(503, wrong.code, wrong.words)
			g.get("/streams").problem(503, wrong.code, wrong.words)
		})
	}
	pinned := startGateway(t, "--dialect", "0.9", "--backend", startSandbox(t, sandbox.Config{Model: "0.8"}).Addresses()[0])
	pinned.get("/streams").problem(503, "backend_unsupported", "dialect 0.8", "--dialect")
	pinned.get("/").has("dialect", "null")
}

func TestServerIsSwappedBehindARunningGateway(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	g := startGateway(t, "--backend", address)
	for _, model := range []string{"0.8", "0.9", "0.0", "0.10", "0.7", "0.9.0"} {
		box, err := sandbox.Start(sandbox.Config{Model: model, Addresses: []string{address}, OnViolation: func(v string) { t.Error(v) }})
		require.NoError(t, err)
		w := worldOf(g.caller, address)
		topic := w.topic(1)
		w.send(topic, 0, model)
		w.post(w.group(topic)+"/receive", "").holds(model)
		box.Close()
		g.awaitMetric("iggy_gateway_backend_connections", 0)
		g.get("/streams").problem(503, "backend_unavailable")
	}
}

// once applies a fault to the first command of a type.
func once[T wire.Command](w *world, fault sandbox.Fault) {
	var done atomic.Bool
	w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
		if _, ok := cmd.(T); ok && !done.Swap(true) {
			return fault
		}
		return sandbox.Fault{}
	})
}

func TestAWriteIsRepeatedOnlyWhenThatIsSafe(t *testing.T) {
	on(t, []string{"0.9", "0.9.0", "0.10"}, func(t *testing.T, w *world) {
		topic := w.topic(1)
		once[*wire.Send](w, sandbox.Fault{Status: iggy.StatusNotAccepted})
		w.send(topic, 0, "declined at first")
		once[*wire.CreateGroup](w, sandbox.Fault{Status: iggy.StatusNotCommitted, Apply: true})
		w.group(topic)
		w.get(topic+"/consumer-groups").has("#", "1")

		once[*wire.CreateToken](w, sandbox.Fault{Status: iggy.StatusNotCommitted, Apply: true})
		if token := w.post("/personal-access-tokens", `{"name":"once"}`); token.status != 201 {
			token.problem(502, "outcome_unknown", "Delete it")
		}
		w.get("/personal-access-tokens").has("#", "1")

		for i, fault := range []sandbox.Fault{{Status: iggy.StatusNotCommitted, Apply: true}, {HangUp: true, Apply: true}} {
			once[*wire.Send](w, fault)
			if sent := w.post(topic+"/messages", "%s", w.batch(0, "in doubt")); w.dialect == "0.10" {
				sent.is(201).has("results.0.offset", "%d", i+1)
			} else {
				sent.problem(502, "outcome_unknown").has("results.0.status", `"unknown"`)
			}
		}
		once[*wire.GetTopic](w, sandbox.Fault{HangUp: true})
		w.get(topic+"/messages").holds("declined at first", "in doubt", "in doubt")
		require.Equal(t, map[string]int{"0.9": 4, "0.10": 6}[w.dialect], w.commands("send"))
	})
}

func TestServerThatNeverTakesASend(t *testing.T) {
	on(t, []string{"0.9", "0.10"}, func(_ *testing.T, w *world) {
		topic := w.topic(2)
		w.sandbox.Intercept(func(cmd wire.Command) (fault sandbox.Fault) {
			if send, ok := cmd.(*wire.Send); ok && send.Partitioning.Partition == 1 {
				fault.Status = iggy.StatusNotAccepted
			}
			return fault
		})
		w.post(topic+"/messages", "%s", w.batch(1, "a")).problem(503, "backend_unavailable").has("results.0.status", `"not_stored"`)
		w.post(topic+"/messages", `{"messages":[{"payload_text":"b","partition_id":1},{"payload_text":"c","partition_id":0}]}`).
			problem(502, "partially_stored").has("results.#.[status,offset]", `[["not_stored",null],["stored",0]]`)
		w.get(topic + "/messages").holds("c")
	}, "--backend-timeout", "2s")
}

func TestSilentServer(t *testing.T) {
	on(t, []string{"0.8", "0.9"}, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		release := holdSends(w)
		w.post(topic+"/messages", "%s", w.batch(0, "late")).problem(504, "backend_timeout", "may or may not")
		release()
		w.get(topic).is(200)
	}, "--backend-timeout", "2s")
}

func TestEmptyPollProvesNothing(t *testing.T) {
	on(t, []string{"0.9"}, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "a", "b")
		cursor := w.get(topic + "/messages?count=1").text("cursor")
		// A read that fails inside the server is answered like one past the end.
		w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
			if poll, ok := cmd.(*wire.Poll); ok {
				poll.Start.Value = 1 << 40
			}
			return sandbox.Fault{}
		})
		r := w.get(topic+"/messages?cursor="+cursor).holds().has("[caught_up,gaps]", "[false,[]]")
		w.sandbox.Intercept(nil)
		w.get(topic + "/messages?cursor=" + r.text("cursor")).holds("b")
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	for _, model := range []string{"0.9", "0.9.0", "0.10"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			box := startSandbox(t, sandbox.Config{Model: model, Addresses: []string{freeAddress(t), freeAddress(t), freeAddress(t)}})
			box.Elect(1, 2)
			w := newWorld(t, box, freeAddress(t)+","+box.Addresses()[0])
			topic := w.topic(2)
			group := w.group(topic)
			member := w.post(group+"/members", "").is(201).text("member")
			work := func(text string, between func()) {
				w.send(topic, 1, text)
				delivery := w.post(group+"/receive", `{"member":%q,"wait":30}`, member).holds(text)
				between()
				w.settle(group+"/ack", delivery, "").is(200).has("lag", "0")
				w.get(group).has("members_count", "1")
			}
			kill := func(node int) func() {
				return func() {
					box.StopNode(node)
					eventually(t, "the gateway has noticed", func() bool { return int(w.metric("iggy_gateway_backend_connections")) == box.Census().Connections })
				}
			}
			work("the leader is not the primary", func() {})
			work("the roles move", func() { box.Elect(2, 1) })
			work("the primary dies", kill(1))
			work("the leader dies", kill(2))
			require.Len(t, w.get(topic+"/messages").payloads(), 4)
		})
	}
}

func TestSessionThatExpiredIsReplaced(t *testing.T) {
	t.Parallel()
	for _, model := range []string{"0.9", "0.10"} {
		box := startSandbox(t, sandbox.Config{Model: model, SessionIdle: 500e6})
		w := newWorld(t, box, box.Addresses()[0])
		topic := w.topic(1)
		group := w.group(topic)
		w.post(group+"/receive", "").is(200)
		eventually(t, "the server has dropped the member", func() bool {
			census := box.Census()
			return census.Members == 0 && (model == "0.9" || census.Sessions == 0)
		})
		w.send(topic, 0, "a")
		w.settle(group+"/ack", w.post(group+"/receive", "").holds("a"), "").is(200)
	}
}
