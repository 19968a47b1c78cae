package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// A Sink takes a receive's messages. Its methods are those of a feed.Sink.
type Sink interface {
	Room() int
	Reserve(bytes int) error
	Idle()
	AddLeased(partition uint32, m feed.Message, lease *Leased) (bool, error)
}

// Leased is what a worker learns besides the message.
type Leased struct {
	Receipt Receipt
	Attempt uint32
	// Expires is in Unix microseconds.
	Expires int64
}

// Receive asks for a queue's next messages.
type Receive struct {
	Count  int
	Wait   time.Duration
	Lease  time.Duration
	Worker string
	Into   Sink
	// EndWait, if set, ends the wait early, as if its time were up.
	EndWait context.Context
	// PreferUntried takes messages that have never failed before those that are due again. It costs more, so it is for now and then.
	PreferUntried bool
}

// Reason says why a receive has no messages.
type Reason string

// The reasons.
const (
	CaughtUp          Reason = "caught_up"
	AllLeased         Reason = "all_leased"
	AllWaiting        Reason = "all_waiting"
	TooManyUnfinished Reason = "too_many_unfinished"
	Searching         Reason = "searching"
)

// Delivery is the outcome of a receive, whose messages went to its Sink.
type Delivery struct {
	// Reason is empty if there are any.
	Reason Reason

	state *queueState
	lease *lease
	items []itemCopy
}

// Abandon ends the leases of a delivery that did not reach its caller. No attempt is used up.
func (d Delivery) Abandon() {
	if len(d.items) == 0 {
		return
	}
	d.state.advanceThen(func(table *itemTable) {
		for _, it := range d.items {
			table.cancelLease(it.item, d.lease)
		}
	})
}

// Only returns the part of a delivery that is its nth message.
func (d Delivery) Only(n int) Delivery {
	d.items = d.items[n : n+1]
	return d
}

// Receive leases messages to the caller. It tries once, and then waits for up to want.Wait if there were none.
func (q *Queue) Receive(ctx context.Context, want Receive) (Delivery, error) {
	if err := q.service.cfg.Shutdown.CheckTakingWork(); err != nil {
		return Delivery{}, err
	}
	deadline := time.Now().Add(want.Wait)
	d, err := q.tryReceive(ctx, want)
	if err != nil || d.Reason == "" || want.Wait == 0 {
		return d, err
	}
	return q.waitAndReceive(ctx, want, deadline, d.Reason)
}

// waitAndReceive repeats a receive that came back empty for the given reason. Waiting receives take turns at waitLock,
// and only its holder watches the topic. So a message costs the same however many workers wait.
func (q *Queue) waitAndReceive(ctx context.Context, want Receive, deadline time.Time, reason Reason) (Delivery, error) {
	qs := q.state
	qs.locked(func() { qs.receivers++ })
	defer qs.locked(func() { qs.receivers-- })
	want.Into.Idle()
	waiting, stopWaiting := wait.EndingWith(ctx, want.EndWait)
	defer stopWaiting()

	// A receive that had to wait for its turn tries at once, because the previous holder may have left messages.
	tryNow := false
	if !qs.waitLock.Try() {
		tryNow = q.topic.AwaitLock(waiting, qs.waitLock, deadline)
		if !tryNow {
			return qs.emptyDelivery(), context.Cause(q.client.Revoked())
		}
	}
	defer qs.waitLock.Release()
	for {
		if !tryNow {
			tryNow = q.awaitWork(waiting, want.Into, deadline)
		}
		// If the queue has moved to another replica, the worker's next request goes there.
		if !tryNow || !q.service.isAssigned(q.ID) {
			break
		}
		var err error
		if q, err = q.findAgain(ctx); err != nil {
			return Delivery{}, err
		}
		d, err := q.tryReceive(ctx, want)
		if err != nil || d.Reason == "" {
			return d, err
		}
		reason, tryNow = d.Reason, false
	}
	if reason == Searching {
		return Delivery{Reason: Searching}, nil
	}
	return qs.emptyDelivery(), nil
}

func (qs *queueState) emptyDelivery() Delivery {
	return Delivery{Reason: advanceThenGet(qs, (*itemTable).emptyReason)}
}

func (table *itemTable) emptyReason() Reason {
	switch {
	case table.full():
		return TooManyUnfinished
	case table.leased.Len() > 0:
		return AllLeased
	case table.items > 0:
		return AllWaiting
	default:
		return CaughtUp
	}
}

