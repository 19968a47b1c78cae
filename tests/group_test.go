package tests

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

// settle passes a delivery's receipt, and any further fields, to ack, release or extend.
func (c caller) settle(route string, delivery *reply, fields string) *reply {
	c.t.Helper()
	return c.post(route, `{"receipt":%q%s}`, delivery.text("receipt"), fields)
}

func TestGroupsAndMembers(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		groups := topic + "/consumer-groups"
		w.get(groups).has("@this", "[]")
		id := w.post(groups, `{"name":"billing"}`).is(201).has("[partitions_count,members]", "[2,[]]").text("id")
		w.post(groups, `{"name":"billing"}`).problem(409, "consumer_group_already_exists")
		w.get(groups).has("#.name", `["billing"]`)
		group := groups + "/billing"

		first := w.post(group+"/members", "").is(201).has("partitions", "[%d,%d]", w.first, w.first+1).header.Get("Location")
		second := w.post(groups+"/"+id+"/members", "{}").is(201).header.Get("Location")
		eventually(t, "each member has a partition", func() bool { return w.get(first).int("partitions.#") == 1 && w.get(second).int("partitions.#") == 1 })
		require.NotEqual(t, w.get(first).int("partitions.0"), w.get(second).int("partitions.0"))
		w.get(group).has("members.#.partitions.#", "[1,1]")
		stranger, _ := w.user(`{"global":{"read_topics":true,"poll_messages":true}}`)
		stranger.del(first).problem(404, "member_not_found")

		w.del(first).is(204)
		w.get(first).problem(404, "member_not_found")
		w.get(group).has("members_count", "1")
		w.get(second).has("partitions.#", "2")
		w.del(group).is(204)
		w.get(second).problem(404, "consumer_group_not_found")
	})
}

func TestRecreatedGroupStartsOver(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "a", "b")
		group := topic + "/consumer-groups/again"
		var stale *reply
		for range 2 {
			w.post(topic+"/consumer-groups", `{"name":"again"}`).is(201)
			if stale != nil {
				require.Contains(t, []string{"foreign_receipt", "lease_lost"}, w.settle(group+"/ack", stale, "").text("code"))
			}
			stale = w.post(group+"/receive", "").holds("a", "b")
			w.settle(group+"/ack", stale, `,"through_offset":0`).is(200)
			w.del(group).is(204)
		}
	})
}

func TestReceiveAndAck(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(2)
		group := w.group(topic)
		w.post(group+"/receive", "").holds().has("[reason,receipt]", `["caught_up"]`)
		w.send(topic, 0, "a0", "a1", "a2", "a3")
		w.send(topic, 1, "b0")

		a := w.post(group+"/receive", `{"count":3}`).holds("a0", "a1", "a2").has("attempt", "1")
		b := w.post(group+"/receive", "").holds("b0")
		w.post(group+"/receive", "").holds().has("reason", `"all_leased"`)
		w.get(group+"/offsets").has("#.[stored_offset,lag]", "[[null,4],[null,1]]")

		w.settle(group+"/ack", a, `,"through_offset":3`).problem(422, "invalid_offset", "ends at 2")
		w.settle(group+"/ack", a, `,"through_offset":0`).has("[stored_offset,lag]", "[0,3]")
		w.post(group+"/receive", "").has("reason", `"all_leased"`)
		w.get(group+"/offsets").has("#.stored_offset", "[0,null]")
		waiting := later(func() *reply { return w.try(http.MethodPost, group+"/receive", `{"wait":60}`) })
		w.awaitMetric("iggy_gateway_waiters", 1)
		w.settle(group+"/ack", a, "").has("stored_offset", "2")
		w.settle(group+"/ack", waiting().holds("a3"), "").is(200)
		w.settle(group+"/ack", a, `,"through_offset":1`).has("stored_offset", "3")
		w.settle(group+"/ack", b, "").has("[partition_id,stored_offset,lag]", "[%d,0,0]", w.first+1)
		w.post(group+"/receive", "").has("reason", `"caught_up"`)
		w.get(fmt.Sprint(group, "/offsets/", w.first)).has("[stored_offset,lag]", "[3,0]")
	})
}

