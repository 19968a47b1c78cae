package backend

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
)

// lock is a mutex that a caller can give up waiting for.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return abandoned(ctx)
	}
}

// longestQueue bounds a wait behind the gateway's own requests. It is apart from Config.Timeout, which is for the server.
const longestQueue = 30 * time.Second

// queue is acquire for a lock that is held while the server is asked.
func (l lock) queue(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, longestQueue)
	defer cancel()
	return l.acquire(ctx)
}

func (l lock) release() { <-l }

// A turnstile lets a few callers at the server at a time. The others wait for as long as the line moves.
type turnstile struct {
	places  lock
	answers atomic.Uint64
}

func newTurnstile(width int) *turnstile { return &turnstile{places: make(lock, width)} }

// enter waits for a place, and gives up once the server has answered nobody for all of stall.
func (t *turnstile) enter(ctx context.Context, stall time.Duration) error {
	for {
		before := t.answers.Load()
		round, cancel := context.WithTimeout(ctx, stall)
		err := t.places.acquire(round)
		cancel()
		if err == nil || ctx.Err() != nil || t.answers.Load() == before {
			return err
		}
	}
}

// leave frees the place. answered says whether the server gave this caller its verdict.
func (t *turnstile) leave(answered bool) {
	if answered {
		t.answers.Add(1)
	}
	t.places.release()
}

// abandoned is the error for a context that ended before anything was written.
func abandoned(ctx context.Context) error {
	return iggy.Errorf(iggy.BackendUnavailable, "Iggy did not get to the request in time. Nothing was written; retry shortly.").
		Because(ctx.Err())
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return abandoned(ctx)
	}
}

// flight is a result that several callers wait for.
type flight[V any] struct {
	done  chan struct{}
	value V
	err   error
}

func newFlight[V any]() *flight[V] { return &flight[V]{done: make(chan struct{})} }

func (f *flight[V]) land(value V, err error) {
	f.value, f.err = value, err
	close(f.done)
}

func (f *flight[V]) wait(ctx context.Context) (V, error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		var zero V
		return zero, abandoned(ctx)
	}
}

// lookups shares reads among concurrent callers without ever being stale: a caller gets only the result
// of a read that began after it asked. Those who ask while one is under way share the next.
type lookups[K comparable, V any] struct {
	mu sync.Mutex
	// waiting has an entry for each read under way: the flight that follows it, or nil.
	waiting map[K]*flight[V]
}

func (s *lookups[K, V]) get(ctx context.Context, key K, read func(context.Context, K) (V, error)) (V, error) {
	s.mu.Lock()
	next, running := s.waiting[key]
	if running {
		if next == nil {
			next = newFlight[V]()
			s.waiting[key] = next
		}
		s.mu.Unlock()
		return next.wait(ctx)
	}
	if s.waiting == nil {
		s.waiting = map[K]*flight[V]{}
	}
	s.waiting[key] = nil
	s.mu.Unlock()

	value, err := contain.Call(func() (V, error) { return read(ctx, key) })
	if next := s.advance(key); next != nil {
		go func() { // these reads belong to no one caller
			for ; next != nil; next = s.advance(key) {
				next.land(contain.Call(func() (V, error) { return read(context.Background(), key) }))
			}
		}()
	}
	return value, err
}

// advance takes the flight that waits for key, or marks key as idle.
func (s *lookups[K, V]) advance(key K) *flight[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.waiting[key]
	if next == nil {
		delete(s.waiting, key)
	} else {
		s.waiting[key] = nil
	}
	return next
}
