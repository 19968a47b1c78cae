package wire

// Greeting opens a login from 0.9 on.
type Greeting struct {
	Protocol        Protocol
	SDK, SDKVersion string
}

// Secret lets further connections join a session on 0.10.
type Secret [32]byte

// Welcome answers a login. Before 0.9 it holds only the user.
type Welcome struct {
	UserID        uint32
	Session       uint64
	Protocol      Protocol
	ServerVersion string
}

// Identity names a session to another node of a cluster.
type Identity struct {
	Client     ClientID
	Session    uint64
	MetadataOp uint64
}

func (c *coder) greeting(g *Greeting) {
	c.u32((*uint32)(&g.Protocol))
	c.name(&g.SDK)
	c.name(&g.SDKVersion)
}

// loginFrame wraps the credential of either kind of login.
func (c *coder) loginFrame(g *Greeting, secret *Secret, credential func()) {
	if c.v >= V09 {
		c.greeting(g)
	}
	if c.v >= V010 {
		c.fixed(secret[:])
	}
	credential()
	if c.v >= V09 {
		c.unusedText()
	}
}

func (c *coder) unusedText() {
	var text string
	c.text32(&text)
}

func (c *coder) welcome(w *Welcome) {
	c.u32(&w.UserID)
	if c.v >= V09 {
		c.u64(&w.Session)
		c.u32((*uint32)(&w.Protocol))
		c.text8(&w.ServerVersion)
	}
}

func (c *coder) identity(i *Identity) {
	c.fixed(i.Client[:])
	c.u64(&i.Session)
	c.u64(&i.MetadataOp)
}

// Ping does nothing, and needs no login.
type Ping struct {
	noRequest
	noReply
}

var ping = define[Ping](Spec{Name: "ping", Code: 1, Operation: opRead})

// Spec implements Command.
func (*Ping) Spec() *Spec { return ping }

// Login starts a session by password.
type Login struct {
	Greeting           Greeting
	Secret             Secret
	Username, Password string
	Reply              Welcome
}

var login = define[Login](Spec{Name: "login", Code: 38, Operation: opLogin})

// Spec implements Command.
func (*Login) Spec() *Spec { return login }

func (m *Login) request(c *coder) {
	c.loginFrame(&m.Greeting, &m.Secret, func() {
		c.name(&m.Username)
		c.text8(&m.Password)
	})
	if c.v == V07 || c.v == V08 {
		c.unusedText() // the client's version
		c.unusedText() // and its context
	}
}

func (m *Login) reply(c *coder) { c.welcome(&m.Reply) }

// LoginWithToken starts a session by personal access token.
type LoginWithToken struct {
	Greeting Greeting
	Secret   Secret
	Token    string
	Reply    Welcome
}

var loginWithToken = define[LoginWithToken](Spec{Name: "login_with_token", Code: 44, Operation: opLogin})

// Spec implements Command.
func (*LoginWithToken) Spec() *Spec { return loginWithToken }

func (m *LoginWithToken) request(c *coder) {
	c.loginFrame(&m.Greeting, &m.Secret, func() { c.name(&m.Token) })
}

func (m *LoginWithToken) reply(c *coder) { c.welcome(&m.Reply) }

// Logout ends the session.
type Logout struct {
	noRequest
	noReply
}

var logout = define[Logout](Spec{Name: "logout", Code: 39, Operation: opLogout})

// Spec implements Command.
func (*Logout) Spec() *Spec { return logout }

// Bind puts this connection on an existing session.
type Bind struct {
	Greeting Greeting
	Identity Identity
	Secret   Secret
	Reply    Welcome
}

var bind = define[Bind](Spec{Name: "bind", Code: 15, Operation: opRead, since: V010})

// Spec implements Command.
func (*Bind) Spec() *Spec { return bind }

func (m *Bind) request(c *coder) {
	c.greeting(&m.Greeting)
	c.identity(&m.Identity)
	c.fixed(m.Secret[:])
}

func (m *Bind) reply(c *coder) { c.welcome(&m.Reply) }

// Attach lets this connection store offsets for a group member that is connected to another node.
// The 0.9.0 release has it; its pre-releases do not.
type Attach struct {
	noReply
	Identity Identity
}

var attach = define[Attach](Spec{Name: "attach", Code: 14, Operation: opRead, since: V09, until: V09})

// Spec implements Command.
func (*Attach) Spec() *Spec { return attach }

func (m *Attach) request(c *coder) { c.identity(&m.Identity) }
