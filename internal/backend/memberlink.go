package backend

import (
	"context"
	"errors"

	"iggy-gateway/internal/wire"
)

// This file finds the connection on which a node takes a command as a member's.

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
	// Only on 0.9 does a member come back under the same client id, and so have to keep within its session's numbers.
	if m.home.alive() && m.home.server.keepsDeadMembers() && m.home.session.nearlySpent() {
		return m.moveHome(m.home.node)
	}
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
	return m.moveHome(n)
}

// moveHome logs in anew. With the same client id, that carries a 0.9 membership over to another node or past a restart.
func (m *Member) moveHome(n *node) (*link, error) {
	l, err := m.login(n)
	if err != nil {
		return nil, err
	}
	for _, old := range m.away {
		m.client.backend.background(old.logOut)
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
