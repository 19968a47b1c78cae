package feed

import (
	"container/list"
	"context"
	"hash/maphash"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// A topic's waiters share one watch, which refreshes the topic's counters and wakes them when those change.
// It passes on no message: each waiter then reads with its own credential.
const (
	// After a change a watch refreshes after shortestPause, and then doubles the pause up to idlePause.
	shortestPause = time.Millisecond
	idlePause     = 40 * time.Millisecond
	// With many idle watches, the pause is pausePerWatch for each of them, up to longestIdlePause.
	pausePerWatch    = 4 * time.Millisecond
	longestIdlePause = 400 * time.Millisecond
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

// A watch's fields are guarded by watchRegistry.mu. It outlasts its last waiter until its next refresh is due.
type watch struct {
	key    watchKey
	stream iggy.Identifier
	// names are the ways to spell the topic.
	names []iggy.Identifier
	// waiters has a *waiter for each. The watch uses the credential of the last.
	waiters list.List
	// unrouted has those of them who hear of every change.
	unrouted list.List
	// last and router are not guarded.
	last   atomic.Pointer[observation]
	router keyRouter
	// wakeAnyway has the waiters woken after the next refresh, even if that shows no change.
	wakeAnyway bool
	// refreshDue asks for a refresh at once, and notified says that a send through this gateway is the reason.
	refreshDue, notified bool
	interrupt            context.CancelFunc
	// listed is true while the listing of the stream covers the topic.
	listed bool
}

// An observation is the result of one refresh.
type observation struct {
	// seen is nil if the refresh failed.
	seen *Snapshot
	// startedAt is a moment before the refresh.
	startedAt time.Time
}

func (s *Snapshot) watchKey() watchKey {
	if s.partial() {
		return watchKey{client: s.Client, ref: s.Ref, partition: s.Topic.Partitions[0].ID}
	}
	return watchKey{topic: s.Topic.Key()}
}

// source returns the Snapshot whose credential the watch uses, or nil if nobody waits.
func (w *watch) source() *Snapshot {
	if w.waiters.Len() == 0 {
		return nil
	}
	return w.waiters.Back().Value.(*waiter).source
}

func wakeEach(waiters *list.List) {
	for e := waiters.Front(); e != nil; e = e.Next() {
		e.Value.(*waiter).waker.wake()
	}
}

// freshFor returns the last refresh's Snapshot if it has the credential and the topic of seen, and was begun after a time.
func (w *watch) freshFor(seen *Snapshot, since time.Time) *Snapshot {
	latest := w.last.Load().seen
	if latest != nil && latest.Client == seen.Client && latest.Ref == seen.Ref && latest.startedAt.After(since) {
		return latest
	}
	return nil
}

// A watchRegistry has all the watches, and runs a goroutine for each.
type watchRegistry struct {
	logger *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc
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

func newWatchRegistry(logger *slog.Logger) *watchRegistry {
	reg := &watchRegistry{
		logger: logger, seed: maphash.MakeSeed(), started: time.Now(),
		watches: map[watchKey]*watch{}, byTopic: map[iggy.Identifier]map[*watch]struct{}{}, listings: map[iggy.Identifier]*listing{},
	}
	reg.ctx, reg.cancel = context.WithCancel(context.Background())
	return reg
}

func (reg *watchRegistry) wakeAll() {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	for _, w := range reg.watches {
		wakeEach(&w.waiters)
	}
}

func (reg *watchRegistry) usage() (watches, waiters int) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	for _, w := range reg.watches {
		watches += min(w.waiters.Len(), 1)
		waiters += w.waiters.Len()
	}
	return watches, waiters
}

func (reg *watchRegistry) lastSend(topic iggy.Identifier) *atomic.Int64 {
	return &reg.sentAt[maphash.Comparable(reg.seed, topic)%uint64(len(reg.sentAt))]
}

// notify has a topic's watches refresh at once.
func (reg *watchRegistry) notify(ref iggy.TopicRef) {
	reg.lastSend(ref.Topic).Store(int64(time.Since(reg.started)))
	if reg.active.Load() == 0 {
		return
	}
	reg.mu.Lock()
	defer reg.mu.Unlock()
	_, sentByName := ref.Stream.Name()
	for w := range reg.byTopic[ref.Topic] {
		// A stream's name cannot be compared with a number, so such a watch is refreshed in case it is the same stream.
		_, watchedByName := w.stream.Name()
		if w.stream == ref.Stream || watchedByName != sentByName {
			w.notified = true
			w.refreshNow()
		}
	}
}

func (w *watch) refreshNow() {
	w.refreshDue = true
	if w.interrupt != nil {
		w.interrupt()
	}
}

// hasChanged reports whether the watch has seen something newer than seen, or has failed to refresh.
func (reg *watchRegistry) hasChanged(w *watch, seen *Snapshot, only *iggy.Partition) bool {
	last := w.last.Load()
	if !seen.differs(last.seen, only) {
		return false
	}
	if last.startedAt.After(seen.startedAt) {
		return true
	}
	reg.refreshAndWake(w) // either may be the newer, so only another refresh can tell
	return false
}

func (reg *watchRegistry) refreshAndWake(w *watch) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	w.wakeAnyway = true
	w.refreshNow()
}

func (reg *watchRegistry) join(waiter *waiter, unrouted bool) {
	key := waiter.source.watchKey()
	reg.mu.Lock()
	defer reg.mu.Unlock()
	waiter.watch = reg.watches[key]
	if waiter.watch == nil {
		waiter.watch = reg.start(key, waiter.source)
	}
	waiter.element = waiter.watch.waiters.PushBack(waiter)
	if unrouted {
		waiter.unroutedElement = waiter.watch.unrouted.PushBack(waiter)
	}
}

func (reg *watchRegistry) leave(waiter *waiter) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	waiter.watch.waiters.Remove(waiter.element)
	if waiter.unroutedElement != nil {
		waiter.watch.unrouted.Remove(waiter.unroutedElement)
	}
}

