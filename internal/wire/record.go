package wire

import (
	"math/bits"

	"iggy-gateway/internal/iggy"
)

// field is a header or an option. Keys are strings; 0.0 does not say so.
func (c *coder) field(f *iggy.Field) {
	if c.v > V00 {
		keyKind := uint8(iggy.String)
		c.u8(&keyKind)
		if iggy.FieldKind(keyKind) != iggy.String {
			c.failf("a key is not a string")
		}
	}
	c.text32(&f.Key)
	c.u8((*uint8)(&f.Kind))
	c.bytes32(&f.Value)
	if !c.decoding && !f.Valid() {
		c.failf("the value of %q does not fit its kind", f.Key)
	}
}

// options run to the end of a request from 0.9 on.
func (c *coder) options(fields *[]iggy.Field) {
	if c.v >= V09 {
		toEnd(c, fields, (*coder).option)
	}
}

// option is a field that outlives the frame it came in.
func (c *coder) option(f *iggy.Field) {
	c.field(f)
	if c.decoding {
		f.Value = append([]byte(nil), f.Value...)
	}
}

// unusedOptions passes over the option blocks of a stream or user record.
func (c *coder) unusedOptions() {
	var block []byte
	for v := V09; v <= c.v; v++ { // one block on 0.9, two on 0.10
		c.bytes32(&block)
	}
}

func (c *coder) stream(s *iggy.Stream) {
	c.u32(&s.ID)
	c.u64(&s.CreatedAt)
	c.u32(&s.TopicsCount)
	c.u64(&s.Size)
	c.u64(&s.Messages)
	c.text8(&s.Name)
	c.unusedOptions()
}

func (c *coder) topic(t *iggy.Topic) {
	c.u32(&t.ID)
	c.u64(&t.CreatedAt)
	c.u32(&t.PartitionsCount)
	switch c.v {
	case V00:
		c.expirySeconds(&t.Expiry)
		set(c, &t.MaxSize, iggy.Unlimited)
	case V07, V08, V09:
		c.u64(&t.Expiry)
		c.u8(&t.Compression)
		c.u64(&t.MaxSize)
		if c.v < V09 {
			c.u8(&t.Replication)
		}
	}
	c.u64(&t.Size)
	c.u64(&t.Messages)
	c.text8(&t.Name)
	if c.v >= V09 {
		c.sized(func() { c.options(&t.Given) })
		c.sized(func() { c.options(&t.Defaulted) })
	}
	if c.v >= V010 && c.decoding {
		t.Expiry, t.MaxSize = limitOption(t, iggy.OptionExpiry), limitOption(t, iggy.OptionMaxSize)
	}
}

func limitOption(t *iggy.Topic, key string) uint64 {
	if f, ok := t.Option(key); ok && f.Kind == iggy.Uint64 && f.Valid() {
		return le.Uint64(f.Value)
	}
	return iggy.Unlimited
}

// expirySeconds is the u32 lifetime of 0.0, where 0 is endless.
func (c *coder) expirySeconds(micros *uint64) {
	var seconds uint32
	if *micros != iggy.Unlimited {
		seconds = uint32(*micros / 1e6)
	}
	c.u32(&seconds)
	set(c, micros, uint64(seconds)*1e6)
	if seconds == 0 {
		set(c, micros, iggy.Unlimited)
	}
}

func (c *coder) topicDetails(t *iggy.Topic) {
	c.topic(t)
	repeated(c, &t.Partitions, t.PartitionsCount, (*coder).partition)
}

func (c *coder) partition(p *iggy.Partition) {
	c.u32(&p.ID)
	c.u64(&p.CreatedAt)
	c.u32(&p.Segments)
	c.u64(&p.CurrentOffset)
	c.u64(&p.Size)
	c.u64(&p.Messages)
	if c.v >= V010 {
		// The gateway takes contexts and primaries from GetRoute, which needs no right to read the topic.
		context, replicas := Context{Incarnation: p.CreatedAt}, "\x00"
		c.context(&context)
		c.bytes8(&replicas)
		c.bytes8(&replicas) // those in sync
	}
}

func (c *coder) group(g *iggy.Group) {
	c.u32(&g.ID)
	c.u32(&g.PartitionsCount)
	c.u32(&g.MembersCount)
	c.text8(&g.Name)
}

