package consume

import (
	"context"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// Ack stores the group's offset through one message of a delivery, by default its last.
func (g *Group) Ack(ctx context.Context, r *Receipt, through *uint64) (iggy.ConsumerOffset, error) {
	if through == nil {
		through = &r.Last.Offset
	}
	return g.settle(ctx, r, settlement{through: through})
}

// Release gives a delivery back, to go out again after delay. It first acks through a message, if one is given.
func (g *Group) Release(ctx context.Context, r *Receipt, through *uint64, delay time.Duration) (iggy.ConsumerOffset, error) {
	return g.settle(ctx, r, settlement{through: through, release: true, until: time.Now().Add(delay)})
}

// Extend makes a lease last until a time.
func (g *Group) Extend(ctx context.Context, r *Receipt, until time.Time) error {
	_, err := g.settle(ctx, r, settlement{extend: true, until: until})
	return err
}

// settlement is what a worker does with its receipt.
type settlement struct {
	through         *uint64
	release, extend bool
	until           time.Time
}

func errLeaseLost(why string) error {
	return iggy.Errorf(iggy.LeaseLost, "The lease is lost: %s. Nothing was stored; receive again.", why)
}

func (g *Group) settle(ctx context.Context, r *Receipt, do settlement) (iggy.ConsumerOffset, error) {
	if was := r.Group; was != g.Key && was.ID == g.Key.ID && was.NameHash == g.Key.NameHash && g.Key.Topic.Continues(was.Topic, r.Last.Timestamp) {
		// The ledgers began anew with the topic's new key, as if in another process.
		r.Group, r.Process = g.Key, ^g.service.process
	}
	if r.Group != g.Key || r.User != g.seen.client.UserID() {
		return iggy.ConsumerOffset{}, iggy.Errorf(iggy.ForeignReceipt,
			"The receipt is for another group or user, or for one that has since been deleted. Nothing was stored.")
	}
	if do.through != nil && *do.through > r.Last.Offset {
		return iggy.ConsumerOffset{}, iggy.Invalid(iggy.InvalidOffset, "through_offset", "is beyond the batch, which ends at %d", r.Last.Offset)
	}
	p, err := g.partition(ctx, r.Partition)
	if iggy.CodeOf(err) == iggy.PartitionNotFound {
		return iggy.ConsumerOffset{}, errLeaseLost("the partition was deleted")
	} else if err != nil {
		return iggy.ConsumerOffset{}, err
	}
	state := g.state()
	m, err := g.member(ctx, state, r.Member)
	if iggy.CodeOf(err) == iggy.MemberNotFound {
		return iggy.ConsumerOffset{}, errLeaseLost("its member has left")
	} else if err != nil {
		return iggy.ConsumerOffset{}, err
	}
	defer state.done(m)
	state.mu.Lock()
	book := state.partition(p.ID)
	state.mu.Unlock()
	if err := book.busy.acquire(ctx); err != nil {
		return iggy.ConsumerOffset{}, err
	}
	defer book.busy.release()

	// Once begun, a store is seen through, so that no later one can overtake it.
	ctx = context.WithoutCancel(ctx)
	step := settling{Group: g, state: state, book: book, member: m, p: p, receipt: r, settlement: do}
	progress, err := step.store(ctx)
	if iggy.CodeOf(err) == iggy.LeaseLost && step.reachedServer {
		// The member may only have lost its connection, and own the partition again once it has joined.
		if _, err = m.Assigned(ctx, g.ref.TopicRef); err == nil {
			progress, err = step.store(ctx)
		}
	}
	step.record(progress, err)
	return iggy.ConsumerOffset{Partition: *p, Progress: progress}, err
}

// settling is a settlement under its partition's lock.
type settling struct {
	*Group
	settlement
	state   *group
	book    *partition
	member  *member
	p       *iggy.Partition
	receipt *Receipt
	// reachedServer is true if the last failure was the server's word on the member, not the gateway's on the receipt.
	reachedServer bool
}

// store checks the receipt's fences, since the server's store has none, and then stores.
func (s *settling) store(ctx context.Context) (iggy.Progress, error) {
	r, topic := s.receipt, s.ref.TopicRef
	s.reachedServer = false
	switch mark, found, err := s.seen.client.Peek(ctx, topic, s.p, r.Last.Offset); {
	case err != nil:
		return iggy.Progress{}, err
	case !found && hasMore(s.p, r.Last.Offset):
		return iggy.Progress{}, backend.ErrUnreadable(s.p.ID)
	case r.Last.Offset >= s.p.End() && !found, found && mark.Offset == r.Last.Offset && mark != r.Last:
		return iggy.Progress{}, errLeaseLost("its messages were purged, or lost in a crash")
	}
	progress, err := s.member.Progress(ctx, topic, s.p)
	if err != nil {
		s.reachedServer = true
		return progress, err
	}
	wanted := progress
	if s.through != nil {
		wanted.Next = max(wanted.Next, *s.through+1)
	}
	finished := progress.Next > r.Last.Offset
	if !s.extend && wanted == progress && (finished || !s.release) {
		return progress, nil // nothing would move
	}

	s.state.mu.Lock()
	current, givenBack := s.book.current(r, s.service.process), s.book.holder == nil && s.book.fence == r.Issued
	s.state.mu.Unlock()
	switch {
	case !current:
		return progress, errLeaseLost("the partition was delivered again, or the group was moved")
	case progress.Next < r.Base.Next:
		return progress, errLeaseLost("the group's offset was moved back")
	case s.extend && (finished || givenBack):
		return progress, errLeaseLost("the batch was acked or released")
	case wanted == progress:
		return progress, nil
	}
	reached := *s.p // a late node's counters may not have the batch yet
	reached.CurrentOffset, reached.Messages = max(reached.CurrentOffset, r.Last.Offset), max(reached.Messages, 1)
	s.reachedServer = true
	return wanted, s.member.Commit(ctx, topic, &reached, backend.Checkpoint{Progress: wanted, Newest: r.Last.Timestamp})
}

// record brings the ledger up to date with the outcome.
func (s *settling) record(progress iggy.Progress, err error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	r, book, event := s.receipt, s.book, s.service.cfg.OnLease
	lost := iggy.CodeOf(err) == iggy.LeaseLost
	if lost {
		event(Lost)
	}
	if err == nil {
		book.progress = progress
	}
	if err != nil && !lost || !book.current(r, s.service.process) {
		return
	}
	held := book.holder != nil
	switch {
	case lost:
		book.holder = nil
	case progress.Next > r.Last.Offset:
		if book.holder = nil; held {
			event(Acked)
		}
	case s.release:
		if book.fence, book.holder, book.notBefore = r.Issued, nil, s.until; held {
			event(Released)
		}
	case s.extend:
		book.fence, book.holder, book.expires = r.Issued, s.member, s.until
	}
	s.state.announce()
}
