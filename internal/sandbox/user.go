package sandbox

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strconv"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

type user struct {
	iggy.User
	password string
	tokens   []token
}

type token struct {
	iggy.AccessToken
	secret string
}

// rootID is also the lowest id of a user.
func (s *Server) rootID() uint32 { return s.model.FirstPartition() }

func (s *Server) addRoot() {
	root := &user{password: "iggy", User: iggy.User{
		ID: s.rootID(), Name: "iggy", Status: iggy.Active, CreatedAt: s.now(),
		Permissions: &iggy.Permissions{Global: iggy.GlobalRights{
			ManageServers: true, ReadServers: true, ManageUsers: true, ReadUsers: true, ManageStreams: true, ReadStreams: true,
			ManageTopics: true, ReadTopics: true, PollMessages: true, SendMessages: true,
		}},
	}}
	s.users.add(root.ID, root.Name, root, 0, 0)
}

// user finds the user of a command that needs a right, unless it is about oneself and ownIsFree.
func (c *conn) user(id iggy.Identifier, right, ownIsFree bool) *user {
	u := c.users.find(id)
	refuseIf(u == nil && c.model.noTokens, iggy.StatusCannotLoad)
	refuseIf(u == nil, iggy.StatusNotFound)
	need(right || ownIsFree && u.ID == c.session.user)
	return u
}

func (c *conn) checkUsername(name string) {
	_, notNumber := strconv.ParseUint(name, 10, 32)
	fatalIf(notNumber == nil && (c.model.Version == wire.V07 || c.model.Version == wire.V08), "a login reads an all-digit username as a user id")
	fatalIf(len(name) < 3 || len(name) > 50, "a username is not 3 to 50 bytes")
	c.checkSpelling(name)
}

func checkPassword(password string) {
	fatalIf(len(password) < 3 || len(password) > 100, "a password is not 3 to 100 bytes")
}

func (c *conn) applyUser(cmd wire.Command) bool {
	r := c.rightsIn(nil, nil)
	switch m := cmd.(type) {
	case *wire.GetUsers:
		need(r.ReadUsers)
		for _, u := range c.users.all() {
			m.Reply = append(m.Reply, u.User)
		}
	case *wire.GetUser:
		defer c.emptyIfMissing()
		m.Reply = c.user(m.User, r.ReadUsers, true).User
	case *wire.CreateUser:
		c.checkUsername(m.Name)
		checkPassword(m.Password)
		need(r.ManageUsers)
		u := &user{password: m.Password, User: iggy.User{ID: c.users.free(c.rootID()), CreatedAt: c.now(), Name: m.Name, Status: m.Status, Permissions: m.Permissions}}
		if c.model.noTokens {
			u.Status = iggy.Active
		}
		c.users.add(u.ID, u.Name, u, 0, iggy.StatusUserExists)
		m.Reply = u.User
	case *wire.UpdateUser:
		u := c.user(m.User, r.ManageUsers, false)
		if m.Name != "" {
			c.checkUsername(m.Name)
			c.users.rename(u.ID, &u.Name, m.Name, iggy.StatusUserExists, false)
		}
		if m.Status != 0 {
			u.Status = m.Status
		}
	case *wire.DeleteUser:
		u := c.user(m.User, r.ManageUsers, false)
		refuseIf(u.ID == c.rootID(), iggy.StatusCannotDeleteRoot)
		c.users.remove(u.ID, u.Name)
	case *wire.SetPermissions:
		u := c.user(m.User, r.ManageUsers, false)
		refuseIf(u.ID == c.rootID(), iggy.StatusCannotChangeRoot)
		u.Permissions = m.Permissions
	case *wire.ChangePassword:
		checkPassword(m.Current)
		checkPassword(m.New)
		u := c.user(m.User, r.ManageUsers, true)
		refuseIf(u.password != m.Current, iggy.StatusInvalidCredentials)
		u.password = m.New
	default:
		return c.applyToken(cmd)
	}
	return true
}

func (c *conn) applyToken(cmd wire.Command) bool {
	named := func(name string) (*user, int) {
		fatalIf(c.model.Version <= wire.V07 && (len(name) < 3 || len(name) > 30), "a token's name is not 3 to 30 bytes")
		c.checkSpelling(name)
		u := c.user(iggy.Number(c.session.user), true, true)
		return u, slices.IndexFunc(u.tokens, func(t token) bool { return t.Name == name })
	}
	switch m := cmd.(type) {
	case *wire.GetTokens:
		for _, t := range c.user(iggy.Number(c.session.user), true, true).tokens {
			m.Reply = append(m.Reply, t.AccessToken)
		}
	case *wire.CreateToken:
		u, i := named(m.Name)
		refuseIf(i >= 0, iggy.StatusTokenExists)
		refuseIf(len(u.tokens) >= 100, iggy.StatusTooManyTokens)
		secret := make([]byte, 50)
		_, _ = rand.Read(secret) // never fails
		t := token{iggy.AccessToken{Name: m.Name}, base64.StdEncoding.EncodeToString(secret)}
		if m.Lifetime != 0 && m.Lifetime != iggy.Unlimited {
			fatalIf(c.model.Version == wire.V09 && !c.model.released, "a token expires, and cleaning it up ends all logins")
			t.ExpiresAt = c.now() + m.Lifetime
		}
		u.tokens, m.Reply = append(u.tokens, t), t.secret
	case *wire.DeleteToken:
		u, i := named(m.Name)
		refuseIf(i < 0, iggy.StatusNotFound)
		u.tokens = slices.Delete(u.tokens, i, i+1)
	default:
		return false
	}
	return true
}
