package backend

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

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

	// awaited is the newest generation of the group whose partitions the member has waited for.
	awaited atomic.Uint64
	// turn is held through that wait, and through the sequences that find and use a membership before 0.9.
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
	srv, err := m.client.server(ctx)
	if err != nil {
		return nil, err
	}
	if !srv.version.Numbered() {
		if err := m.turn.acquire(ctx); err != nil {
			return nil, err
		}
		defer m.turn.release()
		return m.assignedByListing(ctx, topic)
	}
	assigned, err := m.sync(ctx, topic)
	if err == nil && !assigned.joined {
		assigned, err = m.join(ctx, topic)
	}
	if err == nil && srv.assignsGradually() && assigned.generation != m.awaited.Load() {
		assigned, err = m.awaitShare(ctx, topic)
	}
	return assigned.partitions, notWritten(err)
}

// assignment is what a numbered server says of a member.
type assignment struct {
	joined bool
	// generation rises whenever the group's partitions are dealt anew.
	generation uint64
	partitions []uint32
}

func (m *Member) sync(ctx context.Context, topic iggy.TopicRef) (assignment, error) {
	cmd := &wire.SyncGroup{Group: m.ref(topic)}
	err := m.do(ctx, onGroup(cmd, cmd.Group))
	if iggy.CodeOf(err) == iggy.NotFound {
		return assignment{}, nil
	}
	slices.Sort(cmd.Reply)
	return assignment{true, cmd.Generation, cmd.Reply}, err
}

func (m *Member) join(ctx context.Context, topic iggy.TopicRef) (assignment, error) {
	ref := m.ref(topic)
	if err := m.do(ctx, onGroup(&wire.JoinGroup{Group: ref}, ref)); err != nil {
		return assignment{}, err
	}
	return m.sync(ctx, topic) // a follower may not have seen the join yet, and then lists nothing
}

// awaitShare waits, after a rebalance, until the member has its share of the partitions or they have stopped coming:
// another member may hold on to some until it has finished a batch.
func (m *Member) awaitShare(ctx context.Context, topic iggy.TopicRef) (assignment, error) {
	const longestStep = time.Second
	if err := m.turn.acquire(ctx); err != nil {
		return assignment{}, err
	}
	defer m.turn.release()
	group, err := m.client.Group(ctx, m.ref(topic))
	if err != nil {
		return assignment{}, err
	}
	share := int(group.PartitionsCount / max(group.MembersCount, 1))
	had, lastGain := 0, time.Now()
	for pause := firstPause; ; pause = nextPause(pause) {
		assigned, err := m.sync(ctx, topic)
		if err != nil {
			return assignment{}, err
		}
		if len(assigned.partitions) > had {
			had, lastGain = len(assigned.partitions), time.Now()
		}
		awaitedMeanwhile := assigned.joined && assigned.generation == m.awaited.Load()
		if had >= share || awaitedMeanwhile || time.Since(lastGain) > longestStep {
			m.awaited.Store(assigned.generation)
			return assigned, nil
		}
		if err := sleep(ctx, pause); err != nil {
			return assignment{}, err
		}
	}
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
	stored, err := m.progressByRotation(context.WithoutCancel(ctx), topic, p)
	if err != nil {
		return iggy.Progress{}, err
	}
	return m.client.progressAfterCrashes(ctx, groupPlace(m.ref(topic), p.ID), p, stored)
}

// Commit stores the group's offset in a partition that the member owns, or forgets it if the checkpoint has none.
func (m *Member) Commit(ctx context.Context, topic iggy.TopicRef, p *iggy.Partition, to Checkpoint) error {
	v, err := m.client.version(ctx)
	if err != nil {
		return err
	}
	place := groupPlace(m.ref(topic), p.ID)
	return m.client.storeCheckpoint(ctx, place, p, to, func() error {
		if v > wire.V00 {
			err := m.client.writeOffset(ctx, place, m, p, to.Progress)
			return m.noteLoss(ctx, recode(err, errNotOwner()))
		}
		if err := m.turn.acquire(ctx); err != nil {
			return err
		}
		defer m.turn.release()
		return m.commitByRotation(context.WithoutCancel(ctx), topic, p, to.Progress)
	})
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
