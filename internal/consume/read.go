package consume

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// A Sink takes a read's messages straight from the server's reply, and decides how many fit.
type Sink interface {
	// Room returns the bytes that are left.
	Room() int
	// Reserve is called before the server is asked for a reply of this size.
	Reserve(bytes int) error
	// Idle is called before a wait, during which the sink should hold no memory.
	Idle()
	// Add reports whether the message fitted. The first always does. It must not keep m.
	Add(partition uint32, m *iggy.Message) bool
}

// Read says how much to read and how long to wait for it.
type Read struct {
	Count int
	Wait  time.Duration
	Into  Sink
}

// StartKind says how a read finds its first message.
type StartKind uint8

// The ways to start.
const (
	Oldest StartKind = iota
	Newest
	AtOffset
	Since // a time
	Last  // a number of messages before the end
)

// Start is where a read begins.
type Start struct {
	Kind  StartKind
	Value uint64
}

func (s Start) resolve(ctx context.Context, c *backend.Client, ref iggy.TopicRef, p *iggy.Partition) (uint64, error) {
	switch s.Kind {
	case Newest:
		return p.End(), nil
	case AtOffset:
		return s.Value, nil
	case Since:
		return c.OffsetSince(ctx, ref, p, s.Value)
	case Last:
		return p.End() - min(s.Value, p.End()), nil
	default:
		return 0, nil
	}
}

// Polled is what a read of one partition found, besides the messages.
type Polled struct {
	Partition uint32
	Current   uint64
	// Next is the offset to go on from.
	Next  uint64
	Count int
	// First and Last mark the messages that were returned.
	First, Last iggy.Mark
}

type pollFunc func(context.Context, backend.Fetch) (*backend.Batch, error)

// scan polls a partition and passes each message to take, until take refuses one, count have been passed, or
// the partition ends. It returns the newest offset that the server mentioned.
func scan(ctx context.Context, poll pollFunc, f backend.Fetch, into Sink, take func(*iggy.Message) bool) (uint64, error) {
	current := f.Partition.CurrentOffset
	f.Reserve = into.Reserve
	for {
		f.MaxBytes = max(into.Room(), 1)
		b, err := poll(ctx, f)
		if err != nil {
			return current, err
		}
		current = max(current, b.Current())
		more := len(b.Messages) > 0
		for i := 0; more && i < len(b.Messages); i++ {
			f.From, f.Count = b.Messages[i].Offset+1, f.Count-1
			more = take(&b.Messages[i]) && f.Count > 0
		}
		b.Free()
		if !more || f.From >= f.Partition.End() {
			return current, nil
		}
	}
}

// readFrom fills the sink from one partition. A failure after the first message only ends the read early.
func readFrom(ctx context.Context, poll pollFunc, ref iggy.TopicRef, p *iggy.Partition, from uint64, read Read) (Polled, error) {
	polled := Polled{Partition: p.ID, Next: from}
	var err error
	polled.Current, err = scan(ctx, poll, backend.Fetch{Topic: ref, Partition: p, From: from, Count: read.Count}, read.Into, func(m *iggy.Message) bool {
		if !read.Into.Add(p.ID, m) {
			return false
		}
		polled.Last, polled.Next = iggy.Mark{Offset: m.Offset, Timestamp: m.Timestamp}, m.Offset+1
		if polled.Count++; polled.Count == 1 {
			polled.First = polled.Last
		}
		return true
	})
	if polled.Count > 0 {
		return polled, nil
	}
	return polled, err
}

const (
	// retryPause is the wait after a poll that came back empty although the partition has more.
	retryPause = 50 * time.Millisecond
	forever    = time.Duration(math.MaxInt64)
)

func patience(behind bool) time.Duration {
	if behind {
		return retryPause
	}
	return forever
}

func hasMore(p *iggy.Partition, next uint64) bool { return next < p.End() && p.Messages > 0 }

