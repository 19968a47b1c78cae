package consume

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
)

const (
	// maxSeats bounds one user's members of one group, and so the search for those that an earlier run left behind.
	maxSeats = 128
	// sweepInterval spaces those searches.
	sweepInterval = 10 * time.Second
	// groupMemory is how long an unused group's ledgers are kept, so that a late ack can still be judged.
	groupMemory = 20 * time.Minute
)

type member struct {
	*backend.Member
	id   string // empty for a user's automatic member
	user iggy.UserKey
	seat int
	// These are guarded by group.mu.
	topic    iggy.TopicRef
	requests int
	active   time.Time
}

// use returns those of a user's members that match, marked as in use until done is called on each.
func (g *group) use(user iggy.UserKey, topic iggy.TopicRef, matches func(*member) bool) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	var found []*member
	for _, m := range g.members {
		if m.user == user && m.Client().Revoked().Err() == nil && matches(m) {
			m.requests++
			m.topic = topic
			found = append(found, m)
		}
	}
	return found
}

func (g *group) done(members ...*member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range members {
		m.requests--
		m.active = time.Now()
	}
}

func errNoMember() error {
	return iggy.Errorf(iggy.MemberNotFound,
		"The group has no such member of yours here. It has left or been idle too long; create another with POST on the group's /members.")
}

// member returns the caller's member with this id, in use. The automatic one is made if there is none.
func (g *Group) member(ctx context.Context, state *group, id string) (*member, error) {
	if found := state.use(g.seen.client.User(), g.ref.TopicRef, func(m *member) bool { return m.id == id }); len(found) > 0 {
		return found[0], nil
	}
	if id != "" {
		return nil, errNoMember()
	}
	return g.seat(ctx, state, "")
}

// seat makes a member, in use. The automatic one has seat 0 and the others the lowest free one.
func (g *Group) seat(ctx context.Context, state *group, id string) (*member, error) {
	s, user := g.service, g.seen.client.User()
	if err := state.seating.acquire(ctx); err != nil {
		return nil, err
	}
	defer state.seating.release()
	if found := state.use(user, g.ref.TopicRef, func(m *member) bool { return m.id == id }); len(found) > 0 {
		return found[0], nil
	}
	seat := 0
	if id == "" { // one that is leaving or revoked has to be out of the seat first
		s.dismiss(state, func(m *member) bool { return m.user == user && m.seat == 0 })
		for state.seated(user, 0) {
			if !pause(ctx, time.Millisecond) {
				return nil, iggy.Errorf(iggy.BackendUnavailable, "The request ended before its turn. Nothing was written.")
			}
		}
	}
	for id != "" && (seat == 0 || state.seated(user, seat)) {
		seat++
	}
	if seat >= maxSeats {
		return nil, iggy.Errorf(iggy.TooManyMembers, "You have %d members in this group, the most there can be. Delete one, or share one.", maxSeats-1)
	}
	if err := s.countMember(user); err != nil {
		return nil, err
	}
	m := &member{Member: g.seen.client.NewMember(g.seatOf(seat)), id: id, user: user, seat: seat, topic: g.ref.TopicRef, requests: 1}
	state.mu.Lock()
	defer state.mu.Unlock()
	state.members = append(state.members, m)
	return m, nil
}

func (g *Group) seatOf(number int) backend.Seat {
	return backend.Seat{Owner: g.service.cfg.SeatOwner, Topic: g.Key.Topic, Group: g.Key.ID, Number: number}
}

func (g *group) seated(user iggy.UserKey, seat int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	inSeat := func(m *member) bool { return m.user == user && m.seat == seat }
	return slices.ContainsFunc(g.members, inSeat) || slices.ContainsFunc(g.leaving, inSeat)
}

// countMember admits one more member. One user may have three quarters of them.
func (s *Service) countMember(user iggy.UserKey) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members >= s.cfg.MaxMembers || s.headcount[user] >= max(s.cfg.MaxMembers*3/4, 1) {
		return iggy.Errorf(iggy.TooManyMembers, "The gateway runs as many group members as it may. Delete one, wait for an idle one to leave, or raise --max-members.")
	}
	s.members++
	s.headcount[user]++
	return nil
}

