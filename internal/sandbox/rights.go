package sandbox

import (
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// rights is what the connection's user may do in one stream and topic, with wider grants folded in.
type rights struct {
	iggy.GlobalRights
	manageStream, readStream, manageTopics, readTopics, manageTopic, readTopic, poll, send bool
	// bare is a grant for the stream that lists no topic, on which 0.0 panics instead of refusing.
	bare bool
}

// rightsIn takes nil for a command that names no stream or no topic.
func (c *conn) rightsIn(s *stream, t *topic) rights {
	var granted iggy.Permissions
	if u := c.users.byID[c.session.user]; u != nil && u.Permissions != nil {
		granted = *u.Permissions
	}
	var inStream iggy.StreamGrant
	var inTopic iggy.TopicGrant
	r := rights{GlobalRights: granted.Global}
	for _, grant := range granted.Streams {
		if s != nil && grant.StreamID == s.ID {
			inStream, r.bare = grant, len(grant.Topics) == 0
		}
	}
	for _, grant := range inStream.Topics {
		if t != nil && grant.TopicID == t.ID {
			inTopic = grant
		}
	}
	// On 0.0 only the named rights count, apart from the global ones on streams.
	implied := c.model.Version > wire.V00
	r.ReadServers = r.ReadServers || r.ManageServers && !c.model.noTokens
	r.ReadUsers = r.ReadUsers || r.ManageUsers && !c.model.noTokens
	r.ReadStreams = r.ReadStreams || r.ManageStreams
	r.manageStream = r.ManageStreams || inStream.ManageStream
	r.readStream = r.ReadStreams || r.manageStream || inStream.ReadStream
	r.manageTopics = r.ManageStreams || r.ManageTopics || inStream.ManageTopics || implied && r.manageStream
	r.readTopics = r.manageTopics || r.ReadStreams || r.ReadTopics || inStream.ReadTopics || implied && r.readStream
	r.manageTopic = r.manageTopics || inTopic.ManageTopic
	r.readTopic = r.readTopics || r.manageTopic || inTopic.ReadTopic
	r.poll = r.PollMessages || inStream.PollMessages || inTopic.PollMessages || implied && r.readTopic
	r.send = r.SendMessages || inStream.SendMessages || inTopic.SendMessages || implied && r.manageTopic
	return r
}

func need(right bool) { refuseIf(!right, iggy.StatusUnauthorized) }

// needOnTopics is need for the topic and group commands.
func (c *conn) needOnTopics(r rights, right bool) {
	fatalIf(!right && r.bare && c.model.Version == wire.V00, "a refused topic command panics if the stream's grant lists no topic")
	need(right)
}
