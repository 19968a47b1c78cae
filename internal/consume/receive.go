package consume

import (
	"context"
	"slices"
	"time"

	"iggy-gateway/internal/iggy"
)

// Reason says why a receive has no messages.
type Reason string

// The reasons.
const (
	CaughtUp     Reason = "caught_up"
	AllLeased    Reason = "all_leased"
	NoPartitions Reason = "no_partitions"
)

// Receive asks for a group's next batch.
type Receive struct {
	Member string // empty for the caller's automatic member
	Lease  time.Duration
	Read
}

// Delivery is a leased batch, or the Reason that there is none.
type Delivery struct {
	Polled
	Receipt Receipt
	Attempt int
	Expires time.Time
	Reason  Reason
	// Foreign, with a Reason, is true if members that this gateway does not run may own the other partitions.
	Foreign bool
}

// Receive leases one partition's next batch to the caller.
func (g *Group) Receive(ctx context.Context, want Receive) (Delivery, error) {
	s := g.service
	if s.draining.Err() != nil {
		return Delivery{}, errDraining()
	}
	deadline := time.Now().Add(want.Wait)
	for {
		d, again, err := g.receiveOrWait(ctx, want, deadline)
		code := iggy.CodeOf(err)
		mayBeReplaced := code == iggy.GroupNotFound || code == iggy.LeaseLost // by RemoveMembers
		if !again && !mayBeReplaced {
			return d, err
		}
		next, findErr := s.FindGroup(ctx, g.seen.client, g.ref)
		if findErr != nil {
			return Delivery{}, findErr
		}
		if mayBeReplaced && next.Key == g.Key {
			return d, err
		}
		g = next
	}
}

// receiveOrWait looks at the member's partitions once. If they have nothing it waits, and reports whether to look again.
func (g *Group) receiveOrWait(ctx context.Context, want Receive, deadline time.Time) (d Delivery, again bool, err error) {
	if err := g.learnEnds(ctx); err != nil {
		return Delivery{}, false, err
	}
	state := g.state()
	m, err := g.member(ctx, state, want.Member)
	if err != nil {
		return Delivery{}, false, err
	}
	defer state.done(m)
	round := receiveRound{Group: g, state: state, member: m, want: want, patience: offsetRecheck}
	if d, err = round.run(ctx); err != nil || d.Count > 0 {
		return d, false, err
	}
	again = g.sweep(ctx, state) || g.service.await(ctx, &g.seen, want.Into, deadline, round.patience, round.freed)
	return d, again, nil
}