// start makes a watch. The caller holds reg.mu.
func (reg *watchRegistry) start(key watchKey, seen *Snapshot) *watch {
	w := &watch{key: key, stream: seen.Ref.Stream, names: []iggy.Identifier{seen.Ref.Topic}}
	w.last.Store(&observation{seen, seen.startedAt})
	if name, err := iggy.Name(seen.Topic.Name); err == nil {
		w.names = []iggy.Identifier{name, iggy.Number(seen.Topic.ID)}
	}
	reg.watches[key] = w
	reg.active.Add(1)
	for _, name := range w.names {
		if reg.byTopic[name] == nil {
			reg.byTopic[name] = map[*watch]struct{}{}
		}
		reg.byTopic[name][w] = struct{}{}
		if reg.lastSend(name).Load() > int64(seen.startedAt.Sub(reg.started)) {
			w.refreshDue = true
		}
	}
	if !seen.partial() {
		reg.addToListing(w)
	}
	delay := shortestPause
	if w.listed {
		delay = idlePause
	}
	reg.tasks.Go(func() { reg.run(w, delay) })
	return w
}

// remove forgets a watch. The caller holds reg.mu.
func (reg *watchRegistry) remove(w *watch) {
	delete(reg.watches, w.key)
	for _, name := range w.names {
		delete(reg.byTopic[name], w)
		if len(reg.byTopic[name]) == 0 {
			delete(reg.byTopic, name)
		}
	}
	reg.removeFromListing(w)
	reg.active.Add(-1)
}

