package sandbox

import (
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

func (c *conn) fetch(m *wire.Fetch) {
	checkWait(m.Wait, m.Timeout, m.MinCount, m.Count, m.MaxBytes)
	refuseIf(len(m.Targets) == 0 || m.Timeout < m.Wait+replyMargin, iggy.StatusInvalidCommand)
	t, r := c.topic(m.Topic)
	need(r.poll)
	m.Reply = nil
	var found uint32
	room, refused := int(m.MaxBytes), false
	for _, target := range m.Targets {
		if found == m.Count {
			break
		}
		section := c.fetchSection(t, m, target, m.Count-found)
		kept, size := fitting(section.Messages, min(room, int(target.MaxBytes)))
		if len(kept) == 0 && len(section.Messages) > 0 {
			if found > 0 { // the next fetch may have room
				continue
			}
			section = wire.FetchSection{Polled: wire.Polled{Partition: target.Partition}, Status: iggy.StatusByteCapTooSmall}
		}
		section.Messages = kept
		if len(kept) > 0 {
			section.Next = kept[len(kept)-1].Offset + 1
		}
		m.Reply = append(m.Reply, section)
		found, room, refused = found+uint32(len(kept)), room-size, refused || section.Status != 0
	}
	if m.Wait > 0 && found < m.MinCount && !refused {
		c.block(m, &m.Wait)
	}
	for i := range m.Reply {
		c.commitRead(wire.Place{Consumer: m.Consumer, Topic: m.Topic}, m.AutoCommit, &m.Reply[i].Polled)
	}
}

// fetchSection polls one target. A refusal becomes the section's status.
func (c *conn) fetchSection(t *topic, m *wire.Fetch, target wire.FetchTarget, count uint32) (section wire.FetchSection) {
	header := c.header
	defer func() {
		c.header = header
		thrown := recover()
		if status, ok := thrown.(refusal); ok {
			section = wire.FetchSection{Polled: wire.Polled{Partition: target.Partition}, Status: iggy.Status(status)}
		} else if thrown != nil {
			panic(thrown)
		}
	}()
	c.header.Context = wire.Context{Incarnation: target.Incarnation, OwnerGeneration: target.OwnerGeneration}
	poll := wire.Poll{Place: wire.Place{Consumer: m.Consumer, Topic: m.Topic, Partition: target.Partition}, Start: target.Start, Count: count}
	c.poll(&poll)
	refuseIf(poll.Reply.Partition == wire.NotOwned, iggy.StatusNotOwner)
	section = wire.FetchSection{Polled: poll.Reply, Next: target.Start.Value}
	if target.Start.Kind == iggy.AtNext {
		section.Next = c.partition(t, target.Partition).next
	}
	return section
}
