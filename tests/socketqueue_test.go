package tests

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
)

func (s *socket) settle(verb string, receipts []string, more string) frame {
	s.t.Helper()
	return s.ask(verb, `{"receipts":%s%s}`, quoted(receipts), more)
}

func TestASocketWorksAQueueAsRequestsDo(t *testing.T) {
	withQueues(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		queue := w.queue(topic)
		w.send(topic, 0, "a", "b", "c", "d")
		w.post(topic+"/messages", "{\"messages\":[{\"payload_json\":{\n\"n\": 1}}]}").is(201)
		s := w.pageSocket(queue + "/socket")
		receipts := s.ask("receive", `{"count":4,"worker":"w1"}`).result().holds("a", "b", "c", "d").has("messages.0.attempt", "1").receipts()
		w.counts(queue, 5, 4, 0, 0)

		s.settle("ack", receipts[:1], "").result().has("count", "1")
		s.settle("release", receipts[1:2], `,"delay":"1h"`).result().has("count", "1")
		s.settle("reject", receipts[2:3], `,"error":"no such customer"`).result().has("count", "1")
		require.Positive(t, s.settle("extend", receipts[3:], `,"lease":"1h"`).result().int("lease_expires_at"))
		w.counts(queue, 3, 1, 1, 1)
		s.settle("extend", []string{receipts[1], receipts[3]}, "").refused(409, "lease_lost").has("results.#.status", `["lease_lost","ok"]`)

		last := s.ask("receive", `{"ack":%s}`, quoted(receipts[3:])).result()
		require.Equal(t, "{\n\"n\": 1}", last.json("messages.0.payload_json").Raw)
		w.verb(queue+"/ack", last.receipts()).is(200)
		s.ask("receive", `{}`).result().has("reason", `"all_waiting"`)

		s.ask("receive", `{"count":0}`).refused(422, "invalid_field", "count")
		s.ask("receive", `{"wait":"2m"}`).refused(422, "invalid_field", "wait")
		s.ask("receive", `{"cuont":1}`).refused(422, "unknown_field", "count")
		s.settle("ack", []string{"nonsense"}, "").refused(400, "invalid_receipt")
		s.ask("send", `{}`).refused(422, "unknown_field", "socket of a stream")
		w.del(queue).is(204)
		s.ask("receive", `{}`).refused(404, "queue_not_found")
		w.refusedSocket(queue+"/socket").problem(404, "queue_not_found")
		require.EqualValues(t, 1, w.metric(`iggy_gateway_socket_frames_total\{.*"lease_lost".*verb="extend".*\}`))
	})
}

func TestWaitingReceivesHoldUpNoOtherFrame(t *testing.T) {
	realOr(t, anyModel, func(t *testing.T, w *world) {
		w.needQueues()
		topic := w.topic(1)
		queue := w.queue(topic)
		w.send(topic, 0, "first")
		s := w.socket(queue + "/socket")
		held := s.ask("receive", `{"lease":"1h"}`).result().receipts()
		const waiting = 1024 // as many as may be in flight
		for range waiting + 1 {
			s.write(`{"ref":"waiting","receive":{"wait":60}}`)
		}
		s.answer("waiting").refused(429, "too_many_open_streams", "1024 receives")
		s.settle("ack", held, "").result()

		texts := numbered("m", waiting)
		w.send(topic, 0, texts...)
		var got []string
		for range waiting {
			got = append(got, s.answer("waiting").result().payloads()...)
		}
		require.ElementsMatch(t, texts, got)
		w.awaitMetric("iggy_gateway_open_streams", 1)
		w.awaitMetric("iggy_gateway_memory_reserved_bytes", 0)
	})
}

func TestEachFrameOfAQueueCountsTowardsTheRateLimitWhereverItIsServed(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		queue := w.queue(w.topic(1))
		for _, r := range w.peers(2, "--rate-limit", "20") {
			var s *socket
			eventually(t, "the limit lets a socket in", func() bool { s, _ = r.trySocket(queue + "/socket"); return s != nil })
			eventually(t, "a frame is limited", func() bool { return s.ask("receive", "{}").text("problem.code") == "rate_limited" })
		}
	})
}

