package socket

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"iggy-gateway/internal/iggy"
)

var (
	// ErrGone means that the peer has closed the socket, or the connection has broken.
	ErrGone = errors.New("the socket is closed")
	// ErrSilent means that no frame came in time.
	ErrSilent = errors.New("the peer is silent")
)

type reader struct {
	conn    net.Conn
	timeout time.Duration
	source  *bufio.Reader
	frames  wsutil.Reader
	pongs   *writer
	// unread is true while the rest of a frame is still to come.
	unread bool
	// failure ends all reading.
	failure  error
	seenMark uint64
	// recentFrames counts the frames since the last ping or pong.
	recentFrames int
}

// Most sockets only listen, and have a read buffer that is just enough for a pong.
const idleBufferSize, busyBufferSize = 64, 4 << 10

func (r *reader) fitBuffer() {
	switch {
	case r.recentFrames > 1: // one alone is usually a login
		r.resizeBuffer(busyBufferSize)
	case r.source.Buffered() == 0:
		r.resizeBuffer(idleBufferSize)
	}
}

// resizeBuffer keeps what is buffered, for which the size has to be enough.
func (r *reader) resizeBuffer(size int) {
	if r.source.Size() == size {
		return
	}
	buffered, _ := r.source.Peek(r.source.Buffered())
	buffered = bytes.Clone(buffered) // or even an empty slice would keep the former buffer in memory
	*r.source = *bufio.NewReaderSize(io.MultiReader(bytes.NewReader(buffered), r.conn), size)
	_, _ = r.source.Peek(len(buffered)) // so that the next change of size finds these bytes in the buffer
}

// Next passes over the rest of the last frame, and waits for another. It returns that frame's size, or -1 if it comes in fragments.
// deadline is asked before each wait, also for the one after a ping or a pong.
func (r *reader) Next(deadline func() time.Time) (size int64, _ error) {
	if r.unread && r.failure == nil {
		r.fail(r.frames.Discard())
		r.unread = false
	}
	for r.failure == nil {
		r.fitBuffer()
		_ = r.conn.SetReadDeadline(deadline()) // fails only on a closed connection, and so does the read
		// Waiting here, and not deep in the library, lets Go halve the stack of an idle socket.
		var header ws.Header
		_, err := r.source.Peek(1)
		if err == nil {
			header, err = r.frames.NextFrame()
		}
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			r.failure = ErrSilent
		case err != nil:
			r.fail(err)
		case header.OpCode.IsControl():
			r.recentFrames = 0
			r.fail(r.handleControl(header, &r.frames))
		default:
			r.recentFrames++
			r.unread = true
			r.FinishBy(time.Now().Add(r.timeout))
			if !header.Fin {
				return -1, nil
			}
			return header.Length, nil
		}
	}
	return 0, r.failure
}

// FinishBy changes when the rest of the present frame has to have arrived.
func (r *reader) FinishBy(deadline time.Time) { _ = r.conn.SetReadDeadline(deadline) }

// Read reads the frame that Next has found, and returns io.EOF at its end.
func (r *reader) Read(p []byte) (int, error) {
	if !r.unread {
		return 0, io.EOF
	}
	n, err := r.frames.Read(p)
	if err == io.EOF { //nolint:errorlint // Readers return it bare.
		r.unread = false
		return n, io.EOF
	}
	r.fail(err)
	return n, r.failure
}

// Err returns why nothing more can be read, or nil. It is ErrGone, ErrSilent, or an *iggy.Error that blames the peer.
func (r *reader) Err() error { return r.failure }

// fail keeps an error, unless it is nil.
func (r *reader) fail(err error) {
	violation, violated := errors.AsType[ws.ProtocolError](err)
	switch {
	case err == nil:
	case violated:
		r.failure = iggy.Errorf(iggy.MalformedBody, "A frame breaks the WebSocket protocol: %s.", violation.Error())
	case errors.Is(err, ws.ErrHeaderLengthMSB):
		r.failure = iggy.Errorf(iggy.MalformedBody, "A frame breaks the WebSocket protocol: its length is out of range.")
	case errors.Is(err, os.ErrDeadlineExceeded):
		r.failure = iggy.Errorf(iggy.BodyTimeout, "A frame did not arrive whole within %s. Send it faster, or send smaller ones.", r.timeout)
	default:
		r.failure = ErrGone
	}
}

// SeenMark returns the newest of Mark's numbers that the peer had received when it sent the present frame.
func (r *reader) SeenMark() uint64 { return r.seenMark }

// handleControl does not answer a close frame. The frames before it are answered first, and then comes WriteClose.
func (r *reader) handleControl(header ws.Header, content io.Reader) error {
	payload := make([]byte, header.Length) // which the library has bounded
	if _, err := io.ReadFull(content, payload); err != nil {
		return err
	}
	switch {
	case header.OpCode == ws.OpClose:
		return ErrGone
	case header.OpCode == ws.OpPing:
		_ = r.pongs.writeControl(ws.OpPong, payload) // if the connection has broken, so does the next read
	case len(payload) == markSize:
		// A client may also send pongs of its own, with any payload.
		if mark := binary.BigEndian.Uint64(payload); mark <= r.pongs.marks.Load() {
			r.seenMark = max(r.seenMark, mark)
		}
	}
	return nil
}

// AwaitClose reads and drops all that the peer still sends, until it closes the socket or the connection.
func (r *reader) AwaitClose() {
	never := func() time.Time { return time.Time{} }
	for r.failure == nil {
		_, _ = r.Next(never)
	}
	// After a fault, the frames can no longer be told apart. Closing with input unread would reset the connection.
	if _, atFault := errors.AsType[*iggy.Error](r.failure); atFault {
		_, _ = io.Copy(io.Discard, r.source)
	}
}
