package tests

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readerModel compares the readers of a gateway with one that keeps no messages. Every change goes
// through the latter, so the gateway under test can learn of it only from Iggy.
type readerModel struct {
	*mortal
	random *rand.Rand
	plain  caller
	topic  string
	// user is a reader whose rights change.
	user     caller
	username string
	sent     int

	cursor string
	// followed has the payloads that the cursor's reader has got.
	followed map[string]bool
}

const modelPartitions = 2

// fill sends messages that are all of one size, so that counters cannot tell a refill from what was there.
func (m *readerModel) fill(partition, count int) {
	if count == 0 {
		return
	}
	texts := make([]string, count)
	for i := range texts {
		m.sent++
		texts[i] = fmt.Sprintf("%06d", m.sent)
	}
	m.plain.post(m.topic+"/messages", "%s", m.batch(partition, texts...)).is(201)
}

func (m *readerModel) held(partition int) []string {
	return m.plain.get(m.partition(m.topic, partition) + "/messages?count=10000").is(200).payloads()
}

// refillAfter brings each partition back to its size after a loss.
func (m *readerModel) refillAfter(loss func()) {
	var sizes [modelPartitions]int
	for partition := range sizes {
		sizes[partition] = len(m.held(partition))
	}
	loss()
	for partition, size := range sizes {
		m.fill(partition, size-len(m.held(partition)))
	}
}

func (m *readerModel) purge() {
	if m.canPurge() {
		m.plain.post(m.topic+"/purge", "").is(204)
	}
}

func (m *readerModel) recreate() {
	m.plain.del(m.topic).is(204)
	m.plain.post(m.stream+"/topics", `{"name":%q,"partitions_count":%d}`, path.Base(m.topic), modelPartitions).is(201)
}

func (m *readerModel) lose(crash bool) {
	m.cycle(crash)
	eventually(m.t, "the other gateway is back", func() bool { return m.plain.try(http.MethodGet, m.topic, "").status == 200 })
}

func (m *readerModel) changeRights() {
	rights := []string{`{}`, `{"poll_messages":true}`, `{"read_topics":true}`, `{"read_streams":true,"read_topics":true,"poll_messages":true}`}
	m.plain.put("/users/"+m.username+"/permissions", `{"global":%s}`, rights[m.random.IntN(len(rights))]).is(204)
}

func (m *readerModel) compareReads() {
	partition := m.random.IntN(modelPartitions)
	read := fmt.Sprintf("%s/messages?offset=%d&count=%d&format=%s",
		m.partition(m.topic, partition), m.random.IntN(len(m.held(partition))+1), 1+m.random.IntN(12), []string{"text", "base64"}[m.random.IntN(2)])
	for _, reader := range []caller{m.caller, m.user} {
		want := reader.via(m.plain).get(read)
		for _, got := range together(3, func(int) *reply { return reader.try(http.MethodGet, read, "") }) {
			require.Equal(m.t, want.status, got.status, got)
			require.Equal(m.t, want.json("messages").Raw, got.json("messages").Raw, read)
		}
	}
}

func (m *readerModel) compareCursor() {
	var want, got []string
	for partition := range modelPartitions {
		want = append(want, slices.DeleteFunc(m.held(partition), func(text string) bool { return m.followed[text] })...)
	}
	for caughtUp := false; !caughtUp; {
		page := m.get(fmt.Sprint(m.topic, "/messages?count=", 1+m.random.IntN(12), "&cursor=", m.cursor)).is(200)
		got = append(got, page.payloads()...)
		m.cursor, caughtUp = page.text("cursor"), page.json("caught_up").Bool()
	}
	require.ElementsMatch(m.t, want, got)
	for _, text := range got {
		m.followed[text] = true
	}
}

func TestReadersGetWhatIggyHoldsAgainstAModel(t *testing.T) {
	onMortalServers(t, func(t *testing.T, world *mortal) {
		seed, _ := strconv.ParseUint(os.Getenv("IGGY_TEST_SEED"), 10, 64) // 0 without one
		m := &readerModel{mortal: world, random: rand.New(rand.NewPCG(seed, 1)), followed: map[string]bool{}}
		m.plain, m.topic = m.replica("--window-memory", "0").caller, m.world.topic(modelPartitions)
		m.user, m.username = m.world.user(`{"global":{"poll_messages":true}}`)
		m.cursor = m.get(m.topic + "/messages").text("cursor")
		changes := []func(){
			func() { m.refillAfter(m.purge) }, func() { m.refillAfter(m.recreate) }, func() { m.refillAfter(func() { m.lose(true) }) },
			m.purge, func() { m.lose(false) }, m.changeRights, m.changeRights,
		}
		for range 2 {
			for _, change := range m.random.Perm(len(changes)) {
				for range 4 {
					m.fill(m.random.IntN(modelPartitions), m.random.IntN(6))
					m.compareReads()
				}
				m.compareCursor()
				changes[change]()
				checks := []func(){m.compareCursor, m.compareReads, m.compareReads, m.compareReads}
				for _, check := range m.random.Perm(len(checks)) { // whichever comes first has to notice the change
					checks[check]()
				}
			}
		}
		assert.Positive(t, m.metric("iggy_gateway_memory_windows_bytes"))
	})
}

func TestAGroupNoticesAPurgeThatLeavesTheSameCounters(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		if !w.canPurge() {
			t.Skip("this server cannot purge")
		}
		topic, other := w.topic(2), w.replica()
		group := w.group(topic)
		fill := func(prefix string) {
			for partition := range 2 {
				other.post(topic+"/messages", "%s", w.batch(partition, numbered(prefix, 2)...)).is(201)
			}
		}
		finish := func(prefix string) {
			for range 2 {
				w.settle(group+"/ack", w.post(group+"/receive", "").holds(numbered(prefix, 2)...), "").is(200)
			}
			w.post(group+"/receive", "").holds()
			w.post(group+"/receive", "").holds()
		}
		fill("a")
		finish("a")
		other.post(topic+"/purge", "").is(204)
		fill("b")
		finish("b")

		// A batch that began after a stored offset.
		fill("c")
		batch := w.post(group+"/receive", "").holds(numbered("c", 2)...)
		other.post(topic+"/purge", "").is(204)
		fill("d")
		fill("e")
		w.settle(group+"/ack", batch, "").problem(409, "lease_lost")
		w.get(group+"/offsets").has("#.lag", "[4,4]")
	})
}

func TestWindowsKeepToTheirLimit(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		for range 8 {
			topic := w.topic(1)
			w.post(topic+"/messages/lines", "%s", strings.Repeat(strings.Repeat("x", 999)+"\n", 100)).is(201)
			require.Len(t, w.get(topic+"/messages").payloads(), 100)
		}
		assert.InDelta(t, 768<<10, w.metric("iggy_gateway_memory_windows_bytes"), 256<<10)
	}, "--window-memory", "1MiB")
}
