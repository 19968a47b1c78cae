package queue

import (
	"cmp"
	"context"
	"slices"

	"iggy-gateway/internal/iggy"
)

// Status is how far a queue has come.
type Status struct {
	// Backlog counts all unfinished messages. Leased and Waiting are among them.
	Backlog, Leased, Waiting uint64
	Dead                     uint64
	// Oldest is the timestamp of the oldest unfinished message, or 0.
	Oldest uint64
	// Elsewhere is true while a gateway that is no peer works the queue. Only that knows what is Leased.
	Elsewhere bool
}

// Status counts the queue's messages.
func (q *Queue) Status(ctx context.Context) (Status, error) {
	if err := q.open(ctx); err != nil {
		return Status{}, err
	}
	b := q.book
	if ask(b, func(*ledger) bool { return b.keeper != nil }) {
		_ = q.buryDoomed(ctx) // the caller need not be allowed to
	}
	q.trimJournal(ctx) // which workers, in turn, need not be allowed to
	return q.count(ctx)
}

// Observe is Status for a monitor: it writes nothing, and answers whichever gateway works the queue.
func (q *Queue) Observe(ctx context.Context) (Status, error) {
	q.book = q.service.bookOf(q)
	if err := q.followJournal(ctx); err != nil {
		return Status{}, err
	}
	if err := q.checkTracks(ctx); err != nil {
		return Status{}, err
	}
	status, err := q.count(ctx)
	status.Elsewhere = q.checkClaim() != nil
	return status, err
}

func (q *Queue) count(ctx context.Context) (Status, error) {
	// Only a message that has been read is known to be waiting.
	ahead := q.newDemand(2*intakeMessages, 4*intakeBytes, func(int) error { return nil })
	if _, err := q.intake(ctx, ahead); err != nil {
		return Status{}, err
	}
	lettersBefore, dead, err := q.deadLetters(ctx)
	if err != nil {
		return Status{}, err
	}
	var status Status
	if err := q.countTrack(ctx, redriveTrack, dead, &status); err != nil {
		return Status{}, err
	}
	for _, p := range q.topic.Topic.Partitions {
		if err := q.countTrack(ctx, p.ID, sourceIn(q.topic, p.ID), &status); err != nil {
			return Status{}, err
		}
	}
	// A message may have died or been redriven meanwhile. It is better counted twice than not at all,
	// so the dead are those from before the backlog was counted, and those that have joined them since.
	letters, _, err := q.deadLetters(ctx)
	if err != nil {
		return Status{}, err
	}
	status.Dead = letters.until - min(letters.from, lettersBefore.from)
	return status, nil
}

func (q *Queue) countTrack(ctx context.Context, id uint32, from source, into *Status) error {
	if from.partition == nil {
		return nil
	}
	var cursor uint64
	var oldestIsUnread bool
	q.book.with(func(l *ledger) {
		t := l.track(id)
		into.Backlog += t.backlog(from.partition)
		for _, it := range t.items {
			into.count(it)
		}
		cursor, oldestIsUnread = t.firstUnread(), len(t.items) == 0 && t.backlog(from.partition) > 0
	})
	if !oldestIsUnread {
		return nil
	}
	oldest, found, err := q.client.Peek(ctx, from.ref, from.partition, cursor)
	if found {
		into.noteTimestamp(oldest.Timestamp)
	}
	return err
}

func (s *Status) count(it *item) {
	s.noteTimestamp(it.Timestamp)
	switch it.state {
	case leased:
		s.Leased++
	case blocked, delayed, doomed:
		s.Waiting++
	case ready, finished:
	}
}

func (s *Status) noteTimestamp(timestamp uint64) {
	s.Oldest = min(cmp.Or(s.Oldest, timestamp), timestamp)
}

// Holding is a message that a worker has. Its times are Unix microseconds.
type Holding struct {
	// For a message that was redriven, Partition and Mark are those of its dead letter.
	Partition uint32
	iggy.Mark
	Redriven       bool
	Worker         string
	Attempt        uint32
	Since, Expires int64
}

// Leases lists up to so many leased messages, those that have been held longest first.
func (q *Queue) Leases(ctx context.Context, most int) ([]Holding, error) {
	if err := q.open(ctx); err != nil {
		return nil, err
	}
	holdings := ask(q.book, func(l *ledger) (holdings []Holding) {
		for _, it := range l.leasedItems() {
			h := Holding{Partition: it.track.id, Mark: it.Mark, Worker: it.lease.worker, Attempt: it.attempts + 1, Since: it.lease.since, Expires: it.expires}
			if it.track.id == redriveTrack {
				h.Partition, h.Redriven = deadPartition, true
			}
			holdings = append(holdings, h)
		}
		return holdings
	})
	slices.SortFunc(holdings, func(a, b Holding) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	return holdings[:min(len(holdings), most)], nil
}
