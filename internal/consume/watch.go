package consume

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
)

// A topic's waiters share one watch, which looks at the topic's counters and wakes them when those change.
// It passes on no message: each waiter then reads with its own credential.
const (
	eagerPause = time.Millisecond
	idlePause  = 40 * time.Millisecond
)

// sight is a topic as one reader saw it.
type sight struct {
	client *backend.Client
	ref    iggy.TopicRef
	topic  *iggy.Topic
	// asked is a moment before the topic was read.
	asked time.Time
	// only, if set, is the one partition that the reader cares about.
	only *iggy.Partition
}

func seeTopic(ctx context.Context, c *backend.Client, ref iggy.TopicRef) (s sight, err error) {
	s = sight{client: c, ref: ref, asked: time.Now()}
	if s.topic, err = c.Topic(ctx, ref); err != nil {
		return s, err
	}
	s.topic, err = c.WithTrueEnds(ctx, ref, s.topic)
	return s, err
}

func seePartition(ctx context.Context, c *backend.Client, ref iggy.TopicRef, partition uint32) (s sight, err error) {
	s = sight{client: c, ref: ref, asked: time.Now()}
	s.topic, s.only, err = c.View(ctx, ref, partition)
	return s, err
}

// partial reports whether the reader may not see the topic, and has only what a poll shows.
func (s *sight) partial() bool { return s.topic.CreatedAt == 0 }

func (s *sight) again(ctx context.Context) (sight, error) {
	if s.partial() {
		return seePartition(ctx, s.client, s.ref, s.only.ID)
	}
	return seeTopic(ctx, s.client, s.ref)
}

func (s *sight) differs(other *iggy.Topic) bool {
	if other == nil || other.Key() != s.topic.Key() {
		return true
	}
	if s.only == nil {
		return !slices.Equal(s.topic.Partitions, other.Partitions)
	}
	p, ok := other.Partition(s.only.ID)
	return !ok || *p != *s.only
}

type watchKey struct {
	topic iggy.TopicKey
	// A partial sight cannot be shared beyond its credential and partition.
	client    *backend.Client
	ref       iggy.TopicRef
	partition uint32
}

// A watch's fields are guarded by hub.mu.
type watch struct {
	key     watchKey
	names   []iggy.Identifier
	waiters int
	// source is the newest waiter's sight, whose credential does the looking.
	source sight
	// latest is nil if the last look failed.
	latest *iggy.Topic
	asked  time.Time
	// news is closed when latest changes, and after any look that a waiter has asked for.
	news      chan struct{}
	wanted    bool
	hurried   bool
	interrupt context.CancelFunc
}

type hub struct {
	logger  *slog.Logger
	active  atomic.Int32
	tasks   sync.WaitGroup
	mu      sync.Mutex
	watches map[watchKey]*watch
	byTopic map[iggy.Identifier]map[*watch]struct{}
}

// Notify tells the watches of a topic to look now. A sender may not know which topic its spelling means,
// so this goes by the topic's identifier alone, and may hurry a few others.
func (s *Service) Notify(topic iggy.TopicRef) {
	if s.hub.active.Load() == 0 {
		return
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for w := range s.hub.byTopic[topic.Topic] {
		w.hurry()
	}
}

func (w *watch) hurry() {
	w.hurried = true
	if w.interrupt != nil {
		w.interrupt()
	}
}

// await blocks until the topic differs from seen, also is closed, or it is time to read anyway.
// It reports false if the wait is over for good: at the deadline, or because the caller or the gateway is leaving.
func (s *Service) await(ctx context.Context, seen *sight, into Sink, deadline time.Time, patience time.Duration, also <-chan struct{}) bool {
	left := time.Until(deadline)
	if left <= 0 {
		return false
	}
	into.Idle()
	timer := time.NewTimer(min(left, patience))
	defer timer.Stop()
	w := s.hub.join(seen)
	defer s.hub.leave(w)
	for {
		news := s.hub.compare(w, seen)
		if news == nil {
			return true
		}
		select {
		case <-news:
		case <-also:
			return true
		case <-seen.client.Revoked().Done():
			return true // and the next read says why
		case <-timer.C:
			return patience < left
		case <-ctx.Done():
			return false
		case <-s.draining.Done():
			return false
		}
	}
}

// compare returns nil if the watch has seen something newer than seen, and otherwise a channel to wait on.
func (h *hub) compare(w *watch, seen *sight) <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if seen.differs(w.latest) {
		if w.asked.After(seen.asked) {
			return nil
		}
		w.wanted = true // either may be the newer, so only another look can tell
		w.hurry()
	}
	return w.news
}

func (h *hub) join(seen *sight) *watch {
	key := watchKey{topic: seen.topic.Key()}
	if seen.partial() {
		key = watchKey{client: seen.client, ref: seen.ref, partition: seen.only.ID}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.watches[key]
	if w == nil {
		w = &watch{key: key, names: []iggy.Identifier{seen.ref.Topic}, latest: seen.topic, asked: seen.asked, news: make(chan struct{})}
		if name, err := iggy.Name(seen.topic.Name); err == nil {
			w.names = []iggy.Identifier{name, iggy.Number(seen.topic.ID)}
		}
		for _, name := range w.names {
			if h.byTopic[name] == nil {
				h.byTopic[name] = map[*watch]struct{}{}
			}
			h.byTopic[name][w] = struct{}{}
		}
		h.watches[key] = w
		h.active.Add(1)
		h.tasks.Go(func() { h.run(w) })
	} else {
		w.source.client.Release()
	}
	w.source = *seen
	w.source.client.Hold()
	w.waiters++
	return w
}

func (h *hub) leave(w *watch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.waiters--; w.waiters > 0 {
		return
	}
	delete(h.watches, w.key)
	for _, name := range w.names {
		if delete(h.byTopic[name], w); len(h.byTopic[name]) == 0 {
			delete(h.byTopic, name)
		}
	}
	h.active.Add(-1)
	w.source.client.Release()
	w.hurry()
}

func (h *hub) usage() (watches, waiters int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.watches {
		waiters += w.waiters
	}
	return len(h.watches), waiters
}

// run looks at the topic until nobody waits, less and less often while nothing happens.
func (h *hub) run(w *watch) {
	for delay := eagerPause; ; {
		ctx, interrupt := context.WithCancel(context.Background())
		h.mu.Lock()
		source, latest, hurried := w.source, w.latest, w.hurried
		w.interrupt = interrupt
		h.mu.Unlock()
		if !hurried && latest != nil {
			contain.Logged(h.logger, func() { source.client.Await(ctx, source.ref, latest, delay) })
		} else if !hurried {
			pause(ctx, delay)
		}
		interrupt()

		h.mu.Lock()
		wanted, over := w.wanted, w.waiters == 0
		source, w.wanted, w.hurried = w.source, false, false
		h.mu.Unlock()
		if over {
			return
		}
		// A failure wakes the waiters, whose own reads then meet it or go on.
		now, err := contain.Call(func() (sight, error) { return source.again(context.Background()) })
		changed := err != nil || now.differs(latest)
		if delay = min(2*delay, idlePause); changed && err == nil {
			delay = eagerPause
		}

		h.mu.Lock()
		w.latest, w.asked = now.topic, now.asked
		if changed || wanted {
			close(w.news)
			w.news = make(chan struct{})
		}
		h.mu.Unlock()
	}
}
