package backend

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// A Seat names a member in a way that a later process can work out again.
//
// On 0.9 a member is a client id, and outlives a restart of the server: it keeps its partitions until
// someone logs in with that id, which no command reveals. So the gateway derives ids from Seats.
type Seat struct {
	// Owner sets apart gateways that may be in one group at the same time.
	Owner  string
	Topic  iggy.TopicKey
	Group  uint32
	Number int
}

func (s Seat) clientID(user uint32) wire.ClientID {
	sum := sha256.Sum256(fmt.Appendf(nil, "iggy-gateway seat v1 %q %d %d %d %d %d", s.Owner, user, s.Topic.ID, s.Topic.CreatedAt, s.Group, s.Number))
	return wire.ClientID(sum[:16])
}

// A Member is a connection of its own that belongs to a consumer group. It reconnects and joins again by itself.
//
// Its methods take the topic as the present caller spelled it, since a name can change. Where the member
// does not own a partition they fail with iggy.LeaseLost, and store nothing.
type Member struct {
	client *Client
	group  iggy.Identifier
	seat   Seat

	connecting lock
	home       *link
	// away has links to other nodes of a cluster that act for the same member.
	away map[*node]*link
	gone bool

	// turn is held through the sequences that find and use a membership before 0.9.
	turn lock
	// joined is the link that the server knows as member id. Before 0.9 a membership ends with its link.
	joined *link
	id     uint32
}

// NewMember returns a member that joins at its first use. It holds the Client until Leave.
func (c *Client) NewMember(seat Seat) *Member {
	return &Member{
		client: c.Hold(), group: iggy.Number(seat.Group), seat: seat,
		connecting: newLock(), away: map[*node]*link{}, turn: newLock(),
	}
}

// Client returns the Client whose credential the member uses.
func (m *Member) Client() *Client { return m.client }

func (m *Member) ref(topic iggy.TopicRef) iggy.GroupRef {
	return iggy.GroupRef{TopicRef: topic, Group: m.group}
}

func (m *Member) do(ctx context.Context, r *request) error {
	r.member = m
	return m.client.do(ctx, r)
}

func errNotOwner() *iggy.Error { return &iggy.Error{Code: iggy.LeaseLost, Detail: lostPartition} }

// Assigned joins if need be, and returns the partitions that the member may read now, in order.
func (m *Member) Assigned(ctx context.Context, topic iggy.TopicRef) ([]uint32, error) {
	v, err := m.client.version(ctx)
	if err != nil {
		return nil, err
	}
	if !v.Numbered() {
		if err := m.turn.acquire(ctx); err != nil {
			return nil, err
		}
		defer m.turn.release()
		return m.assignedByListing(ctx, topic)
	}
	ref := m.ref(topic)
	sync := &wire.SyncGroup{Group: ref}
	err = m.do(ctx, onGroup(sync, ref))
	if iggy.CodeOf(err) == iggy.NotFound {
		if err = m.do(ctx, onGroup(&wire.JoinGroup{Group: ref}, ref)); err == nil {
			err = m.do(ctx, onGroup(sync, ref))
		}
	}
	if iggy.CodeOf(err) == iggy.NotFound { // a follower that has not seen the join yet
		return nil, nil
	}
	slices.Sort(sync.Reply)
	return sync.Reply, notWritten(err)
}

// Poll is Client.Poll for a partition that the member owns. Where the server hands partitions over
// gently, it then waits for a commit of these messages before it moves this one.
func (m *Member) Poll(ctx context.Context, f Fetch) (*Batch, error) {
	if v, err := m.client.version(ctx); err != nil {
		return nil, err
	} else if v == wire.V00 { // a group poll picks its own partition there
		return m.client.Poll(ctx, f)
	}
	b, err := m.client.poll(ctx, f, groupPlace(m.ref(f.Topic), f.Partition.ID), m)
	if err == nil && b.cmd.Reply.Partition == wire.NotOwned {
		b.Free()
		return nil, errNotOwner()
	}
	return b, m.noteLoss(ctx, err)
}

// Progress reads the group's stored offset in a partition that the member owns.
func (m *Member) Progress(ctx context.Context, topic iggy.TopicRef, p *iggy.Partition) (iggy.Progress, error) {
	progress, readable, err := m.client.GroupProgress(ctx, m.ref(topic), p)
	if readable || err != nil {
		return progress, err
	}
	if err := m.turn.acquire(ctx); err != nil {
		return progress, err
	}
	defer m.turn.release()
	return m.progressByRotation(context.WithoutCancel(ctx), topic, p)
}

// Commit stores the group's offset in a partition that the member owns, or forgets it if progress has none.
func (m *Member) Commit(ctx context.Context, topic iggy.TopicRef, p *iggy.Partition, progress iggy.Progress) error {
	v, err := m.client.version(ctx)
	if err != nil {
		return err
	}
	if v == wire.V00 {
		if err := m.client.CheckProgress(ctx, p, progress); err != nil {
			return err
		}
		if err := m.turn.acquire(ctx); err != nil {
			return err
		}
		defer m.turn.release()
		return m.commitByRotation(context.WithoutCancel(ctx), topic, p, progress)
	}
	err = m.client.setProgress(ctx, groupPlace(m.ref(topic), p.ID), m, p, progress)
	return m.noteLoss(ctx, recode(err, errNotOwner()))
}

