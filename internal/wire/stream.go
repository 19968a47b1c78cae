package wire

import "iggy-gateway/internal/iggy"

// GetStream reads a stream and its topics.
type GetStream struct {
	Stream iggy.Identifier
	Reply  iggy.Stream
}

var getStream = define[GetStream](Spec{Name: "get_stream", Code: 200, Operation: opRead, emptyIsMissing: true})

// Spec implements Command.
func (*GetStream) Spec() *Spec { return getStream }

func (m *GetStream) request(c *coder) { c.identifier(&m.Stream) }

func (m *GetStream) reply(c *coder) {
	c.stream(&m.Reply)
	toEnd(c, &m.Reply.Topics, (*coder).topic)
}

// GetStreams lists streams.
type GetStreams struct {
	noRequest
	Reply []iggy.Stream
}

var getStreams = define[GetStreams](Spec{Name: "get_streams", Code: 201, Operation: opRead})

// Spec implements Command.
func (*GetStreams) Spec() *Spec { return getStreams }

func (m *GetStreams) reply(c *coder) { toEnd(c, &m.Reply, (*coder).stream) }

// CreateStream adds a stream. Only 0.0 takes an ID, and it sends no Reply.
type CreateStream struct {
	ID    uint32
	Name  string
	Reply iggy.Stream
}

var createStream = define[CreateStream](Spec{Name: "create_stream", Code: 202, Operation: 128})

// Spec implements Command.
func (*CreateStream) Spec() *Spec { return createStream }

func (m *CreateStream) request(c *coder) {
	if c.v == V00 {
		c.u32(&m.ID)
	}
	c.name(&m.Name)
}

func (m *CreateStream) reply(c *coder) {
	if c.v > V00 {
		c.stream(&m.Reply)
	}
}

// DeleteStream removes a stream.
type DeleteStream struct {
	noReply
	Stream iggy.Identifier
}

var deleteStream = define[DeleteStream](Spec{Name: "delete_stream", Code: 203, Operation: 130})

// Spec implements Command.
func (*DeleteStream) Spec() *Spec { return deleteStream }

func (m *DeleteStream) request(c *coder) { c.identifier(&m.Stream) }

// UpdateStream renames a stream.
type UpdateStream struct {
	noReply
	Stream iggy.Identifier
	Name   string
}

var updateStream = define[UpdateStream](Spec{Name: "update_stream", Code: 204, Operation: 129})

// Spec implements Command.
func (*UpdateStream) Spec() *Spec { return updateStream }

func (m *UpdateStream) request(c *coder) {
	if c.v >= V010 {
		options := []iggy.Field{iggy.StringField(iggy.OptionName, m.Name)}
		c.patch(scopeStream, func() { c.identifier(&m.Stream) }, &options)
		set(c, &m.Name, takeText(&options, iggy.OptionName))
		return
	}
	c.identifier(&m.Stream)
	c.name(&m.Name)
}

// PurgeStream empties every topic of a stream.
type PurgeStream struct {
	noReply
	Stream iggy.Identifier
}

var purgeStream = define[PurgeStream](Spec{Name: "purge_stream", Code: 205, Operation: 131, since: V07, until: V09, shortest: 5})

// Spec implements Command.
func (*PurgeStream) Spec() *Spec { return purgeStream }

func (m *PurgeStream) request(c *coder) { c.identifier(&m.Stream) }
