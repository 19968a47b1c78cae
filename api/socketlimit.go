package api

import (
	"context"
	"sync"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/service"
)

// A socket is not read while it has so many frames in flight, or while they take so much memory.
const mostFramesInFlight, mostBytesInFlight = 1024, 32 << 20

// inFlight bounds the frames of a socket that have been read and not yet answered.
// Only the goroutine that reads frames may enter and reserve, since both can wait for the other frames.
type inFlight struct {
	connection *service.Connection

	mu            sync.Mutex
	changed       sync.Cond
	frames, bytes int
	// parked counts the frames that have given their slots back and are still running.
	parked int
	closed bool
}

// A slot is one frame's part of what is in flight.
type slot struct {
	bytes  int
	memory buffer.Reservation
	parked bool
}

func newInFlight(connection *service.Connection) *inFlight {
	f := &inFlight{connection: connection}
	f.changed.L = &f.mu
	return f
}

// enter waits until there is room for another frame. It reports false if the socket takes no more.
func (f *inFlight) enter() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for !f.closed && (f.frames >= mostFramesInFlight || f.bytes >= mostBytesInFlight) {
		f.changed.Wait()
	}
	if !f.closed {
		f.frames++
	}
	return !f.closed
}

// reserve raises a frame's share of the gateway's memory to its size, and the overhead that any frame of its kind has.
//
// A frame that is alone on its socket is counted as a request would be: the socket stands for its overhead, and a small size is free.
// So if memory is short, a socket slows down to one frame at a time, and only a large frame can be refused.
func (f *inFlight) reserve(ctx context.Context, s *slot, size, overhead int) error {
	f.mu.Lock()
	f.bytes += size + overhead - s.bytes
	s.bytes = size + overhead
	if f.frames > 1 && f.connection.TryReserve(&s.memory, s.bytes) {
		f.mu.Unlock()
		return nil
	}
	for f.frames > 1 {
		f.changed.Wait()
	}
	f.mu.Unlock()
	return f.connection.Reserve(ctx, &s.memory, size)
}

// park gives back the slot of a frame that is about to wait, and counts as a stream instead. So it holds up no other frame.
// It fails if too many wait already, so that one socket cannot take all its user's streams.
func (f *inFlight) park(s *slot) error {
	f.change(func() {
		if s.parked = f.parked < mostFramesInFlight; s.parked {
			f.frames--
			f.bytes -= s.bytes
			f.parked++
		}
	})
	if !s.parked {
		return iggy.Errorf(iggy.TooManyStreams, "A socket may have %d receives that wait. Let some end first.", mostFramesInFlight)
	}
	s.memory.Shrink(0)
	return nil
}

// leave ends a frame that has entered.
func (f *inFlight) leave(s *slot) {
	s.memory.Shrink(0)
	f.change(func() {
		if s.parked {
			f.parked--
			return
		}
		f.frames--
		f.bytes -= s.bytes
	})
}

func (f *inFlight) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	f.changed.Broadcast()
}

// closeAndWait lets no more frames enter, and returns when all have left.
func (f *inFlight) closeAndWait() {
	f.change(func() { f.closed = true })
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.frames+f.parked > 0 {
		f.changed.Wait()
	}
}