// run refreshes the topic's counters until nobody waits.
func (reg *watchRegistry) run(w *watch, delay time.Duration) {
	var restUntil time.Time
	for {
		reg.awaitRefresh(w, delay)
		w.router.throttle(reg.ctx, w.last.Load().startedAt)
		if rest := time.Until(restUntil); rest > 0 {
			_ = wait.Sleep(reg.ctx, rest) // the watch sees for itself that the gateway is closing
		}

		reg.mu.Lock()
		source, wanted, notified, waiters := w.source(), w.wakeAnyway, w.notified, w.unrouted.Len()
		w.wakeAnyway, w.refreshDue, w.notified = false, false, false
		if source == nil || reg.ctx.Err() != nil {
			reg.remove(w)
			reg.mu.Unlock()
			return
		}
		reg.mu.Unlock()

		before := w.last.Load()
		now := observe(source)
		failed := now.seen == nil
		changed := !failed && now.seen.differs(before.seen, nil)
		delay = nextDelay(delay, changed, notified)
		if changed && waiters >= manyWaiters && before.seen != nil {
			contain.Logged(reg.logger, func() { now.seen.prefetch(reg.ctx, before.seen) })
		}

		reg.mu.Lock()
		w.last.Store(now)
		// A failure wakes the waiters too, whose own reads then meet it or go on.
		if changed || failed || wanted {
			wakeEach(&w.unrouted)
			restUntil = now.startedAt.Add(roundTime(w.unrouted.Len()))
		}
		reg.mu.Unlock()

		result := w.router.advance(reg.ctx, reg.logger, now.seen)
		switch {
		case failed || result == advanceFailed: // the fault may lie with that one credential
			reg.changeSource(w)
		case result == advancedPartly:
			reg.refreshAndWake(w)
		case result == advanceStalled:
			delay = min(delay, idlePause/2)
		}
	}
}

// roundTime is the least time between two wake-ups of a topic's waiters. Waking them again before they have all written
// would deliver nothing sooner. It would only split the messages among more writes, until those took every processor.
func roundTime(waiters int) time.Duration {
	const perWaiter = 50 * time.Microsecond // one wake-up and its write take about 20 µs, so processors are left for other work
	return min(time.Duration(waiters)*perWaiter/time.Duration(runtime.GOMAXPROCS(0)), idlePause)
}

func (reg *watchRegistry) changeSource(w *watch) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	if w.waiters.Len() > 0 {
		w.waiters.MoveToFront(w.waiters.Back())
	}
}

// manyWaiters is how many waiters make it worth fetching new messages before waking them.
const manyWaiters = 8

func observe(source *Snapshot) *observation {
	startedAt := time.Now()
	seen, err := contain.Call(func() (*Snapshot, error) { return source.reload(context.Background()) })
	if err != nil {
		return &observation{startedAt: startedAt}
	}
	return &observation{seen, startedAt}
}

// nextDelay is short after another producer's message, as more may follow without a notification, and
// after a send that the counters do not show yet.
func nextDelay(delay time.Duration, changed, notified bool) time.Duration {
	switch {
	case changed && notified:
		return idlePause
	case changed || notified:
		return shortestPause
	default:
		return min(2*delay, idlePause)
	}
}

// awaitRefresh returns when the next refresh is due.
func (reg *watchRegistry) awaitRefresh(w *watch, delay time.Duration) {
	ctx, interrupt := context.WithCancel(reg.ctx)
	defer interrupt()
	reg.mu.Lock()
	source, latest, refreshDue := w.source(), w.last.Load().seen, w.refreshDue
	w.interrupt = interrupt
	switch {
	case delay < idlePause:
	case w.listed && latest != nil:
		delay = listedPause
	default:
		delay = min(max(time.Duration(len(reg.watches)-reg.listed)*pausePerWatch, idlePause), longestIdlePause)
	}
	reg.mu.Unlock()

	switch {
	case refreshDue:
	case latest == nil || source == nil:
		_ = wait.Sleep(ctx, delay) // to be interrupted is as good
	default:
		contain.Logged(reg.logger, func() { source.Client.Log().Await(ctx, source.Ref, latest.Topic, delay) })
	}
}
