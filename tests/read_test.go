package tests

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestStartPositions(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		messages := w.partition(topic, 0) + "/messages"
		w.get(messages+"?last=5").holds().has("[current_offset,next_offset]", "[0,0]")
		w.send(topic, 0, "a", "b")
		w.send(topic, 0, "c", "d")
		w.send(topic, 0, "e")
		third := w.get(messages).holds("a", "b", "c", "d", "e").json("messages.2.timestamp").Int()

		w.get(messages+"?offset=1&count=2").holds("b", "c").has("[current_offset,next_offset]", "[4,3]")
		w.get(messages+"?offset=9").holds().has("next_offset", "9")
		w.get(messages+"?start=newest").holds().has("next_offset", "5")
		for _, path := range []string{messages, topic + "/messages"} {
			w.get(path + "?start=oldest&count=1").holds("a")
			w.get(path+"?last=2").holds("d", "e")
			w.get(path+"?last=99").holds("a", "b", "c", "d", "e")
			w.get(path+"?since=0").holds("a", "b", "c", "d", "e")
			w.get(fmt.Sprint(path, "?since=", third)).holds("c", "d", "e")
			w.get(path+"?since="+time.UnixMicro(third).In(time.FixedZone("", 7200)).Format(time.RFC3339Nano)).holds("c", "d", "e")
			w.get(path + "?since=2200-01-01T00:00:00Z").holds()
			w.get(path+"?last=1&start=newest").problem(422, "invalid_field", "only one")
			w.get(path+"?since=yesterday").problem(400, "invalid_parameter", "RFC 3339")
			w.get(path+"?count=0").problem(422, "invalid_field", "count")
			w.get(path+"?wait=2m").problem(422, "invalid_field", "wait")
			w.get(path+"?cont=1").problem(400, "unknown_parameter", "Did you mean count?")
		}
		future := w.get(topic + "/messages?since=2200-01-01T00:00:00Z").text("cursor")
		w.send(topic, 0, "too early")
		require.Empty(t, w.get(topic+"/messages?cursor="+future).payloads())
	})
}

func TestFormats(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		deep := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
		for payload, fields := range map[string]string{ // for auto, json, text and base64
			`{"a":1}`: "json json text base64", `12`: "text json text base64", `null`: "text text text base64",
			`{} ` + "\n": "text json text base64", `{"a":}`: "text text text base64", `["\ud800"]`: "text text text base64",
			deep(32): "json json text base64", deep(33): "text text text base64", "[\"\xff\"]": "base64 base64 base64 base64",
		} {
			topic := w.topic(1)
			w.do(http.MethodPost, topic+"/messages/raw", payload).is(201)
			for i, format := range []string{"auto", "json", "text", "base64"} {
				field := "payload_" + strings.Fields(fields)[i]
				require.True(t, w.get(topic+"/messages?format="+format).json("messages.0."+field).Exists(), "%q as %s", payload, format)
			}
		}
	})
}

func TestMaxBytes(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		// The sizes are so uneven that the partition's average says nothing about any stretch of it.
		texts := append(append(numbered("s", 300), strings.Repeat("L", 300_000)), numbered(strings.Repeat("m", 2000), 20)...)
		w.send(topic, 0, texts...)
		var got []string
		for offset := 0; offset < len(texts); {
			r := w.get(fmt.Sprintf("%s/messages?max_bytes=9000&offset=%d", w.partition(topic, 0), offset)).is(200)
			require.NotEmpty(t, r.payloads())
			require.True(t, len(r.body) <= 9000 || len(r.payloads()) == 1, "%d bytes", len(r.body))
			got, offset = append(got, r.payloads()...), r.int("next_offset")
		}
		require.Equal(t, texts, got)
		w.get(w.partition(topic, 0) + "/messages?offset=299&count=5").holds(texts[299:304]...)

		polled := w.post(topic+"/consumers/c/poll", `{"max_bytes":1000,"auto_commit":true}`).is(200)
		w.get(topic+"/consumers/c/offsets").has("0.stored_offset", "%d", len(polled.payloads())-1)
		require.LessOrEqual(t, len(w.get(topic+"/messages?max_bytes=1000").body), 1000)
		require.LessOrEqual(t, len(w.post(w.group(topic)+"/receive", `{"max_bytes":1000}`).body), 1000)
	})
}

func TestConsumerOffsets(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(2)
		consumer := topic + "/consumers/" + url.PathEscape("czytelnik ą")
		offset := fmt.Sprint(consumer, "/offsets/", w.first)
		poll := func(extra string) *reply {
			return w.post(consumer+"/poll", `{"partition_id":%d,"count":2%s}`, w.first, extra)
		}
		const info = "[current_offset,stored_offset,lag]"

		w.put(offset, `{"stored_offset":0}`).problem(422, "invalid_offset", "no messages")
		w.send(topic, 0, "a", "b", "c")
		none := w.get(offset).has(info, "[2,null,3]")
		w.put(offset, "%s", none.body).has(info, "[2,null,3]")
		w.put(offset, `{}`).problem(422, "invalid_field", "stored_offset")
		poll("").holds("a", "b")
		poll("").holds("a", "b")
		w.put(offset, `{"stored_offset":0}`).has(info, "[2,0,2]")
		w.get(offset).has(info, "[2,0,2]")
		poll(`,"auto_commit":true`).holds("b", "c")
		poll(`,"auto_commit":true`).holds().has("next_offset", "3")
		w.put(offset, `{"stored_offset":3}`).problem(422, "invalid_offset", "beyond")
		w.get(consumer+"/offsets").has("#."+info, "[[2,2,0],[0,null,0]]")
		w.get(topic+"/consumers/7/offsets").has("0.stored_offset", "null")

		w.send(topic, 1, "elsewhere")
		w.post(consumer+"/poll", "").holds("elsewhere").has("partition_id", "%d", w.first+1)
		if w.dialect == "0.0" {
			w.del(offset).problem(501, "not_supported")
			return
		}
		w.del(offset).is(204)
		w.del(offset).is(204)
		poll("").holds("a", "b")
	})
}

