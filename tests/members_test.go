package tests

import (
	"fmt"
	"net/http"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

// crowdGroups creates groups on a topic, and has a gateway put so many members in each.
func (w *world) crowdGroups(via caller, topic string, groups, members int) (paths []string) {
	for range groups {
		group := w.group(topic)
		for range members {
			via.fast().post(group+"/members", "").is(201)
		}
		paths = append(paths, group)
	}
	return paths
}

func TestACleanStopLeavesNoMemberOnABusyServer(t *testing.T) {
	t.Parallel()
	box := startSandbox(t, sandbox.Config{Model: "0.9", LogoutTime: 15 * time.Millisecond})
	w := newWorld(t, box, box.Addresses()[0], "--member-idle", "1h")
	w.crowdGroups(w.caller, w.topic(1), 3, 125)
	require.Equal(t, 375, box.Census().Members)
	w.main.stop()
	require.Zero(t, box.Census().Members)
}

// follow makes the call that a receive's detail names.
func (c caller) follow(receive *reply) *reply {
	c.t.Helper()
	call := regexp.MustCompile(`(DELETE) (/\S+)`).FindStringSubmatch(receive.is(200).text("detail"))
	require.NotNil(c.t, call, "%s", receive)
	return c.do(call[1], call[2], "")
}

// abandon leaves a member in a group whose gateway is gone for good, with the first message of each partition acked.
func (w *world) abandon(topic, group string, partitions int) {
	earlier := w.replica("--replica-id", unique("host"))
	for n := range partitions {
		w.send(topic, n, "done", "done too")
		earlier.settle(group+"/ack", earlier.post(group+"/receive", "").holds("done", "done too"), "").is(200)
		w.send(topic, n, "to do")
	}
	w.sandbox.StopNode(0)
	earlier.kill()
	w.restart()
}

func TestOneCallRemovesTheMembersOfAGatewayThatIsGone(t *testing.T) {
	on(t, []string{"0.9", "0.9.0"}, func(_ *testing.T, w *world) {
		for _, partitions := range []int{1, 4} { // with 4, the group is only half stuck
			topic := w.topic(partitions)
			group := w.group(topic)
			w.abandon(topic, group, partitions)
			left := partitions
			stuck := w.post(group+"/receive", "")
			for ; stuck.text("receipt") != ""; stuck = w.post(group+"/receive", "") {
				w.settle(group+"/ack", stuck.holds("to do"), "").is(200)
				left--
			}
			waiting := later(func() *reply { return w.try(http.MethodPost, group+"/receive", `{"wait":60}`) })
			w.awaitMetric("iggy_gateway_waiters", 1)

			w.follow(stuck).is(204)
			w.settle(group+"/ack", waiting().holds("to do"), "").is(200)
			for range left - 1 {
				w.settle(group+"/ack", w.post(group+"/receive", "").holds("to do"), "").is(200)
			}
			w.post(group+"/receive", "").has("reason", `"caught_up"`).has("detail", `"absent"`)
			w.get(group).has("members_count", "1")
		}
	})
}

func TestRemovingMembersLosesNoOffsetWhenItFails(t *testing.T) {
	on(t, []string{"0.9"}, func(t *testing.T, w *world) {
		for _, step := range []wire.Command{&wire.CreateGroup{}, &wire.JoinGroup{}} {
			topic := w.topic(2)
			group := w.group(topic)
			name := w.get(group).text("name")
			w.abandon(topic, group, 2)
			w.sandbox.Intercept(func(cmd wire.Command) (fault sandbox.Fault) {
				if cmd.Spec() == step.Spec() {
					fault.Status = iggy.StatusTooManyGroups
				}
				return fault
			})
			w.del(group+"/members").problem(502, "outcome_unknown", "repeat")
			w.sandbox.Intercept(nil)
			w.post(topic+"/consumer-groups", `{"name":%q}`, name)
			w.del(group + "/members").is(204)
			w.get(group+"/offsets").has("#.stored_offset", "[1,1]")
			keeper := iggy.Hash("iggy-gateway offsets of " + name)
			w.get(fmt.Sprint(topic, "/consumers/", keeper, "/offsets")).has("#.stored_offset", "[null,null]") // which would hold retention back
		}
		require.Zero(t, w.sandbox.Census().Members)
	})
}

func TestRemovingMembersIsRefusedWhereNoneOutliveTheirConsumers(t *testing.T) {
	on(t, []string{"0.0", "0.8", "0.10"}, func(_ *testing.T, w *world) {
		w.del(w.group(w.topic(1))+"/members").problem(501, "not_supported")
	})
}

func TestRealCrowdOfMembersOutlivesNoGateway(t *testing.T) {
	w, _ := realWorld(t, iggy09)
	topic := w.topic(1)
	token := w.accessToken(w.caller, "workers")
	spawn := func() (*process, caller) {
		p, c := spawnGateway(t, freeAddress(t), "--backend", w.backend, "--member-idle", "1h", "--max-members", "2000", "--replica-id", unique("host"))
		return p, c.bearer(token)
	}
	stopped, c := spawn()
	for _, group := range w.crowdGroups(c, topic, 10, 100) {
		w.get(group).has("members_count", "100")
	}
	require.Zero(t, stopped.signal(syscall.SIGTERM))
	w.get(topic+"/consumer-groups").has("#(members_count>0)#", "[]")

	topic = w.topic(1)
	w.send(topic, 0, "done", "done too", "to do")
	killed, c := spawn()
	var groups []string
	for range 400 {
		group := w.group(topic)
		c.settle(group+"/ack", c.post(group+"/receive", `{"count":2}`).holds("done", "done too"), "").is(200)
		groups = append(groups, group)
	}
	killed.signal(syscall.SIGKILL)
	_, successor := spawn()
	stuck := 0
	for _, group := range groups {
		delivery := successor.post(group+"/receive", "").is(200)
		if delivery.text("receipt") == "" {
			stuck++
			successor.follow(delivery).is(204)
			delivery = successor.post(group+"/receive", "")
		}
		delivery.holds("to do")
	}
	t.Logf("the kill left members in %d of %d groups", stuck, len(groups))
}

func TestANewMemberIsWaitedForUntilItHasItsPartitions(t *testing.T) {
	on(t, []string{"0.10"}, func(_ *testing.T, w *world) {
		topic := w.topic(12)
		w.send(topic, 11, "last")
		w.post(w.group(topic)+"/seek", `{"start":"newest"}`).is(200).has("11.lag", "0")
		w.post(w.group(topic)+"/receive", "").holds("last")
		w.post(w.group(topic)+"/members", "").is(201).has("partitions.#", "12")
	})
}
