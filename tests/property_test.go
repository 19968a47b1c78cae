package tests

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() {
	// The same quick run every time, unless the command line asks for another.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "12")
	_ = flag.Set("rapid.steps", "50")
	_ = flag.Set("rapid.nofailfile", "true")
}

// groupModel is what a group's workers are entitled to expect.
type groupModel struct {
	*world
	topic, group string
	members      []string // "" is the automatic one
	leases       []lease
	purges       int
	logs         [3]modelLog
}

type modelLog struct {
	texts []string
	// acked counts the messages that a 200 has finished.
	acked int
}

type lease struct {
	*reply
	partition, first, last, purges int
}

func TestGroupsAgainstAModel(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.caller = w.fast()
		rapid.Check(t, func(t *rapid.T) {
			m := &groupModel{world: w, topic: w.topic(3), members: []string{""}}
			m.group = w.group(m.topic)
			defer w.try(http.MethodDelete, m.group, "")
			actions := map[string]func(*rapid.T){
				"send": m.sendSome, "receive": m.receive, "receive again": m.receive, "ack": m.ack, "ack again": m.ack,
				"release": m.release, "join": m.join, "leave": m.leave, "": m.checkOffsets,
			}
			if w.canPurge() {
				actions["purge"] = m.purge
			}
			if w.sandbox != nil {
				actions["drop connections"] = m.dropConnections
			}
			t.Repeat(actions)
			m.finish(t)
		})
	})
}

func (m *groupModel) sendSome(t *rapid.T) {
	n := rapid.IntRange(0, 2).Draw(t, "partition")
	texts := numbered(unique("m"), rapid.IntRange(1, 5).Draw(t, "count"))
	m.send(m.topic, n, texts...)
	m.logs[n].texts = append(m.logs[n].texts, texts...)
}

func (m *groupModel) receive(t *rapid.T) {
	m.take(t, rapid.SampledFrom(m.members).Draw(t, "member"), rapid.IntRange(1, 4).Draw(t, "count"),
		rapid.SampledFrom([]string{"1ms", "10m"}).Draw(t, "lease"))
}

// take receives a batch, which must be exactly the messages after the last that was acked.
func (m *groupModel) take(t *rapid.T, member string, count int, duration string) bool {
	r := m.post(m.group+"/receive", `{"member":%q,"count":%d,"lease":%q}`, member, count, duration)
	require.Equal(t, 200, r.status, "%s", r)
	texts := r.payloads()
	if len(texts) == 0 {
		return false
	}
	l := lease{r, r.int("partition_id") - m.first, r.int("messages.0.offset"), r.int("next_offset") - 1, m.purges}
	log := &m.logs[l.partition]
	require.Equal(t, log.acked, l.first, "a message was skipped, or an acked one came again")
	require.Equal(t, log.texts[l.first:l.last+1], texts, "the partition is out of order")
	m.leases = append(m.leases, l)
	return true
}

func (m *groupModel) ack(t *rapid.T)     { m.settleSome(t, "/ack") }
func (m *groupModel) release(t *rapid.T) { m.settleSome(t, "/release") }

// settleSome uses any receipt that was ever given out, however stale, with a bias to the newest.
func (m *groupModel) settleSome(t *rapid.T, route string) {
	if len(m.leases) == 0 {
		t.Skip("nothing was received")
	}
	l := m.leases[len(m.leases)-1-rapid.IntRange(0, len(m.leases)-1).Draw(t, "age")]
	m.settleThrough(t, route, l, l.last-rapid.IntRange(0, l.last-l.first).Draw(t, "left undone"))
}

func (m *groupModel) settleThrough(t *rapid.T, route string, l lease, through int) {
	r := m.settle(m.group+route, l.reply, fmt.Sprint(`,"through_offset":`, through))
	if r.status != 200 {
		require.Equal(t, "lease_lost", r.text("code"), "%s", r)
		return
	}
	require.Equal(t, m.purges, l.purges, "a receipt from before a purge was honoured")
	log := &m.logs[l.partition]
	log.acked = max(log.acked, through+1)
	require.Equal(t, log.acked-1, r.int("stored_offset"))
}

func (m *groupModel) join(t *rapid.T) {
	if len(m.members) > 3 {
		t.Skip("there are more members than partitions")
	}
	m.members = append(m.members, m.post(m.group+"/members", "").is(201).text("member"))
}

func (m *groupModel) leave(t *rapid.T) {
	if len(m.members) == 1 {
		t.Skip("there is no member to leave")
	}
	i := rapid.IntRange(1, len(m.members)-1).Draw(t, "member")
	m.del(m.group + "/members/" + m.members[i]).is(204)
	m.members = slices.Delete(m.members, i, i+1)
}

func (m *groupModel) purge(t *rapid.T) {
	if rapid.IntRange(0, 3).Draw(t, "rarely") != 3 {
		t.Skip("purges are slow")
	}
	m.post(m.topic+"/purge", "").is(204)
	m.logs, m.purges = [3]modelLog{}, m.purges+1
}

func (m *groupModel) dropConnections(*rapid.T) {
	eventually(m.t, "both sides have noticed", func() bool {
		m.sandbox.DropConnections()
		return m.sandbox.Census().Connections == 0 && m.metric("iggy_gateway_backend_connections") == 0
	})
}

func (m *groupModel) checkOffsets(t *rapid.T) {
	for _, offset := range m.get(m.group + "/offsets").is(200).json("@this").Array() {
		log := m.logs[int(offset.Get("partition_id").Int())-m.first]
		require.Equal(t, len(log.texts)-log.acked, int(offset.Get("lag").Int()), "a stored offset is not the last that was acked: %s", offset.Raw)
	}
}

// finish has the automatic member work off what is left, which must be possible from any state.
func (m *groupModel) finish(t *rapid.T) {
	for _, l := range m.leases {
		if r := m.settle(m.group+"/release", l.reply, ""); r.status != 200 {
			require.Equal(t, "lease_lost", r.text("code"), "%s", r)
		}
	}
	for _, member := range m.members[1:] {
		m.del(m.group + "/members/" + member).is(204)
	}
	for m.take(t, "", 100, "10m") {
		l := m.leases[len(m.leases)-1]
		m.settleThrough(t, "/ack", l, l.last)
	}
	for _, log := range m.logs {
		require.Len(t, log.texts, log.acked, "messages were never delivered")
	}
}