func TestLeases(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		group := w.group(topic)
		w.send(topic, 0, numbered("m", 5)...)
		const brief = `{"lease":"1ms","wait":60,"count":3}`

		expired := w.post(group+"/receive", brief).holds("m0", "m1", "m2")
		alone := w.post(group+"/receive", brief).holds("m0").has("attempt", "2")
		for _, route := range []string{"/ack", "/release", "/extend"} {
			w.settle(group+route, expired, "").problem(409, "lease_lost")
		}
		w.get(group+"/offsets").has("0.stored_offset", "null")
		w.awaitMetric("iggy_gateway_leases", 0)
		w.settle(group+"/ack", alone, "").has("stored_offset", "0") // late, but nothing was delivered since

		held := w.post(group+"/receive", brief).holds("m1", "m2", "m3").has("attempt", "2")
		require.Greater(t, w.settle(group+"/extend", held, `,"lease":"10m"`).int("lease_expires_at"), held.int("lease_expires_at")+590e6)
		w.post(group+"/receive", "").has("reason", `"all_leased"`)
		w.settle(group+"/extend", held, `,"lease":"16m"`).problem(422, "invalid_field", "15m")
		w.settle(group+"/release", held, `,"through_offset":1`).has("stored_offset", "1")
		w.settle(group+"/extend", held, "").problem(409, "lease_lost")
		again := w.post(group+"/receive", "").holds("m2", "m3", "m4").has("attempt", "3")
		w.settle(group+"/release", again, `,"delay":"10m"`).is(200)
		w.post(group+"/receive", "").holds().has("reason", `"all_leased"`)
	})
}

func TestReceiptsAreChecked(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		group, other := w.group(topic), w.group(topic)
		w.send(topic, 0, "a", "b")
		delivery := w.post(group+"/receive", "").holds("a", "b")
		receipt := delivery.text("receipt")
		for _, damaged := range []string{"x", receipt[:40], strings.ToUpper(receipt), w.get(topic + "/messages").text("cursor")[:20]} {
			w.post(group+"/ack", `{"receipt":%q}`, damaged).problem(400, "invalid_receipt")
		}
		w.post(group+"/ack", `{"receipt":"CaveVyk"}`).problem(400, "unsupported_receipt_version")
		w.settle(other+"/ack", delivery, "").problem(400, "foreign_receipt")
		stranger, _ := w.user(`{"global":{"read_topics":true,"poll_messages":true}}`)
		stranger.settle(group+"/ack", delivery, "").problem(400, "foreign_receipt")
		w.replica("--secret", "another secret altogether").settle(group+"/ack", delivery, "").problem(409, "wrong_replica", "--peers")
		w.get(group+"/offsets").has("0.stored_offset", "null")

		if w.canPurge() {
			w.post(topic+"/purge", "").is(204)
			w.send(topic, 0, "x", "y", "z")
			w.settle(group+"/ack", delivery, "").problem(409, "lease_lost", "purged")
			w.post(group+"/receive", "").holds("x", "y", "z").has("attempt", "1")
		}
	})
}

func TestSeek(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		group := w.group(topic)
		w.send(topic, 0, "a")
		w.send(topic, 0, "b", "c")
		w.post(group+"/seek", `{"start":"newest"}`).is(200).has("#.lag", "[0,0]")
		w.get(group).has("members_count", "0")
		w.post(group+"/seek", `{}`).problem(422, "invalid_field", "start")

		w.post(group+"/seek", `{"since":%s}`, w.get(topic+"/messages").text("messages.1.timestamp")).has("#.lag", "[2,0]")
		delivery := w.post(group+"/receive", "").holds("b", "c")
		offset := fmt.Sprint(group, "/offsets/", w.first)
		w.put(offset, `{"stored_offset":0}`).is(200) // where it was, but the worker has to start again
		w.settle(group+"/ack", delivery, "").problem(409, "lease_lost")
		w.put(offset, `{"stored_offset":3}`).problem(422, "invalid_offset")
		if w.dialect == "0.0" {
			w.post(group+"/seek", `{"start":"oldest"}`).problem(501, "not_supported")
			w.del(offset).problem(501, "not_supported")
		} else {
			w.post(group+"/seek", `{"start":"oldest"}`).has("#.stored_offset", "[null,null]")
			w.settle(group+"/ack", w.post(group+"/receive", "").holds("a", "b", "c"), `,"through_offset":0`).is(200)
			w.del(offset).is(204)
			w.get(offset).has("lag", "3")
		}

		busy := w.group(topic)
		member := w.replica().post(busy+"/members", "").is(201)
		w.post(busy+"/seek", `{"start":"newest"}`).problem(409, "group_active")
		require.Equal(t, 2, member.int("partitions.#"))
		w.get(busy).has("members_count", "1")
	})
}

