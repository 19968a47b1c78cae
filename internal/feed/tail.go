package feed

import (
	"context"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// A Cursor is a reader's place in every partition of a topic.
type Cursor struct {
	Topic iggy.TopicKey
	// StreamHash and NameHash tell a re-created topic from a foreign one.
	StreamHash, NameHash uint32
	// Since, while it lies ahead, holds back messages that are older.
	Since uint64
	// Turn is the index of the position to read first.
	Turn      int
	Positions []Position
}

func (c *Cursor) continuedBy(topic *iggy.Topic) bool {
	var newest uint64
	for _, p := range c.Positions {
		newest = max(newest, p.Stamp)
	}
	return topic.Key().Continues(c.Topic, newest)
}

// Position is a place in one partition.
type Position struct {
	Partition uint32
	Next      uint64
	// Stamp is the timestamp of the message before Next, or 0 if there was none.
	Stamp uint64
}

// GapReason says what took a position away.
type GapReason string

// The reasons.
const (
	Retention        GapReason = "retention"
	Purged           GapReason = "purged"
	Crash            GapReason = "crash"
	TopicRecreated   GapReason = "topic_recreated"
	PartitionDeleted GapReason = "partition_deleted"
)

// A TailSink is also told of gaps, each before the messages that follow it.
type TailSink interface {
	Sink
	Gap(partition uint32, reason GapReason)
}

// A Tail follows a whole topic. It is for one goroutine, and has to be closed.
type Tail struct {
	// Cursor is always just after what the sink was given last, even during Add and Gap.
	Cursor Cursor

	fits func(partitions int) error
	seen *Snapshot
	// unused is true while seen is newer than the last read, and caughtUp while that read left nothing of seen unread.
	unused, caughtUp bool
	// finished has, for each position that was read to its end, its partition as that looked then.
	finished []iggy.Partition
	// waiter and pass are kept here, so that a busy stream allocates nothing.
	waiter waiter
	pass   tailPass
	ends   map[uint32]uint64
}

// TailResult is what one read of a Tail did.
type TailResult struct {
	Messages, Gaps int
	CaughtUp       bool
}

func hashOf(id iggy.Identifier) uint32 { return iggy.Hash(id.String()) }

// Follow returns a Tail that begins at start, or at cursor if that is not nil.
// The Tail fails whenever fits refuses the number of partitions.
func (s *Service) Follow(ctx context.Context, c *backend.Client, ref iggy.TopicRef, start Start, cursor *Cursor, fits func(partitions int) error) (*Tail, error) {
	seen, err := s.Topic(ctx, c, ref)
	if err == nil {
		err = fits(len(seen.Topic.Partitions))
	}
	if err != nil {
		return nil, err
	}
	t := &Tail{fits: fits, seen: seen, unused: true, finished: make([]iggy.Partition, len(seen.Topic.Partitions))}
	if cursor != nil {
		t.Cursor = *cursor
		return t, t.checkOrigin(ctx)
	}
	t.adoptTopic()
	if start.Kind == Since {
		t.Cursor.Since = start.Value
	}
	for i := range seen.Topic.Partitions {
		p := &seen.Topic.Partitions[i]
		position, err := seen.pin(ctx, p, start)
		if err != nil {
			return nil, err
		}
		if p.Messages > 0 && position.Next == p.End() {
			t.finished[i] = *p
		}
		t.Cursor.Positions = append(t.Cursor.Positions, position)
	}
	return t, nil
}

// Close stops watching the topic.
func (t *Tail) Close() { t.waiter.leave() }

// Partitions returns how many partitions the topic had when it was last seen.
func (t *Tail) Partitions() int { return len(t.seen.Topic.Partitions) }

// StopAtEnds makes the Tail ignore what is written from now on.
func (t *Tail) StopAtEnds() {
	t.ends = map[uint32]uint64{}
	for i := range t.seen.Topic.Partitions {
		t.ends[t.seen.Topic.Partitions[i].ID] = t.seen.Topic.Partitions[i].End()
	}
}

func (t *Tail) adoptTopic() {
	t.Cursor.Topic, t.Cursor.StreamHash, t.Cursor.NameHash = t.seen.Topic.Key(), hashOf(t.seen.Ref.Stream), iggy.Hash(t.seen.Topic.Name)
}

// checkOrigin accepts a cursor of this topic, or of an earlier one that had its name in its stream.
func (t *Tail) checkOrigin(ctx context.Context) error {
	topic, cursor := t.seen.Topic, &t.Cursor
	if cursor.Topic == topic.Key() {
		return nil
	}
	if cursor.NameHash == iggy.Hash(topic.Name) || cursor.continuedBy(topic) {
		if cursor.StreamHash == hashOf(t.seen.Ref.Stream) {
			return nil
		}
		stream, err := t.seen.Client.Stream(ctx, t.seen.Ref.Stream)
		if err != nil && iggy.CodeOf(err) != iggy.Forbidden {
			return err
		}
		if err == nil {
			name, _ := iggy.Name(stream.Name) // the zero Identifier matches nothing that a name would
			if cursor.StreamHash == hashOf(name) || cursor.StreamHash == hashOf(iggy.Number(stream.ID)) {
				return nil
			}
		}
	}
	return iggy.Errorf(iggy.ForeignCursor, "The cursor belongs to another topic. Use it there, or start this one without a cursor.")
}

// pin turns a start into a position, with what is needed to notice later that it has been taken away.
func (s *Snapshot) pin(ctx context.Context, p *iggy.Partition, start Start) (Position, error) {
	next, err := start.Resolve(ctx, s, p)
	switch {
	case err != nil || p.Messages == 0:
		return Position{Partition: p.ID, Next: p.End()}, err
	case next == 0 && p.Messages == p.End():
		return Position{Partition: p.ID}, nil
	}
	var mark iggy.Mark
	if next == p.End() {
		mark, err = s.newest(ctx, p)
	} else {
		mark, _, err = s.Client.Peek(ctx, s.Ref, p, max(next, 1)-1)
	}
	switch {
	case err != nil:
		return Position{}, err
	case mark == iggy.Mark{}:
		return Position{}, backend.ErrUnreadable(p.ID)
	case mark.Offset+1 == next:
		return Position{p.ID, next, mark.Timestamp}, nil
	default:
		return Position{Partition: p.ID, Next: mark.Offset}, nil
	}
}

// Read gives the sink the next messages, and waits for some if there are none.
func (t *Tail) Read(ctx context.Context, count int, wait time.Duration, into TailSink) (TailResult, error) {
	until := Until{Deadline: time.Now().Add(wait)}
	if t.caughtUp && wait > 0 && !t.await(ctx, into, until) {
		return TailResult{CaughtUp: true}, nil
	}
	for {
		if err := t.refresh(ctx); err != nil {
			return TailResult{}, err
		}
		t.pass = tailPass{Tail: t, into: into, left: count}
		pass := &t.pass
		err := pass.run(ctx)
		t.caughtUp = pass.CaughtUp
		if pass.Messages > 0 || pass.Gaps > 0 {
			return pass.TailResult, nil // the cursor has moved, and the next read meets any failure again
		}
		until.Recheck = 0
		if !pass.CaughtUp {
			until.Recheck = RetryPause
		}
		if err != nil || !t.await(ctx, into, until) {
			return pass.TailResult, err
		}
	}
}

// await reports whether to read again. Even if not, the next Read looks at the topic with the reader's own rights.
func (t *Tail) await(ctx context.Context, into Sink, until Until) bool {
	t.caughtUp = false
	fresh, again := t.waiter.await(ctx, t.seen, into, until)
	if fresh != nil {
		t.seen, t.unused = fresh, true
	}
	return again
}

// refresh makes sure that the Snapshot is newer than the last read.
func (t *Tail) refresh(ctx context.Context) error {
	if !t.unused {
		seen, err := t.seen.retake(ctx)
		if err != nil {
			return err
		}
		t.seen = seen
	}
	t.unused = false
	return t.fits(len(t.seen.Topic.Partitions))
}