// noteLoss makes the member join again if err shows that the server no longer knows it.
func (m *Member) noteLoss(ctx context.Context, err error) error {
	if status := iggy.StatusOf(err); (status == iggy.StatusNotMember || loggedOut(status)) && m.turn.acquire(ctx) == nil {
		m.joined = nil
		m.turn.release()
	}
	return err
}

// Leave ends the membership and closes the connections. The Member is useless afterwards.
func (m *Member) Leave(ctx context.Context, topic iggy.TopicRef) {
	defer m.client.Release()
	_ = m.connecting.acquire(context.Background()) // its holders have deadlines
	home, away := m.home, m.away
	m.home, m.away, m.gone = nil, nil, true
	m.connecting.release()

	for _, l := range away {
		l.logOut()
	}
	if home == nil {
		return
	}
	switch v := home.server.version; {
	case !v.Numbered():
		// Closing leaves too, but only once the server has noticed.
		_, _ = home.exchange(ctx, &request{cmd: &wire.LeaveGroup{Group: m.ref(topic)}})
	case home.alive():
		home.borrowed = false
	default: // the server may have kept the member, and only its own client id can end it
		resumed, err := onSomeNode(m.client.backend.cluster, func(n *node) (*link, error) {
			if v >= wire.V010 {
				return m.client.backend.bind(ctx, n, home.session)
			}
			return m.client.login(n, home.session.client)
		})
		if err == nil {
			home, resumed.borrowed = resumed, false
		}
	}
	home.logOut()
}

// link returns a connection on which n takes r as this member's.
func (m *Member) link(ctx context.Context, n *node, r *request) (*link, error) {
	if err := m.connecting.acquire(ctx); err != nil {
		return nil, err
	}
	defer m.connecting.release()
	if m.gone {
		return nil, errNotOwner()
	}
	class, backend := r.cmd.Spec().Class(), m.client.backend
	if m.home.alive() && (m.home.node == n || class == wire.Read && (m.home.server.version < wire.V010 || !r.routed)) {
		return m.home, nil
	}
	if l := m.away[n]; l.alive() && m.home.alive() && (class == wire.PartitionWrite || l.server.version >= wire.V010) {
		return l, nil
	}

	switch {
	case m.home != nil && m.home.server.version >= wire.V010:
		l, err := backend.bind(ctx, n, m.home.session)
		if errors.Is(err, errSessionGone) {
			break
		}
		if err == nil && m.home.alive() {
			m.setAway(l)
		} else if err == nil {
			m.home = l
		}
		return l, err
	case m.home.alive() && class == wire.PartitionWrite && m.home.server.released():
		return m.attach(ctx, n, r)
	}
	// Logging in with the same client id carries a 0.9 membership over, to another node or past a restart.
	l, err := m.login(n)
	if err != nil {
		return nil, err
	}
	for _, old := range m.away {
		backend.background(old.logOut)
	}
	clear(m.away)
	if m.home != nil {
		m.home.retire()
	}
	m.home = l
	return l, nil
}

func (m *Member) setAway(l *link) {
	if old := m.away[l.node]; old != nil {
		m.client.backend.background(old.logOut)
	}
	m.away[l.node] = l
}

func (m *Member) login(n *node) (*link, error) {
	// A 0.10 session ends by itself, and its client id cannot be taken over without its secret.
	if v, err := m.client.version(m.client.backend.life); err != nil {
		return nil, err
	} else if v == wire.V09 {
		if l, err := m.client.login(n, m.seat.clientID(m.client.UserID())); !errors.Is(err, errClientIDTaken) {
			return l, err
		}
	}
	return m.client.login(n, randomClientID())
}

// attach lets a 0.9.0 member store offsets at a primary while its membership stays where it is.
func (m *Member) attach(ctx context.Context, n *node, r *request) (*link, error) {
	route := &wire.GetOffsetRoute{Place: groupPlace(r.about, r.partition)}
	if status, err := m.home.exchange(ctx, &request{cmd: route}); err != nil || transient(status) {
		return nil, errNotSent
	} else if status != 0 {
		return nil, refusal(m.home.server, r, status)
	}
	l, err := m.client.login(n, randomClientID())
	if err != nil {
		return nil, err
	}
	route.Identity.MetadataOp = max(route.Identity.MetadataOp, m.home.session.commit.Load(), l.session.commit.Load())
	if status, err := l.exchange(ctx, &request{cmd: &wire.Attach{Identity: route.Identity}}); err != nil || status != 0 {
		m.client.backend.background(l.logOut)
		return nil, errNotSent
	}
	m.setAway(l)
	return l, nil
}

// Occupied reports whether the server has a member in this seat. It can be true only on 0.9,
// the one dialect that keeps a member whose connection is gone.
func (c *Client) Occupied(ctx context.Context, topic iggy.TopicRef, seat Seat) (bool, error) {
	if v, err := c.version(ctx); err != nil || v != wire.V09 {
		return false, err
	}
	ref := iggy.GroupRef{TopicRef: topic, Group: iggy.Number(seat.Group)}
	r := onGroup(&wire.SyncGroup{Group: ref}, ref)
	r.onBehalfOf = seat.clientID(c.UserID()) // a sync answers for the client that it names
	err := c.do(ctx, r)
	if iggy.CodeOf(err) == iggy.NotFound {
		return false, nil
	}
	return err == nil, err
}

// Vacate removes the member in a seat by logging in as it, and out.
func (c *Client) Vacate(seat Seat) error {
	l, err := onSomeNode(c.backend.cluster, func(n *node) (*link, error) { return c.login(n, seat.clientID(c.UserID())) })
	if err == nil {
		l.logOut()
	}
	return err
}
