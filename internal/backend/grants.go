package backend

import (
	"context"
	"slices"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// A 0.0 server panics on a topic or group command that no grant allows, if the user's grant for that
// stream lists no topic: a bare grant. The gateway never writes one, and for those that other
// clients wrote it makes the server's decision itself.

// padGrants returns permissions with an empty grant for topic 0, which 0.0 does not have, in each bare grant.
func padGrants(v wire.Version, p *iggy.Permissions) *iggy.Permissions {
	if v != wire.V00 || p == nil {
		return p
	}
	padded := &iggy.Permissions{Global: p.Global, Streams: slices.Clone(p.Streams)}
	for i := range padded.Streams {
		if len(padded.Streams[i].Topics) == 0 {
			padded.Streams[i].Topics = []iggy.TopicGrant{{}}
		}
	}
	return padded
}

// tidyGrants undoes padGrants and puts grants in id order.
func tidyGrants(v wire.Version, p *iggy.Permissions) {
	tidyGrantOrder(p)
	if v != wire.V00 || p == nil {
		return
	}
	for i := range p.Streams {
		s := &p.Streams[i]
		s.Topics = slices.DeleteFunc(s.Topics, func(t iggy.TopicGrant) bool { return t == iggy.TopicGrant{} })
	}
}

func tidyGrantOrder(p *iggy.Permissions) {
	if p == nil {
		return
	}
	sortByID(p.Streams, func(s *iggy.StreamGrant) uint32 { return s.StreamID })
	for _, s := range p.Streams {
		sortByID(s.Topics, func(t *iggy.TopicGrant) uint32 { return t.TopicID })
	}
}

func (c *Client) guardBareGrants(ctx context.Context, l *link, r *request) error {
	p := c.trust.Load().user.Permissions
	var manage bool
	switch rightFor(wire.V00, r.cmd) {
	case "manage_topic", "manage_topics":
		manage = true
	case "read_topic", "read_topics":
	default:
		return nil
	}
	if p == nil || p.Global.ManageStreams || p.Global.ManageTopics || !manage && (p.Global.ReadStreams || p.Global.ReadTopics) {
		return nil
	}
	var fatal []uint32
	for _, s := range p.Streams {
		if len(s.Topics) == 0 && !s.ManageTopics && (manage || !s.ReadTopics) {
			fatal = append(fatal, s.StreamID)
		}
	}
	if len(fatal) == 0 {
		return nil
	}
	id, known := r.about.Stream.Number()
	if !known {
		stream := &wire.GetStream{Stream: r.about.Stream}
		status, err := l.exchange(ctx, &request{cmd: stream})
		if err != nil {
			return errNotSent
		} else if status == iggy.StatusStreamNameNotFound {
			return errNoStream(r.about.Stream)
		}
		id, known = stream.Reply.ID, status == 0
	}
	if known && !slices.Contains(fatal, id) {
		return nil
	}
	refused := errForbidden(wire.V00, r.cmd)
	if !known {
		refused.Detail += " If it has the right, name the stream by its number."
	}
	return refused
}