func (c *coder) member(m *iggy.GroupMember) {
	c.u32(&m.ID)
	counted(c, &m.Partitions, (*coder).u32)
}

func (c *coder) user(u *iggy.User) {
	c.u32(&u.ID)
	if c.v == V00 { // the protocol's only big-endian field
		swapped := bits.ReverseBytes64(u.CreatedAt)
		c.u64(&swapped)
		set(c, &u.CreatedAt, bits.ReverseBytes64(swapped))
	} else {
		c.u64(&u.CreatedAt)
	}
	c.u8((*uint8)(&u.Status))
	c.text8(&u.Name)
	c.unusedOptions()
}

func (c *coder) userDetails(u *iggy.User) {
	c.user(u)
	optional(c, &u.Permissions, (*coder).permissions)
	if u.Permissions == nil {
		c.skip(3) // "none" is four zero bytes
	}
}

func (c *coder) permissions(p *iggy.Permissions) {
	c.sized(func() {
		g := &p.Global
		c.flags(&g.ManageServers, &g.ReadServers, &g.ManageUsers, &g.ReadUsers, &g.ManageStreams, &g.ReadStreams,
			&g.ManageTopics, &g.ReadTopics, &g.PollMessages, &g.SendMessages)
		chained(c, &p.Streams, (*coder).streamGrant)
	})
}

func (c *coder) streamGrant(s *iggy.StreamGrant) {
	c.u32(&s.StreamID)
	c.flags(&s.ManageStream, &s.ReadStream, &s.ManageTopics, &s.ReadTopics, &s.PollMessages, &s.SendMessages)
	chained(c, &s.Topics, func(c *coder, t *iggy.TopicGrant) {
		c.u32(&t.TopicID)
		c.flags(&t.ManageTopic, &t.ReadTopic, &t.PollMessages, &t.SendMessages)
	})
}

func (c *coder) client(k *iggy.Client) {
	c.u32(&k.ID)
	user := k.UserID
	if c.v == V00 && user == iggy.NoUser {
		user = 0
	}
	c.u32(&user)
	if c.v == V00 && user == 0 {
		user = iggy.NoUser
	}
	set(c, &k.UserID, user)
	c.u8(&k.Transport)
	c.text32(&k.Address)
	c.u32(&k.GroupsCount)
}

func (c *coder) node(n *iggy.Node) {
	if c.v >= V010 {
		c.u8(&n.Replica)
	}
	c.text32(&n.Name)
	c.text32(&n.Host)
	c.u16(&n.TCP)
	c.u16(&n.QUIC)
	c.u16(&n.HTTP)
	c.u16(&n.WebSocket)
	c.u8(&n.Role)
	c.u8(&n.Status)
}

func (c *coder) stats(s *iggy.Stats) {
	c.u32(&s.ProcessID)
	c.f32(&s.CPU)
	if c.v > V00 {
		c.f32(&s.TotalCPU)
	}
	c.u64(&s.Memory)
	c.u64(&s.TotalMemory)
	c.u64(&s.AvailableMemory)
	if c.v == V00 {
		c.seconds(&s.RunTime)
		c.seconds(&s.StartTime)
	} else {
		c.u64(&s.RunTime)
		c.u64(&s.StartTime)
	}
	c.u64(&s.ReadBytes)
	c.u64(&s.WrittenBytes)
	c.u64(&s.MessagesSize)
	c.u32(&s.Streams)
	c.u32(&s.Topics)
	c.u32(&s.Partitions)
	c.u32(&s.Segments)
	c.u64(&s.Messages)
	c.u32(&s.Clients)
	c.u32(&s.Groups)
	c.text32(&s.Hostname)
	c.text32(&s.OS)
	c.text32(&s.OSVersion)
	c.text32(&s.Kernel)
	if c.v >= V07 {
		c.text32(&s.Version)
		c.u32(&s.Semver)
		var cacheEntries []struct{}
		counted(c, &cacheEntries, func(c *coder, _ *struct{}) { c.skip(32) })
	}
	if c.v >= V08 {
		c.u32(&s.Threads)
		c.u64(&s.FreeDisk)
		c.u64(&s.TotalDisk)
	}
	if c.v >= V010 {
		c.u64(&s.OpenFiles)
		c.u64(&s.OpenFileLimit)
	}
}