func TestRebalanceWithAnotherConsumer(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		group := w.group(topic)
		w.send(topic, 0, "a")
		w.send(topic, 1, "b")
		held := []*reply{w.post(group+"/receive", "").holds("a"), w.post(group+"/receive", "").holds("b")}
		other := w.replica()
		member := other.post(group+"/members", "").is(201)
		acked := map[int]bool{}
		for _, delivery := range held {
			if r := w.settle(group+"/ack", delivery, ""); r.status == 200 {
				acked[delivery.int("partition_id")] = true
			} else {
				r.problem(409, "lease_lost")
			}
		}
		eventually(t, "the newcomer has a partition", func() bool { return other.get(member.header.Get("Location")).int("partitions.#") == 1 })
		theirs := other.get(member.header.Get("Location")).int("partitions.0")
		delivery := other.post(group+"/receive", `{"member":%q}`, member.text("member")).is(200)
		require.Equal(t, !acked[theirs], len(delivery.payloads()) == 1, "an ack that was refused moved an offset, or one that was answered did not")

		third := other.post(group+"/members", "").is(201)
		if w.dialect != "0.0" { // which deals anew, in any order
			other.post(group+"/receive", `{"member":%q}`, third.text("member")).has("reason", `"no_partitions"`)
		}
	})
}

func TestDisconnectBeforeTheReplyFreesTheLease(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		topic := w.topic(1)
		group := w.group(topic)
		// The reply is too large for the socket's buffers, and the caller takes only its head.
		w.fast().do(http.MethodPost, topic+"/messages/raw", strings.Repeat("\xff", 9<<20)).is(201)
		ctx, hangUp := context.WithCancel(t.Context())
		response, err := w.within(ctx).open(http.MethodPost, group+"/receive", strings.NewReader(`{"lease":"15m"}`))
		require.NoError(t, err)
		hangUp()
		require.NoError(t, response.Body.Close())
		w.fast().post(group+"/receive", `{"wait":60}`).is(200).has("attempt", "1")
	})
}

func TestWorkGoesOnAfterAServerRestart(t *testing.T) {
	on(t, sandbox.Models(), func(_ *testing.T, w *world) {
		topic := w.topic(2)
		group := w.group(topic)
		w.send(topic, 0, "a", "b")
		delivery := w.post(group+"/receive", "").holds("a", "b")
		cursor, keyed := w.get(topic+"/messages").text("cursor"), w.with("Idempotency-Key", "k")
		keyed.post(topic+"/messages", "%s", w.batch(1, "c")).is(201)
		w.restart()
		w.settle(group+"/ack", delivery, "").has("stored_offset", "1")
		keyed.post(topic+"/messages", "%s", w.batch(1, "c")).is(201)
		w.get(topic+"/messages?cursor="+cursor).holds("c").has("gaps", "[]")
		w.post(group+"/receive", "").holds("c")
		w.get(group).has("members_count", "1")
	})
}

func TestMembersThatAnEarlierRunLeftAreCleared(t *testing.T) {
	on(t, []string{"0.9", "0.9.0"}, func(_ *testing.T, w *world) {
		topic := w.topic(4)
		group := w.group(topic)
		earlier := w.replica("--replica-id", "a")
		hole := earlier.post(group+"/members", "").header.Get("Location")
		earlier.post(group+"/members", "").is(201)
		earlier.del(hole).is(204)
		earlier.post(group+"/receive", "").is(200)
		w.sandbox.StopNode(0)
		earlier.kill()
		w.restart()
		w.get(group).has("members_count", "2")

		next := w.replica("--replica-id", "a")
		for n := range 4 {
			w.send(topic, n, "x")
			next.post(group+"/receive", "").holds("x")
		}
		w.get(group).has("members_count", "1")
	})
}

func TestAckNeverLandsOnAnotherPartition(t *testing.T) {
	on(t, []string{"0.0"}, func(t *testing.T, w *world) {
		topic := w.topic(3)
		group := w.group(topic)
		for n := range 3 {
			w.send(topic, n, "a", "b")
		}
		delivery, other := w.post(group+"/receive", "").holds("a", "b"), w.replica()
		// A rebalance comes between choosing the partition and storing.
		gate, reached := make(chan struct{}), make(chan struct{}, 9)
		w.sandbox.Intercept(func(cmd wire.Command) (fault sandbox.Fault) {
			if _, store := cmd.(*wire.StoreOffset); store {
				reached <- struct{}{}
				fault.Hold = gate
			}
			return fault
		})
		ack := later(func() *reply {
			return w.try(http.MethodPost, group+"/ack", fmt.Sprintf(`{"receipt":%q}`, delivery.text("receipt")))
		})
		<-reached
		other.del(other.post(group+"/members", "").is(201).header.Get("Location")).is(204)
		close(gate)
		ack().is(200)
		w.get(group+"/offsets").has("#.stored_offset", "[1,null,null]")
		require.Equal(t, 2, w.commands("store_offset"))
	})
}

func TestHeartbeatsKeepAnIdleMember(t *testing.T) {
	t.Parallel()
	box := startSandbox(t, sandbox.Config{Model: "0.10"})
	w := newWorld(t, box, box.Addresses()[0])
	w.post(w.group(w.topic(1))+"/members", "").is(201)
	before, connections := w.commands("ping"), box.Census().Connections
	eventually(t, "every connection is pinged", func() bool { return w.commands("ping") >= before+connections })
}
