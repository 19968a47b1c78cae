package wire

import "iggy-gateway/internal/iggy"

// AddPartitions appends partitions to a topic.
type AddPartitions struct {
	noReply
	Topic iggy.TopicRef
	Count uint32
}

var addPartitions = define[AddPartitions](Spec{Name: "add_partitions", Code: 402, Operation: 136})

// Spec implements Command.
func (*AddPartitions) Spec() *Spec { return addPartitions }

func (m *AddPartitions) request(c *coder) {
	c.topicRef(&m.Topic)
	c.u32(&m.Count)
}

// DropPartitions removes a topic's last partitions.
type DropPartitions struct {
	noReply
	Topic iggy.TopicRef
	Count uint32
}

var dropPartitions = define[DropPartitions](Spec{Name: "drop_partitions", Code: 403, Operation: 137})

// Spec implements Command.
func (*DropPartitions) Spec() *Spec { return dropPartitions }

func (m *DropPartitions) request(c *coder) {
	c.topicRef(&m.Topic)
	c.u32(&m.Count)
}

// DropSegments removes a partition's oldest closed segments.
type DropSegments struct {
	noReply
	Topic            iggy.TopicRef
	Partition, Count uint32
}

var dropSegments = define[DropSegments](Spec{Name: "drop_segments", Code: 503, Operation: 138, since: V07})

// Spec implements Command.
func (*DropSegments) Spec() *Spec { return dropSegments }

func (m *DropSegments) request(c *coder) {
	c.topicRef(&m.Topic)
	c.u32(&m.Partition)
	c.u32(&m.Count)
}

// Flush writes a partition's buffered messages to its segment. Repeating it is harmless, so it counts as a read.
type Flush struct {
	noReply
	Topic     iggy.TopicRef
	Partition uint32
	Fsync     bool
}

var flush = define[Flush](Spec{Name: "flush", Code: 102, Operation: opRead, since: V07, until: V08})

// Spec implements Command.
func (*Flush) Spec() *Spec { return flush }

func (m *Flush) request(c *coder) {
	c.topicRef(&m.Topic)
	c.u32(&m.Partition)
	c.flags(&m.Fsync)
}

// Route says where a partition lives on 0.10.
type Route struct {
	Context    Context
	View       uint32
	Partitions uint32
	Primary    uint8
}

// GetRoute finds a partition's context and primary. The right to send or to poll is enough.
type GetRoute struct {
	Topic     iggy.TopicRef
	Partition uint32
	Reply     Route
}

var getRoute = define[GetRoute](Spec{Name: "get_route", Code: 105, Operation: opRead, since: V010})

// Spec implements Command.
func (*GetRoute) Spec() *Spec { return getRoute }

func (m *GetRoute) request(c *coder) {
	c.topicRef(&m.Topic)
	c.u32(&m.Partition)
}

func (m *GetRoute) reply(c *coder) {
	c.u64(&m.Reply.Context.Incarnation)
	c.u64(&m.Reply.Context.MetadataOp)
	c.u32(&m.Reply.View)
	c.u32(&m.Reply.Partitions)
	c.u8(&m.Reply.Primary)
}
