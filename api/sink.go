package api

import (
	"context"
	"net/http"
	"slices"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// A sink writes messages as JSON into a buffer, for as long as they fit the caller's max_bytes.
type sink struct {
	call    *call
	format  translate.Format
	framing translate.Framing
	limit   int
	// before and after frame each message, of whose JSON the last withheld bytes are left out.
	before   func(dst []byte) []byte
	after    []byte
	withheld int
	linker   telemetry.Linker
	// With namesTopics, topic is that of the next messages, and topicField stands for the opening brace of each.
	namesTopics bool
	topic       string
	topicField  []byte

	out            *buffer.Buffer
	count, payload int
	expected       int // the size of the messages that were last fetched
	frameSize      int // that of the last message
	gaps           []translate.Gap
}

// newSink returns a sink for a JSON reply, which has room for trailer bytes after its messages.
func (c *call) newSink(read translate.Read, trailer int) *sink {
	s := &sink{call: c, format: read.Format, framing: translate.InArray, limit: read.MaxBytes - trailer, linker: telemetry.NewLinker(c.ctx)}
	s.before = func(dst []byte) []byte {
		if s.count == 0 {
			return append(dst, translate.OpenMessages...)
		}
		return append(dst, ',')
	}
	return s
}

func (s *sink) read(read translate.Read) feed.Read {
	return feed.Read{Count: read.Count, Wait: read.Wait, Into: s}
}

func (s *sink) len() int {
	if s.out == nil {
		return 0
	}
	return len(s.out.B)
}

// Room implements feed.Sink.
func (s *sink) Room() int { return s.limit - s.len() }

func (s *sink) capacity() int {
	if s.out == nil {
		return 0
	}
	return cap(s.out.B)
}

// Reserve implements feed.Sink.
func (s *sink) Reserve(size int) error {
	s.expected = size
	needed := s.capacity() + copies*size
	if s.count == 0 && needed > s.call.session.Reserved() {
		s.call.session.FreeMemory() // so that readers who wait for memory hold none
	}
	return s.reserve(needed)
}

// noWait makes a reservation fail at once if there is no room.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// reserve waits for memory only until the sink has a message. After that, a shorter reply is better.
func (s *sink) reserve(size int) error {
	if s.count > 0 {
		return s.call.session.ReserveReply(noWait, size)
	}
	return s.call.session.ReserveReply(s.call.ctx, size)
}

// Idle implements feed.Sink.
func (s *sink) Idle() { s.call.session.FreeMemory() }

// grow takes a buffer only when there is something to put in it, so that a waiting reader holds none.
func (s *sink) grow(n int) {
	if s.out == nil {
		s.out = buffer.Get(max(n, min(s.expected+s.expected/4, s.limit)))
	}
	s.out.Grow(n)
}

// makeRoom is grow within the memory budget. Ids and escapes can make a reply many times the size of what was fetched.
func (s *sink) makeRoom(n int) error {
	if s.capacity()-s.len() >= n {
		return nil
	}
	if err := s.reserve(s.expected + s.capacity() + buffer.SizeFor(s.len(), n)); err != nil {
		return err
	}
	s.grow(n)
	return nil
}

// Add implements feed.Sink.
func (s *sink) Add(partition uint32, m feed.Message) (bool, error) {
	if s.count > 0 && len(m.Payload) > s.Room() {
		return false, nil
	}
	format := s.call.api.Limits.FormatFor(m.Message, s.format, s.framing)
	form := feed.Form(format)<<2 | feed.Form(s.framing)
	encoded := m.Encoded(form)
	size := len(encoded)
	if encoded == nil {
		size = translate.SizeBound(m.Message, format)
	}
	if err := s.makeRoom(s.frameSize + len(s.topicField) + size); err != nil {
		if s.count > 0 {
			return false, nil
		}
		return false, err
	}

	start := len(s.out.B)
	out := s.before(s.out.B)
	head := len(out)
	if encoded != nil {
		out = append(out, encoded...)
	} else {
		out = translate.AppendMessage(out, partition, m.Message, format, s.framing)
		m.Remember(form, out[head:])
	}
	if s.namesTopics {
		out = slices.Replace(out, head, head+1, s.topicField...)
	}
	out = append(out[:len(out)-s.withheld], s.after...)
	s.out.B = out
	s.frameSize = head - start + len(s.after)
	if s.count > 0 && s.Room() < 0 {
		s.out.B = s.out.B[:start]
		return false, nil
	}
	s.count++
	s.payload += len(m.Payload)
	s.linker.Link(m.Message)
	return true, nil
}

// Topic implements feed.TailSink.
func (s *sink) Topic(name string) {
	if s.namesTopics && name != s.topic {
		s.topic, s.topicField = name, translate.AppendTopicField(s.topicField[:0], name)
	}
}

func (s *sink) describeGap(partition uint32, reason feed.GapReason) translate.Gap {
	return translate.Gap{Topic: s.topic, PartitionID: partition, Reason: string(reason)}
}

// Gap implements feed.TailSink.
func (s *sink) Gap(partition uint32, reason feed.GapReason) {
	const gapSize = 64
	s.gaps = append(s.gaps, s.describeGap(partition, reason))
	s.limit -= gapSize + len(s.topicField)
}

// reset empties the sink, having counted what was in it.
func (s *sink) reset() {
	s.call.api.Telemetry.RecordConsumed(s.count, s.payload)
	s.out.Free()
	s.call.session.FreeMemory()
	s.out, s.count, s.payload, s.expected = nil, 0, 0, 0
}

// finish answers with the sink's messages and the fields of info. It reports whether the caller can have got them.
func finish[T any](s *sink, closeWith func([]byte, T) []byte, info T) bool {
	defer s.reset()
	s.grow(0)
	if s.count == 0 {
		s.out.B = append(s.out.B, translate.OpenMessages...)
	}
	s.out.B = closeWith(s.out.B, info)
	s.call.session.ShrinkMemory(s.capacity()) // all that a slow reader holds
	left := s.call.ctx.Err() != nil
	send := func() error { return s.call.Send(http.StatusOK, middleware.JSONMediaType, s.out.B) }
	// Workers are near the gateway, and their HTTP libraries ask for gzip unbidden. So only what a GET reads is compressed.
	const worthCompressing = 2 << 10
	if s.call.r.Method == http.MethodGet && s.len() > worthCompressing {
		return s.call.Compressed(send) == nil && !left
	}
	return send() == nil && !left
}

// push writes what the sink has to a stream, and empties it.
func (s *sink) push() error {
	defer s.reset()
	if s.out == nil {
		return nil
	}
	s.call.session.ShrinkMemory(s.capacity())
	return s.call.Push(s.out.B)
}
