package feed

import (
	"context"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// A Sink takes a read's messages straight from a window or the server's reply, and decides how many fit.
type Sink interface {
	// Room returns the bytes that are left.
	Room() int
	// Reserve is called before messages of about this size are fetched.
	Reserve(bytes int) error
	Idler
	// Add reports whether the message fitted. The first does unless there is an error. It must not keep m.
	Add(partition uint32, m Message) (bool, error)
}

// An Idler is told before a wait, during which it should hold no memory.
type Idler interface{ Idle() }

// Read says how much to read and how long to wait for it.
type Read struct {
	Count int
	Wait  time.Duration
	Into  Sink
	// Again says that the messages will soon be read once more, so that the window should keep them.
	Again bool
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

// Resolve returns the offset that a Start means in a partition.
func (s Start) Resolve(ctx context.Context, seen *Snapshot, p *iggy.Partition) (uint64, error) {
	switch s.Kind {
	case Newest:
		return p.End(), nil
	case AtOffset:
		return s.Value, nil
	case Since:
		return seen.Client.OffsetSince(ctx, seen.Ref, p, s.Value)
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

// A PollFunc fetches messages for one reader alone.
type PollFunc func(context.Context, backend.Fetch) (*backend.Batch, error)

// A scan passes a partition's messages to a taker, until that refuses one, Count have been passed, or the partition ends.
type scan struct {
	backend.Fetch
	seen *Snapshot
	// poll, if set, fetches every message. Otherwise they come from the window where it has them.
	poll  PollFunc
	into  Sink
	taker taker
	again bool
}

// A taker reports whether it took a message.
type taker interface {
	take(Message) (bool, error)
}

// run returns the newest offset that the server mentioned.
func (s *scan) run(ctx context.Context) (current uint64, err error) {
	current = s.Partition.CurrentOffset
	var check *windowCheck
	if s.poll == nil {
		check = s.seen.checkOf(s.Partition)
	}
	for more := true; more; more = more && s.From < s.Partition.End() {
		s.MaxBytes = max(s.into.Room(), 1)
		var shared span
		if check != nil {
			if shared, err = s.seen.fromWindow(ctx, check, &s.Fetch, s.again); err != nil {
				return current, err
			}
		}
		if len(shared.messages) > 0 {
			more, err = s.passShared(shared)
		} else {
			more, err = s.pollAndPass(ctx, &current)
		}
		if err != nil {
			return current, err
		}
	}
	if check != nil && s.From < s.Partition.End() {
		s.seen.service.windows.noteStop(check.window, s.From)
	}
	return current, nil
}

func (s *scan) passShared(shared span) (more bool, err error) {
	messages := shared.messages
	if err := s.into.Reserve(min(len(messages)*messages[0].Size(), s.MaxBytes)); err != nil {
		return false, err
	}
	return s.pass(messages, shared.run)
}

func (s *scan) pollAndPass(ctx context.Context, current *uint64) (more bool, err error) {
	poll := s.poll
	if poll == nil {
		poll = s.seen.Client.Poll
	}
	s.Topic, s.Reserve = s.seen.Ref, s.into.Reserve
	b, err := poll(ctx, s.Fetch)
	if err != nil {
		return false, err
	}
	defer b.Free()
	*current = max(*current, b.Current())
	return s.pass(b.Messages, nil)
}

func (s *scan) pass(messages []iggy.Message, held *run) (more bool, err error) {
	room := s.into.Room()
	for i := range messages {
		taken, err := s.taker.take(Message{&messages[i], held})
		if !taken {
			return false, err
		}
		s.From, s.Count = messages[i].Offset+1, s.Count-1
		if s.Count == 0 {
			return false, nil
		}
	}
	if len(messages) == 0 {
		return false, nil
	}
	// After a large message, the next is not fetched only to be thrown away.
	const large = 64 << 10
	lastSize, left := len(messages[len(messages)-1].Payload), s.into.Room()
	full := left < room && lastSize > large && lastSize > left
	return !full, nil
}

// ReadFrom fills a sink from one partition. A failure after the first message only ends the read early.
// With a nil poll it shares messages with other readers.
func (s *Snapshot) ReadFrom(ctx context.Context, poll PollFunc, p *iggy.Partition, from uint64, read Read) (Polled, error) {
	got := &tally{Polled{Partition: p.ID, Next: from}, read.Into}
	reading := scan{Fetch: backend.Fetch{Partition: p, From: from, Count: read.Count}, seen: s, poll: poll, into: read.Into, taker: got, again: read.Again}
	var err error
	got.Current, err = reading.run(ctx)
	if got.Count > 0 {
		return got.Polled, nil
	}
	return got.Polled, err
}

// tally passes messages to a Sink, and notes which it took.
type tally struct {
	Polled
	into Sink
}

func (t *tally) take(m Message) (bool, error) {
	fitted, err := t.into.Add(t.Partition, m)
	if !fitted {
		return false, err
	}
	t.Last, t.Next = m.Mark(), m.Offset+1
	if t.Count == 0 {
		t.First = t.Last
	}
	t.Count++
	return true, nil
}

const (
	// RetryPause is the wait after a poll that came back empty although the partition has more.
	RetryPause = 50 * time.Millisecond
	// OffsetRecheck is how soon a waiter notices what does not show in a topic's counters: a moved offset, or a rebalance.
	OffsetRecheck = time.Second
)

// ReadPartition reads one partition from a start position.
func (s *Service) ReadPartition(ctx context.Context, c *backend.Client, ref iggy.TopicRef, partition uint32, start Start, read Read) (Polled, error) {
	deadline := time.Now().Add(read.Wait)
	var seen *Snapshot
	var from uint64
	for first := true; ; first = false {
		var p *iggy.Partition
		var err error
		if seen, p, err = s.partitionOf(ctx, seen, c, ref, partition); err != nil {
			return Polled{}, err
		}
		switch {
		case first || start.Kind == Since: // a time may still lie ahead
			from, err = start.Resolve(ctx, seen, p)
		case start.Kind != AtOffset && from > p.End(): // purged during the wait
			from = 0
		}
		if err != nil {
			return Polled{}, err
		}
		polled := Polled{Partition: partition, Current: p.CurrentOffset, Next: from}
		if start.Kind != Since || from < p.End() {
			polled, err = seen.ReadFrom(ctx, nil, p, from, read)
		}
		if err != nil || polled.Count > 0 {
			return polled, err
		}
		until := Until{Deadline: deadline, Only: p}
		if p.HasFrom(from) {
			until.Recheck = RetryPause
		}
		var again bool
		seen, again = seen.Await(ctx, read.Into, until)
		if !again {
			return polled, nil
		}
	}
}

// partitionOf returns a partition from a Snapshot that a wait has ended with, or else from a new one.
func (s *Service) partitionOf(ctx context.Context, fresh *Snapshot, c *backend.Client, ref iggy.TopicRef, id uint32) (*Snapshot, *iggy.Partition, error) {
	if fresh == nil {
		var err error
		if fresh, err = s.partition(ctx, c, ref, id); err != nil {
			return nil, nil, err
		}
	}
	p, exists := fresh.Topic.Partition(id)
	if !exists {
		return nil, nil, backend.ErrNoPartition(ref, id)
	}
	return fresh, p, nil
}
