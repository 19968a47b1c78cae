package wire

import "iggy-gateway/internal/iggy"

// Settings are the fixed fields of a topic write before 0.9. 0.0 has only Expiry.
type Settings struct {
	Compression uint8
	Expiry      uint64
	MaxSize     uint64
	Replication uint8
}

func (c *coder) settings(s *Settings) {
	switch c.v {
	case V00:
		c.expirySeconds(&s.Expiry)
	case V07, V08:
		c.u8(&s.Compression)
		c.u64(&s.Expiry)
		c.u64(&s.MaxSize)
		c.u8(&s.Replication)
	}
}

// GetTopic reads a topic and its partitions.
type GetTopic struct {
	Topic iggy.TopicRef
	Reply iggy.Topic
}

var getTopic = define[GetTopic](Spec{Name: "get_topic", Code: 300, Operation: opRead, emptyIsMissing: true})

// Spec implements Command.
func (*GetTopic) Spec() *Spec { return getTopic }

func (m *GetTopic) request(c *coder) { c.topicRef(&m.Topic) }

func (m *GetTopic) reply(c *coder) { c.topicDetails(&m.Reply) }

// GetTopics lists a stream's topics.
type GetTopics struct {
	Stream iggy.Identifier
	Reply  []iggy.Topic
}

var getTopics = define[GetTopics](Spec{Name: "get_topics", Code: 301, Operation: opRead})

// Spec implements Command.
func (*GetTopics) Spec() *Spec { return getTopics }

func (m *GetTopics) request(c *coder) { c.identifier(&m.Stream) }

func (m *GetTopics) reply(c *coder) {
	if c.v >= V09 {
		counted(c, &m.Reply, (*coder).topic)
	} else {
		toEnd(c, &m.Reply, (*coder).topic)
	}
}

// CreateTopic adds a topic, with Settings before 0.9 and Options from then on.
// Only 0.0 takes an ID, and it sends no Reply.
type CreateTopic struct {
	Stream     iggy.Identifier
	ID         uint32
	Partitions uint32
	Name       string
	Settings   Settings
	Options    []iggy.Field
	Reply      iggy.Topic
}

var createTopic = define[CreateTopic](Spec{Name: "create_topic", Code: 302, Operation: 132})

// Spec implements Command.
func (*CreateTopic) Spec() *Spec { return createTopic }

func (m *CreateTopic) request(c *coder) {
	c.identifier(&m.Stream)
	if c.v == V00 {
		c.u32(&m.ID)
	}
	c.u32(&m.Partitions)
	c.settings(&m.Settings)
	c.name(&m.Name)
	c.options(&m.Options)
}

func (m *CreateTopic) reply(c *coder) {
	if c.v > V00 {
		c.topicDetails(&m.Reply)
	}
}

// DeleteTopic removes a topic.
type DeleteTopic struct {
	noReply
	Topic iggy.TopicRef
}

var deleteTopic = define[DeleteTopic](Spec{Name: "delete_topic", Code: 303, Operation: 134, shortest: 10})

// Spec implements Command.
func (*DeleteTopic) Spec() *Spec { return deleteTopic }

func (m *DeleteTopic) request(c *coder) { c.topicRef(&m.Topic) }

// UpdateTopic replaces the name and all Settings before 0.9. From then on it sets the name and the given Options.
type UpdateTopic struct {
	noReply
	Topic    iggy.TopicRef
	Name     string
	Settings Settings
	Options  []iggy.Field
}

var updateTopic = define[UpdateTopic](Spec{Name: "update_topic", Code: 304, Operation: 133})

// Spec implements Command.
func (*UpdateTopic) Spec() *Spec { return updateTopic }

func (m *UpdateTopic) request(c *coder) {
	if c.v >= V010 {
		options := withText(iggy.OptionName, m.Name, m.Options)
		c.patch(scopeTopic, func() { c.topicRef(&m.Topic) }, &options)
		if c.decoding {
			m.Name = takeText(&options, iggy.OptionName)
			m.Options = options
		}
		return
	}
	c.topicRef(&m.Topic)
	c.settings(&m.Settings)
	c.name(&m.Name)
	c.options(&m.Options)
}

// PurgeTopic empties a topic and erases its stored offsets.
type PurgeTopic struct {
	noReply
	Topic iggy.TopicRef
}

var purgeTopic = define[PurgeTopic](Spec{Name: "purge_topic", Code: 305, Operation: 135, since: V07, until: V09, shortest: 10})

// Spec implements Command.
func (*PurgeTopic) Spec() *Spec { return purgeTopic }

func (m *PurgeTopic) request(c *coder) { c.topicRef(&m.Topic) }
