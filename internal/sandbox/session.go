package sandbox

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// A session is a login, and what a group member is. It keeps its user's id, not the user: whoever gets that id next inherits it.
type session struct {
	client   wire.ClientID
	user     uint32
	number   uint64
	secret   wire.Secret
	owner    *conn
	heard    time.Time
	ended    bool
	metadata window
}

// window remembers the replies to a client's latest writes.
type window struct {
	highest uint64
	replies map[uint64][]byte
}

const windowSize = 128

func (w *window) record(request uint64, reply []byte) {
	if w.replies == nil {
		w.replies = map[uint64][]byte{}
	}
	w.highest, w.replies[request] = max(w.highest, request), reply
	maps.DeleteFunc(w.replies, func(old uint64, _ []byte) bool { return old+windowSize <= w.highest })
}

// admit applies the rules that come before any command: login, headers, leadership and repeats.
func (c *conn) admit(cmd wire.Command) {
	h, class, numbered := &c.header, cmd.Spec().Class(), c.model.Numbered()
	fatalIf(numbered && h.Client == wire.ClientID{}, "a request has no client id, and gets no reply")
	fatalIf(c.model.Version == wire.V09 && h.Nonce != [16]byte{}, "a request's checksum is wrong")
	fatalIf(c.model.Version >= wire.V010 && (h.Nonce == [16]byte{}) == (class == wire.MetadataWrite), "only logins, logouts and metadata writes carry an identifier")
	// A later login with the same client id takes a 0.9 session over.
	fenced := c.session != nil && c.model.Version == wire.V09 && c.session.owner != c
	if c.session != nil && c.session.ended {
		c.session = nil
	}
	if c.session != nil {
		c.session.heard = time.Now()
	}
	switch cmd.(type) {
	case *wire.Ping, *wire.Bind:
		return
	case *wire.Login, *wire.LoginWithToken:
		fatalIf(numbered && (h.Session != 0 || h.Request != 0), "a login has a session or a request number, and gets no reply")
		fatalIf(c.session != nil, "a second login keeps the first user's rights on 0.9")
		refuseIf(c.cfg.ExternalLogins && c.node != c.leader, iggy.StatusNotAccepted)
		return
	}
	if !numbered || class == wire.Read {
		refuseIf(c.session == nil, iggy.StatusUnauthenticated)
		return
	}
	fatalIf(h.Session == 0 || h.Request == 0, "a write has no session or request number, and gets no reply")
	switch {
	case c.session == nil:
		panic(wire.NoSession)
	case fenced:
		panic(wire.SessionTooLow)
	}
	fatalIf(h.Client != c.session.client || h.Session != c.session.number, "a write names another session")
	if _, logout := cmd.(*wire.Logout); class == wire.MetadataWrite && !logout {
		c.mustLead(c.leader)
		if reply, ok := c.session.metadata.replies[h.Request]; ok {
			panic(cached(reply))
		}
		refuseIf(h.Request <= c.session.metadata.highest, iggy.StatusAlreadyApplied)
	}
}

func (c *conn) mustLead(node int) {
	refuseIf(c.node != node && c.model.Version >= wire.V010, iggy.StatusNotPrimary)
	refuseIf(c.node != node, iggy.StatusNotAccepted)
}

func (c *conn) applySession(cmd wire.Command) bool {
	switch m := cmd.(type) {
	case *wire.Ping:
	case *wire.Login:
		if c.model.Version <= wire.V07 {
			fatalIf(len(m.Username) < 3 || len(m.Username) > 50 || len(m.Password) < 3 || len(m.Password) > 100, "a login's name or password has a wrong length")
			c.checkSpelling(strings.ToLower(strings.ReplaceAll(m.Username, " ", ".")))
		}
		name, _ := iggy.Name(m.Username) // the codec has checked it
		u := c.users.find(name)
		if u == nil || u.password != m.Password {
			c.turnAway(wire.InvalidCredentials, iggy.StatusInvalidCredentials)
		}
		m.Reply = c.startSession(u, m.Secret)
	case *wire.LoginWithToken:
		if !c.model.Numbered() {
			fatalIf(len(m.Token) < 3 || len(m.Token) > 100 || strings.ContainsFunc(m.Token, func(r rune) bool { return r > unicode.MaxASCII }), "a token is not 3 to 100 ASCII characters")
		}
		m.Reply = c.startSession(c.ownerOfToken(m.Token), m.Secret)
	case *wire.Bind:
		s := c.sessions[m.Identity.Client]
		if s == nil || s.secret != m.Secret || m.Identity.Session != 0 && m.Identity.Session != s.number {
			refuse(iggy.StatusUnauthenticated)
		}
		c.session, m.Reply = s, c.welcome(s)
	case *wire.Attach:
		s := c.sessions[m.Identity.Client]
		refuseIf(s == nil || s.number != m.Identity.Session || s.user != c.session.user, iggy.StatusUnauthenticated)
		c.attached = s
	case *wire.Logout:
		c.endSession(c.session)
	default:
		return false
	}
	return true
}

