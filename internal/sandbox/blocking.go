package sandbox

import (
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

const (
	maxBlockedPolls = 64
	longestWait     = 30 * time.Second
	// replyMargin is the least by which a timeout exceeds its wait, in microseconds.
	replyMargin = 1_000_000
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

func checkWait(wait, timeout uint64, minCount, count, maxBytes uint32) {
	const longest, longestTimeout = 600_000_000, 630_000_000
	refuseIf(minCount == 0 || minCount > count || maxBytes < wire.MinByteCap || wait > longest ||
		timeout == 0 || timeout > longestTimeout || wait > 0 && timeout < wait+replyMargin, iggy.StatusInvalidCommand)
}

func (c *conn) blockingPoll(m *wire.BlockingPoll) {
	checkWait(m.Wait, m.Timeout, m.MinCount, m.Count, m.MaxBytes)
	c.poll(&m.Poll)
	if m.Wait > 0 && len(m.Reply.Messages) < int(m.MinCount) && m.Reply.Partition != wire.NotOwned {
		c.block(m, &m.Wait)
	}
	const replyHead = 40
	kept, _ := fitting(m.Reply.Messages, int(m.MaxBytes)-replyHead)
	refuseIf(len(kept) == 0 && len(m.Reply.Messages) > 0, iggy.StatusByteCapTooSmall)
	m.Reply.Messages = kept
	c.commitRead(m.Place, m.AutoCommit, &m.Reply)
}

// fitting returns the first messages whose batches fit in room bytes, and their size.
func fitting(messages []iggy.Message, room int) ([]iggy.Message, int) {
	const batchHead, messageHead = 256, 48
	var size int
	for i := range messages {
		m := &messages[i]
		grown := size + messageHead + len(m.Payload) + m.HeadersSize()
		if i == 0 || m.Timestamp != messages[i-1].Timestamp {
			grown += batchHead
		}
		if grown > room {
			return messages[:i], size
		}
		size = grown
	}
	return messages, size
}

// block serves a poll again at each send, while the connection goes on with other requests.
func (c *conn) block(cmd wire.Command, wait *uint64) {
	var waiting int
	for other := range c.conns {
		if other.session == c.session {
			waiting += len(other.blocked)
		}
	}
	refuseIf(waiting >= maxBlockedPolls, iggy.StatusTooManyWaiting)
	header, cancel, appended := c.header, make(chan struct{}), c.appended
	c.blocked[header.Request] = cancel
	deadline := time.Now().Add(min(time.Duration(*wait)*time.Microsecond, longestWait))
	c.tasks.Go(func() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		select {
		case <-appended:
		case <-cancel:
		case <-timer.C:
		}
		c.mu.Lock()
		*wait = 0
		if _, waiting := c.blocked[header.Request]; waiting {
			*wait = uint64(max(time.Until(deadline).Microseconds(), 0))
		}
		delete(c.blocked, header.Request)
		reply, _ := c.process(header, cmd)
		c.mu.Unlock()
		if reply != nil {
			c.write(reply)
		}
	})
	panic(cached(nil))
}