// Abandon frees the lease of a delivery that did not reach its caller.
func (s *Service) Abandon(r *Receipt) {
	s.mu.Lock()
	state := s.groups[r.Group]
	s.mu.Unlock()
	if state == nil {
		return
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	state.partition(r.Partition).retract(r)
	state.announce()
	s.cfg.OnLease(Abandoned)
}

// receiveRound is one look at a member's partitions.
type receiveRound struct {
	*Group
	state  *group
	member *member
	want   Receive

	// If the round finds nothing, these say when to look again.
	freed    <-chan struct{}
	patience time.Duration
	leased   bool
}

func (r *receiveRound) run(ctx context.Context) (Delivery, error) {
	r.state.mu.Lock()
	if r.state.freed == nil {
		r.state.freed = make(chan struct{})
	}
	r.freed = r.state.freed
	r.state.mu.Unlock()

	assignment, err := r.member.Assigned(ctx, r.ref.TopicRef)
	assigned := assignment.Partitions
	if err != nil {
		return Delivery{}, err
	}
	foreign := r.sharedWithOthers(assigned)
	if len(assigned) == 0 {
		r.patience /= 4
		return Delivery{Reason: NoPartitions, Foreign: foreign}, nil
	}
	// A partition that another request is looking at comes last, and is then waited for:
	// that request may have seen less of it than this one.
	queue := r.order(assigned)
	for i, firstRound := 0, len(queue); i < len(queue); i++ {
		state := r.unleased(queue[i].ID)
		switch {
		case state == nil:
			continue
		case i >= firstRound:
			if err := state.busy.acquire(ctx); err != nil {
				return Delivery{}, err
			}
		case !state.busy.try():
			queue = append(queue, queue[i])
			continue
		}
		d, err := r.tryAndUnlock(ctx, queue[i], state)
		if d.Count > 0 || err != nil && iggy.CodeOf(err) != iggy.LeaseLost {
			return d, err
		} else if err != nil {
			r.patience = retryPause
		}
	}
	if r.leased {
		return Delivery{Reason: AllLeased, Foreign: foreign}, nil
	}
	return Delivery{Reason: CaughtUp, Foreign: foreign}, nil
}

// sharedWithOthers reports whether the member lacks partitions that this gateway's other members cannot account for.
func (r *receiveRound) sharedWithOthers(assigned []uint32) bool {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	here := len(r.state.members)
	// The group was read before the member joined, if it has just done so.
	return len(assigned) < len(r.seen.topic.Partitions) && (here == 1 || int(r.info.MembersCount) > here)
}

func (r *receiveRound) tryAndUnlock(ctx context.Context, p *iggy.Partition, state *partition) (Delivery, error) {
	defer state.busy.release()
	return r.try(ctx, p)
}

// order lists the partitions that have messages, starting with the one whose turn it is.
// Those that looked finished last time come last, since asking about each costs a command.
func (r *receiveRound) order(assigned []uint32) []*iggy.Partition {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	first, _ := slices.BinarySearch(assigned, r.state.turn)
	var likely, unlikely []*iggy.Partition
	for i := range assigned {
		switch p, ok := r.seen.topic.Partition(assigned[(first+i)%len(assigned)]); {
		case !ok || p.Messages == 0:
		case r.state.partition(p.ID).progress.Next == p.End():
			unlikely = append(unlikely, p)
		default:
			likely = append(likely, p)
		}
	}
	return append(likely, unlikely...)
}

// unleased returns a partition's state if it can be delivered from now.
func (r *receiveRound) unleased(id uint32) *partition {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	state := r.state.partition(id)
	if wait := time.Until(state.freeAt()); wait > 0 {
		r.leased, r.patience = true, min(r.patience, wait)
		return nil
	}
	return state
}

// try delivers from a partition whose lock the caller holds.
func (r *receiveRound) try(ctx context.Context, p *iggy.Partition) (Delivery, error) {
	state := r.unleased(p.ID)
	if state == nil {
		return Delivery{}, nil
	}
	r.state.mu.Lock()
	ranOut := state.ranOut()
	r.state.mu.Unlock()
	topic, s := r.ref.TopicRef, r.service
	progress, err := r.member.Progress(ctx, topic, p)
	if err != nil {
		return Delivery{}, err
	}
	var d Delivery
	if hasMore(p, progress.Next) {
		read := r.want.Read
		if ranOut { // so that a message that kills its worker comes alone
			read.Count = 1
		}
		if d.Polled, err = readFrom(ctx, r.member.Poll, topic, p, progress.Next, read); d.Count == 0 {
			r.patience = min(r.patience, retryPause)
		}
	}

	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	state.progress = progress
	if d.Count == 0 {
		if err == nil && !hasMore(p, progress.Next) {
			state.holder = nil // whatever ran out, someone has finished
		}
		return Delivery{}, err
	}
	d.Expires = time.Now().Add(r.want.Lease)
	d.Receipt = Receipt{
		Process: s.process, Issued: s.tick(), Group: r.Key, User: r.member.user.ID, Member: r.member.id,
		Partition: p.ID, Base: progress, Last: d.Last,
	}
	d.Attempt = state.grant(r.member, d.Receipt.Issued, d.Expires, d.First, d.Last)
	r.state.turn = p.ID + 1
	if ranOut {
		s.cfg.OnLease(Expired)
	}
	s.cfg.OnLease(Granted)
	return d, nil
}
