package socket

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
)

// A writer sends frames. Those that are written at the same time go out in one system call.
type writer struct {
	conn timedWriter
	// queued counts the goroutines that are writing or are about to. The last one flushes.
	queued atomic.Int32
	marks  atomic.Uint64

	mu sync.Mutex
	// out is borrowed, and is nil between two flushes.
	out         *bufio.Writer
	header      [ws.MaxHeaderSize]byte
	writtenMark uint64
	closed      bool
}

// A peer that does not read keeps its buffer until it times out, so only some can have a large one.
const smallBufferSize, largeBufferSize, mostLargeBuffers = 4 << 10, 64 << 10, 128

var (
	smallBuffers      = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, smallBufferSize) }}
	largeBuffers      = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, largeBufferSize) }}
	largeBuffersInUse atomic.Int32
)

// Write sends one text frame, which is made of some parts.
func (w *writer) Write(parts ...[]byte) error {
	return w.write(func() { w.appendFrame(ws.OpText, parts...) })
}

// WriteLines sends each line as a text frame.
func (w *writer) WriteLines(lines []byte) error {
	return w.write(func() {
		for line := range bytes.Lines(lines) {
			w.appendFrame(ws.OpText, bytes.TrimSuffix(line, []byte("\n")))
		}
	})
}

// Stalled reports whether the connection was closed because the peer did not take a write in time.
func (w *writer) Stalled() bool { return w.conn.timedOut.Load() }

// A mark is the payload of a ping, which the peer returns in its pong.
const markSize = 8

// Mark puts a ping before the next write, and returns its number. SeenMark then tells the frames
// that the peer has sent before that write reached it from those that it has sent afterwards.
func (w *writer) Mark() uint64 { return w.marks.Add(1) }

// Ping asks the peer for a sign of life, and keeps proxies from closing a quiet connection.
func (w *writer) Ping() error { return w.write(w.appendPing) }

func (w *writer) writeControl(op ws.OpCode, payload []byte) error {
	return w.write(func() { w.appendFrame(op, payload) })
}

// WriteClose sends the close frame, after which nothing else is written.
func (w *writer) WriteClose(status ws.StatusCode, reason string) {
	_ = w.write(func() { // the connection is closed next in any case
		w.appendFrame(ws.OpClose, ws.NewCloseFrameBody(status, reason))
		w.closed = true
	})
}

// write fails if the socket is closed. It can succeed before the frames are flushed, as a write to any buffer can.
func (w *writer) write(appendFrames func()) error {
	w.queued.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		w.queued.Add(-1)
		return ErrGone
	}
	w.takeBuffer()
	if w.marks.Load() > w.writtenMark {
		w.appendPing()
	}
	appendFrames()
	if isLast := w.queued.Add(-1) == 0; isLast || w.closed || w.conn.failed {
		return w.flush()
	}
	return nil
}

// appendPing always has the newest mark, since a peer may answer only the last of several pings.
func (w *writer) appendPing() {
	w.writtenMark = w.marks.Load()
	w.appendFrame(ws.OpPing, binary.BigEndian.AppendUint64(nil, w.writtenMark))
}

// appendFrame leaves failures to flush, for which the buffer keeps them.
func (w *writer) appendFrame(op ws.OpCode, parts ...[]byte) {
	header := ws.Header{Fin: true, OpCode: op}
	for _, part := range parts {
		header.Length += int64(len(part))
	}
	_ = ws.WriteHeaderBuffer(w.out, header, w.header[:])
	for _, part := range parts {
		_, _ = w.out.Write(part)
	}
}

func (w *writer) takeBuffer() {
	if w.out != nil {
		return
	}
	pool := &largeBuffers
	if largeBuffersInUse.Add(1) > mostLargeBuffers {
		largeBuffersInUse.Add(-1)
		pool = &smallBuffers
	}
	w.out = pool.Get().(*bufio.Writer)
	w.out.Reset(&w.conn)
}

func (w *writer) flush() error {
	err := w.out.Flush()
	w.out.Reset(nil)
	if w.out.Size() == largeBufferSize {
		largeBuffers.Put(w.out)
		largeBuffersInUse.Add(-1)
	} else {
		smallBuffers.Put(w.out)
	}
	w.out = nil
	if err != nil {
		w.closed = true
		return ErrGone
	}
	return nil
}

// A timedWriter closes a connection whose peer does not take a write in time.
type timedWriter struct {
	net.Conn
	timeout  time.Duration
	deadline time.Time
	failed   bool
	timedOut atomic.Bool
}

func (t *timedWriter) Write(p []byte) (int, error) {
	// Moving a deadline costs as much as making a frame. So it is set a little late, and kept while that lasts.
	if now := time.Now(); t.deadline.Sub(now) < t.timeout {
		t.deadline = now.Add(t.timeout + t.timeout/16)
		_ = t.SetWriteDeadline(t.deadline) // fails only on a closed connection, and so does the write
	}
	n, err := t.Conn.Write(p)
	if err != nil {
		t.failed = true
		t.timedOut.Store(t.timedOut.Load() || errors.Is(err, os.ErrDeadlineExceeded))
		_ = t.Close()
	}
	return n, err
}
