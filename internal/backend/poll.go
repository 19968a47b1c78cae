package backend

import (
	"context"
	"sync"
	"time"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// Fetch asks for a partition's messages from an offset on.
type Fetch struct {
	Topic iggy.TopicRef
	// Partition is what a Topic or View that was read for this request says of the partition.
	Partition *iggy.Partition
	From      uint64
	Count     int
	// MaxBytes bounds what is kept of the server's reply, unless the first message alone is larger.
	MaxBytes int
	// Reserve, if set, is called with the size of each reply before the server is asked for it.
	Reserve func(bytes int) error
}

// Batch is the result of a poll. Its messages are valid until Free.
type Batch struct {
	Messages []iggy.Message
	cmd      wire.BlockingPoll
	body     *buffer.Buffer
}

var batches = sync.Pool{New: func() any { return new(Batch) }}

// Current returns the partition's newest offset at the time of the poll, or 0 if the poll failed quietly.
func (b *Batch) Current() uint64 { return b.cmd.Reply.Current }

// Free recycles the batch.
func (b *Batch) Free() {
	b.body.Free()
	messages := b.cmd.Reply.Messages
	clear(messages)
	*b = Batch{}
	b.cmd.Reply.Messages = messages[:0]
	batches.Put(b)
}

// place addresses the partition as a consumer that stores nothing.
func (p partitionRef) place() wire.Place {
	return wire.Place{Consumer: iggy.Consumer{ID: iggy.Number(1)}, Topic: p.topic, Partition: p.partition}
}

// Poll returns stored messages in order, starting at the first at or after f.From, and skips none.
// It may return fewer than there are, or none: only f.Partition says where the end is.
func (c *Client) Poll(ctx context.Context, f Fetch) (*Batch, error) {
	return c.poll(ctx, f, partitionRef{f.Topic, f.Partition.ID}.place(), nil)
}

func (c *Client) poll(ctx context.Context, f Fetch, place wire.Place, member *Member) (*Batch, error) {
	v, err := c.version(ctx)
	if err != nil {
		return nil, err
	}
	p := f.Partition
	// Most servers cap a reply by count alone, so the count is chosen from the partition's average message.
	average := int(p.Size/max(p.Messages, 1)) + 1
	count := min(f.Count, f.MaxBytes/average+1)
	expected := int(min(uint64(count), max(p.End(), f.From+1)-f.From))
	q := query{place: place, member: member, start: iggy.Start{Kind: iggy.AtOffset, Value: f.From}, count: count, reserve: f.Reserve}
	q.limit = f.MaxBytes + replyOverhead
	q.keep = min(q.limit, expected*average*5/4+replyOverhead)

	b, err := c.run(ctx, v, q)
	switch {
	case err != nil:
		return nil, err
	case v <= wire.V07:
		return c.closeGaps(ctx, v, q, p, b)
	case p.End() == 0 && len(b.Messages) > 0 && b.Messages[0].Timestamp < p.CreatedAt:
		b.Messages = nil // for a moment 0.9 serves a new partition from the deleted one that had its id
	}
	return b, nil
}

// closeGaps guards against 0.0 and 0.7, whose offsets have no holes but whose polls can skip stored messages.
func (c *Client) closeGaps(ctx context.Context, v wire.Version, q query, p *iggy.Partition, b *Batch) (*Batch, error) {
	const attempts = 5
	want := max(q.start.Value, p.End()-min(p.Messages, p.End()))
	for attempt := 1; ; attempt++ {
		skipped := len(b.Messages) > 0 && b.Messages[0].Offset > want
		if skipped {
			q.count = int(min(uint64(q.count), b.Messages[0].Offset-want))
		}
		run := 0
		for run < min(len(b.Messages), q.count) && b.Messages[run].Offset == want+uint64(run) {
			run++
		}
		if b.Messages = b.Messages[:run]; run > 0 || want >= p.End() || attempt == attempts {
			return b, nil
		}
		if v == wire.V07 {
			// Saving the buffer mends its view. A user without the right to send has to wait for the server's own timer.
			if err := c.flush(ctx, partitionRef{q.place.Topic, p.ID}); iggy.CodeOf(err) == iggy.Forbidden {
				return b, nil
			} else if err != nil {
				return nil, err
			}
		}
		b.Free()
		q.start.Value = want
		var err error
		if b, err = c.run(ctx, v, q); err != nil {
			return nil, err
		}
	}
}

const (
	// replyOverhead covers the heads of a reply, a batch and a message.
	replyOverhead = 1024
	// largestReply holds the largest message that any server takes.
	largestReply = wire.MaxFrame + replyOverhead
)

// query is one poll. It first keeps a guess at the reply's size, and up to limit if that proves too little.
type query struct {
	place       wire.Place
	member      *Member
	start       iggy.Start
	count       int
	keep, limit int
	reserve     func(int) error
}

// run polls until the reply that it kept is whole, or reaches the limit and holds at least one message.
func (c *Client) run(ctx context.Context, v wire.Version, q query) (*Batch, error) {
	capped := v >= wire.V010
	for {
		if q.reserve != nil {
			if err := q.reserve(q.keep); err != nil {
				return nil, err
			}
		}
		b := batches.Get().(*Batch)
		b.cmd.Place, b.cmd.Start, b.cmd.Count = q.place, q.start, uint32(q.count)
		r := onPlace(&b.cmd.Poll, q.place)
		if capped {
			b.cmd.MinCount, b.cmd.MaxBytes = 1, uint32(max(q.keep, wire.MinByteCap))
			b.cmd.Timeout = uint64(min(c.backend.cfg.Timeout, time.Minute).Microseconds())
			r.cmd = &b.cmd
		}
		r.keep, r.polled, r.member = q.keep, &b.cmd.Reply, q.member
		err := c.do(ctx, r)
		b.body, b.Messages = r.body, b.cmd.Reply.Messages
		switch status := iggy.StatusOf(err); {
		case capped && (status == iggy.StatusByteCapTooSmall || status == iggy.StatusTooManyWaiting):
			capped, q.count = false, 1
		case err != nil:
			return nil, c.pinpoint(ctx, r.partitionRef(), err)
		case !b.cmd.Reply.Cut || q.keep >= q.limit && len(b.Messages) > 0:
			return b, nil
		case q.keep < q.limit:
			q.keep = min(r.head.BodySize, q.limit)
		case q.keep >= largestReply:
			return nil, lostReply(errGarbled, false)
		case q.count > 1:
			q.count = 1
		default:
			q.keep = min(r.head.BodySize, largestReply)
		}
		b.Free()
	}
}

// Mark identifies a message without its content.
type Mark struct {
	Offset    uint64
	Timestamp uint64
}

// sample is a Mark with what else one polled message tells.
type sample struct {
	Mark
	size    int
	current uint64
}

func (c *Client) peek(ctx context.Context, where partitionRef, start iggy.Start) (sample, bool, error) {
	return c.peekAs(ctx, where.place(), start)
}

func (c *Client) peekAs(ctx context.Context, place wire.Place, start iggy.Start) (sample, bool, error) {
	v, err := c.version(ctx)
	if err != nil {
		return sample{}, false, err
	}
	const usual = 16 << 10
	b, err := c.run(ctx, v, query{place: place, start: start, count: 1, keep: usual, limit: usual})
	if err != nil {
		return sample{}, false, err
	}
	defer b.Free()
	if len(b.Messages) == 0 {
		return sample{current: b.Current()}, false, nil
	}
	m := &b.Messages[0]
	return sample{Mark{m.Offset, m.Timestamp}, m.Size(), b.Current()}, true, nil
}

// Peek returns the mark of the first message at or after an offset.
func (c *Client) Peek(ctx context.Context, ref iggy.TopicRef, p *iggy.Partition, offset uint64) (Mark, bool, error) {
	b, err := c.Poll(ctx, Fetch{Topic: ref, Partition: p, From: offset, Count: 1, MaxBytes: 1 << 20})
	if err != nil {
		return Mark{}, false, err
	}
	defer b.Free()
	if len(b.Messages) == 0 {
		return Mark{}, false, nil
	}
	return Mark{b.Messages[0].Offset, b.Messages[0].Timestamp}, true, nil
}

// OffsetSince returns the offset of the first message stored at or after a time, or the partition's end.
// It searches by offset because no server's own search is exact: 0.0 finds nothing between segments,
// 0.8 starts early or in mid-batch, and 0.9 answers a failed read as it does a time past the end.
func (c *Client) OffsetSince(ctx context.Context, ref iggy.TopicRef, p *iggy.Partition, since uint64) (uint64, error) {
	low, high := uint64(0), p.End()
	if p.Messages == 0 {
		return high, nil
	}
	for low < high {
		middle := low + (high-low)/2
		switch mark, found, err := c.Peek(ctx, ref, p, middle); {
		case err != nil:
			return 0, err
		case !found:
			return 0, ErrUnreadable(p.ID)
		case mark.Timestamp < since:
			low = mark.Offset + 1
		default:
			high = middle
		}
	}
	return low, nil
}

// ErrUnreadable is the error for a partition that has messages, but serves none.
func ErrUnreadable(partition uint32) *iggy.Error {
	return iggy.Errorf(iggy.BackendUnavailable, "Iggy cannot read partition %d at the moment. Nothing was written; retry shortly.", partition)
}

// View returns a topic, and one of its partitions with its true end. For a user who may poll but not read the topic it is
// pieced together from a poll: it then has that partition alone, and no name, id or creation time.
func (c *Client) View(ctx context.Context, ref iggy.TopicRef, partition uint32) (*iggy.Topic, *iggy.Partition, error) {
	topic, err := c.Topic(ctx, ref)
	if iggy.CodeOf(err) == iggy.Forbidden {
		var first sample
		var found bool
		first, found, err = c.peek(ctx, partitionRef{ref, partition}, iggy.Start{Kind: iggy.AtFirst})
		p := iggy.Partition{ID: partition, CurrentOffset: first.current}
		if found {
			p.Messages = max(first.current, first.Offset) + 1 - first.Offset
			p.Size = p.Messages * uint64(first.size)
		}
		topic = &iggy.Topic{Partitions: []iggy.Partition{p}}
	}
	if err != nil {
		return nil, nil, err
	}
	p, ok := topic.Partition(partition)
	if !ok {
		return nil, nil, ErrNoPartition(ref, partition)
	}
	p, err = c.WithTrueEnd(ctx, ref, p)
	return topic, p, err
}
