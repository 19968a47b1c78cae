package tests

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// topicsQuery names some topics, given their paths.
func topicsQuery(topics ...string) string {
	parameters := make([]string, len(topics))
	for i, topic := range topics {
		parameters[i] = "topic=" + path.Base(topic)
	}
	return strings.Join(parameters, "&")
}

func TestOneCursorCoversSeveralTopicsAsTheListChanges(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		a, b, c := w.topic(1), w.topic(2), w.topic(1)
		read := func(query string, topics ...string) *reply {
			return w.get(w.stream + "/messages?" + topicsQuery(topics...) + "&" + query)
		}
		w.send(a, 0, "a1", "a2", "a3")
		w.send(b, 1, "b1")
		w.send(c, 0, "c1", "c2")

		r := read("count=2", a, b, a).holds("a1", "a2").has("caught_up", "false")
		r = read("count=2&cursor="+r.text("cursor"), a, b).holds("b1", "a3").has("messages.#.topic", "[%q,%q]", path.Base(b), path.Base(a))
		w.do(http.MethodPost, w.topic(2)+"/messages", string(r.body)).is(201)
		cursor := "cursor=" + r.text("cursor")
		read(cursor, b, a).holds().has("caught_up", "true")

		w.send(a, 0, "a4")
		require.ElementsMatch(t, []string{"a4", "c1", "c2"}, read(cursor, c, a).payloads())
		require.ElementsMatch(t, []string{"a4", "c2"}, read(cursor+"&last=1", c, a).payloads())
		read(cursor+"&start=newest", c).holds()
		w.get(a+"/messages?"+cursor).holds("a4").has("messages.0.topic", `"absent"`)
		w.get(c+"/messages?"+cursor).problem(400, "foreign_cursor")
		read("start=newest&cursor="+w.get(c+"/messages?count=1").text("cursor"), a, c).holds("c2")

		w.del(b).is(204)
		read(cursor, a, b).problem(404, "topic_not_found", path.Base(b))
		w.post(w.stream+"/topics", `{"name":%q}`, path.Base(b)).is(201)
		read(cursor, b).holds().has("gaps.0", `{"topic":%q,"partition_id":%d,"reason":"topic_recreated"}`, path.Base(b), w.first)

		twin := w.post("/streams", `{"name":%q}`, unique("s")).is(201).header.Get("Location")
		defer w.del(twin)
		w.post(twin+"/topics", `{"name":"other"}`).is(201)
		w.get(twin+"/messages?topic=other&"+cursor).problem(400, "foreign_cursor")
		w.get(w.stream+"/messages").problem(400, "invalid_parameter", "topic=orders")
		w.get(w.stream+"/events?"+strings.Repeat("topic=a&", 65)).problem(400, "invalid_parameter", "64")
	})
}

func TestOneStreamFollowsSixtyFourTopics(t *testing.T) {
	realOr(t, dialects, func(t *testing.T, w *world) {
		topics := make([]string, 64)
		for i := range topics {
			topics[i] = w.topic(1)
		}
		route := w.stream + "/events?" + topicsQuery(topics...)
		stream := w.events(route)
		id := stream.expect("position").id
		for i := 0; i < len(topics); i += 7 {
			w.send(topics[i], 0, "first")
			e := stream.expect("")
			require.Equal(t, path.Base(topics[i]), e.text("topic"))
			id = e.id
		}
		w.send(topics[5], 0, "while away")
		resumed := w.via(w.replica().caller).with("Last-Event-ID", id).events(route + "&start=oldest")
		require.Equal(t, "while away", resumed.expect("").text("payload_text"))
		if w.canPurge() {
			w.post(topics[7]+"/purge", "").is(204)
			require.JSONEq(t, `{"topic":"`+path.Base(topics[7])+`","partition_id":0,"reason":"purged"}`, resumed.expect("gap").data)
		}
		w.del(topics[9]).is(204)
		require.Equal(t, "topic_not_found", resumed.expect("end").text("code"))
	})
}

func TestABacklogInOneTopicHidesNoNewsInAnother(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		for _, expression := range []string{"true", `headers.user == "alice"`} {
			busy, quiet := w.topic(1), w.topic(1)
			const backlog = 4000 // of which the sockets' buffers take a part
			for range 4 {
				w.sendFor(busy, 0, numbered("alice:"+strings.Repeat("x", 8000), backlog/4)...)
			}
			stream := w.events(w.stream + "/events?start=oldest&" + topicsQuery(quiet, busy) + "&" + where(expression))
			stream.expect("")
			w.sendFor(quiet, 0, "alice:news")
			for before := 1; stream.expect("").text("topic") != path.Base(quiet); before++ {
				require.Less(t, before, backlog-1)
			}
		}
	})
}
