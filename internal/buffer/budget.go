package buffer

import (
	"context"
	"sync"
	"time"

	"iggy-gateway/internal/iggy"
)

// unmetered is the size below which a reservation is not worth a lock: the limit on connections bounds those.
// It also keeps small requests, acks among them, from ever queueing behind large ones.
const unmetered = 16 << 10

// Budget bounds the bytes held at once. Its waiters form no line, so a small reservation passes a large one.
type Budget struct {
	limit    int
	patience time.Duration

	mu     sync.Mutex
	used   int
	byUser map[uint32]int
	freed  chan struct{} // closed by the next release, if anyone waits
}

// NewBudget returns a Budget of limit bytes whose callers wait for room at most for patience.
func NewBudget(limit int, patience time.Duration) *Budget {
	return &Budget{limit: limit, patience: patience, byUser: map[uint32]int{}}
}

// Reservation is a share of a Budget. The zero value holds nothing.
type Reservation struct {
	budget *Budget
	user   uint32
	size   int
}

// Reserve takes size bytes on behalf of an Iggy user, who may hold three quarters of the budget at most.
// It fails with iggy.Overloaded when no room appears in time.
func (b *Budget) Reserve(ctx context.Context, user uint32, size int) (Reservation, error) {
	if size <= unmetered {
		return Reservation{}, nil
	}
	share := b.limit / 4 * 3
	size = min(size, share)
	var deadline <-chan time.Time
	for {
		b.mu.Lock()
		if b.used+size <= b.limit && b.byUser[user]+size <= share {
			b.used += size
			b.byUser[user] += size
			b.mu.Unlock()
			return Reservation{b, user, size}, nil
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()

		if deadline == nil {
			deadline = time.After(b.patience)
		}
		select {
		case <-freed:
			continue
		case <-deadline:
		case <-ctx.Done():
		}
		return Reservation{}, iggy.Errorf(iggy.Overloaded,
			"The gateway's memory for bodies and replies is in use. Nothing was written; retry shortly.")
	}
}

// Used returns the bytes reserved now.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Release gives the bytes back. Releasing twice is harmless.
func (r *Reservation) Release() {
	b := r.budget
	if b == nil {
		return
	}
	r.budget = nil
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= r.size
	if b.byUser[r.user] -= r.size; b.byUser[r.user] == 0 {
		delete(b.byUser, r.user)
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
