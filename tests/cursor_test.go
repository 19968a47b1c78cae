package tests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCursorReadsEverythingOnceOnAnyReplica(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(3)
		w.send(topic, 0, numbered("a", 40)...)
		w.send(topic, 1, numbered("b", 7)...)
		w.send(topic, 2, "c0")
		replicas := []caller{w.caller, w.replica("--secret", "another secret altogether").caller}
		got := map[byte][]string{}
		r := w.get(topic + "/messages?count=5")
		for page := 1; ; page++ {
			for _, text := range r.is(200).has("gaps", "[]").payloads() {
				got[text[0]] = append(got[text[0]], text)
			}
			require.True(t, page != 3 || len(got) == 3, "a partition is starved")
			if r.json("caught_up").Bool() {
				break
			}
			r = replicas[page%2].get(topic + "/messages?count=5&cursor=" + r.text("cursor"))
		}
		require.Equal(t, map[byte][]string{'a': numbered("a", 40), 'b': numbered("b", 7), 'c': {"c0"}}, got)

		w.put(topic+"/partitions", `{"partitions_count":4}`).is(200)
		w.send(topic, 3, "new partition")
		r = w.get(topic+"/messages?cursor="+r.text("cursor")).holds("new partition").has("gaps", "[]")
		w.put(topic+"/partitions", `{"partitions_count":3,"delete_data":true}`).is(200)
		w.get(topic+"/messages?cursor="+r.text("cursor")).holds().has("gaps", `[{"partition_id":%d,"reason":"partition_deleted"}]`, w.first+3)
	})
}

func TestCursorNoticesAPurge(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		if !w.canPurge() {
			t.Skip("this server cannot purge")
		}
		for _, refill := range []int{0, 1, 3, 6} {
			topic := w.topic(1)
			w.send(topic, 0, numbered("old", 3)...)
			cursor := w.get(topic + "/messages").text("cursor")
			w.post(topic+"/purge", "").is(204)
			if refill > 0 {
				w.send(topic, 0, numbered("new", refill)...)
			}
			r := w.get(topic+"/messages?cursor="+cursor).holds(numbered("new", refill)...).has("gaps", `[{"partition_id":0,"reason":"purged"}]`)
			w.get(topic+"/messages?cursor="+r.text("cursor")).holds().has("[gaps,caught_up]", "[[],true]")
		}
	})
}

func TestCursorKnowsItsTopic(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.stream + "/topics/mine"
		w.post(w.stream+"/topics", `{"name":"mine"}`).is(201)
		w.send(topic, 0, "a", "b")
		cursor := w.get(topic + "/messages").text("cursor")
		twin := w.post("/streams", `{"name":%q}`, unique("s")).is(201).header.Get("Location")
		defer w.del(twin)
		w.post(twin+"/topics", `{"name":"mine"}`).is(201)

		for _, route := range []string{"/messages", "/events"} {
			w.get(w.topic(1)+route+"?cursor="+cursor).problem(400, "foreign_cursor")
			w.get(twin+"/topics/mine"+route+"?cursor="+cursor).problem(400, "foreign_cursor")
			for _, damaged := range []string{"", "x", cursor[:len(cursor)-2], "B" + cursor[1:], cursor + "AAAA"} {
				w.get(topic+route+"?cursor="+damaged).problem(400, "invalid_cursor")
			}
			w.get(topic+route+"?cursor=CaveVyk").problem(400, "unsupported_cursor_version", "version 9")
		}

		w.del(topic).is(204)
		w.post(w.stream+"/topics", `{"name":"mine"}`).is(201)
		w.send(topic, 0, "x", "y", "z")
		byNumber := "/streams/" + w.get(w.stream).text("id") + "/topics/mine"
		w.get(byNumber+"/messages?cursor="+cursor).holds("x", "y", "z").has("gaps", `[{"partition_id":%d,"reason":"topic_recreated"}]`, w.first)
	})
}

func TestCursorCoversAThousandPartitions(t *testing.T) {
	realOr(t, anyModel, func(t *testing.T, w *world) {
		const partitions = 1000
		topic := w.topic(partitions)
		fill := func(prefix string) []string {
			texts, messages := numbered(prefix, partitions), make([]string, partitions)
			for n, text := range texts {
				messages[n] = fmt.Sprintf(`{"payload_text":%q,"partition_id":%d}`, text, w.first+n)
			}
			w.post(topic+"/messages", `{"messages":[%s]}`, strings.Join(messages, ",")).is(201)
			return texts
		}
		var cursor string
		drain := func() (texts []string, gaps int) {
			for caughtUp := false; !caughtUp; {
				r := w.fast().get(topic + "/messages?count=300&cursor=" + cursor).is(200)
				texts, gaps = append(texts, r.payloads()...), gaps+r.int("gaps.#")
				cursor, caughtUp = r.text("cursor"), r.json("caught_up").Bool()
				require.Less(t, len(cursor), 6000)
			}
			return texts, gaps
		}
		cursor = w.get(topic + "/messages").holds().text("cursor")
		for _, prefix := range []string{"a", "b"} {
			sent := fill(prefix)
			texts, gaps := drain()
			require.ElementsMatch(t, sent, texts)
			require.Zero(t, gaps)
		}
		if w.canPurge() { // and is refilled to the same offsets
			w.post(topic+"/purge", "").is(204)
			sent := append(fill("c"), fill("d")...)
			texts, gaps := drain()
			require.ElementsMatch(t, sent, texts)
			require.Equal(t, partitions, gaps)
		}
		w.get(w.stream+"/messages?"+topicsQuery(topic, w.topic(25))).problem(422, "too_many_partitions", "1024")
	})
}

