package feed

import (
	"context"
	"slices"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// tailPass is one round over the partitions.
type tailPass struct {
	*Tail
	TailResult
	into TailSink
	left int
	// reading is the partition that is being read.
	reading partitionRead
}

// partitionRead is what a read from one message before a position has shown.
type partitionRead struct {
	at int
	// answered is true once there was a message. replaced says that the one before the position is another now.
	answered, replaced bool
	// resumeAt, if above 0, is where the partition goes on after a hole at the position.
	resumeAt uint64
}

func (t *tailPass) gap(partition uint32, reason GapReason) {
	t.Gaps++
	t.into.Gap(partition, reason)
}

func (t *tailPass) run(ctx context.Context) error {
	t.align()
	partitions, first := t.seen.Topic.Partitions, t.Cursor.Turn
	for i := 0; i < len(partitions) && t.left > 0; i++ {
		at := (first + i) % len(partitions)
		if err := t.readPartition(ctx, &partitions[at], at); err != nil {
			return err
		}
	}
	t.CaughtUp = true
	for i := range partitions {
		next := t.Cursor.Positions[i].Next
		t.CaughtUp = t.CaughtUp && (!partitions[i].HasFrom(next) || t.ends != nil && next >= t.ends[partitions[i].ID])
	}
	return nil
}

// align gives the cursor one position for each partition that the topic has now.
func (t *tailPass) align() {
	topic, cursor := t.seen.Topic, &t.Cursor
	recreated := cursor.Topic != topic.Key() && !cursor.continuedBy(topic)
	if cursor.Topic == topic.Key() && slices.EqualFunc(cursor.Positions, topic.Partitions, func(a Position, b iggy.Partition) bool { return a.Partition == b.ID }) {
		return
	}
	old := cursor.Positions
	t.adoptTopic()
	t.finished = make([]iggy.Partition, len(topic.Partitions))
	cursor.Positions = make([]Position, len(topic.Partitions))
	for i, p := range topic.Partitions {
		cursor.Positions[i].Partition = p.ID
	}
	var lost []uint32
	for _, position := range old {
		if _, kept := topic.Partition(position.Partition); kept && !recreated {
			cursor.Positions[position.Partition-topic.Partitions[0].ID] = position
		} else {
			lost = append(lost, position.Partition)
		}
	}
	for _, partition := range lost {
		if recreated {
			t.gap(partition, TopicRecreated)
		} else {
			t.gap(partition, PartitionDeleted)
		}
	}
}

// readPartition reads from one message before the position. That message shows whether the position still stands.
func (t *tailPass) readPartition(ctx context.Context, p *iggy.Partition, at int) error {
	position := &t.Cursor.Positions[at]
	if t.finished[at] == *p || t.ends != nil && position.Next >= t.ends[p.ID] {
		return nil
	}
	if stands, err := t.standsAtEnd(ctx, p, at); stands || err != nil {
		return err
	}
	t.reading = partitionRead{at: at}
	reading := scan{Fetch: backend.Fetch{Partition: p, From: position.Next, Count: t.left}, seen: t.seen, into: t.into, taker: t}
	if position.Next > 0 {
		reading.From--
		reading.Count++
	}
	_, err := reading.run(ctx)
	answered, replaced, resumeAt := t.reading.answered, t.reading.replaced, t.reading.resumeAt
	if err == nil && !answered && position.Next > p.End() {
		replaced, err = t.shrunk(ctx, position)
	}
	switch {
	case err != nil:
		return err
	case replaced:
		if err := t.moveToNewer(ctx, p, position); err != nil {
			return err
		}
		return t.readPartition(ctx, p, at)
	case resumeAt > 0:
		if err := t.movePastHole(ctx, p, position, resumeAt); err != nil {
			return err
		}
		return t.readPartition(ctx, p, at)
	case !answered && p.Messages == 0 && position.Next < p.End(): // retention has taken all that was unread
		*position = Position{Partition: p.ID, Next: p.End()}
		t.gap(p.ID, Retention)
	}
	if position.Next == p.End() && (answered || p.Messages == 0) {
		t.finished[at] = *p
	}
	return nil
}

// standsAtEnd reports whether a position is at its partition's end, and nothing has taken it away.
// One check answers that for all of a topic's partitions, and for all who share the Snapshot.
func (t *tailPass) standsAtEnd(ctx context.Context, p *iggy.Partition, at int) (stands bool, err error) {
	position := &t.Cursor.Positions[at]
	switch {
	case position.Next != p.End():
	case p.Messages == 0:
		_, err = t.seen.Epoch(ctx) // which refuses a user who may not poll
		stands = err == nil
	default:
		var newest iggy.Mark
		newest, err = t.seen.newest(ctx, p)
		stands = err == nil && newest == iggy.Mark{Offset: position.Next - 1, Timestamp: position.Stamp}
	}
	if stands {
		t.finished[at] = *p
	}
	return stands, err
}

// moveToNewer handles a position whose message is gone although its offset is not past the oldest. A purge leaves only
// newer messages. A crash leaves older ones too, which the reader has had.
func (t *tailPass) moveToNewer(ctx context.Context, p *iggy.Partition, position *Position) error {
	firstNewer, err := t.seen.Client.OffsetSince(ctx, t.seen.Ref, p, position.Stamp+1)
	if err != nil {
		return err
	}
	// Otherwise nothing older is left, or the server's clock has gone back and times show nothing.
	if p.Messages == 0 || firstNewer == 0 || firstNewer >= position.Next {
		*position = Position{Partition: p.ID}
		t.gap(p.ID, Purged)
		return nil
	}
	moved, err := t.seen.pin(ctx, p, Start{Kind: AtOffset, Value: firstNewer})
	if err != nil {
		return err
	}
	*position = moved
	t.gap(p.ID, Crash)
	return nil
}

// movePastHole handles a position from which the partition goes on only at a later offset. Retention deletes from the
// oldest message on. If older ones are left, the server has crashed and gone on above the offsets that it lost.
func (t *tailPass) movePastHole(ctx context.Context, p *iggy.Partition, position *Position, resumeAt uint64) error {
	oldest, found, err := t.seen.Client.Peek(ctx, t.seen.Ref, p, 0)
	if err != nil {
		return err
	}
	reason := Retention
	if found && oldest.Offset < position.Next {
		reason = Crash
	}
	*position = Position{Partition: p.ID, Next: resumeAt}
	t.gap(p.ID, reason)
	return nil
}

func (t *tailPass) take(m Message) (bool, error) {
	r := &t.reading
	position, first := &t.Cursor.Positions[r.at], !r.answered
	r.answered = true
	switch {
	case m.Offset < position.Next:
		r.replaced = m.Timestamp != position.Stamp
		return !r.replaced, nil
	case first && m.Offset > position.Next:
		r.resumeAt = m.Offset
		return false, nil
	default:
		return t.deliver(m, position, r.at)
	}
}

func (t *tailPass) deliver(m Message, position *Position, at int) (bool, error) {
	if t.left == 0 || t.ends != nil && m.Offset >= t.ends[position.Partition] {
		return false, nil
	}
	before, turn := *position, t.Cursor.Turn
	position.Next, position.Stamp = m.Offset+1, m.Timestamp
	if m.Timestamp < t.Cursor.Since {
		return true, nil
	}
	t.Cursor.Turn = (at + 1) % len(t.Cursor.Positions)
	fitted, err := t.into.Add(position.Partition, m)
	if !fitted {
		*position, t.Cursor.Turn, t.left = before, turn, 0
		return false, err
	}
	t.left--
	t.Messages++
	return true, nil
}

// shrunk confirms that a partition ends before a position. In a cluster the node that said so may merely be late.
func (t *tailPass) shrunk(ctx context.Context, position *Position) (bool, error) {
	c := t.seen.Client
	if c.Lateness() == 0 {
		return true, nil
	}
	if err := wait.Sleep(ctx, c.Lateness()); err != nil {
		return false, err
	}
	_, p, err := c.View(ctx, t.seen.Ref, position.Partition)
	return err == nil && position.Next > p.End(), err
}
