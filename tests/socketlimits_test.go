package tests

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABadFrameGetsAProblemThatNamesItsCause(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, s := w.topic(1), w.sender()
		good := textsTo(topic, "x")
		sendWith := func(fields string) string {
			return fmt.Sprintf(`{"ref":1,"send":{"topic":%q,%s}}`, path.Base(topic), fields)
		}
		for _, bad := range []struct{ frame, ref, code, word string }{
			{``, "", "malformed_json", "empty"},
			{`hello`, "", "malformed_json", "column 1"},
			{"\xff\xfe", "", "malformed_json", "UTF-8"},
			{`[1]`, "", "invalid_field", "JSON object"},
			{`{"ref":1}`, "1", "invalid_field", "send, token"},
			{`{"ref":1,"send":` + good, "1", "malformed_json", "ends too early"},
			{`{"ref":1,"send":` + good + `}{"ref":2}`, "1", "malformed_json", "frame of its own"},
			{`{"sned":{},"ref":"late"}`, "late", "unknown_field", "Did you mean send"},
			{`{"ref":1,"receive":{}}`, "1", "unknown_field", "socket of a queue"},
			{`{"ref":1,"send":` + good + `,"token":"x"}`, "1", "invalid_field", "a frame for each"},
			{`{"ref":"` + strings.Repeat("r", 200) + `","send":` + good + `}`, "", "invalid_field", "128 bytes"},
			{"{\"ref\":\"\xff\",\"send\":" + good + `}`, "", "invalid_field", "UTF-8"},
			{`{"ref":1,"send":[]}`, "1", "invalid_field", "value of send"},
			{`{"ref":1,"send":{"messages":[{"payload_text":"x"}]}}`, "1", "invalid_field", "topic is required"},
			{`{"ref":1,"send":{"topic":true}}`, "1", "invalid_identifier", "topic must be"},
			{sendWith(`"topic":"other"`), "1", "malformed_json", "twice"},
			{sendWith(`"messages":[]`), "1", "invalid_field", "at least one"},
			{sendWith(`"idempotency_key":""`), "1", "invalid_field", "idempotency_key"},
			{sendWith(`"messages":[{"payload":1}]`), "1", "unknown_field", "payload_json"},
			{sendWith(`"messages":[{"payload_json":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}]`), "1", "malformed_json", "nested"},
			{`{"ref":1,"send":` + textsTo(topic, numbered("m", 11)...) + `}`, "1", "too_many_messages", "10 messages"},
			{`{"ref":1,"send":` + textsTo(topic, strings.Repeat("x", 40_000), strings.Repeat("x", 40_000)) + `}`, "1", "body_too_large", "65536"},
			{`{"ref":1,"send":` + textsTo(topic, strings.Repeat("x", 3<<20)) + `}`, "1", "body_too_large", "65536"},
		} {
			s.write("%s", bad.frame).answer(bad.ref).part("problem").says(bad.code, bad.word)
			s.ask("send", "%s", good).result()
		}

		// This library sends what a writer is given in fragments, of which the gateway learns the size only as they come.
		for size, code := range map[int]string{60_000: "", 3 << 20: "body_too_large"} {
			fragments, err := s.conn.NextWriter(websocket.BinaryMessage)
			require.NoError(t, err)
			_, err = io.WriteString(fragments, "\uFEFF"+`{"ref":{"id":`+"\n"+`[1]},"send":`+textsTo(topic, strings.Repeat("x", size))+`}`)
			require.NoError(t, errors.Join(err, fragments.Close()))
			require.Equal(t, code, s.answer(`{"id":[1]}`).text("problem.code"))
		}
		w.awaitMetric("iggy_gateway_memory_reserved_bytes", 0)
	}, "--max-body", "64KiB", "--max-messages", "10")
}

func TestAFrameThatAnnouncesTooMuchIsRefusedBeforeItArrives(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		s := w.sender()
		const header = "\x81\xff\x00\x00\x00\x10\x00\x00\x00\x00" + "\x00\x00\x00\x00" // 64 GiB, with a mask that changes nothing
		_, err := io.WriteString(s.conn.NetConn(), header+`{"ref":7,"send":"`+strings.Repeat("x", 1000))
		require.NoError(t, err)
		s.answer("7").refused(413, "body_too_large")
	})
}

func TestABreachOfTheProtocolEndsASocket(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		for bytes, word := range map[string]string{
			"\x81\x02{}":                            "masked",
			"\xc1\x80mask":                          "rsv",
			"\x83\x80mask":                          "op code",
			"\x80\x80mask":                          "continuation",
			"\x81\xff" + strings.Repeat("\xff", 12): "length",
		} {
			s := w.sender()
			_, err := io.WriteString(s.conn.NetConn(), bytes)
			require.NoError(t, err)
			s.ends("malformed_body", word)
		}
	})
}

