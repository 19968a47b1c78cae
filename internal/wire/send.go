package wire

import "iggy-gateway/internal/iggy"

func (c *coder) partitioning(p *iggy.Partitioning) {
	c.u8((*uint8)(&p.Kind))
	switch p.Kind {
	case iggy.Balanced:
		c.skip(1)
	case iggy.ByPartition:
		c.width4()
		c.u32(&p.Partition)
	case iggy.ByKey:
		c.bytes8(&p.Key)
		if p.Key == "" {
			c.failf("a key is empty")
		}
	default:
		c.failf("%d is not a kind of partitioning", p.Kind)
	}
}

// Confirmation says where a send was stored, from 0.9 on.
type Confirmation struct {
	Stream, Topic, Partition uint32
	Offset                   uint64
}

// Send appends messages to one partition.
type Send struct {
	Topic        iggy.TopicRef
	Partitioning iggy.Partitioning
	Messages     []iggy.Message
	Reply        []Confirmation // one, or none if the server gives no offset
}

var send = define[Send](Spec{Name: "send", Code: 101, Operation: 160})

// Spec implements Command.
func (*Send) Spec() *Spec { return send }

func (m *Send) request(c *coder) {
	if c.v == V00 {
		c.topicRef(&m.Topic)
		c.partitioning(&m.Partitioning)
		toEnd(c, &m.Messages, (*coder).newMessage00)
	} else {
		count := uint32(len(m.Messages))
		c.sized(func() {
			c.topicRef(&m.Topic)
			c.partitioning(&m.Partitioning)
			c.u32(&count)
		})
		switch {
		case c.v < V09:
			c.indexedMessages(&m.Messages, count)
		case c.decoding:
			m.Messages = c.decodeBatch(nil, true)
		default:
			c.encodeBatch(batchHead{}, m.Messages)
		}
		if len(m.Messages) != int(count) {
			c.failf("%d messages came where %d were announced", len(m.Messages), count)
		}
	}
	if len(m.Messages) == 0 {
		c.failf("a send has no messages")
	}
}

func (m *Send) reply(c *coder) {
	if c.v < V09 || c.decoding && len(c.buf) == 0 { // the 0.9.0 release confirms a repeat with nothing
		return
	}
	counted(c, &m.Reply, func(c *coder, r *Confirmation) {
		c.u32(&r.Stream)
		c.u32(&r.Topic)
		c.u32(&r.Partition)
		c.u64(&r.Offset)
	})
}