// dismiss makes the matching members leave, and frees their leases. The returned channel closes when they are out.
func (s *Service) dismiss(g *group, matches func(*member) bool) <-chan struct{} {
	var out sync.WaitGroup
	g.mu.Lock()
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !matches(m) {
			return false
		}
		for _, p := range g.partitions {
			if p.holder == m && p.leased(time.Now()) {
				p.holder = nil
			}
		}
		g.leaving = append(g.leaving, m)
		topic := m.topic
		out.Go(func() { s.leave(g, m, topic) })
		return true
	})
	g.mu.Unlock()
	gone := make(chan struct{})
	s.tasks.Go(func() {
		out.Wait()
		close(gone)
	})
	return gone
}

func (s *Service) leave(g *group, m *member, topic iggy.TopicRef) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	contain.Logged(s.cfg.Logger, func() { m.Leave(ctx, topic) })

	s.mu.Lock()
	s.members--
	if s.headcount[m.user]--; s.headcount[m.user] == 0 {
		delete(s.headcount, m.user)
	}
	s.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaving = slices.DeleteFunc(g.leaving, func(other *member) bool { return other == m })
	g.announce()
}

// tendGroups dismisses idle and revoked members, and forgets unused groups.
func (s *Service) tendGroups(life context.Context) {
	for pause(life, min(s.cfg.MemberIdle/10, time.Second)) {
		now := time.Now()
		for _, g := range s.allGroups() {
			s.dismiss(g, func(m *member) bool {
				return m.Client().Revoked().Err() != nil || m.requests == 0 && now.After(s.expiry(g, m))
			})
			s.mu.Lock()
			g.mu.Lock()
			if len(g.members)+len(g.leaving) == 0 && now.Sub(g.used) > groupMemory {
				delete(s.groups, g.key)
			}
			g.mu.Unlock()
			s.mu.Unlock()
		}
	}
}

// expiry returns when a member leaves if nothing more happens. The caller holds g.mu.
func (s *Service) expiry(g *group, m *member) time.Time {
	last := m.active
	for _, p := range g.partitions {
		if p.holder == m && p.expires.After(last) {
			last = p.expires
		}
	}
	return last.Add(s.cfg.MemberIdle)
}

// sweep clears the caller's members that the server still has and this process does not.
// It reports whether there were any.
func (g *Group) sweep(ctx context.Context, state *group) (cleared bool) {
	c := g.seen.client
	state.mu.Lock()
	due := int(g.info.MembersCount) > len(state.members)+len(state.leaving) && time.Since(state.swept[c.UserID()]) > sweepInterval
	if due {
		state.swept[c.UserID()] = time.Now()
	}
	state.mu.Unlock()
	if !due || state.seating.acquire(ctx) != nil {
		return false
	}
	defer state.seating.release()
	for seat := range maxSeats {
		if state.seated(c.User(), seat) {
			continue
		}
		occupied, err := c.Occupied(ctx, g.ref.TopicRef, g.seatOf(seat))
		if occupied {
			err = c.Vacate(g.seatOf(seat))
			cleared = cleared || err == nil
		}
		if err != nil {
			break
		}
	}
	return cleared
}

// MemberInfo describes an explicit member.
type MemberInfo struct {
	ID         string
	Partitions []uint32
	Expires    time.Time
}

// Join makes a member with partitions of its own.
func (g *Group) Join(ctx context.Context) (MemberInfo, error) {
	if g.service.draining.Err() != nil {
		return MemberInfo{}, errDraining()
	}
	state := g.state()
	g.sweep(ctx, state)
	m, err := g.seat(ctx, state, strings.ToLower(rand.Text()))
	if err != nil {
		return MemberInfo{}, err
	}
	info, err := g.describe(ctx, state, m)
	if err != nil {
		g.service.dismiss(state, func(other *member) bool { return other == m })
	}
	return info, err
}

// Member returns an explicit member's assignment. Asking keeps it from expiring.
func (g *Group) Member(ctx context.Context, id string) (MemberInfo, error) {
	state := g.state()
	m, err := g.member(ctx, state, id)
	if err != nil {
		return MemberInfo{}, err
	}
	return g.describe(ctx, state, m)
}

func (g *Group) describe(ctx context.Context, state *group, m *member) (MemberInfo, error) {
	assigned, err := m.Assigned(ctx, g.ref.TopicRef)
	state.done(m)
	state.mu.Lock()
	defer state.mu.Unlock()
	return MemberInfo{m.id, assigned.Partitions, g.service.expiry(state, m)}, err
}

// Leave removes an explicit member, and returns once the server knows.
func (g *Group) Leave(ctx context.Context, id string) error {
	state := g.state()
	m, err := g.member(ctx, state, id)
	if err != nil {
		return err
	}
	<-g.service.dismiss(state, func(other *member) bool { return other == m })
	return nil
}
