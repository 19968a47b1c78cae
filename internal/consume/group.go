package consume

import (
	"context"
	"sync"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// GroupKey identifies a group however it was spelled. Servers reuse ids, so the name counts too.
type GroupKey struct {
	Topic    iggy.TopicKey
	ID       uint32
	NameHash uint32
}

// A Group is a consumer group as one request found it.
type Group struct {
	Key     GroupKey
	service *Service
	seen    sight
	ref     iggy.GroupRef
	info    *iggy.Group
}

// FindGroup looks a group up with the caller's rights.
func (s *Service) FindGroup(ctx context.Context, c *backend.Client, ref iggy.GroupRef) (*Group, error) {
	g := &Group{service: s, ref: ref, seen: sight{client: c, ref: ref.TopicRef, asked: time.Now()}}
	var err error
	if g.seen.topic, err = c.Topic(ctx, ref.TopicRef); err != nil {
		return nil, err
	}
	g.info, err = c.Group(ctx, ref)
	// RemoveMembers, here or on another gateway, deletes the group for a moment. Its workers should not take it for gone.
	const absence = 100 * time.Millisecond
	if iggy.CodeOf(err) == iggy.GroupNotFound && c.KeepsDeadMembers(ctx) && pause(ctx, absence) {
		g.info, err = c.Group(ctx, ref)
	}
	if err != nil {
		return nil, err
	}
	g.Key = GroupKey{g.seen.topic.Key(), g.info.ID, iggy.Hash(g.info.Name)}
	return g, nil
}

// learnEnds is for the requests that depend on where every partition ends.
func (g *Group) learnEnds(ctx context.Context) error {
	topic, err := g.seen.client.WithTrueEnds(ctx, g.ref.TopicRef, g.seen.topic)
	if err == nil {
		g.seen.topic = topic
	}
	return err
}

// partition returns one partition with its true end.
func (g *Group) partition(ctx context.Context, id uint32) (*iggy.Partition, error) {
	p, ok := g.seen.topic.Partition(id)
	if !ok {
		return nil, backend.ErrNoPartition(g.ref.TopicRef, id)
	}
	return g.seen.client.WithTrueEnd(ctx, g.ref.TopicRef, p)
}

// group is what the gateway keeps of a group between requests.
type group struct {
	key GroupKey
	// seating is held while a seat is taken or cleared.
	seating lock

	mu         sync.Mutex
	members    []*member
	leaving    []*member
	partitions map[uint32]*partition
	turn       uint32 // the partition to try first
	freed      chan struct{}
	swept      map[uint32]time.Time // by user id
	used       time.Time
}

type partition struct {
	ledger // guarded by group.mu
	// busy is held across the commands of one delivery, ack or seek.
	busy lock
}

func (g *Group) state() *group {
	s := g.service
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.groups[g.Key]
	if state == nil {
		state = &group{key: g.Key, seating: newLock(), partitions: map[uint32]*partition{}, swept: map[uint32]time.Time{}}
		s.groups[g.Key] = state
	}
	state.mu.Lock()
	state.used = time.Now()
	state.mu.Unlock()
	return state
}

func (s *Service) allGroups() []*group {
	s.mu.Lock()
	defer s.mu.Unlock()
	groups := make([]*group, 0, len(s.groups))
	for _, g := range s.groups {
		groups = append(groups, g)
	}
	return groups
}

// partition returns the state of a partition. The caller holds g.mu.
func (g *group) partition(id uint32) *partition {
	p := g.partitions[id]
	if p == nil {
		p = &partition{busy: newLock()}
		g.partitions[id] = p
	}
	return p
}

// announce wakes the receivers that wait for a partition to come free. The caller holds g.mu.
func (g *group) announce() {
	if g.freed != nil {
		close(g.freed)
		g.freed = nil
	}
}

// Yield dismisses the members that this gateway still has of a group that another replica serves.
// Until they expired, they would keep partitions that no request reaches.
func (g *Group) Yield() {
	s := g.service
	s.mu.Lock()
	state := s.groups[g.Key]
	s.mu.Unlock()
	if state == nil {
		return
	}
	s.dismiss(state, func(m *member) bool { return m.requests == 0 })
	// If the group comes back, the other replica's receipts will be newer than anything that was delivered here.
	state.mu.Lock()
	defer state.mu.Unlock()
	if len(state.members) == 0 {
		for _, p := range state.partitions {
			p.ledger = ledger{}
		}
	}
}

// Delete deletes the group, and ends its members and receipts here.
func (g *Group) Delete(ctx context.Context) error {
	if err := g.seen.client.DeleteGroup(ctx, g.ref); err != nil {
		return err
	}
	g.forget()
	return nil
}

// RemoveMembers empties the group of every member, those of other gateways and of native consumers too.
func (g *Group) RemoveMembers(ctx context.Context) error {
	if err := g.seen.client.RemoveMembers(ctx, g.ref); err != nil {
		return err
	}
	g.forget()
	return nil
}

// forget ends the members and receipts of a group that the server no longer has under this key.
func (g *Group) forget() {
	state := g.state()
	<-g.service.dismiss(state, func(*member) bool { return true })
	state.mu.Lock()
	defer state.mu.Unlock()
	for _, p := range state.partitions {
		p.reset(g.service.tick(), iggy.Progress{})
	}
}

func errDraining() error {
	return iggy.Errorf(iggy.ShuttingDown, "This gateway is shutting down and hands out no more work. Retry shortly.")
}
