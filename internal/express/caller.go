package express

import (
	"bufio"
	"bytes"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"iggy-gateway/internal/buffer"
)

const (
	// largest bounds a request in the lane, with its head.
	largest = 4 << 10
	// patience is how long the lane waits for the rest of a request, since many clients write the body apart.
	patience = 20 * time.Millisecond
)

// The states of a caller.
const (
	fresh int32 = iota
	busy
	idle
	closed
)

// A caller is a connection in the lane.
type caller struct {
	lane   *Listener
	conn   Conn
	remote string
	state  atomic.Int32
	reply  reply
}

func newCaller(l *Listener, conn Conn) *caller {
	return &caller{lane: l, conn: conn, remote: conn.RemoteAddr().String(), reply: reply{lane: l, conn: conn, header: http.Header{}}}
}

func (c *caller) closeIf(state int32) {
	if c.state.CompareAndSwap(state, closed) {
		_ = c.conn.Close()
	}
}

// serve answers requests until the connection is over, or reports that the next one is for the server.
func (c *caller) serve() (leaves bool) {
	server, in := c.lane.cfg.Server, buffer.Get(largest)
	defer in.Free()
	defer func() {
		if panicked := recover(); panicked != nil && panicked != http.ErrAbortHandler { //nolint:errorlint // It is never wrapped.
			server.ErrorLog.Printf("panic serving %s: %v\n%s", c.remote, panicked, debug.Stack())
		}
	}()
	_ = c.conn.SetReadDeadline(after(time.Now(), server.ReadHeaderTimeout)) // fails only on a closed connection, and so does the read
	var renewed time.Time
	for state := fresh; ; state = idle {
		room := in.B[:largest]
		n, err := c.conn.Read(room)
		if err != nil || !c.state.CompareAndSwap(state, busy) {
			return false
		}
		missing := c.take(room[:n])
		for deadline := (time.Time{}); missing > 0 && n+missing <= largest; missing = c.take(room[:n]) {
			if deadline.IsZero() {
				deadline, renewed = time.Now().Add(patience), time.Time{}
				_ = c.conn.SetReadDeadline(deadline)
			}
			more, err := c.conn.Read(room[n:])
			if n += more; err != nil { // which the server meets again, unless it was the deadline
				break
			}
		}
		if missing != 0 {
			c.conn.Unread(room[:n])
			return c.conn.SetDeadline(time.Time{}) == nil
		}
		now := time.Now()
		if !c.reply.finish() {
			return false
		}
		if now.Sub(renewed) > server.IdleTimeout/100 {
			renewed, _ = now, c.conn.SetReadDeadline(after(now, server.IdleTimeout))
		}
		if c.state.Store(idle); c.lane.isClosed() {
			return false
		}
	}
}

type parser struct {
	source bytes.Reader
	lines  *bufio.Reader
}

var parsers = sync.Pool{New: func() any { return &parser{lines: bufio.NewReaderSize(nil, largest)} }}

// take runs the handler and returns 0 if raw is exactly one request for the lane.
// Otherwise it returns how many bytes of its body are missing, or less than 0 to leave it to the server.
func (c *caller) take(raw []byte) (missing int) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.source.Reset(raw)
	p.lines.Reset(&p.source)
	r, err := http.ReadRequest(p.lines)
	if err != nil || !plain(r) || !c.lane.cfg.Takes(r) {
		return -1
	}
	if missing = int(r.ContentLength) - p.lines.Buffered(); missing == 0 {
		r.RemoteAddr = c.remote
		c.lane.cfg.Server.Handler.ServeHTTP(&c.reply, r)
	}
	return missing
}

// plain reports whether an http.Server would do nothing with a request but pass it to the handler.
func plain(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodPost || r.Proto != "HTTP/1.1" || r.RequestURI[0] != '/' || r.Close ||
		r.ContentLength < 0 || r.ContentLength > largest || r.Host == "" || !httpguts.ValidHostHeader(r.Host) {
		return false
	}
	for name, values := range r.Header {
		if name == "Expect" || name == "Upgrade" || !httpguts.ValidHeaderFieldName(name) {
			return false
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	return true
}
