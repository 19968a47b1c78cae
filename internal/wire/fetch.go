package wire

import "iggy-gateway/internal/iggy"

// FetchTarget is one partition of a Fetch.
type FetchTarget struct {
	Partition                    uint32
	Start                        iggy.Start
	MaxBytes                     uint32
	Incarnation, OwnerGeneration uint64
}

// FetchSection is what a Fetch found in one partition. With a Status it has no messages.
type FetchSection struct {
	Polled
	Status iggy.Status
	Next   uint64
}

// Fetch is a BlockingPoll of several partitions. The SDK's consumers send it, so the sandbox serves it; the gateway does not use it.
type Fetch struct {
	Consumer                  iggy.Consumer
	Topic                     iggy.TopicRef
	Wait, Timeout             uint64
	MinCount, Count, MaxBytes uint32
	AutoCommit                bool
	Targets                   []FetchTarget
	Reply                     []FetchSection
}

var fetch = define[Fetch](Spec{Name: "fetch", Code: 109, Operation: opRead, since: V010})

// Spec implements Command.
func (*Fetch) Spec() *Spec { return fetch }

func (m *Fetch) request(c *coder) {
	c.consumer(&m.Consumer)
	c.topicRef(&m.Topic)
	c.u64(&m.Wait)
	c.u64(&m.Timeout)
	c.u32(&m.MinCount)
	c.u32(&m.Count)
	c.u32(&m.MaxBytes)
	c.flags(&m.AutoCommit)
	counted(c, &m.Targets, func(c *coder, t *FetchTarget) {
		c.u32(&t.Partition)
		c.u8((*uint8)(&t.Start.Kind))
		c.u64(&t.Start.Value)
		c.u32(&t.MaxBytes)
		c.u64(&t.Incarnation)
		c.u64(&t.OwnerGeneration)
	})
}

// reply is a table of the sections, and then the batches of each.
func (m *Fetch) reply(c *coder) {
	type batches struct {
		count, size uint32
		bytes       []byte
	}
	var contents []batches
	counted(c, &m.Reply, func(c *coder, s *FetchSection) {
		stored := coder{v: c.v}
		stored.encodeStoredBatches(s.Partition, s.Messages)
		b := batches{uint32(len(s.Messages)), uint32(len(stored.buf)), stored.buf}
		c.u32(&s.Partition)
		c.u32((*uint32)(&s.Status))
		c.u64(&s.Current)
		c.u32(&b.count)
		c.context(&s.Context)
		c.u64(&s.Next)
		c.u32(&b.size)
		contents = append(contents, b)
	})
	for i, b := range contents {
		if !c.decoding {
			c.fixed(b.bytes)
			continue
		}
		section := coder{v: c.v, decoding: true, buf: c.take(int(b.size))}
		section.decodePolled(&m.Reply[i].Polled, b.count)
		if section.err != nil {
			c.fail(section.err)
		}
	}
}
