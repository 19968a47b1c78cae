package buffer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/iggy"
)

// Unmetered is the size below which a reservation is not worth a lock: the limit on connections bounds those.
// It also keeps small requests, acks among them, from ever queueing behind large ones.
const Unmetered = 16 << 10

// A Holder is a user, as far as quotas are concerned.
type Holder uint64

// Budget bounds the bytes held at once. Its waiters form no line, so a small reservation passes a large one.
type Budget struct {
	longestWait time.Duration
	// The Budget may hand out a divisor-th of what is left of total after setAside. Its parts share total and setAside.
	total, divisor int
	setAside       *atomic.Int64
	// whole is nil unless the Budget is a Part.
	whole *Budget

	mu   sync.Mutex
	used tally
	// stuck is the part of used that belongs to callers who wait for more.
	stuck tally
	freed chan struct{} // closed by the next release, if anyone waits
}

// tally counts bytes, in all and for each user.
type tally struct {
	total  int
	byUser map[Holder]int
}

func (t *tally) add(user Holder, bytes int) {
	t.total += bytes
	t.byUser[user] += bytes
	if t.byUser[user] == 0 {
		delete(t.byUser, user)
	}
}

// NewBudget returns a Budget of limit bytes whose callers wait for room at most for longestWait.
func NewBudget(limit int, longestWait time.Duration) *Budget {
	return &Budget{total: limit, divisor: 1, setAside: &atomic.Int64{}, longestWait: longestWait, used: newTally(), stuck: newTally()}
}

func newTally() tally { return tally{byUser: map[Holder]int{}} }

// Part returns a Budget of a divisor-th of b, for one kind of caller. What is reserved there has to be reserved in b too.
func (b *Budget) Part(divisor int) *Budget {
	return &Budget{total: b.total, divisor: divisor, setAside: b.setAside, whole: b, longestWait: b.longestWait, used: newTally(), stuck: newTally()}
}

// SetAside takes bytes out of the Budget and its parts, or with a negative number puts them back. It never waits.
// It is for memory that stays in use for long and has a limit of its own, such as the state of queues.
func (b *Budget) SetAside(bytes int) { b.setAside.Add(int64(bytes)) }

// limit returns the most that can be reserved now. However much is set aside, an eighth is left to work with.
func (b *Budget) limit() int {
	return max(b.total-int(b.setAside.Load()), b.total/8) / b.divisor
}

// share is the most that one user may hold.
func (b *Budget) share() int { return b.limit() / 4 * 3 }

// hasRoom reports whether a user can have so many bytes on top of taken.
func (b *Budget) hasRoom(taken *tally, user Holder, bytes int) bool {
	return taken.total+bytes <= b.limit() && taken.byUser[user]+bytes <= b.share()
}

// Reservation is one caller's part of a Budget. The zero value holds nothing.
type Reservation struct {
	budget *Budget
	user   Holder
	size   int
}

// Size returns the bytes that are held.
func (r *Reservation) Size() int { return r.size }

// Grow raises a reservation to size bytes on behalf of a user, who may hold three quarters of the budget at most.
// It keeps what it has while it waits, and fails with iggy.Overloaded when no room appears in time.
func (b *Budget) Grow(ctx context.Context, r *Reservation, user Holder, size int) error {
	size = min(size, b.share())
	if size <= max(Unmetered, r.size) {
		return nil
	}
	var deadline <-chan time.Time
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.hasRoom(&b.used, user, size-r.size) {
		// If only other waiters could make room, they would all wait for each other. This one gives way.
		if r.size > 0 && !b.hasRoom(&b.stuck, user, size) {
			return errOverloaded()
		}
		if ctx.Err() != nil {
			return errOverloaded()
		}
		if deadline == nil {
			deadline = time.After(b.longestWait)
		}
		if !b.awaitRelease(ctx, r, deadline) {
			return errOverloaded()
		}
		size = max(min(size, b.share()), r.size) // more may have been set aside meanwhile
	}
	b.used.add(user, size-r.size)
	*r = Reservation{b, user, size}
	return nil
}

// TryGrow is Grow without a wait, and reports whether there was room. It counts sizes below Unmetered too.
func (b *Budget) TryGrow(r *Reservation, user Holder, size int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size <= r.size {
		return true
	}
	if !b.hasRoom(&b.used, user, size-r.size) {
		return false
	}
	b.used.add(user, size-r.size)
	*r = Reservation{b, user, size}
	return true
}

// awaitRelease reports whether any memory was freed in time. The caller holds b.mu, which is let go meanwhile.
func (b *Budget) awaitRelease(ctx context.Context, r *Reservation, deadline <-chan time.Time) (released bool) {
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	freed := b.freed
	b.stuck.add(r.user, r.size)
	b.mu.Unlock()
	select {
	case <-freed:
		released = true
	case <-deadline:
	case <-ctx.Done():
	}
	b.mu.Lock()
	b.stuck.add(r.user, -r.size)
	return released
}

// ErrFull is the cause of every refusal by a Budget.
var ErrFull = errors.New("no memory was freed in time")

func errOverloaded() error {
	return iggy.Errorf(iggy.Overloaded, "The gateway's memory for bodies and replies is in use. Nothing was written; retry shortly.").Because(ErrFull)
}

// Used returns the bytes reserved now.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used.total
}

// Shrink gives back the bytes above size.
func (r *Reservation) Shrink(size int) {
	if r.size <= size {
		return
	}
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used.add(r.user, size-r.size)
	r.size = size
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