func TestSlowAndSilentPeersLoseTheirSockets(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, g := w.topic(1), w.replica("--body-timeout", "500ms")
		w.fillBeyondBuffers(topic)
		stalled, silent, answering := g.socket(w.stream+"/socket"), g.socket(w.stream+"/socket"), g.socket(w.stream+"/socket")
		g.socket(topic + "/socket?start=oldest") // which is never read
		silent.conn.SetPingHandler(func(string) error { return nil })
		stillOpen := later(func() frame { return answering.next() })
		_, err := io.WriteString(stalled.conn.NetConn(), "\x81\x85mask{")
		require.NoError(t, err)
		stalled.conn.SetPingHandler(func(string) error { return nil })

		stalled.ends("body_timeout", "did not arrive whole")
		silent.ends("body_timeout", "ping")
		g.awaitMetric("iggy_gateway_open_streams", 1)
		answering.sendAll(plainText, topic, "x")
		stillOpen().result()
	})
}

func TestASocketIsNotReadPastItsFramesInFlight(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic, texts, s := w.topic(1), numbered("m", 1024), w.sender()
		awaitHeld, release := w.hold("send")
		s.sendAll(plainText, topic, texts[:1023]...)
		awaitHeld()
		s.ask("token", `"wrong"`).part("problem")
		s.sendAll(plainText, topic, texts[1023]).write(`{"ref":"past the bound","token":"wrong"}`)
		time.Sleep(200 * time.Millisecond) // in which it would be answered, if it were read
		release()
		s.stored("m0")
	})
}

func TestASocketSlowsDownWhenMemoryIsShort(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, texts := w.topic(1), numbered(strings.Repeat("m", 100), 500)
		s := w.sender().sendAll(plainText, topic, texts...)
		s.stored(texts...)
		require.Equal(t, texts, w.replica().allTexts(topic))
	}, "--max-memory", "64KiB")
}

func TestMemoryOfIdleSockets(t *testing.T) {
	long(t) // it needs 10,000 open files
	w, gateway := apart(t)
	topic := w.topic(4)
	for i := range 5000 {
		w.tokenFor(fmt.Sprint("user", i), topic).pageSocket(topic + "/socket").event("caught_up")
	}
	w.awaitMetric("iggy_gateway_waiters", 5000)
	assertPeakBelow(t, gateway, 300)
}

// A flood is sockets that each write one frame again and again.
type flood struct {
	sockets int
	open    func() *socket
	frame   string
}

// startFloods goes on until the test ends, and counts the frames written. Every other socket drops its answers, and the rest never read.
func startFloods(t *testing.T, floods ...flood) *atomic.Int64 {
	var written atomic.Int64
	var flooders sync.WaitGroup
	t.Cleanup(flooders.Wait)
	allOpen := make(chan struct{})
	defer close(allOpen)
	for _, f := range floods {
		frame, err := websocket.NewPreparedMessage(websocket.TextMessage, []byte(f.frame))
		require.NoError(t, err)
		for n := range f.sockets {
			s := f.open()
			flooders.Go(func() {
				<-allOpen
				for s.conn.WritePreparedMessage(frame) == nil {
					written.Add(1)
				}
			})
			if n%2 == 1 {
				flooders.Go(func() { _, _ = io.Copy(io.Discard, s.conn.NetConn()) })
			}
		}
	}
	return &written
}

func TestMemoryOfSocketsThatFloodOrNeverRead(t *testing.T) {
	w, gateway := apart(t)
	w.needQueues()
	each, lasts := 10, 3*time.Second
	if os.Getenv("IGGY_TEST_LONG") != "" {
		each, lasts = 100, 40*time.Second
	}
	sink, full := w.topic(1), w.topic(1)
	for range 100 {
		w.do(http.MethodPost, full+"/messages", kilobytes(100)).is(201)
	}
	queue := w.queue(full, `"lease":"1s","max_attempts":1000,"retry_delay":"1ms","max_retry_delay":"1ms"`)
	bystander, _ := w.user(w.onTopic(full, "read_topic", "send_messages"))
	for range 10 * each {
		w.socket(full + "/socket?start=oldest")
	}

	// Each send fails only once it has been decoded, so that the sandbox stores none of them.
	toNowhere := func(texts ...string) string { return `{"send":{"partition_id":99,` + textsTo(sink, texts...)[1:] + `}` }
	worker := func() *socket { return w.socket(queue + "/socket") }
	written := startFloods(t,
		flood{2 * each, w.sender, toNowhere("small")},
		flood{2 * each, w.sender, toNowhere(numbered("", 10_000)...)},
		flood{each / 2, w.sender, toNowhere(strings.Repeat("x", 15<<20))},
		flood{2 * each, worker, `{"receive":{"count":5}}`},
		flood{each / 2, worker, `{"receive":{"count":1000,"wait":60}}`})
	for began := time.Now(); time.Since(began) < lasts; time.Sleep(200 * time.Millisecond) {
		bystander.do(http.MethodPost, full+"/messages/raw", "still served").is(201)
	}
	assert.Greater(t, written.Load(), int64(1000*each))
	assertPeakBelow(t, gateway, 512)
}

func TestTheLogSaysWhyASocketThatWasNotReadHasEnded(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic, g := w.topic(1), w.replica("--body-timeout", "500ms")
		w.fillBeyondBuffers(topic)
		g.socket(topic + "/socket?start=oldest")
		g.awaitLog("body_timeout")
	})
}