func TestAWorkerThatLeavesKeepsItsLeasesAndTakesNoMore(t *testing.T) {
	withQueues(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		queue := w.queue(topic, `"lease":"1h"`)
		w.send(topic, 0, "held")
		s := w.socket(queue + "/socket")
		held := s.ask("receive", "{}").result().receipts()
		s.write(`{"receive":{"wait":60}}`)
		w.awaitMetric("iggy_gateway_waiters", 1)
		_ = s.conn.Close()
		w.awaitMetric("iggy_gateway_open_streams", 0)

		w.send(topic, 0, "next")
		s = w.socket(queue + "/socket")
		s.ask("receive", `{"count":10,"wait":10}`).result().holds("next").has("messages.0.attempt", "1")
		s.settle("extend", held, "").result()
	})
}

func TestAQueuesSocketIsPassedToItsOwnerAndEndsWhenThatChanges(t *testing.T) {
	withQueues(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		queue, replicas := w.queue(topic, `"lease":"1h"`), w.peers(3)
		worker := w.mint(w.caller, `"topic":%q,"actions":["consume"],"queue":%q`, path.Base(topic), path.Base(queue))
		var held []string
		connect := func(replicas ...*gateway) (sockets []*socket) {
			for _, r := range replicas {
				sockets = append(sockets, worker.via(r.caller).pageSocket(queue+"/socket"), r.socket(queue+"/socket"))
			}
			for _, s := range sockets {
				text := fmt.Sprint("m", len(held))
				w.send(topic, 0, text)
				held = append(held, s.ask("receive", `{"wait":10}`).result().holds(text).receipts()...)
				s.settle("extend", held, "").result()
			}
			return sockets
		}
		sockets := connect(replicas...)
		owner, others := working(t, replicas, "iggy_gateway_queue_leases")
		for i := 0; i < len(sockets); i += 2 {
			sockets[i].ask("token", "%q", worker.token()).result()
			sockets[i].write(`{"ref":"waiting","receive":{"wait":60}}`)
		}
		owner.awaitMetric("iggy_gateway_waiters", 3)

		stopped := later(func() bool { owner.stop(); return true })
		for i, s := range sockets {
			if i%2 == 0 {
				s.answer("waiting").result().holds()
			}
			require.Equal(t, websocket.CloseServiceRestart, s.ends("shutting_down"))
			_ = s.conn.Close()
		}
		stopped()
		sockets = connect(others...)

		owner = w.rejoin(owner)
		for _, s := range sockets {
			s.ask("receive", "{}").refused(503, "shutting_down", "leases stand")
			s.ends("shutting_down", "leases stand")
		}
		sockets = connect(others[0])

		// A replica that only passes a socket on ends it too when it stops.
		stopped = later(func() bool { others[0].stop(); return true })
		for _, s := range sockets {
			end := s.skipProgress()
			end.part("data").says("shutting_down")
			require.False(t, end.json("retry_after").Exists(), "the worker may connect again at once")
			_ = s.conn.Close()
		}
		stopped()
		owner.socket(queue+"/socket").settle("ack", held, "").result().has("count", "%d", len(held))
		owner.counts(queue, 0, 0, 0, 0)
	})
}

func TestASocketThatWasPassedToAFrozenOwnerEnds(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		queue := w.queue(w.topic(1))
		addresses := []string{freeAddress(t), freeAddress(t)}
		processes, replicas := make([]*process, 2), make([]caller, 2)
		for i, address := range addresses {
			processes[i], replicas[i] = spawnGateway(t, address, "--backend", w.backend, "--peers", strings.Join(addresses, ","))
		}
		eventually(t, "the replicas agree on the owner", func() bool {
			return strings.Contains(string(processes[0].log()), "a peer is up") && !isDown(processes[0])
		})
		replicas[0].socket(queue+"/socket").ask("receive", "{}").result()
		owner := slices.IndexFunc(replicas, func(c caller) bool { return c.metric("iggy_gateway_socket_frames_total") > 0 })
		front := replicas[(owner+1)%len(replicas)]
		s := front.socket(queue + "/socket")
		s.ask("receive", "{}").result()
		processes[owner].freeze()
		_, _, err := s.conn.ReadMessage()
		require.True(t, websocket.IsCloseError(err, websocket.CloseAbnormalClosure), err)
		eventually(t, "another replica serves the queue", func() bool {
			return front.socket(queue+"/socket").ask("receive", "{}").json("result").Exists()
		})
	})
}