// awaitWork blocks until there may be work, and then reports true. It reports false when the wait is over. The caller holds waitLock.
func (q *Queue) awaitWork(ctx context.Context, into Sink, deadline time.Time) bool {
	until := feed.Until{Deadline: deadline}
	q.state.advanceThen(func(table *itemTable) {
		recheck := 10 * time.Second // the maintainer runs more often, and wakes this receive if needed
		_, unread := table.nextUnread(q.topic.Topic.Partitions, 0, nil)
		if unread && !table.full() {
			recheck = feed.RetryPause
		}
		var wakeAt int64
		until.Signal, wakeAt = table.armWake(table.now + recheck.Microseconds())
		until.Recheck = time.Duration(max(wakeAt-table.now, 1)) * time.Microsecond
	})
	_, again := q.topic.Await(ctx, into, until)
	return again && !q.service.cfg.Shutdown.Begun()
}

// tryReceive leases what can be leased now, without waiting for new messages.
func (q *Queue) tryReceive(ctx context.Context, want Receive) (Delivery, error) {
	if err := q.open(ctx, toWork); err != nil {
		return Delivery{}, err
	}
	if err := q.acquireOwnership(ctx); err != nil {
		return Delivery{}, err
	}
	if err := q.finishOutdated(ctx); err != nil {
		return Delivery{}, err
	}
	// A failure to store a dead letter does not fail the receive, unless this worker lacks the right ever to store one.
	if err := q.deadLetterStore().deadLetterExhausted(ctx); errors.Is(err, ErrWorkerRights) {
		return Delivery{}, err
	}
	goal := prefetchGoal{ready: q.state.readyGoal(want), bytes: want.Into.Room()}
	prefetch := q.prefetcher(ctx, want.Into.Reserve)
	for {
		more, err := prefetch.run(ctx, goal)
		if err != nil {
			return Delivery{}, err
		}
		d, tried, err := q.deliver(ctx, want)
		if errors.Is(err, errMayNotLease) {
			if err := q.acquireOwnership(ctx); err != nil {
				return Delivery{}, err
			}
			continue
		}
		if len(d.items) > 0 {
			return d, nil
		}
		if err == nil && prefetch.outOfTime() {
			return Delivery{Reason: Searching}, nil
		}
		if err != nil || !more && !tried {
			return q.state.emptyDelivery(), err
		}
	}
}

// errMayNotLease means that the ownership has been lost, or leasing paused, since acquireOwnership returned.
var errMayNotLease = errors.New("this process may not lease the queue's messages now")

// deliver leases ready items and fetches their messages. It reports whether there were any items.
func (q *Queue) deliver(ctx context.Context, want Receive) (d Delivery, tried bool, err error) {
	qs := q.state
	out := &leaseWriter{Sink: want.Into, queue: q.ID, lease: &lease{id: rand.Uint64(), worker: want.Worker}}
	out.answerBy = time.Now().Add(max(want.Lease/4, leastFetchTime))
	var items []itemCopy
	qs.advanceThen(func(table *itemTable) {
		if !qs.mayLease() {
			err = errMayNotLease
			return
		}
		out.lease.since = table.now
		out.expires = table.now + want.Lease.Microseconds()
		if want.PreferUntried {
			items = table.leaseEach(table.newestUntried, want.Count, out.lease, out.expires)
		} else {
			items = table.leaseReady(want.Count, out.lease, out.expires)
		}
		qs.startLeaseSaver()
	})
	if err != nil {
		return Delivery{}, false, err
	}
	out.delivered = make([]itemCopy, 0, len(items))
	left, err := q.fetcher().fetch(ctx, items, out)
	Delivery{state: qs, lease: out.lease, items: left}.Abandon()
	q.service.report(Delivered, len(out.delivered))
	return Delivery{state: qs, lease: out.lease, items: out.delivered}, len(items) > 0, err
}

// A leaseWriter is the itemSink that passes messages to a worker, each with its receipt.
type leaseWriter struct {
	Sink
	queue     uint64
	lease     *lease
	expires   int64
	delivered []itemCopy
	// The leases run while the messages are fetched. So from answerBy on, a reply that has a message takes no more.
	answerBy time.Time
}

const leastFetchTime = time.Second

func (c *leaseWriter) addItem(it itemCopy, partition uint32, m feed.Message) (bool, error) {
	if len(c.delivered) > 0 && time.Now().After(c.answerBy) {
		return false, nil
	}
	if it.partition.id == redrivePartition {
		var original iggy.Message
		partition, original = originalOf(m.Message)
		m = feed.Message{Message: &original}
	}
	receipt := Receipt{Queue: c.queue, Seek: it.generation.seek, PartitionID: it.partition.id, Mark: it.Mark, Lease: c.lease.id, ID: m.ID}
	fitted, err := c.AddLeased(partition, m, &Leased{receipt, it.attempts + 1, c.expires})
	if fitted {
		c.delivered = append(c.delivered, it)
	}
	return fitted, err
}