func (c *conn) turnAway(eviction wire.Eviction, status iggy.Status) {
	if c.model.Numbered() {
		panic(eviction)
	}
	refuse(status)
}

func (c *conn) ownerOfToken(secret string) *user {
	for _, u := range c.users.all() {
		for _, t := range u.tokens {
			if t.secret == secret && (t.ExpiresAt == 0 || t.ExpiresAt > c.now()) {
				return u
			} else if t.secret == secret {
				c.turnAway(wire.InvalidToken, iggy.StatusTokenExpired)
			}
		}
	}
	c.turnAway(wire.InvalidToken, iggy.StatusNotFound)
	return nil
}

func (c *conn) startSession(u *user, secret wire.Secret) wire.Welcome {
	if u.Status != iggy.Active {
		c.turnAway(wire.InvalidCredentials, iggy.StatusUserInactive)
	}
	s := c.sessions[c.header.Client]
	switch {
	case s == nil || !c.model.Numbered():
		s = &session{client: c.header.Client, user: u.ID, secret: secret}
	case s.user != u.ID || s.secret != secret:
		panic(wire.ClientIDTaken)
	}
	if s.number == 0 || c.model.Version == wire.V09 {
		s.number = c.commit + 1
	}
	if c.model.Numbered() {
		c.sessions[s.client] = s
	}
	s.owner, s.heard, c.session = c, time.Now(), s
	return c.welcome(s)
}

func (c *conn) welcome(s *session) wire.Welcome {
	return wire.Welcome{UserID: s.user, Session: s.number, Protocol: c.cfg.Protocol, ServerVersion: c.model.release}
}

// endSession is a logout or a disconnect. On 0.9, that of a connection whose session was taken over ends nothing.
func (c *conn) endSession(s *session) {
	if c.model.Version != wire.V09 || s.owner == c {
		c.dissolve(s)
	}
}

// queueLogout finds a logout or a disconnect a place in the server's queue, and returns how long it will take.
// It reports false if the queue is full.
func (s *Server) queueLogout() (time.Duration, bool) {
	const capacity = 96
	backlog := max(time.Until(s.logoutsDone), 0)
	if backlog > capacity*s.cfg.LogoutTime {
		return 0, false
	}
	s.logoutsDone = time.Now().Add(backlog + s.cfg.LogoutTime)
	return backlog + s.cfg.LogoutTime, true
}

// awaitLogout holds a logout for as long as the queue takes, or refuses it.
func (c *conn) awaitLogout() Fault {
	c.mu.Lock()
	wait, queued := c.queueLogout()
	c.mu.Unlock()
	if !queued {
		return Fault{Status: iggy.StatusNotAccepted}
	}
	time.Sleep(wait)
	return Fault{}
}

func (s *Server) dissolve(ended *session) {
	ended.ended = true
	if s.sessions[ended.client] == ended {
		delete(s.sessions, ended.client)
	}
	s.eachGroup(func(t *topic, g *group) { g.leave(t, ended) })
}

// expireSessions ends the silent ones: on 0.10 all, and on 0.9 group members that are still connected.
func (s *Server) expireSessions() {
	tick := time.NewTicker(s.cfg.SessionIdle / 10)
	defer tick.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-tick.C:
		}
		s.mu.Lock()
		for _, silent := range s.sessions {
			if time.Since(silent.heard) < s.cfg.SessionIdle {
				continue
			}
			var member bool
			s.eachGroup(func(_ *topic, g *group) {
				member = member || slices.ContainsFunc(g.members, func(m *groupMember) bool { return m.session == silent })
			})
			if _, connected := s.conns[silent.owner]; s.model.Version >= wire.V010 {
				s.dissolve(silent)
			} else if member && connected {
				s.dissolve(silent)
				s.tasks.Go(func() { silent.owner.write(wire.AppendEviction(nil, wire.StaleClient, 0)) })
			}
		}
		s.mu.Unlock()
	}
}
