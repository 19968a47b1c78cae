// Package socket makes TCP connections cheaper for short exchanges, where system calls are most of the cost.
package socket

import (
	"net"
	"slices"
	"sync"

	"iggy-gateway/internal/buffer"
)

// Conn is a TCP connection that can join two writes into one, and on Linux reads and writes past Go's scheduler.
type Conn struct {
	*net.TCPConn
	direct direct
	unread []byte

	writing sync.Mutex
	joining bool
	held    *buffer.Buffer
}

// New wraps a connection.
func New(tcp *net.TCPConn) *Conn {
	c := &Conn{TCPConn: tcp}
	c.direct.open(tcp)
	return c
}

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.direct.read(c.TCPConn, p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

// Unread puts bytes back for the next Read. No Read may be under way.
func (c *Conn) Unread(p []byte) { c.unread = slices.Concat(p, c.unread) }

// Write implements net.Conn.
func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	switch {
	case c.joining && len(p) <= mostHeld:
		c.joining, c.held = false, buffer.Get(len(p))
		c.held.B = append(c.held.B, p...)
		return len(p), nil
	case c.held == nil:
		c.joining = false
		return c.direct.write(c.TCPConn, p)
	}
	held := c.held
	c.held = nil
	defer held.Free()
	n, err := (&net.Buffers{held.B, p}).WriteTo(c.TCPConn)
	return max(int(n)-len(held.B), 0), err
}

// mostHeld is the longest write that is cheaper to copy than to make.
const mostHeld = 16 << 10

// Join keeps the next write back if it is short, to go out with the one after it.
// A caller that is not sure of a second write must Flush.
func (c *Conn) Join() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.joining = c.held == nil
}

// Flush writes what Join has kept back, if no second write has taken it along.
func (c *Conn) Flush() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	held := c.held
	if c.joining, c.held = false, nil; held == nil {
		return nil
	}
	defer held.Free()
	_, err := c.direct.write(c.TCPConn, held.B)
	return err
}
