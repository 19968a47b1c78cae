package middleware

import (
	"context"
	"net"
	"sync"
	"time"

	"iggy-gateway/internal/socket"
)

// LimitListener accepts at most limit connections at once. While it is full it calls makeRoom now and then,
// which should close idle connections, so that holding them open keeps nobody out.
func LimitListener(inner net.Listener, limit int, makeRoom func()) net.Listener {
	return &limitListener{Listener: inner, slots: make(chan struct{}, limit), makeRoom: makeRoom, closed: make(chan struct{})}
}

type limitListener struct {
	net.Listener
	slots    chan struct{}
	makeRoom func()
	closing  sync.Once
	closed   chan struct{}
}

func (l *limitListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	for err == nil {
		select {
		case l.slots <- struct{}{}:
			return &limitedConn{socket.New(conn.(*net.TCPConn)), sync.OnceFunc(func() { <-l.slots })}, nil
		case <-time.After(50 * time.Millisecond):
			l.makeRoom()
		case <-l.closed:
			_ = conn.Close()
			err = net.ErrClosed
		}
	}
	return nil, err
}

func (l *limitListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

type connKey struct{}

// ConnContext is for http.Server. It lets an Exchange reach a connection of LimitListener that has no TLS on top.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	if plain, ok := conn.(*limitedConn); ok {
		return context.WithValue(ctx, connKey{}, plain.Conn)
	}
	return ctx
}

// limitedConn embeds the TCP connection so that net/http can still half-close it after a refusal.
type limitedConn struct {
	*socket.Conn
	release func()
}

func (c *limitedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
