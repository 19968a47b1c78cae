package wire

import (
	"slices"

	"iggy-gateway/internal/iggy"
)

// GetUser reads one user.
type GetUser struct {
	User  iggy.Identifier
	Reply iggy.User
}

var getUser = define[GetUser](Spec{Name: "get_user", Code: 31, Operation: opRead, emptyIsMissing: true})

// Spec implements Command.
func (*GetUser) Spec() *Spec { return getUser }

func (m *GetUser) request(c *coder) { c.identifier(&m.User) }

func (m *GetUser) reply(c *coder) { c.userDetails(&m.Reply) }

// GetUsers lists users.
type GetUsers struct {
	noRequest
	Reply []iggy.User
}

var getUsers = define[GetUsers](Spec{Name: "get_users", Code: 32, Operation: opRead})

// Spec implements Command.
func (*GetUsers) Spec() *Spec { return getUsers }

func (m *GetUsers) reply(c *coder) { toEnd(c, &m.Reply, (*coder).user) }

// CreateUser adds a user. 0.0 sends no Reply.
type CreateUser struct {
	Name, Password string
	Status         iggy.UserStatus
	Permissions    *iggy.Permissions
	Reply          iggy.User
}

var createUser = define[CreateUser](Spec{Name: "create_user", Code: 33, Operation: 141})

// Spec implements Command.
func (*CreateUser) Spec() *Spec { return createUser }

func (m *CreateUser) request(c *coder) {
	c.name(&m.Name)
	c.text8(&m.Password)
	c.u8((*uint8)(&m.Status))
	optional(c, &m.Permissions, (*coder).permissions)
}

func (m *CreateUser) reply(c *coder) {
	if c.v > V00 {
		c.userDetails(&m.Reply)
	}
}

// DeleteUser removes a user.
type DeleteUser struct {
	noReply
	User iggy.Identifier
}

var deleteUser = define[DeleteUser](Spec{Name: "delete_user", Code: 34, Operation: 143})

// Spec implements Command.
func (*DeleteUser) Spec() *Spec { return deleteUser }

func (m *DeleteUser) request(c *coder) { c.identifier(&m.User) }

// statusNames are the values of the status option on 0.10.
var statusNames = []string{0: "", iggy.Active: "active", iggy.Inactive: "inactive"}

// UpdateUser renames or deactivates a user. A zero Name or Status stays as it is.
type UpdateUser struct {
	noReply
	User   iggy.Identifier
	Name   string
	Status iggy.UserStatus
}

var updateUser = define[UpdateUser](Spec{Name: "update_user", Code: 35, Operation: 142})

// Spec implements Command.
func (*UpdateUser) Spec() *Spec { return updateUser }

func (m *UpdateUser) request(c *coder) {
	if c.v >= V010 {
		options := withText(iggy.OptionStatus, statusNames[m.Status], withText(iggy.OptionUsername, m.Name, nil))
		c.patch(scopeUser, func() { c.identifier(&m.User) }, &options)
		set(c, &m.Name, takeText(&options, iggy.OptionUsername))
		set(c, &m.Status, iggy.UserStatus(max(0, slices.Index(statusNames, takeText(&options, iggy.OptionStatus)))))
		return
	}
	c.identifier(&m.User)
	if c.flag(m.Name != "") {
		c.name(&m.Name)
	}
	if c.flag(m.Status != 0) {
		c.u8((*uint8)(&m.Status))
	}
}

// SetPermissions replaces a user's permissions.
type SetPermissions struct {
	noReply
	User        iggy.Identifier
	Permissions *iggy.Permissions
}

var setPermissions = define[SetPermissions](Spec{Name: "set_permissions", Code: 36, Operation: 145})

// Spec implements Command.
func (*SetPermissions) Spec() *Spec { return setPermissions }

func (m *SetPermissions) request(c *coder) {
	c.identifier(&m.User)
	optional(c, &m.Permissions, (*coder).permissions)
}

// ChangePassword sets a user's password.
type ChangePassword struct {
	noReply
	User         iggy.Identifier
	Current, New string
}

var changePassword = define[ChangePassword](Spec{Name: "change_password", Code: 37, Operation: 144})

// Spec implements Command.
func (*ChangePassword) Spec() *Spec { return changePassword }

func (m *ChangePassword) request(c *coder) {
	c.identifier(&m.User)
	c.text8(&m.Current)
	c.text8(&m.New)
}

// GetTokens lists the caller's personal access tokens.
type GetTokens struct {
	noRequest
	Reply []iggy.AccessToken
}

var getTokens = define[GetTokens](Spec{Name: "get_tokens", Code: 41, Operation: opRead})

// Spec implements Command.
func (*GetTokens) Spec() *Spec { return getTokens }

func (m *GetTokens) reply(c *coder) {
	toEnd(c, &m.Reply, func(c *coder, t *iggy.AccessToken) {
		c.text8(&t.Name)
		c.u64(&t.ExpiresAt)
	})
}

// CreateToken mints a personal access token that lasts for Lifetime microseconds.
type CreateToken struct {
	Name     string
	Lifetime uint64
	Reply    string
}

var createToken = define[CreateToken](Spec{Name: "create_token", Code: 42, Operation: 146})

// Spec implements Command.
func (*CreateToken) Spec() *Spec { return createToken }

func (m *CreateToken) request(c *coder) {
	c.name(&m.Name)
	if c.v == V00 {
		c.expirySeconds(&m.Lifetime)
	} else {
		c.u64(&m.Lifetime)
	}
}

func (m *CreateToken) reply(c *coder) { c.name(&m.Reply) }

// DeleteToken removes a personal access token.
type DeleteToken struct {
	noReply
	Name string
}

var deleteToken = define[DeleteToken](Spec{Name: "delete_token", Code: 43, Operation: 147})

// Spec implements Command.
func (*DeleteToken) Spec() *Spec { return deleteToken }

func (m *DeleteToken) request(c *coder) { c.name(&m.Name) }
