package backend

import (
	"context"
	"sync"
	"time"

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

// acquireBy is acquire with a deadline, for locks that are held while the server is asked.
func (l lock) acquireBy(ctx context.Context, deadline time.Time) error {
	select {
	case l <- struct{}{}:
		return nil
	default:
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return l.acquire(ctx)
}

func (l lock) release() { <-l }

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

	value, err := read(ctx, key)
	if next := s.advance(key); next != nil {
		go func() { //nolint:gosec // These reads belong to no one caller.
			for ; next != nil; next = s.advance(key) {
				next.land(read(context.Background(), key))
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
