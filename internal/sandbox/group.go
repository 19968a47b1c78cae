package sandbox

import (
	"math/rand/v2"
	"slices"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// handoverTimeout is how long a partition that was polled waits for a commit before it moves anyway.
const handoverTimeout = 30 * time.Second

type group struct {
	id         uint32
	name       string
	version    wire.Version
	members    []*groupMember
	generation uint64
	// polled has, for each partition, the offset after the last one that was polled as the group.
	polled map[uint32]uint64
	moves  map[uint32]move
	// installedAt has, on 0.10, when each partition that does not serve its present owner yet will begin to.
	installedAt map[uint32]time.Time
}

type groupMember struct {
	id         uint32
	session    *session
	partitions []uint32
	// On 0.0: the partition that was polled last, or 0, and the index of the next.
	current uint32
	turn    int
}

// A move is a partition that is promised to another member.
type move struct {
	to  *groupMember
	due time.Time
}

func (g *group) key() consumerKey { return consumerKey{true, g.id} }

func (g *group) member(s *session) *groupMember {
	if i := slices.IndexFunc(g.members, func(m *groupMember) bool { return m.session == s }); i >= 0 {
		return g.members[i]
	}
	return nil
}

func (s *Server) eachGroup(visit func(*topic, *group)) {
	s.eachTopic(func(t *topic) {
		for _, g := range t.groups.byID {
			visit(t, g)
		}
	})
}

func (c *conn) groupIn(t *topic, id iggy.Identifier) *group {
	g := t.groups.find(id)
	if g == nil {
		c.missing(id, iggy.StatusGroupIDNotFound, iggy.StatusGroupNameNotFound)
	}
	g.completeMoves(t)
	return g
}

func (c *conn) groupOfPlace(t *topic, place wire.Place) *group {
	_, named := place.Consumer.ID.Name()
	refuseIf(named && c.model.Version == wire.V00, iggy.StatusGroupIDNotFound)
	refuseIf(named && c.model.released && t.groups.find(place.Consumer.ID) == nil, iggy.StatusGroupNameNotFound)
	return c.groupIn(t, place.Consumer.ID)
}

// groupTopic finds the topic of a group command. Only 0.0 wants more than reading it to create or delete a group.
func (c *conn) groupTopic(ref iggy.TopicRef, manage bool) *topic {
	t, r := c.topic(ref)
	c.needOnTopics(r, r.manageTopic || r.readTopic && (!manage || c.model.Version > wire.V00))
	return t
}

// polling returns the member that a poll or a sync is for: from 0.9 on, whichever client the header names.
func (c *conn) polling(g *group) *groupMember {
	if c.model.Numbered() {
		return g.member(c.sessions[c.header.Client])
	}
	return g.member(c.session)
}

// give makes a member the owner of a partition. On 0.10 the partitions take up their new owners later, one by one.
func (g *group) give(m *groupMember, partition uint32) {
	const first, each = 20 * time.Millisecond, 2 * time.Millisecond
	m.partitions = append(m.partitions, partition)
	if g.version >= wire.V010 {
		g.installedAt[partition] = time.Now().Add(first + each*time.Duration(len(m.partitions)))
	}
}

// finishInstalls raises the generation for each partition that has taken up its owner: the SDK heeds a sync only if that has changed.
func (g *group) finishInstalls() {
	for partition, due := range g.installedAt {
		if !time.Now().Before(due) {
			delete(g.installedAt, partition)
			g.generation++
		}
	}
}

// installed lists those of a member's partitions that know it as their owner.
func (g *group) installed(m *groupMember) []uint32 {
	g.finishInstalls()
	return slices.DeleteFunc(slices.Clone(m.partitions), func(p uint32) bool {
		_, pending := g.installedAt[p]
		return pending
	})
}

// pollable lists a member's partitions, without those that are on their way to another on a numbered server.
func (g *group) pollable(m *groupMember) []uint32 {
	return slices.DeleteFunc(g.installed(m), func(p uint32) bool {
		_, moving := g.moves[p]
		return moving && g.version.Numbered()
	})
}

// groupPoll returns the partition that a group poll reads, if it may read one.
func (c *conn) groupPoll(t *topic, place wire.Place) (*group, uint32, bool) {
	if c.model.Numbered() && t.groups.find(place.Consumer.ID) == nil {
		return nil, 0, false
	}
	g := c.groupOfPlace(t, place)
	m := c.polling(g)
	refuseIf(m == nil && !c.model.Numbered(), iggy.StatusNotMember)
	if c.model.Version > wire.V00 {
		return g, place.Partition, m != nil && slices.Contains(g.pollable(m), place.Partition)
	}
	fatalIf(len(m.partitions) == 0, "a group poll by a member that owns no partition")
	m.current, m.turn = m.partitions[m.turn%len(m.partitions)], m.turn+1
	return g, m.current, true
}

func (c *conn) applyGroup(cmd wire.Command) bool {
	switch m := cmd.(type) {
	case *wire.GetGroups:
		t := c.groupTopic(m.Topic, false)
		for _, g := range t.groups.all() {
			m.Reply = append(m.Reply, g.record(t))
		}
	case *wire.GetGroup:
		defer c.emptyIfMissing()
		t := c.groupTopic(m.Group.TopicRef, false)
		m.Reply = c.groupIn(t, m.Group.Group).record(t)
	case *wire.CreateGroup:
		t := c.groupTopic(m.Topic, true)
		free := t.groups.free(0)
		if c.model.Numbered() {
			free = t.groupsMade
		}
		g := &group{
			id: c.newID(m.ID, free, m.Name), name: m.Name, version: c.model.Version,
			polled: map[uint32]uint64{}, moves: map[uint32]move{}, installedAt: map[uint32]time.Time{},
		}
		t.groups.add(g.id, g.name, g, iggy.StatusGroupIDExists, iggy.StatusGroupNameExists)
		t.groupsMade++
		m.Reply = g.record(t)
	case *wire.DeleteGroup:
		t := c.groupTopic(m.Group.TopicRef, true)
		g := c.groupIn(t, m.Group.Group)
		t.groups.remove(g.id, g.name)
		for _, p := range t.partitions {
			if c.model.Version > wire.V00 { // where the next group with this id inherits them
				delete(p.offsets, g.key())
			}
		}
	case *wire.JoinGroup:
		t := c.groupTopic(m.Group.TopicRef, false)
		c.groupIn(t, m.Group.Group).join(t, c.session, c.id)
	case *wire.LeaveGroup:
		t := c.groupTopic(m.Group.TopicRef, false)
		left := c.groupIn(t, m.Group.Group).leave(t, c.session)
		refuseIf(!left && c.model.Version > wire.V00, iggy.StatusNotMember)
	case *wire.SyncGroup:
		defer c.emptyIfMissing()
		t, _ := c.topic(m.Group.TopicRef)
		g := c.groupIn(t, m.Group.Group)
		member := c.polling(g)
		refuseIf(member == nil, iggy.StatusNotFound)
		m.Reply = g.pollable(member)
		m.Generation = g.generation
	default:
		return false
	}
	return true
}

func (g *group) record(t *topic) iggy.Group {
	record := iggy.Group{ID: g.id, Name: g.name, PartitionsCount: uint32(len(t.partitions)), MembersCount: uint32(len(g.members))}
	for _, m := range g.members {
		record.Members = append(record.Members, iggy.GroupMember{ID: m.id, Partitions: g.installed(m)})
	}
	return record
}

func (g *group) join(t *topic, s *session, connection uint32) {
	if g.member(s) != nil {
		return
	}
	joiner := &groupMember{session: s, id: connection}
	if g.version > wire.V00 {
		for joiner.id = 0; slices.ContainsFunc(g.members, func(m *groupMember) bool { return m.id == joiner.id }); {
			joiner.id++
		}
	}
	g.members = append(g.members, joiner)
	g.generation++
	if g.version == wire.V00 || len(g.members) == 1 {
		g.deal(t)
		return
	}
	// The members above their share give up their last partitions: on 0.8 only one, however many they have.
	share, extra := len(t.partitions)/len(g.members), len(t.partitions)%len(g.members)
	for i, m := range g.members {
		kept := slices.DeleteFunc(slices.Clone(m.partitions), func(p uint32) bool { return g.moves[p].to != nil })
		for fair := share + min(max(extra-i, 0), 1); len(kept) > fair; kept = kept[:len(kept)-1] {
			g.moves[kept[len(kept)-1]] = move{joiner, time.Now().Add(handoverTimeout)}
			if !g.version.Numbered() {
				g.completeMoves(t)
				return
			}
		}
	}
	g.completeMoves(t)
}

// completeMoves hands over each promised partition whose polled messages are committed.
func (g *group) completeMoves(t *topic) {
	for id, promised := range g.moves {
		t.partitions[id].catchUp()
		if stored, ok := t.partitions[id].offsets[g.key()]; g.polled[id] > 0 && (!ok || stored+1 < g.polled[id]) && time.Now().Before(promised.due) {
			continue
		}
		for _, m := range g.members {
			m.partitions = slices.DeleteFunc(m.partitions, func(p uint32) bool { return p == id })
		}
		g.give(promised.to, id)
		delete(g.moves, id)
		g.generation++
	}
}

func (g *group) leave(t *topic, s *session) bool {
	m := g.member(s)
	if m != nil {
		g.members = slices.DeleteFunc(g.members, func(other *groupMember) bool { return other == m })
		g.deal(t)
	}
	return m != nil
}

func (t *topic) rebalance() {
	for _, g := range t.groups.byID {
		g.deal(t)
	}
}

// deal assigns every partition anew, at once.
func (g *group) deal(t *topic) {
	g.generation++
	clear(g.moves)
	if g.version == wire.V00 {
		rand.Shuffle(len(g.members), func(i, j int) { g.members[i], g.members[j] = g.members[j], g.members[i] })
	}
	before := map[*groupMember][]uint32{}
	for _, m := range g.members {
		before[m] = m.partitions
		m.partitions, m.current, m.turn = nil, 0, 0
	}
	for i := 0; i < len(t.partitions) && len(g.members) > 0; i++ {
		m, partition := g.members[i%len(g.members)], t.partitions[i].id
		if slices.Contains(before[m], partition) {
			m.partitions = append(m.partitions, partition)
		} else {
			g.give(m, partition)
		}
	}
}