func TestOverlappingAutoCommitPollsShareNoMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, numbered("m", 20)...)
		got := make([][]string, 10)
		var pollers sync.WaitGroup
		for i := range got {
			pollers.Go(func() {
				got[i] = w.try(http.MethodPost, topic+"/consumers/c/poll", `{"count":2,"auto_commit":true}`).payloads()
			})
		}
		pollers.Wait()
		var all []string
		for _, texts := range got {
			all = append(all, texts...)
		}
		require.ElementsMatch(t, numbered("m", 20), all)
	})
}

func TestEveryReadWaits(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		// To the gateway that waits, a send through another one is a native producer's.
		for _, producer := range []caller{w.caller, w.replica().caller} {
			topic := w.topic(2)
			group := w.group(topic)
			w.get(topic+"/messages?wait=20ms").holds().has("caught_up", "true")
			reads := []func() *reply{
				later(func() *reply { return w.try(http.MethodGet, w.partition(topic, 1)+"/messages?wait=60s", "") }),
				later(func() *reply { return w.try(http.MethodGet, topic+"/messages?wait=60&start=newest", "") }),
				later(func() *reply { return w.try(http.MethodPost, topic+"/consumers/c/poll", `{"wait":60}`) }),
				later(func() *reply { return w.try(http.MethodPost, group+"/receive", `{"wait":"1m"}`) }),
			}
			w.awaitMetric("iggy_gateway_waiters", 4)
			w.awaitMetric("iggy_gateway_watches", 1)
			producer.post(topic+"/messages", "%s", w.batch(1, "wake up")).is(201)
			for _, read := range reads {
				read().holds("wake up")
			}
		}
	})
}

func TestWaitersGetOnlyWhatTheirOwnRightsAllow(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		poller, _ := w.user(`{"global":{"poll_messages":true}}`)
		loser, name := w.user(`{"global":{"poll_messages":true,"read_topics":true}}`)
		var reads []func() *reply
		for _, reader := range []caller{w.caller, poller, loser} {
			reads = append(reads, later(func() *reply { return reader.try(http.MethodGet, w.partition(topic, 0)+"/messages?wait=60s", "") }))
		}
		w.awaitMetric("iggy_gateway_waiters", 3)
		w.put("/users/"+name+"/permissions", `{}`).is(204)
		w.send(topic, 0, "private")
		reads[0]().holds("private")
		reads[1]().holds("private")
		reads[2]().problem(403, "forbidden", "poll_messages")
	})
}

func TestNothingIsLeftWhenCallersGo(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		topic := w.topic(3)
		group := w.group(topic)
		ctx, hangUp := context.WithCancel(t.Context())
		leaving := w.within(ctx)
		leaving.events(topic + "/events").expect("position")
		leaving.post(group+"/members", "").is(201)
		waits := later(func() *reply { return leaving.try(http.MethodPost, group+"/receive", `{"wait":60}`) })
		w.awaitMetric("iggy_gateway_waiters", 2)
		hangUp()
		require.Error(t, waits().err)
		for _, gauge := range []string{"waiters", "watches", "open_streams", "members", "backend_credentials", "memory_reserved_bytes"} {
			w.awaitMetric("iggy_gateway_"+gauge, 0)
		}
		eventually(t, "only the readiness check is connected", func() bool {
			census := w.sandbox.Census()
			return census.Connections == 1 && census.Sessions+census.Members+census.BlockedPolls == 0
		})
	}, "--member-idle", "200ms", "--recheck", "300ms")
}

func TestServersThatSkipMessagesAfterARestart(t *testing.T) {
	on(t, []string{"0.0", "0.7"}, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "a", "b", "c")
		w.restart()
		w.send(topic, 0, "d")
		w.get(w.partition(topic, 0)+"/messages").holds("a", "b", "c", "d")
		require.Equal(t, "0", w.post(w.group(topic)+"/receive", "").holds("a", "b", "c", "d").text("messages.0.offset"))
	})
}

// restart kills and starts the sandbox, and waits until the gateway has noticed.
func (w *world) restart() {
	w.t.Helper()
	w.sandbox.StopNode(0)
	w.awaitMetric("iggy_gateway_backend_connections", 0)
	require.NoError(w.t, w.sandbox.StartNode(0))
	eventually(w.t, "the gateway is ready", func() bool { return w.get("/readyz").status == 200 })
}

func TestAUnixTimeMayHaveAnyUnit(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		group := w.group(topic)
		w.send(topic, 0, "a", "b")
		stored := w.get(topic + "/messages").int("messages.0.timestamp")
		for micros, lag := range map[int]int{stored - 2e6: 2, stored + 2e6: 0} {
			seconds := float64(micros) / 1e6
			for _, since := range []string{fmt.Sprint(micros / 1e6), fmt.Sprintf("%.3f", seconds), fmt.Sprint(micros / 1e3), fmt.Sprint(micros), fmt.Sprint(micros * 1e3)} {
				w.get(topic+"/messages?since="+since).has("messages.#", "%d", lag)
				if lag == 0 || w.dialect != "0.0" { // which cannot seek to the start
					w.post(group+"/seek", `{"since":%s}`, since).is(200).has("0.lag", "%d", lag)
				}
			}
		}
		w.get(topic+"/messages?since=0").holds("a", "b")
	})
}
