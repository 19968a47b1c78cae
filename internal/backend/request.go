package backend

import (
	"context"
	"errors"
	"time"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// A request is a command on its way through routing, repeats and a link.
type request struct {
	cmd wire.Command
	// about names what the command addresses, for routing and for errors.
	about     iggy.GroupRef
	partition uint32
	// routed commands go to the partition's primary, and the others to the metadata leader.
	routed bool
	// member, if set, supplies the link instead of the pool.
	member *Member

	size   int           // roughly the body's size, if that is large
	keep   int           // how much of the reply's body to keep; 0 is all
	wait   time.Duration // how long the server may hold the request
	polled *wire.Polled  // the reply, if the command is a poll

	header wire.RequestHeader
	// onBehalfOf, if set, stands in the header for the link's own client id.
	onBehalfOf wire.ClientID
	// numbered keeps header.Request instead of taking the next number.
	numbered bool
	link     *link // the last one that carried it
	head     wire.ReplyHeader
	body     *buffer.Buffer // what polled points into
}

func onStream(cmd wire.Command, stream iggy.Identifier) *request {
	return onTopic(cmd, iggy.TopicRef{Stream: stream})
}

func onTopic(cmd wire.Command, topic iggy.TopicRef) *request {
	return onGroup(cmd, iggy.GroupRef{TopicRef: topic})
}

func onGroup(cmd wire.Command, group iggy.GroupRef) *request { return &request{cmd: cmd, about: group} }

func onPlace(cmd wire.Command, place wire.Place) *request {
	return &request{cmd: cmd, about: iggy.GroupRef{TopicRef: place.Topic, Group: place.Consumer.ID}, partition: place.Partition, routed: true}
}

func (r *request) partitionRef() partitionRef { return partitionRef{r.about.TopicRef, r.partition} }

const firstPause = 2 * time.Millisecond

func nextPause(pause time.Duration) time.Duration { return min(2*pause, 50*time.Millisecond) }

// transient reports whether a status asks for the command to be sent again.
func transient(status iggy.Status) bool {
	return status == iggy.StatusNotCommitted || declined(status)
}

// declined reports whether a numbered server has not applied a command that it, or another node, may yet take.
func declined(status iggy.Status) bool {
	switch status {
	case iggy.StatusNotAccepted, iggy.StatusNotPrimary, iggy.StatusLifecycleBusy, iggy.StatusStaleContext:
		return true
	default:
		return false
	}
}

// do carries out a request and turns a refusal into an *iggy.Error.
func (c *Client) do(ctx context.Context, r *request) error {
	if err := c.verify(ctx); err != nil {
		return err
	}
	return c.asOwnUser(ctx, r, func() error { return c.execute(ctx, r) })
}

func (c *Client) execute(ctx context.Context, r *request) error {
	start := time.Now()
	l, status, err := c.deliver(ctx, r, start.Add(c.backend.cfg.Timeout))
	if status != 0 && err == nil {
		err = refusal(l.server, r, status)
	}
	if changesLayouts(r.cmd) {
		c.backend.changes.Add(1)
	}
	if l != nil && c.backend.cfg.OnCommand != nil {
		c.backend.cfg.OnCommand(ctx, CommandEvent{r.cmd.Spec().Name, l.node.address, start, err})
	}
	return err
}

// changesLayouts reports whether a command can change which topic a name means, its partitions, or who may see them.
func changesLayouts(cmd wire.Command) bool {
	switch cmd.(type) {
	case *wire.UpdateStream, *wire.DeleteStream, *wire.UpdateTopic, *wire.DeleteTopic, *wire.AddPartitions, *wire.DropPartitions, *wire.SetPermissions:
		return true
	default:
		return false
	}
}

// deliver sends a request until it gets a final answer, and returns the last link that it used.
// It repeats a read once after a lost reply. It repeats a write only when the server has said that
// it was not applied, or in settle, where the server deduplicates it.
func (c *Client) deliver(ctx context.Context, r *request, deadline time.Time) (l *link, status iggy.Status, err error) {
	nodes, class := c.backend.cluster, r.cmd.Spec().Class()
	first := nodes.currentLeader()
	var hint route
	if r.routed {
		if hint, _ = nodes.routes.Get(r.partitionRef()); hint.node != nil {
			first = hint.node
		}
	}
	var unreached, notFound, lost int
	for n, pause, attempt := first, firstPause, 1; ; attempt++ {
		next := nodes.after(n)
		var current *link
		if current, err = c.linkFor(ctx, n, r, &hint); err == nil {
			l, r.link, unreached = current, current, 0
			status, err = c.attempt(ctx, l, r)
		}
		_, unsent := errors.AsType[*iggy.Error](err)
		switch {
		case current == nil && unreachable(err) && ctx.Err() == nil:
			hint = route{}
			if unreached++; unreached >= nodes.size() {
				return l, 0, err
			}
		case unsent:
			return l, 0, err
		case errors.Is(err, errNotSent):
			next = n
		case err != nil:
			if lost++; class != wire.Read || lost > 1 || ctx.Err() != nil || errors.Is(err, errSilent) {
				return l, 0, lostReply(err, class != wire.Read)
			}
		case l.server.version.Numbered() && transient(status): // for a write, attempt has ruled out doubt
			hint = route{}
			if status == iggy.StatusStaleContext || status == iggy.StatusLifecycleBusy {
				next = n
			}
		case loggedOut(status) && (class == wire.Read || l.server.version.Numbered()) && lost == 0:
			lost++
			l.fail(errRetired)
		case class == wire.PartitionWrite && l.server.version == wire.V09 && mayBeLate(status) && notFound < nodes.size()-1:
			notFound++
		default:
			if status == 0 && l.node != first && class != wire.Read {
				c.backend.cluster.remember(r, route{l.node, hint.context})
			}
			return l, status, nil
		}
		if time.Now().After(deadline) {
			busy := iggy.Errorf(iggy.BackendUnavailable, "Iggy is not taking this request at the moment. Nothing was written; retry shortly.")
			busy.Status = status
			return l, 0, busy.Because(err)
		}
		if n = next; attempt%nodes.size() == 0 {
			if err = sleep(ctx, pause); err != nil {
				return l, 0, err
			}
			pause = nextPause(pause)
		}
	}
}

// loggedOut reports whether the server has forgotten the connection's login.
func loggedOut(status iggy.Status) bool {
	return status == iggy.StatusUnauthenticated || status == iggy.StatusStaleClient || status == iggy.StatusDisconnected
}

// mayBeLate reports whether a 0.9 follower could have refused a partition write only because its own state trails.
func mayBeLate(status iggy.Status) bool {
	return status == iggy.StatusNotFound || status == iggy.StatusInvalidOffset || status == iggy.StatusOffsetNotFound
}

func (c *cluster) remember(r *request, worked route) {
	if r.routed {
		c.routes.Add(r.partitionRef(), worked)
	} else {
		c.setLeader(worked.node)
	}
}

// linkFor returns a link to n. On 0.10, where the server says who serves a partition and under which context, it goes there instead.
func (c *Client) linkFor(ctx context.Context, n *node, r *request, hint *route) (*link, error) {
	open := c.link
	if r.member != nil {
		open = r.member.link
	}
	l, err := open(ctx, n, r)
	if err != nil || !r.routed || l.server.version < wire.V010 {
		return l, err
	}
	if hint.context.Incarnation == 0 {
		found, err := c.route(ctx, r.partitionRef())
		if err != nil {
			return nil, err
		}
		*hint = route{c.backend.cluster.replica(found.Primary, n), found.Context}
		c.backend.cluster.routes.Add(r.partitionRef(), *hint)
	}
	r.header.Context = hint.context
	if hint.node == l.node {
		return l, nil
	}
	if l, err = open(ctx, hint.node, r); unreachable(err) { // the route names a dead primary until the election is over
		*hint = route{}
		return nil, errNotSent
	}
	return l, err
}

func (c *Client) route(ctx context.Context, p partitionRef) (wire.Route, error) {
	cmd := &wire.GetRoute{Topic: p.topic, Partition: p.partition}
	r := onTopic(cmd, p.topic)
	r.partition = p.partition
	if err := c.do(ctx, r); iggy.InDoubt(err) { // the write that needs the route has not gone out
		return wire.Route{}, iggy.Errorf(iggy.BackendUnavailable, "Iggy did not say where the partition is. Nothing was written; retry shortly.").Because(err)
	} else if err != nil {
		return wire.Route{}, err
	}
	return cmd.Reply, nil
}

// lostReply is the error for a request that went out and got no usable answer.
func lostReply(cause error, write bool) *iggy.Error {
	advice := "Retry, and check Iggy's log if it goes on."
	if write {
		advice = "The write may or may not have been applied: check before you repeat it."
	}
	switch {
	case errors.Is(cause, errSilent):
		return iggy.Errorf(iggy.BackendTimeout, "Iggy did not answer in time. %s", advice).Because(cause)
	case errors.Is(cause, errGarbled):
		return iggy.Errorf(iggy.BackendError, "Iggy's reply could not be read. %s", advice).Because(cause)
	case write:
		return iggy.Errorf(iggy.OutcomeUnknown, "Iggy did not confirm the write. %s", advice).Because(cause)
	default:
		return iggy.Errorf(iggy.BackendError, "The connection to Iggy broke before the reply was whole. %s", advice).Because(cause)
	}
}
