package sandbox

import (
	"cmp"
	"math"
	"slices"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

func (c *conn) applyMessages(cmd wire.Command) bool {
	switch m := cmd.(type) {
	case *wire.Send:
		defer c.vagueIfMissing()
		c.send(m)
	case *wire.Flush:
		t, r := c.topic(m.Topic)
		need(r.send)
		p := c.partition(t, m.Partition)
		p.saved = p.next
	case *wire.GetRoute:
		t, r := c.topic(m.Topic)
		need(r.send || r.poll)
		m.Reply = wire.Route{Context: c.contextOf(c.partition(t, m.Partition)), Partitions: uint32(len(t.partitions)), Primary: uint8(c.primary)}
	case *wire.Poll:
		c.poll(m)
		c.commitRead(m.Place, m.AutoCommit, &m.Reply)
	case *wire.Fetch:
		c.fetch(m)
	case *wire.BlockingPoll:
		c.blockingPoll(m)
	case *wire.CancelPoll:
		c.unblock(c.header.Request)
		panic(cached(nil))
	default:
		return c.applyOffset(cmd)
	}
	return true
}

// vagueIfMissing is deferred by partition writes, for which 0.9's pre-releases have one status for every missing thing.
func (c *conn) vagueIfMissing() {
	thrown := recover()
	if status, ok := thrown.(refusal); ok && c.model.Version == wire.V09 && !c.model.released && slices.Contains([]iggy.Status{
		iggy.StatusStreamIDNotFound, iggy.StatusTopicIDNotFound, iggy.StatusPartitionNotFound, iggy.StatusNoPartitions,
		iggy.StatusGroupIDNotFound, iggy.StatusGroupNameNotFound, iggy.StatusNotOwner,
	}, iggy.Status(status)) {
		thrown = refusal(iggy.StatusNotFound)
	}
	if thrown != nil {
		panic(thrown)
	}
}

func (c *conn) contextOf(p *partition) wire.Context {
	return wire.Context{Incarnation: p.createdAt, MetadataOp: c.commit}
}

// checkContext holds a 0.10 request to the partition's present life and its primary.
func (c *conn) checkContext(p *partition, group bool) {
	if c.model.Version >= wire.V010 {
		refuseIf(c.header.Context.Incarnation != p.createdAt, iggy.StatusStaleContext)
		refuseIf(c.header.Context.OwnerGeneration != 0 && !group, iggy.StatusNotOwner)
		c.mustLead(c.primary)
	}
}

// writeTo carries out a partition write, unless this node does not take it or has taken it before.
func (c *conn) writeTo(p *partition, cmd wire.Command, group bool, apply func()) {
	c.checkContext(p, group)
	c.mustLead(c.primary)
	refuseIf(p.ghost != nil, iggy.StatusNotAccepted)
	if !c.model.released {
		apply()
		return
	}
	w := cmp.Or(p.windows[c.header.Client], &window{})
	reply, repeated := w.replies[c.header.Request]
	tooOld := c.header.Request+windowSize <= w.highest
	_, send := cmd.(*wire.Send)
	switch {
	case c.model.Version == wire.V09 && (repeated || tooOld) && send:
		panic(empty{})
	case c.model.Version == wire.V09 && tooOld: // 0.9.0 has no status for it, and answers success
		return
	case repeated:
		panic(cached(reply))
	}
	refuseIf(tooOld, iggy.StatusRequestTooOld)
	apply()
	w.record(c.header.Request, wire.AppendReply(nil, c.model.Version, c.header.Request, cmd, wire.Answer{Commit: c.commit, To: c.header}))
	p.windows[c.header.Client] = w
}

func (c *conn) send(m *wire.Send) {
	t, r := c.topic(m.Topic)
	need(r.send)
	c.checkBatch(m.Messages)
	v, count, id := c.model.Version, uint32(len(t.partitions)), m.Partitioning.Partition
	if m.Partitioning.Kind != iggy.ByPartition {
		fatalIf(count == 0 && m.Partitioning.Kind == iggy.ByKey && (v == wire.V07 || v == wire.V08), "a key divides by zero partitions")
		refuseIf(count == 0, iggy.StatusNoPartitions)
		id = iggy.KeyPartition(m.Partitioning.Key, v.FirstPartition(), count)
		if m.Partitioning.Kind == iggy.Balanced {
			id, t.turn = v.FirstPartition()+t.turn%count, t.turn+1
		}
	}
	p := c.partition(t, id)
	if c.cfg.Deduplicate {
		m.Messages = slices.DeleteFunc(m.Messages, func(sent iggy.Message) bool {
			return slices.ContainsFunc(p.messages, func(kept iggy.Message) bool { return kept.ID == sent.ID })
		})
		fatalIf(len(m.Messages) == 0, "a batch of nothing but duplicates")
	}
	c.writeTo(p, m, false, func() {
		p.next = max(p.next, p.resumeAt)
		m.Reply = []wire.Confirmation{{Stream: t.stream.ID, Topic: t.ID, Partition: id, Offset: p.next}}
		p.add(m.Messages, c.now(), t.segmentSize)
		c.wake()
	})
}

func (c *conn) checkBatch(messages []iggy.Message) {
	if c.model.Version > wire.V00 {
		return
	}
	var payloads, headers int
	for i := range messages {
		m := &messages[i]
		fatalIf(len(m.Payload) == 0 || len(m.RawHeaders) > 0, "a message has an empty payload or a bad header")
		payloads += len(m.Payload)
		for _, h := range m.Headers {
			headers += len(h.Value)
		}
	}
	fatalIf(payloads > 10_000_000 || headers > 100_000, "a batch is too large")
}

func consumerOf(place wire.Place) consumerKey {
	if name, named := place.Consumer.ID.Name(); named {
		return consumerKey{id: iggy.Hash(name)}
	}
	number, _ := place.Consumer.ID.Number()
	return consumerKey{id: number}
}

func (c *conn) poll(m *wire.Poll) {
	v := c.model.Version
	fatalIf(m.Count > math.MaxInt32, "a poll's count can overflow")
	fatalIf(m.AutoCommit && m.Place.Consumer.Group && (v == wire.V07 || v == wire.V08), "a group poll with auto-commit can deadlock")
	t, r := c.topic(m.Place.Topic)
	need(r.poll)
	refuseIf(m.Count == 0 && v == wire.V00, iggy.StatusInvalidCount)
	who, id := consumerOf(m.Place), m.Place.Partition
	var g *group
	if m.Place.Consumer.Group {
		var allowed bool
		g, id, allowed = c.groupPoll(t, m.Place)
		if !allowed {
			if v.Numbered() {
				m.Reply.Partition = wire.NotOwned
			}
			return
		}
		who = g.key()
	}
	p := c.partition(t, id)
	c.checkContext(p, g != nil)
	served := p.served()
	m.Reply = wire.Polled{Partition: id, Current: served.current(), Context: c.contextOf(p), Messages: served.read(v, who, m.Start, m.Count)}
	if g != nil {
		m.Reply.Context.OwnerGeneration = g.generation
	}
}

// commitRead notes the messages that a poll finally returns, and stores the last one's offset if asked to.
func (c *conn) commitRead(place wire.Place, autoCommit bool, reply *wire.Polled) {
	if len(reply.Messages) == 0 {
		return
	}
	t, _ := c.topic(place.Topic)
	who, last := consumerOf(place), reply.Messages[len(reply.Messages)-1].Offset
	if place.Consumer.Group {
		g := t.groups.find(place.Consumer.ID)
		who, g.polled[reply.Partition] = g.key(), max(g.polled[reply.Partition], last+1)
	}
	if autoCommit {
		c.partition(t, reply.Partition).served().storeOffset(who, last)
	}
}
