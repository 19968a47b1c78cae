package wait

import (
	"context"
	"sync"

	"iggy-gateway/internal/contain"
)

// Flight is a result that several callers wait for.
type Flight[V any] struct {
	done  chan struct{}
	value V
	err   error
}

// NewFlight returns one that has no result yet.
func NewFlight[V any]() *Flight[V] { return &Flight[V]{done: make(chan struct{})} }

// Land gives the result to all who wait for it, now or later.
func (f *Flight[V]) Land(value V, err error) {
	f.value, f.err = value, err
	close(f.done)
}

// Wait returns the result.
func (f *Flight[V]) Wait(ctx context.Context) (V, error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		var zero V
		return zero, Abandoned(ctx)
	}
}

// Lookups shares reads among concurrent callers without ever being stale: a caller gets only the result
// of a read that began after it asked. Those who ask while one is under way share the next.
type Lookups[K comparable, V any] struct {
	mu sync.Mutex
	// waiting has an entry for each read under way: the flight that follows it, or nil.
	waiting map[K]*Flight[V]
}

// Get returns the result of a read of key.
func (s *Lookups[K, V]) Get(ctx context.Context, key K, read func(context.Context, K) (V, error)) (V, error) {
	s.mu.Lock()
	next, running := s.waiting[key]
	if running {
		if next == nil {
			next = NewFlight[V]()
			s.waiting[key] = next
		}
		s.mu.Unlock()
		return next.Wait(ctx)
	}
	if s.waiting == nil {
		s.waiting = map[K]*Flight[V]{}
	}
	s.waiting[key] = nil
	s.mu.Unlock()

	value, err := contain.Call(func() (V, error) { return read(ctx, key) })
	if next := s.advance(key); next != nil {
		go func() { // these reads belong to no one caller
			for ; next != nil; next = s.advance(key) {
				next.Land(contain.Call(func() (V, error) { return read(context.Background(), key) }))
			}
		}()
	}
	return value, err
}

// advance takes the flight that waits for key, or marks key as idle.
func (s *Lookups[K, V]) advance(key K) *Flight[V] {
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
