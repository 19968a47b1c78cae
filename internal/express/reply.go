package express

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"sync"
	"time"

	"iggy-gateway/internal/buffer"
)

// A reply is the ResponseWriter of one request after another. If the handler has set Content-Length,
// its writes go straight out. Otherwise they are held until it returns.
type reply struct {
	lane   *Listener
	conn   Conn
	header http.Header

	status  int
	held    *buffer.Buffer
	begun   bool
	owed    int // of the body, once the head is out
	closing bool
	err     error

	date   []byte
	second int64
}

func (w *reply) Header() http.Header { return w.header }

func (w *reply) WriteHeader(status int) { w.status = cmp.Or(w.status, status) }

// Flush has nothing to do for a reply that is finite.
func (*reply) Flush() {}

func (w *reply) SetWriteDeadline(deadline time.Time) error { return w.conn.SetWriteDeadline(deadline) }

func (w *reply) Write(p []byte) (int, error) {
	switch length := w.header["Content-Length"]; {
	case w.err != nil:
	case w.begun:
		_, w.err = w.conn.Write(p)
	case len(length) == 1 && w.held == nil:
		if w.owed, w.err = strconv.Atoi(length[0]); w.err == nil {
			w.send(p)
		}
	default:
		if w.held == nil {
			w.held = buffer.Get(len(p))
		}
		w.held.B = append(w.held.B, p...)
		return len(p), nil
	}
	if w.owed -= len(p); w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

// finish ends the reply, and reports whether the connection can take another request.
func (w *reply) finish() bool {
	if !w.begun && w.err == nil {
		var body []byte
		if w.held != nil {
			body = w.held.B
		}
		w.owed = len(body)
		w.send(body)
		w.owed = 0
	}
	reusable := w.err == nil && w.owed == 0 && !w.closing
	w.held.Free()
	clear(w.header)
	w.status, w.held, w.begun = 0, nil, false
	return reusable
}

var heads = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// send writes the head and the start of the body with one system call.
func (w *reply) send(body []byte) {
	out := heads.Get().(*bytes.Buffer)
	defer heads.Put(out)
	out.Reset()
	status := cmp.Or(w.status, http.StatusOK)
	w.begun, w.closing = true, w.lane.isClosed() || len(w.header["Connection"]) > 0
	if now := time.Now(); now.Unix() != w.second {
		w.second, w.date = now.Unix(), now.UTC().AppendFormat(w.date[:0], http.TimeFormat)
	}
	head := strconv.AppendInt(append(out.AvailableBuffer(), "HTTP/1.1 "...), int64(status), 10)
	head = append(append(head, ' '), http.StatusText(status)...)
	head = append(append(head, "\r\nDate: "...), w.date...)
	if status != http.StatusNoContent {
		head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), int64(w.owed), 10)
	}
	out.Write(append(head, "\r\n"...))
	if delete(w.header, "Content-Length"); w.closing {
		w.header.Set("Connection", "close")
	}
	_ = w.header.Write(out) // a buffer takes every write
	out.WriteString("\r\n")

	if len(body) <= largest {
		out.Write(body)
		_, w.err = w.conn.Write(out.Bytes())
		return
	}
	w.conn.Join()
	if _, w.err = w.conn.Write(out.Bytes()); w.err == nil {
		_, w.err = w.conn.Write(body)
	}
}
