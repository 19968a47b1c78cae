package queue

import (
	"context"
	"time"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
)

// Seek makes all before a start finished, and all from there on new. It leaves redriven messages as they are.
// A dry run only says what that would do.
func (q *Queue) Seek(ctx context.Context, start feed.Start, dryRun bool) ([]iggy.Move, error) {
	if err := q.open(ctx); err != nil {
		return nil, err
	}
	seek := ask(q.book, func(l *ledger) uint64 {
		latest := uint64(time.Now().UnixMicro())
		for _, t := range l.tracks {
			latest = max(latest, t.era.seek+1)
		}
		return latest
	})
	sections, offsets, err := startingAt(ctx, q.topic, start, seek)
	if err != nil {
		return nil, err
	}
	moves := ask(q.book, func(l *ledger) []iggy.Move { return l.movesTo(offsets) })
	if dryRun {
		return moves, nil
	}
	if err := q.store(ctx, sections); err != nil {
		return nil, err
	}
	q.storeFirstFloors(ctx, q.topic, offsets)
	return moves, nil
}

func (l *ledger) movesTo(offsets []iggy.ConsumerOffset) []iggy.Move {
	moves := make([]iggy.Move, len(offsets))
	for i, to := range offsets {
		t := l.track(to.Partition.ID)
		moves[i] = iggy.Move{ConsumerOffset: to, From: &iggy.Standing{Progress: iggy.Progress{Next: t.firstUnfinished()}, Lag: t.backlog(&to.Partition)}}
	}
	return moves
}

// startingAt returns the sections that begin a new era in every partition.
func startingAt(ctx context.Context, topic *feed.Snapshot, start feed.Start, seek uint64) ([]section, []iggy.ConsumerOffset, error) {
	var sections []section
	var offsets []iggy.ConsumerOffset
	for i := range topic.Topic.Partitions {
		p := &topic.Topic.Partitions[i]
		first, err := start.Resolve(ctx, topic, p)
		if err != nil {
			return nil, nil, err
		}
		s := section{track: p.ID, era: era{seek: seek}}
		if first > 0 && p.Messages > 0 {
			witness, err := sourceIn(topic, p.ID).markAt(ctx, first-1)
			if err != nil {
				return nil, nil, err
			}
			s.witnesses, s.finished = []iggy.Mark{witness}, spans{{0, first}}
		}
		sections = append(sections, s)
		offsets = append(offsets, iggy.ConsumerOffset{Partition: *p, Progress: iggy.Progress{Next: first}})
	}
	return sections, offsets, nil
}
