package feed

import (
	"context"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// A topic's waiters share one watch, which looks at the topic's counters and wakes them when those change.
// It passes on no message: each waiter then reads on the strength of its own credential.
const (
	// After a change a watch looks again at eagerPause, and then less and less often, down to idlePause.
	eagerPause = time.Millisecond
	idlePause  = 40 * time.Millisecond
	// Many idle watches take turns at pausePerWatch each, up to crowdedPause.
	pausePerWatch = 4 * time.Millisecond
	crowdedPause  = 400 * time.Millisecond
	// listedPause is for an idle watch that its stream's listing covers. It catches changes that cancel out in the totals.
	listedPause = 20 * time.Second
)

type watchKey struct {
	topic iggy.TopicKey
	// A partial Snapshot cannot be shared beyond its credential and partition.
	client    *backend.Client
	ref       iggy.TopicRef
	partition uint32
}

// A watch's fields are guarded by hub.mu. It outlasts its last waiter until its next look is due.
type watch struct {
	key    watchKey
	stream iggy.Identifier
	// names are the ways to spell the topic.
	names   []iggy.Identifier
	waiters int
	// source is the newest waiter's Snapshot, whose credential does the looking. Its Client is held while anybody waits.
	source *Snapshot
	// latest is nil if the last look failed. asked is a moment before that look.
	latest *Snapshot
	asked  time.Time
	// news is closed when latest changes, and after any look that a waiter has asked for.
	news   chan struct{}
	wanted bool
	// hurried asks for a look at once, and notified says that a send through this gateway is the reason.
	hurried, notified bool
	interrupt         context.CancelFunc
	// listed is true while the listing of the stream covers the topic.
	listed bool
}

type hub struct {
	logger *slog.Logger
	life   context.Context
	end    context.CancelFunc
	tasks  sync.WaitGroup
	active atomic.Int32
	// sentAt has the time of the newest send to each topic, since started, for a watch that begins just after it.
	// Topics share its entries by hash.
	sentAt  [1024]atomic.Int64
	seed    maphash.Seed
	started time.Time

	mu       sync.Mutex
	watches  map[watchKey]*watch
	byTopic  map[iggy.Identifier]map[*watch]struct{}
	listings map[iggy.Identifier]*listing
	listed   int
}

func newHub(logger *slog.Logger) *hub {
	h := &hub{
		logger: logger, seed: maphash.MakeSeed(), started: time.Now(),
		watches: map[watchKey]*watch{}, byTopic: map[iggy.Identifier]map[*watch]struct{}{}, listings: map[iggy.Identifier]*listing{},
	}
	h.life, h.end = context.WithCancel(context.Background())
	return h
}

func (h *hub) close() {
	h.end()
	h.tasks.Wait()
}

func (h *hub) usage() (watches, waiters int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.watches {
		watches += min(w.waiters, 1)
		waiters += w.waiters
	}
	return watches, waiters
}

func (h *hub) lastSend(topic iggy.Identifier) *atomic.Int64 {
	return &h.sentAt[maphash.Comparable(h.seed, topic)%uint64(len(h.sentAt))]
}

// notify hurries a topic's watches. A sender may not know which topic its spelling means, so it may hurry a few others.
func (h *hub) notify(ref iggy.TopicRef) {
	h.lastSend(ref.Topic).Store(int64(time.Since(h.started)))
	if h.active.Load() == 0 {
		return
	}
	_, sentByName := ref.Stream.Name()
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.byTopic[ref.Topic] {
		if _, watchedByName := w.stream.Name(); w.stream == ref.Stream || watchedByName != sentByName {
			w.notified = true
			w.hurry()
		}
	}
}

func (w *watch) hurry() {
	w.hurried = true
	if w.interrupt != nil {
		w.interrupt()
	}
}

// compare returns the watch's Snapshot if that has something newer than seen, and otherwise a channel to wait on.
func (h *hub) compare(w *watch, seen *Snapshot, only *iggy.Partition) (*Snapshot, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if seen.differs(w.latest, only) {
		if w.asked.After(seen.asked) {
			return w.latest, nil
		}
		w.wanted = true // either may be the newer, so only another look can tell
		w.hurry()
	}
	return nil, w.news
}

func (h *hub) join(seen *Snapshot) *watch {
	key := watchKey{topic: seen.Topic.Key()}
	if seen.partial() {
		key = watchKey{client: seen.Client, ref: seen.Ref, partition: seen.Topic.Partitions[0].ID}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.watches[key]
	if w == nil {
		w = h.start(key, seen)
	}
	switch {
	case w.waiters == 0:
		seen.Client.Hold()
	case w.source.Client != seen.Client:
		seen.Client.Hold()
		w.source.Client.Release()
	}
	w.source = seen
	w.waiters++
	return w
}

func (h *hub) leave(w *watch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w.waiters--
	if w.waiters == 0 {
		w.source.Client.Release()
	}
}

// start makes a watch. The caller holds h.mu.
func (h *hub) start(key watchKey, seen *Snapshot) *watch {
	w := &watch{key: key, stream: seen.Ref.Stream, names: []iggy.Identifier{seen.Ref.Topic}, latest: seen, asked: seen.asked, news: make(chan struct{})}
	if name, err := iggy.Name(seen.Topic.Name); err == nil {
		w.names = []iggy.Identifier{name, iggy.Number(seen.Topic.ID)}
	}
	h.watches[key] = w
	h.active.Add(1)
	for _, name := range w.names {
		if h.byTopic[name] == nil {
			h.byTopic[name] = map[*watch]struct{}{}
		}
		h.byTopic[name][w] = struct{}{}
		if h.lastSend(name).Load() > int64(seen.asked.Sub(h.started)) {
			w.hurried = true
		}
	}
	if !seen.partial() {
		h.enlist(w)
	}
	delay := eagerPause
	if w.listed {
		delay = idlePause
	}
	h.tasks.Go(func() { h.run(w, delay) })
	return w
}

// remove forgets a watch. The caller holds h.mu.
func (h *hub) remove(w *watch) {
	delete(h.watches, w.key)
	for _, name := range w.names {
		delete(h.byTopic[name], w)
		if len(h.byTopic[name]) == 0 {
			delete(h.byTopic, name)
		}
	}
	h.delist(w)
	h.active.Add(-1)
}

// run looks at the topic until nobody waits.
func (h *hub) run(w *watch, delay time.Duration) {
	for {
		h.rest(w, delay)

		h.mu.Lock()
		source, latest, wanted, notified := w.source, w.latest, w.wanted, w.notified
		w.wanted, w.hurried, w.notified = false, false, false
		if w.waiters == 0 || h.life.Err() != nil {
			h.remove(w)
			h.mu.Unlock()
			return
		}
		h.mu.Unlock()

		// A failure wakes the waiters, whose own reads then meet it or go on.
		asked := time.Now()
		now, err := contain.Call(func() (*Snapshot, error) { return source.retake(context.Background()) })
		if err != nil {
			now = nil
		}
		changed := now == nil || now.differs(latest, nil)
		delay = nextDelay(delay, changed && err == nil, notified)

		h.mu.Lock()
		w.latest, w.asked = now, asked
		if changed || wanted {
			close(w.news)
			w.news = make(chan struct{})
		}
		h.mu.Unlock()
	}
}

// nextDelay is eager after another producer's message, as more may follow unannounced, and
// after a send that the counters do not show yet.
func nextDelay(delay time.Duration, changed, notified bool) time.Duration {
	switch {
	case changed && notified:
		return idlePause
	case changed || notified:
		return eagerPause
	default:
		return min(2*delay, idlePause)
	}
}

// rest returns when the next look is due.
func (h *hub) rest(w *watch, delay time.Duration) {
	ctx, interrupt := context.WithCancel(h.life)
	defer interrupt()
	h.mu.Lock()
	source, latest, hurried := w.source, w.latest, w.hurried
	w.interrupt = interrupt
	switch {
	case delay < idlePause:
	case w.listed && latest != nil:
		delay = listedPause
	default:
		delay = min(max(time.Duration(len(h.watches)-h.listed)*pausePerWatch, idlePause), crowdedPause)
	}
	h.mu.Unlock()

	switch {
	case hurried:
	case latest == nil:
		_ = wait.Sleep(ctx, delay) // to be interrupted is as good
	default:
		contain.Logged(h.logger, func() { source.Client.Await(ctx, source.Ref, latest.Topic, delay) })
	}
}
