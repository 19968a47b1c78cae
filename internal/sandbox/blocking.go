package sandbox

import (
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

const (
	maxBlockedPolls = 64
	longestWait     = 30 * time.Second
)

// wake makes the blocked polls look again.
func (s *Server) wake() {
	close(s.appended)
	s.appended = make(chan struct{})
}

func (c *conn) unblock(request uint64) {
	if cancel, ok := c.blocked[request]; ok {
		close(cancel)
		delete(c.blocked, request)
	}
}

func (c *conn) blockingPoll(m *wire.BlockingPoll) {
	const second, longest = 1_000_000, 600_000_000
	refuseIf(m.MinCount == 0 || m.MinCount > m.Count || m.MaxBytes < wire.MinByteCap || m.Wait > longest ||
		m.Timeout == 0 || m.Timeout > longest+30*second || m.Wait > 0 && m.Timeout < m.Wait+second, iggy.StatusInvalidCommand)
	c.poll(&m.Poll)
	if m.Wait > 0 && len(m.Reply.Messages) < int(m.MinCount) && m.Reply.Partition != wire.NotOwned {
		c.block(m)
	}
	size := 40
	for i := range m.Reply.Messages {
		message := &m.Reply.Messages[i]
		if size += 48 + len(message.Payload) + message.HeadersSize(); i == 0 || message.Timestamp != m.Reply.Messages[i-1].Timestamp {
			size += 256
		}
		if size > int(m.MaxBytes) {
			refuseIf(i == 0, iggy.StatusByteCapTooSmall)
			m.Reply.Messages = m.Reply.Messages[:i]
			break
		}
	}
}

// block serves a poll again at each send, while the connection goes on with other requests.
func (c *conn) block(m *wire.BlockingPoll) {
	var waiting int
	for other := range c.conns {
		if other.session == c.session {
			waiting += len(other.blocked)
		}
	}
	refuseIf(waiting >= maxBlockedPolls, iggy.StatusTooManyWaiting)
	header, cancel, appended := c.header, make(chan struct{}), c.appended
	c.blocked[header.Request] = cancel
	deadline := time.Now().Add(min(time.Duration(m.Wait)*time.Microsecond, longestWait))
	c.tasks.Go(func() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		select {
		case <-appended:
		case <-cancel:
		case <-timer.C:
		}
		c.mu.Lock()
		m.Wait = 0
		if _, waiting := c.blocked[header.Request]; waiting {
			m.Wait = uint64(max(time.Until(deadline).Microseconds(), 0))
		}
		delete(c.blocked, header.Request)
		reply, _ := c.process(header, m)
		c.mu.Unlock()
		if reply != nil {
			c.write(reply)
		}
	})
	panic(cached(nil))
}
