package tests

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
)

func TestASocketGivesWhatAnEventStreamDoes(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		a, b := w.topic(1), w.topic(1)
		w.send(a, 0, "line\nbreak \u2028")
		w.post(b+"/messages", "{\"messages\":[{\"payload_json\":{\n\"n\": 1},\"headers\":{\"h\":\"v\"}}]}").is(201)
		for socketRoute, eventsRoute := range map[string]string{
			w.stream + "/socket?start=oldest&" + topicsQuery(a, b): w.stream + "/events?start=oldest&" + topicsQuery(a, b),
			b + "/socket?last=1&format=text":                       b + "/events?last=1&format=text",
		} {
			s, stream := w.pageSocket(socketRoute), w.events(eventsRoute)
			for name := ""; name != "caught_up"; {
				want, got := stream.next(), s.next()
				name = cmp.Or(want.name, "message")
				require.Equal(t, fmt.Sprintf(`{"event":%q,"cursor":%q,"data":%s}`, name, want.id, want.data), string(got.body))
			}
		}
	})
}

func TestASocketFollowsItsOwnSendsAndGoesOnFromACursor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "old")
		route := w.stream + "/socket?" + topicsQuery(topic)
		s := w.socket(route)
		s.event("caught_up")
		s.sendAll(plainText, topic, "mine")
		var cursor string
		for range 2 { // the answer and the event come in either order
			if f := s.skipProgress(); f.text("event") == "message" {
				cursor = f.has("data.payload_text", `"mine"`).text("cursor")
			}
		}
		w.send(topic, 0, "missed")
		require.Equal(t, []string{"missed"}, w.socket(route+"&cursor="+cursor).messages(1))

		if w.canPurge() {
			resumed := w.socket(route + "&start=oldest")
			resumed.messages(3)
			w.post(topic+"/purge", "").is(204)
			require.NotEmpty(t, resumed.event("gap").text("reason"))
		}
		w.del(topic).is(204)
		for f := s.skipProgress(); f.text("event") != "end"; {
			f = s.skipProgress()
		}
	})
}

func TestARefusalReachesAProgramByHTTPAndAPageOnItsSocket(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		for _, refusal := range []struct {
			caller
			route  string
			status int
			code   string
		}{
			{w.bearer("igt_wrong"), topic + "/socket", 401, "invalid_token"},
			{w.caller, topic + "/socket?wher=true", 400, "unknown_parameter"},
			{w.caller, topic + "/socket?cursor=wrong", 400, "invalid_cursor"},
			{w.caller, w.stream + "/socket?start=oldest", 400, "invalid_parameter"},
			{w.tokenFor("alice", w.topic(1)), topic + "/socket", 403, "out_of_scope"},
		} {
			refusal.refusedSocket(refusal.route).problem(refusal.status, refusal.code)
			require.Equal(t, websocket.ClosePolicyViolation, refusal.pageSocket(refusal.route).ends(refusal.code))
		}
		w.socket(w.stream + "/topics/missing/socket").ends("topic_not_found")
		w.socket(topic + "/socket?" + where("nonsense")).ends("invalid_filter")
		w.get(topic+"/socket").problem(426, "upgrade_required", "proxy")
		w.get(topic+"/socket?wher=true").problem(400, "unknown_parameter")
		w.with("Upgrade", "websocket").with("Connection", "upgrade").do(http.MethodGet, topic+"/socket", "").problem(426, "upgrade_required", "Sec-WebSocket-Version")
	})
}

func TestASocketsOriginIsChecked(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		route, token := topic+"/socket", w.tokenFor("alice", topic)
		w.with("Origin", "https://evil.example").refusedSocket(route).problem(403, "origin_not_allowed")
		w.with("Origin", "https://evil.example").anonymous().refusedSocket(route).problem(403, "origin_not_allowed")
		w.with("Origin", "https://app.example").socket(route).event("caught_up")
		w.with("Origin", w.url).socket(route).event("caught_up")

		// The header may be one that a browser has added by itself.
		open := w.replica("--cors-origin", "*").with("Origin", "https://evil.example")
		open.socket(route).write(`{"send":%s}`, textsTo(topic, "x")).ends("unauthenticated")
		token.via(open).with("Origin", "https://evil.example").pageSocket(route).event("caught_up")
		w.socket(route+"?access_token=").write(`{"send":%s}`, textsTo(topic, "x")).ends("unauthenticated")
		w.get(topic).has("messages_count", "0")
	}, "--cors-origin", "https://app.example")
}

func TestASocketCountsAsOneStream(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		queue := w.queue(topic)
		w.sender()
		w.socket(topic + "/socket").event("caught_up")
		worker := w.socket(queue + "/socket").write(`{"ref":"first","receive":{"wait":60}}`)
		w.awaitMetric("iggy_gateway_waiters", 2)
		w.awaitMetric("iggy_gateway_open_streams", 3)
		w.refusedSocket(topic+"/socket").problem(429, "too_many_open_streams")
		worker.ask("receive", `{"wait":60}`).refused(429, "too_many_open_streams")
		worker.ask("receive", `{}`).result().holds()
	}, "--max-streams", "4")
}