func TestEvents(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		w.send(topic, 0, "before")
		stream := w.events(topic + "/events")
		opening := stream.expect("position")
		w.send(topic, 0, "one", "two", "three")
		one := stream.expect("")
		require.Equal(t, "one", one.text("payload_text"))

		resumed := w.via(w.replica().caller).with("Last-Event-ID", one.id).events(topic + "/events?start=oldest&wait=20ms")
		require.Equal(t, "two", resumed.expect("").text("payload_text"))
		require.Equal(t, "three", resumed.expect("").text("payload_text"))
		w.post(topic+"/messages", "{\"messages\":[{\"payload_json\":{\r\n\"a\": 1\n},\"partition_id\":%d}]}", w.first+1).is(201)
		last := resumed.expect("")
		require.Equal(t, "1", last.text("payload_json.a"))
		w.get(topic + "/messages?cursor=" + resumed.expect("position").id).holds()
		require.Len(t, w.get(topic+"/messages?cursor="+opening.id).texts("messages"), 4)

		if w.canPurge() {
			w.post(topic+"/purge", "").is(204)
			require.Equal(t, "purged", resumed.expect("gap").text("reason"))
			resumed.expect("gap")
		}
		w.del(topic).is(204)
		require.Equal(t, "topic_not_found", resumed.expect("end").text("code"))
	})
}

// A reader such as Python's iter_lines waits for a full buffer unless the reply comes in chunks.
func TestEventsComeInChunks(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		response, err := w.open(http.MethodGet, w.topic(1)+"/events", nil)
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, []string{"chunked"}, response.TransferEncoding)
	})
}

func TestEventsOutlastAnOutage(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		topic := w.topic(1)
		stream := w.events(topic + "/events")
		id := stream.expect("position").id
		w.sandbox.StopNode(0)
		require.Equal(t, "backend_unavailable", stream.expect("end").text("code"))
		require.Equal(t, "backend_unavailable", w.events(topic+"/events").expect("end").text("code"))
		w.restart()
		w.send(topic, 0, "meanwhile")
		require.Equal(t, "meanwhile", w.with("Last-Event-ID", id).events(topic+"/events").expect("").text("payload_text"))
	})
}

func TestSlowReaderHoldsUpNobodyAndIsDropped(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.events(topic + "/events?max_bytes=300000") // and never read
		quick := w.events(topic + "/events")
		for i := 0; w.metric("iggy_gateway_open_streams") == 2; i++ {
			if i < 100 {
				text := fmt.Sprint(i, strings.Repeat("x", 256<<10))
				w.fast().do(http.MethodPost, topic+"/messages/raw", text).is(201)
				require.Equal(t, text, quick.expect("").text("payload_text"))
			} else {
				require.Less(t, w.metric("iggy_gateway_memory_reserved_bytes"), float64(4<<20))
				w.awaitMetric("iggy_gateway_open_streams", 1)
			}
		}
	}, "--body-timeout", "3s")
}

func TestWaitingUsesTheBlockingPollWithinItsQuota(t *testing.T) {
	on(t, []string{"0.10"}, func(t *testing.T, w *world) {
		small, large := w.topic(3), w.topic(100)
		streams := []*events{w.events(small + "/events"), w.events(large + "/events")}
		eventually(t, "the server holds a poll for each partition of the small topic", func() bool { return w.sandbox.Census().BlockedPolls == 3 })
		other := w.replica()
		for i, topic := range []string{small, large} {
			other.post(topic+"/messages", "%s", w.batch(2, strings.Repeat("x", 9000))).is(201)
			streams[i].expect("")
		}
		require.Zero(t, w.metric(`messaging_client_operation_duration_seconds_count\{error_type="server_limit_reached".*\}`))
	})
}

// Only the head of such a message is kept, for its timestamp.
func TestACursorStandsAfterALargeMessage(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "small", strings.Repeat("large", 100_000))
		cursor := w.get(topic + "/messages?start=newest").holds().text("cursor")
		w.get(topic+"/messages?cursor="+cursor).holds().has("gaps", "[]")
		w.send(topic, 0, "next")
		w.get(topic+"/messages?cursor="+cursor).holds("next").has("gaps", "[]")
	})
}
