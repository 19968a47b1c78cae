package backend

import (
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

func errBadCredentials() *iggy.Error {
	return iggy.Errorf(iggy.InvalidCredentials,
		"Iggy refused the credentials. Check the username and password, or that the token still exists and its user is active.")
}

var errClientIDTaken = iggy.Errorf(iggy.Conflict, "Another Iggy user holds the client id of this group member.")

// errLoginDeclined is the answer of a node that leaves logins to another.
var errLoginDeclined = iggy.Errorf(iggy.BackendUnavailable, "Iggy's leader does not take a login. Nothing was written; retry shortly.")

// login opens a connection to n that is logged in under a client id.
func (b *Backend) login(n *node, credential iggy.Credential, id wire.ClientID) (*link, error) {
	l, err := b.loginAt(n, credential, id)
	if errors.Is(err, errLoginDeclined) {
		return b.loginElsewhere(n, credential, id)
	}
	return l, err
}

// loginElsewhere logs in at whichever node takes it, and moves the session to n.
// With external authentication, only the metadata leader of a 0.10 cluster checks credentials.
func (b *Backend) loginElsewhere(n *node, credential iggy.Credential, id wire.ClientID) (*link, error) {
	ctx, cancel := context.WithTimeout(b.life, b.cfg.Timeout)
	defer cancel()
	anywhere := func(other *node) (*link, error) { return b.loginAt(other, credential, id) }
	first, err := onSomeNode(b.cluster, anywhere)
	for pause := firstPause; unreachable(err) && sleep(ctx, pause) == nil; pause = nextPause(pause) { // an election
		first, err = onSomeNode(b.cluster, anywhere)
	}
	if err != nil || first.node == n {
		return first, err
	}
	bound, err := b.bind(ctx, n, first.session)
	if err != nil {
		b.background(first.logOut)
		return nil, loginFailure(0, err)
	}
	bound.borrowed = false // the session is this link's to end now
	first.retire()
	return bound, nil
}

// loginAt waits for its turn at n, and logs in there.
func (b *Backend) loginAt(n *node, credential iggy.Credential, id wire.ClientID) (l *link, err error) {
	line := n.passwordLogins
	if credential.IsToken() {
		line = n.logins
	}
	if err := line.enter(b.life, b.cfg.Timeout); err != nil {
		return nil, err
	}
	defer func() { line.leave(!unreachable(err)) }()

	if l, err = b.connect(n); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(b.life, b.cfg.Timeout)
	defer cancel()
	l.session.client = id
	err = b.authenticate(ctx, l, credential)
	b.loginHealth.record(credential, err)
	if err != nil {
		l.retire()
		l.fail(errRetired) // a login that is still pending must not go through later
		return nil, err
	}
	l.established.Store(true)
	if err = b.survey(ctx, l); err != nil {
		l.retire()
		return nil, err
	}
	return l, nil
}

// earlyEdge matches the 0.9 pre-releases that announce its protocol but lay messages out differently.
var earlyEdge = regexp.MustCompile(`^0\.9\.0-edge\.[1-4]$`)

func (b *Backend) authenticate(ctx context.Context, l *link, credential iggy.Credential) error {
	s, greeting := l.session, b.greeting(l.server.version)
	_, _ = rand.Read(s.secret[:]) // never fails
	r := &request{header: wire.RequestHeader{Nonce: nonce()}, numbered: true}
	var welcome *wire.Welcome
	if credential.IsToken() {
		cmd := &wire.LoginWithToken{Greeting: greeting, Secret: s.secret, Token: credential.Secret}
		r.cmd, welcome = cmd, &cmd.Reply
	} else {
		cmd := &wire.Login{Greeting: greeting, Secret: s.secret, Username: credential.Username, Password: credential.Secret}
		r.cmd, welcome = cmd, &cmd.Reply
	}

	if b.cluster.size() > 1 {
		// A follower passes a login to the leader. If that has just died, it stays silent long after the election is over.
		const patience = 2 * time.Second
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	status, err := l.exchange(ctx, r)
	if transient(status) && l.server.bindsSessions() && b.cluster.size() > 1 {
		return errLoginDeclined
	}
	for pause := firstPause; transient(status) && sleep(ctx, pause) == nil; pause = nextPause(pause) {
		status, err = l.exchange(ctx, r)
	}
	if err := loginFailure(status, err); err != nil {
		return err
	}
	if earlyEdge.MatchString(welcome.ServerVersion) {
		return prober{address: l.node.address}.unsupported(welcome.ServerVersion)
	}
	s.begin(welcome, r.head.Commit)
	return nil
}

// loginFailure explains a login or a bind that did not succeed. No write of the caller's has gone out yet.
func loginFailure(status iggy.Status, err error) error {
	if evicted, ok := errors.AsType[*evictedError](err); ok {
		switch evicted.head.Eviction {
		case wire.InvalidCredentials, wire.InvalidToken, wire.UserInactive:
			return errBadCredentials()
		case wire.ClientIDTaken:
			return errClientIDTaken
		}
	}
	if known, ok := errors.AsType[*iggy.Error](err); ok {
		return known
	}
	switch status {
	case iggy.StatusNotFound, iggy.StatusCannotLoad, iggy.StatusInvalidCredentials, iggy.StatusInvalidUsername,
		iggy.StatusInvalidPassword, iggy.StatusUserInactive, iggy.StatusInvalidToken, iggy.StatusTokenExpired:
		refused := errBadCredentials()
		refused.Status = status
		return refused
	}
	switch {
	case errors.Is(err, errGarbled):
		return lostReply(err, false)
	case err != nil || status != 0:
		e := iggy.Errorf(iggy.BackendUnavailable, "Iggy could not complete a login. Nothing was written; retry shortly.").Because(err)
		e.Status = status
		return e
	}
	return nil
}

// bind opens a connection to n on a session that already exists. Only 0.10 can.
func (b *Backend) bind(ctx context.Context, n *node, s *session) (*link, error) {
	l, err := b.connect(n)
	if err != nil {
		return nil, err
	}
	l.session, l.borrowed = s, true
	status, err := l.exchange(ctx, &request{cmd: &wire.Bind{Greeting: b.greeting(wire.V010), Identity: s.identity(), Secret: s.secret}})
	if err != nil || status != 0 {
		l.retire()
		if _, evicted := errors.AsType[*evictedError](err); evicted || l.server.version < wire.V010 || status != 0 && !transient(status) {
			return nil, errSessionGone
		}
		return nil, loginFailure(status, err)
	}
	l.established.Store(true)
	return l, nil
}

var errSessionGone = errors.New("the session has ended")

// survey learns what only a logged-in client may ask: the cluster's nodes and the topic options.
func (b *Backend) survey(ctx context.Context, l *link) error {
	if !l.server.version.Numbered() {
		b.cluster.learn(iggy.Cluster{})
		return nil
	}
	roster := &wire.GetCluster{}
	if err := loginFailure(l.exchange(ctx, &request{cmd: roster})); err != nil {
		return err
	}
	b.cluster.learn(roster.Reply)
	if l.server.options.Load() != nil {
		return nil
	}
	options := &wire.DescribeOptions{}
	if err := loginFailure(l.exchange(ctx, &request{cmd: options})); err != nil {
		return err
	}
	keys := make([]string, len(options.Reply))
	for i, option := range options.Reply {
		keys[i] = option.Key
	}
	l.server.options.Store(&keys)
	return nil
}
