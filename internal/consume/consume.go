// Package consume waits for messages, follows topics by cursor, and runs group members and their leases.
package consume

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/iggy"
)

// Config holds the limits and the identity of a Service.
type Config struct {
	// SeatOwner is backend.Seat.Owner. It must be the same after a restart.
	SeatOwner string
	// MemberIdle is how long a member stays with no request, lease or waiter.
	MemberIdle time.Duration
	MaxMembers int
	// OnLease, if set, is told what becomes of each lease.
	OnLease func(LeaseEvent)
	Logger  *slog.Logger
}

// LeaseEvent is a step in the life of a lease.
type LeaseEvent string

// The events.
const (
	Granted   LeaseEvent = "granted"
	Acked     LeaseEvent = "acked"
	Released  LeaseEvent = "released"
	Expired   LeaseEvent = "expired"
	Abandoned LeaseEvent = "abandoned"
	Lost      LeaseEvent = "lost"
)

// Service does all the reading. It is safe for concurrent use.
type Service struct {
	cfg Config
	// process tells the receipts of this run from those of another.
	process uint64
	clock   atomic.Int64
	hub     hub

	draining  context.Context
	drain     context.CancelFunc
	stop      context.CancelFunc
	tasks     sync.WaitGroup
	mu        sync.Mutex
	groups    map[GroupKey]*group
	headcount map[iggy.UserKey]int
	members   int
}

// New returns a running Service.
func New(cfg Config) *Service {
	if cfg.OnLease == nil {
		cfg.OnLease = func(LeaseEvent) {}
	}
	s := &Service{cfg: cfg, process: rand.Uint64(), groups: map[GroupKey]*group{}, headcount: map[iggy.UserKey]int{}}
	s.hub.logger = cfg.Logger
	s.hub.watches, s.hub.byTopic = map[watchKey]*watch{}, map[iggy.Identifier]map[*watch]struct{}{}
	s.draining, s.drain = context.WithCancel(context.Background())
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.tasks.Go(func() { s.tendGroups(life) })
	return s
}

// Drain ends every wait, stops giving out leases, and returns once those that are out have ended, or ctx has.
func (s *Service) Drain(ctx context.Context) {
	s.drain()
	for s.Usage().Leases > 0 && ctx.Err() == nil {
		pause(ctx, 10*time.Millisecond)
	}
}

// Draining returns a context that ends when Drain is called.
func (s *Service) Draining() context.Context { return s.draining }

// Close leaves every group. No request may be running.
func (s *Service) Close() {
	s.drain()
	s.stop()
	for _, g := range s.allGroups() {
		s.dismiss(g, func(*member) bool { return true })
	}
	s.tasks.Wait()
	s.hub.tasks.Wait()
}

// Usage is what the Service holds at one moment.
type Usage struct{ Members, Leases, Watches, Waiters int }

// Usage returns the current usage.
func (s *Service) Usage() Usage {
	var u Usage
	u.Watches, u.Waiters = s.hub.usage()
	now := time.Now()
	for _, g := range s.allGroups() {
		g.mu.Lock()
		u.Members += len(g.members)
		for _, p := range g.partitions {
			if p.leased(now) {
				u.Leases++
			}
		}
		g.mu.Unlock()
	}
	return u
}

// tick returns the time in nanoseconds, and never the same value twice.
func (s *Service) tick() int64 {
	for {
		last := s.clock.Load()
		if next := max(last+1, time.Now().UnixNano()); s.clock.CompareAndSwap(last, next) {
			return next
		}
	}
}

// lock is a mutex that a caller can give up waiting for.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) try() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return iggy.Errorf(iggy.BackendUnavailable, "The request ended before its turn. Nothing was written.").Because(ctx.Err())
	}
}

func (l lock) release() { <-l }

// pause reports whether it waited all of d.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
