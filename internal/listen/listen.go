// Package listen bounds the connections of callers.
package listen

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Limit accepts at most limit connections at once. While it is full it closes those that have sent nothing,
// and calls makeRoom now and then, which should close idle ones. So holding connections open keeps nobody out.
func Limit(inner net.Listener, limit int, makeRoom func()) net.Listener {
	return &limitListener{
		Listener: inner, slots: make(chan struct{}, limit), makeRoom: makeRoom,
		closed: make(chan struct{}), silent: map[*limitedConn]time.Time{},
	}
}

type limitListener struct {
	net.Listener
	slots    chan struct{}
	makeRoom func()
	closing  sync.Once
	closed   chan struct{}

	mu sync.Mutex
	// silent has the connections that have sent nothing yet, with when each was accepted.
	silent map[*limitedConn]time.Time
}

func (l *limitListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	for err == nil {
		select {
		case l.slots <- struct{}{}:
			return l.admit(conn.(*net.TCPConn)), nil
		case <-time.After(50 * time.Millisecond):
			l.closeSilent()
			l.makeRoom()
		case <-l.closed:
			_ = conn.Close()
			err = net.ErrClosed
		}
	}
	return nil, err
}

func (l *limitListener) admit(tcp *net.TCPConn) *limitedConn {
	conn := &limitedConn{TCPConn: tcp, listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent[conn] = time.Now()
	return conn
}

func (l *limitListener) forget(conn *limitedConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.silent, conn)
}

func (l *limitListener) closeSilent() {
	const timeToSpeak = time.Second
	l.mu.Lock()
	silent := maps.Clone(l.silent)
	l.mu.Unlock()
	for conn, accepted := range silent {
		if time.Since(accepted) > timeToSpeak {
			_ = conn.Close()
		}
	}
}

func (l *limitListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

type connKey struct{}

// ConnContext is for http.Server. It lets ConnOf reach a connection of Limit, beneath any TLS.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

// Conn is what a handler may do to its connection.
type Conn interface {
	SetLinger(seconds int) error
	Close() error
}

// ConnOf returns the connection of a request's context, if ConnContext has put it there.
func ConnOf(ctx context.Context) (Conn, bool) {
	conn, known := ctx.Value(connKey{}).(*limitedConn)
	return conn, known
}

// limitedConn embeds the TCP connection so that net/http can still half-close it after a refusal.
type limitedConn struct {
	*net.TCPConn
	listener       *limitListener
	spoken, closed atomic.Bool
}

func (c *limitedConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if n > 0 && !c.spoken.Swap(true) {
		c.listener.forget(c)
	}
	return n, err
}

func (c *limitedConn) Close() error {
	err := c.TCPConn.Close()
	if !c.closed.Swap(true) {
		c.listener.forget(c)
		<-c.listener.slots
	}
	return err
}
