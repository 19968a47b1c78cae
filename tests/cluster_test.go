package tests

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

// clusterWorld has three nodes, of which the first leads and the last is every partition's primary.
func clusterWorld(t *testing.T, cfg sandbox.Config) *world {
	t.Helper()
	t.Parallel()
	cfg.Addresses = []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	box := startSandbox(t, cfg)
	box.Elect(0, 2)
	return newWorld(t, box, box.Addresses()[1]+","+box.Addresses()[0])
}

func TestThePartitionsEndComesFromItsPrimary(t *testing.T) {
	w := clusterWorld(t, sandbox.Config{Model: "0.10", CounterDelay: time.Hour})
	topic := w.topic(2)
	group := w.group(topic)
	w.send(topic, 0, "a", "b", "c")
	w.send(topic, 1, "d")
	w.get(topic).has("partitions.#.messages_count", "[0,0]")

	w.get(w.partition(topic, 0) + "/messages?last=1").holds("c")
	w.put(topic+"/consumers/c/offsets/0", `{"stored_offset":2}`).is(200).has("lag", "0")
	w.get(topic+"/consumers/c/offsets").has("#.lag", "[0,1]")
	require.Equal(t, 4, bytes.Count(w.get(topic+"/messages/lines").is(200).body, []byte("\n")))
	cursor := w.get(topic + "/messages?start=newest").holds().text("cursor")
	w.send(topic, 1, "e")
	w.get(topic+"/messages?cursor="+cursor).holds("e").has("[gaps,caught_up]", "[[],true]")

	w.settle(group+"/ack", w.post(group+"/receive", "").holds("a", "b", "c"), "").is(200)
	w.get(group+"/offsets").has("#.lag", "[0,2]")
	w.put(group+"/offsets/1", `{"stored_offset":0}`).is(200).has("lag", "1")
	w.post(group+"/seek", `{"start":"newest"}`).is(200).has("#.stored_offset", "[2,1]")
}

func TestAQueueGoesOnAtEachNewPrimary(t *testing.T) {
	w := clusterWorld(t, sandbox.Config{Model: "0.10", CounterDelay: time.Hour})
	topic := w.topic(2)
	queue := w.queue(topic)
	for primary := range 3 {
		w.sandbox.Elect(0, primary)
		w.send(topic, primary%2, "done", "dead", "delayed")
		receipts := w.take(queue, "done", "dead", "delayed").receipts()
		w.verb(queue+"/ack", receipts[:1]).is(200)
		w.verb(queue+"/reject", receipts[1:2]).is(200)
		w.verb(queue+"/release", receipts[2:], `"delay":"1h"`).is(200)
	}
	w.main.stop()
	w.caller = w.replica().caller
	w.take(queue)
	w.counts(queue, 3, 0, 3, 3)
}

func TestALoginThatOnlyTheLeaderTakesReachesEveryNode(t *testing.T) {
	w := clusterWorld(t, sandbox.Config{Model: "0.10", ExternalLogins: true})
	topic := w.topic(1)
	group := w.group(topic)
	for primary := range 3 {
		w.sandbox.Elect(0, primary)
		text := fmt.Sprint("at node ", primary)
		w.send(topic, 0, text)
		w.settle(group+"/ack", w.post(group+"/receive", "").holds(text), "").is(200)
	}
	w.get("/readyz").is(200)
	w.main.stop()
	require.Zero(t, w.sandbox.Census().Sessions)
}

func TestAReplyToAnotherConnectionIsIgnored(t *testing.T) {
	on(t, []string{"0.9"}, func(t *testing.T, w *world) {
		topic := w.topic(1)
		logins := w.commands("login")
		once[*wire.Send](w, sandbox.Fault{Stray: true})
		w.send(topic, 0, "a")
		w.get(topic + "/messages").holds("a")
		require.Equal(t, logins, w.commands("login"))
	})
}
