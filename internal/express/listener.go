// Package express serves short HTTP/1.1 requests in front of an http.Server, whose care for every other kind
// (a goroutine that watches for a disconnect, six deadlines, a context) is a quarter of what a small send costs.
//
// A connection stays in the lane until its first request that is not small, whole and of a kind that the lane takes.
// From that request on it is the server's, which sees the same bytes. The lane itself refuses nothing.
package express

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// Config describes a lane.
type Config struct {
	// Server gives the handler, the header and idle timeouts, and the error log.
	Server *http.Server
	// Takes picks requests by method, URL and headers. Their contexts never end, and a reply
	// without Content-Length is held until it is whole, so none of them may wait or stream.
	Takes func(*http.Request) bool
}

// Conn is what the inner listener's connections must be: a socket.Conn, or something that embeds one.
type Conn interface {
	net.Conn
	Join()
	Unread(p []byte)
}

// Listener accepts the connections that have left the lane.
type Listener struct {
	net.Listener
	cfg     Config
	leaving chan accepted
	closed  chan struct{}
	start   sync.Once
	tasks   sync.WaitGroup

	mu      sync.Mutex
	callers map[*caller]struct{} // nil once closed
	last    []*caller            // those that were there then
}

type accepted struct {
	conn net.Conn
	err  error
}

// New returns a Listener that takes connections from inner once it is first asked for one.
func New(inner net.Listener, cfg Config) *Listener {
	return &Listener{Listener: inner, cfg: cfg, leaving: make(chan accepted), closed: make(chan struct{}), callers: map[*caller]struct{}{}}
}

func (l *Listener) run() {
	for open := true; open; {
		if conn, err := l.Listener.Accept(); err != nil {
			open = l.pass(accepted{err: err}) // the server paces retries, or closes the listener
		} else {
			l.admit(newCaller(l, conn.(Conn)))
		}
	}
}

func (l *Listener) admit(c *caller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil {
		_ = c.conn.Close()
		return
	}
	l.callers[c] = struct{}{}
	l.tasks.Go(func() {
		leaves := c.serve()
		l.mu.Lock()
		delete(l.callers, c)
		l.mu.Unlock()
		if !leaves || !l.pass(accepted{conn: c.conn}) {
			_ = c.conn.Close()
		}
	})
}

func (l *Listener) pass(a accepted) bool {
	select {
	case l.leaving <- a:
		return true
	case <-l.closed:
		return false
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	l.start.Do(func() { go l.run() })
	select {
	case a := <-l.leaving:
		return a.conn, a.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *Listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// CloseIdle closes the connections that have been answered and have not asked again.
func (l *Listener) CloseIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.callers {
		c.closeIf(idle)
	}
}

// Close implements net.Listener. Requests that have begun are still answered.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil {
		return nil
	}
	close(l.closed)
	for c := range l.callers {
		c.closeIf(fresh)
		c.closeIf(idle)
		l.last = append(l.last, c)
	}
	l.callers = nil
	return l.Listener.Close()
}

// Shutdown closes the Listener and waits for its requests. When ctx ends, it cuts their connections.
func (l *Listener) Shutdown(ctx context.Context) {
	_ = l.Close() // nothing can be done about a listener that will not close
	defer context.AfterFunc(ctx, func() {
		for _, c := range l.last {
			_ = c.conn.Close()
		}
	})()
	l.tasks.Wait()
}

func after(now time.Time, timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return now.Add(timeout)
}
