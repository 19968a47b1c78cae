package api

import (
	"net/http"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/consume"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// A sink writes messages as JSON into a buffer, for as long as they fit the caller's max_bytes.
type sink struct {
	call   *call
	format translate.Format
	limit  int
	// render appends one message with whatever frames it.
	render func(dst []byte, partition uint32, m *iggy.Message) []byte
	linker telemetry.Linker

	out            *buffer.Buffer
	count, payload int
	expected       int // the size of the reply that the server was last asked for
	gaps           []translate.Gap
}

// newSink returns a sink for a JSON reply, which has room for trailer bytes after its messages.
func (c *call) newSink(read translate.Read, trailer int) (*sink, error) {
	s := &sink{call: c, format: read.Format, limit: read.MaxBytes - trailer, linker: telemetry.NewLinker(c.ctx)}
	s.render = func(dst []byte, partition uint32, m *iggy.Message) []byte {
		if s.count == 0 {
			dst = append(dst, translate.OpenMessages...)
		} else {
			dst = append(dst, ',')
		}
		format := c.api.Limits.FormatFor(m, s.format, translate.InArray)
		return translate.AppendMessage(dst, partition, m, format, translate.InArray)
	}
	if read.Wait > 0 {
		return s, c.stayOpen()
	}
	return s, nil
}

func (s *sink) read(read translate.Read) consume.Read {
	return consume.Read{Count: read.Count, Wait: read.Wait, Into: s}
}

func (s *sink) len() int {
	if s.out == nil {
		return 0
	}
	return len(s.out.B)
}

// Room implements consume.Sink.
func (s *sink) Room() int { return s.limit - s.len() }

// Reserve implements consume.Sink.
func (s *sink) Reserve(size int) error {
	s.expected = size
	return s.call.reserve(2*s.len() + copies*size)
}

// Idle implements consume.Sink.
func (s *sink) Idle() { s.call.unreserve() }

// grow takes a buffer only when there is something to put in it, so that a waiting reader holds none.
func (s *sink) grow(n int) {
	if s.out == nil {
		s.out = buffer.Get(max(n, s.expected+s.expected/4))
	}
	s.out.Grow(n)
}

// Add implements consume.Sink.
func (s *sink) Add(partition uint32, m *iggy.Message) bool {
	if s.count > 0 && len(m.Payload) > s.Room() {
		return false
	}
	s.grow(translate.SizeBound(m))
	before := len(s.out.B)
	if s.out.B = s.render(s.out.B, partition, m); s.count > 0 && s.Room() < 0 {
		s.out.B = s.out.B[:before]
		return false
	}
	s.count++
	s.payload += len(m.Payload)
	s.linker.Link(m)
	return true
}

// Gap implements consume.TailSink.
func (s *sink) Gap(partition uint32, reason consume.GapReason) {
	const gapSize = 64
	s.gaps = append(s.gaps, translate.Gap{PartitionID: partition, Reason: string(reason)})
	s.limit -= gapSize
}

// reset empties the sink, having counted what was in it.
func (s *sink) reset() {
	s.call.api.Telemetry.RecordConsumed(s.count, s.payload)
	s.out.Free()
	s.call.unreserve()
	s.out, s.count, s.payload, s.expected = nil, 0, 0, 0
}

// finish answers with the sink's messages and the fields of info. It reports whether the caller can have got them.
func finish[T any](s *sink, closeWith func([]byte, T) []byte, info T) bool {
	defer s.reset()
	if s.grow(0); s.count == 0 {
		s.out.B = append(s.out.B, translate.OpenMessages...)
	}
	s.out.B = closeWith(s.out.B, info)
	left := s.call.ctx.Err() != nil
	return s.call.Send(http.StatusOK, middleware.JSONMediaType, s.out.B) == nil && !left
}

// push writes what the sink has to a stream, and empties it.
func (s *sink) push() error {
	defer s.reset()
	if s.out == nil {
		return nil
	}
	return s.call.Push(s.out.B)
}