// ReadPartition reads one partition from a start position.
func (s *Service) ReadPartition(ctx context.Context, c *backend.Client, ref iggy.TopicRef, partition uint32, start Start, read Read) (Polled, error) {
	deadline := time.Now().Add(read.Wait)
	var from uint64
	for first := true; ; first = false {
		seen, err := seePartition(ctx, c, ref, partition)
		if err != nil {
			return Polled{}, err
		}
		p := seen.only
		switch {
		case first || start.Kind == Since: // a time may still lie ahead
			from, err = start.resolve(ctx, c, ref, p)
		case start.Kind != AtOffset && from > p.End(): // purged during the wait
			from = 0
		}
		if err != nil {
			return Polled{}, err
		}
		polled := Polled{Partition: partition, Current: p.CurrentOffset, Next: from}
		if start.Kind != Since || from < p.End() {
			polled, err = readFrom(ctx, c.Poll, ref, p, from, read)
		}
		if err != nil || polled.Count > 0 || !s.await(ctx, &seen, read.Into, deadline, patience(hasMore(p, from)), nil) {
			return polled, err
		}
	}
}

// ConsumerPoll is a read that goes on from a single consumer's stored offset.
type ConsumerPoll struct {
	Consumer iggy.Identifier
	// Partition is nil for whichever has messages.
	Partition *uint32
	// Commit stores the last offset that is returned.
	Commit bool
	Read
}

// Poll reads on from a consumer's stored offset.
func (s *Service) Poll(ctx context.Context, c *backend.Client, ref iggy.TopicRef, poll ConsumerPoll) (Polled, error) {
	deadline := time.Now().Add(poll.Wait)
	for {
		var seen sight
		var candidates []iggy.Partition
		var err error
		if poll.Partition != nil {
			if seen, err = seePartition(ctx, c, ref, *poll.Partition); err == nil {
				candidates = []iggy.Partition{*seen.only}
			}
		} else if seen, err = seeTopic(ctx, c, ref); err == nil {
			if candidates = seen.topic.Partitions; len(candidates) == 0 {
				err = backend.ErrNoPartitions(ref)
			}
		}
		if err != nil {
			return Polled{}, err
		}
		var polled Polled
		behind, first := false, rand.IntN(len(candidates))
		for i := range candidates {
			p := &candidates[(first+i)%len(candidates)]
			if polled, err = s.pollPartition(ctx, &seen, p, poll); err != nil || polled.Count > 0 {
				return polled, err
			}
			behind = behind || hasMore(p, polled.Next)
		}
		if !s.await(ctx, &seen, poll.Into, deadline, min(patience(behind), offsetRecheck), nil) {
			return polled, nil
		}
	}
}

// offsetRecheck is how soon a waiter notices what does not show in a topic's counters: a moved offset, or a rebalance.
const offsetRecheck = time.Second

func (s *Service) pollPartition(ctx context.Context, seen *sight, p *iggy.Partition, poll ConsumerPoll) (Polled, error) {
	c := seen.client
	if poll.Commit {
		// Overlapping polls of one consumer would otherwise return the same messages.
		release, err := c.ClaimConsumer(ctx, seen.ref, poll.Consumer, p)
		if err != nil {
			return Polled{}, err
		}
		defer release()
	}
	progress, err := c.Progress(ctx, seen.ref, poll.Consumer, p)
	if err != nil || progress.Next >= p.End() {
		return Polled{Partition: p.ID, Current: p.CurrentOffset, Next: progress.Next}, err
	}
	polled, err := readFrom(ctx, c.Poll, seen.ref, p, progress.Next, poll.Read)
	if err != nil || polled.Count == 0 || !poll.Commit {
		return polled, err
	}
	reached := *p
	reached.CurrentOffset = max(p.CurrentOffset, polled.Last.Offset)
	checkpoint := backend.Checkpoint{Progress: iggy.Progress{Next: polled.Next}, Newest: polled.Last.Timestamp}
	return polled, c.SetProgress(ctx, seen.ref, poll.Consumer, &reached, checkpoint)
}
