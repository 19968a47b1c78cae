package api

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"

	"iggy-gateway/api/socket"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/render"
	"iggy-gateway/translate"
)

// An incoming is a frame from when it is read until it is answered.
type incoming struct {
	translate.Frame
	// text is what the Frame points into. It may be nil.
	text *buffer.Buffer
	// seenMark is socket.Conn.SeenMark as of this frame.
	seenMark uint64
	slot     slot
}

func (f *incoming) dropText() {
	f.text.Free()
	f.text, f.Body = nil, nil
}

// finish lets go of a frame that has been answered.
func (s *socketCall) finish(frame *incoming) {
	frame.dropText()
	s.inFlight.leave(&frame.slot)
}

// readFrames hands each frame to a handler, and returns why it has stopped.
func (s *socketCall) readFrames(handler frameHandler) error {
	longestSilence := timeoutsOfSilence * s.api.BodyTimeout
	deadline := func() time.Time { return time.Now().Add(longestSilence) }
	for {
		size, err := s.conn.Next(deadline)
		if errors.Is(err, socket.ErrSilent) {
			return iggy.Errorf(iggy.BodyTimeout, "No frame and no answer to a ping came for %s. Keep reading the socket, so that its library answers pings.", longestSilence)
		}
		if err != nil {
			return err
		}
		frame := &incoming{seenMark: s.conn.SeenMark()}
		if !s.inFlight.enter() { // the socket is ending
			return socket.ErrGone
		}
		if err := s.takeFrame(frame, size, handler); err != nil {
			return err
		}
	}
}

// takeFrame reads a frame that has a slot, and passes it on. It fails only if nothing more can be read.
func (s *socketCall) takeFrame(frame *incoming, size int64, handler frameHandler) error {
	passedOn := false
	defer func() { // also after a panic, or the socket would wait for this frame for ever
		if !passedOn {
			s.finish(frame)
		}
	}()
	// The time that the frame has waited for its slot or its memory is not the peer's.
	restartTimeout := func() { s.conn.FinishBy(time.Now().Add(s.api.BodyTimeout)) }
	restartTimeout()
	var start []byte
	var fault error
	frame.text, start, fault = readFrame(s.conn, size, handler.limit(), func(bytes int) error {
		defer restartTimeout()
		return s.inFlight.reserve(s.ctx, &frame.slot, bytes, 0)
	})
	if err := s.conn.Err(); err != nil {
		return err
	}
	if fault == nil {
		frame.Frame, fault = translate.ParseFrame(frame.text.B, s.route.socket.verbs)
	} else { // the ref is usually at the start
		unfinished, _ := translate.ParseFrame(start, s.route.socket.verbs)
		frame.Ref = unfinished.Ref
	}

	if frame.Verb.LogsIn() {
		if fault == nil {
			fault = s.renew(&frame.Frame)
		}
		if fault != nil {
			s.answer(&frame.Frame, s.refusal(fault))
		}
		return nil
	}
	handler.handle(frame, fault)
	passedOn = true
	return nil
}

// size returns how much memory the frame's text takes, with the copies that carrying it out makes.
func (f *incoming) size() int { return render.Copies * len(f.text.B) }

// readFrame reads a frame of at most limit bytes. size is that of socket.Conn.Next, and reserve that of readAtMost.
// If it refuses the frame, it returns its first bytes instead.
func readFrame(conn *socket.Conn, size int64, limit int, reserve func(bytes int) error) (text *buffer.Buffer, start []byte, _ error) {
	if size >= 0 && size <= int64(min(limit, buffer.Unmetered)) {
		text, err := readAtMost(conn, int(size), reserve)
		return text, nil, cmp.Or(conn.Err(), err)
	}
	start, _ = io.ReadAll(io.LimitReader(conn, 2*translate.MaxRef)) // conn keeps its failure
	if size > int64(limit) {
		return nil, start, cmp.Or(conn.Err(), errFrameTooLarge(limit))
	}
	most := limit
	if size >= 0 {
		most = int(size)
	}
	text, err := readAtMost(io.MultiReader(bytes.NewReader(start), conn), most, reserve)
	if iggy.CodeOf(err) == iggy.BodyTooLarge {
		err = errFrameTooLarge(limit)
	}
	return text, start, cmp.Or(conn.Err(), err)
}

func errFrameTooLarge(limit int) error {
	return iggy.Errorf(iggy.BodyTooLarge, "The frame is larger than %d bytes. Split what it holds among several.", limit)
}
