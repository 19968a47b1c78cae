package wire

import (
	"errors"
	"math"
	"slices"

	"iggy-gateway/internal/iggy"
)

// NotOwned is the partition in the reply to a group poll by someone who may not read it, from 0.9 on.
const NotOwned uint32 = math.MaxUint32

// MinByteCap is the lowest MaxBytes of a BlockingPoll.
const MinByteCap = 344

// Polled is the reply to a poll.
type Polled struct {
	Partition uint32
	Current   uint64
	Context   Context
	Messages  []iggy.Message
	// Cut tells the decoder that the reply's tail was thrown away, so that it keeps the whole messages before it.
	Cut bool
	// Unfinished marks the first message if the cut left its head, but not all of it.
	Unfinished iggy.Mark
}

func (c *coder) polled(p *Polled) {
	count := uint32(len(p.Messages))
	c.u32(&p.Partition)
	c.u64(&p.Current)
	c.u32(&count)
	if c.v >= V010 && (!c.decoding || len(c.buf) > 0) {
		c.context(&p.Context)
	}
	switch {
	case c.err != nil:
	case c.decoding:
		c.decodePolled(p, count)
	case c.v >= V09:
		c.encodeStoredBatches(p.Partition, p.Messages)
	default:
		for i := range p.Messages {
			c.storedMessage(&p.Messages[i])
		}
	}
}

func (c *coder) decodePolled(p *Polled, count uint32) {
	const smallestMessage = 41
	whole := *c
	p.Messages = slices.Grow(p.Messages[:0], min(int(count), len(c.buf)/smallestMessage))
	for len(c.buf) > 0 {
		if c.v >= V09 {
			p.Messages = c.decodeBatch(p.Messages, false)
			continue
		}
		var m iggy.Message
		c.storedMessage(&m)
		if c.err == nil {
			p.Messages = append(p.Messages, m)
		}
	}
	switch {
	case p.Cut && errors.Is(c.err, errShort):
		c.err = nil
		if len(p.Messages) == 0 {
			p.Unfinished = whole.firstMark()
		}
	case c.err == nil && !p.Cut && len(p.Messages) != int(count):
		c.failf("%d messages came where %d were announced", len(p.Messages), count)
	}
}

// firstMark reads the head of the next stored message.
func (c *coder) firstMark() iggy.Mark {
	if c.v < V09 {
		var m iggy.Message
		c.storedMessage(&m) // which fills in the head before it misses the payload
		return m.Mark()
	}
	if len(c.buf) < batchHeadSize+messageHeadSize {
		return iggy.Mark{}
	}
	delta := le.Uint32(c.buf[batchHeadSize+atOffsetDelta:])
	return iggy.Mark{Offset: le.Uint64(c.buf[8:]) + uint64(delta), Timestamp: le.Uint64(c.buf[16:])}
}

// Poll reads up to Count messages at once. The gateway never sets AutoCommit.
type Poll struct {
	Place      Place
	Start      iggy.Start
	Count      uint32
	AutoCommit bool
	Reply      Polled
}

var poll = define[Poll](Spec{Name: "poll", Code: 100, Operation: opRead, shortest: 30})

// Spec implements Command.
func (*Poll) Spec() *Spec { return poll }

func (m *Poll) request(c *coder) {
	c.place(&m.Place)
	c.u8((*uint8)(&m.Start.Kind))
	if m.Start.Kind < iggy.AtOffset || m.Start.Kind > iggy.AtNext {
		c.failf("%d is not a way to start a poll", m.Start.Kind)
	}
	c.u64(&m.Start.Value)
	c.u32(&m.Count)
	c.flags(&m.AutoCommit)
}

func (m *Poll) reply(c *coder) { c.polled(&m.Reply) }

// BlockingPoll is a Poll with a byte cap that waits up to Wait microseconds for MinCount messages.
type BlockingPoll struct {
	Poll
	Wait, Timeout      uint64
	MinCount, MaxBytes uint32
}

var blockingPoll = define[BlockingPoll](Spec{Name: "blocking_poll", Code: 106, Operation: opRead, since: V010})

// Spec implements Command.
func (*BlockingPoll) Spec() *Spec { return blockingPoll }

func (m *BlockingPoll) request(c *coder) {
	m.Poll.request(c)
	c.u64(&m.Wait)
	c.u32(&m.MinCount)
	c.u32(&m.MaxBytes)
	c.u64(&m.Timeout)
}

// CancelPoll makes the BlockingPoll with the same request number answer now. It has no reply of its own.
type CancelPoll struct {
	noRequest
	noReply
}

var cancelPoll = define[CancelPoll](Spec{Name: "cancel_poll", Code: 108, Operation: opRead, since: V010})

// Spec implements Command.
func (*CancelPoll) Spec() *Spec { return cancelPoll }
