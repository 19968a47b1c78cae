package backend

import (
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

const sdkName = "iggy-gateway"

// A session is one login. On 0.10 it can outlive its link and span several.
type session struct {
	client wire.ClientID
	number uint64
	secret wire.Secret
	user   uint32

	requests atomic.Uint64
	// commit is the newest metadata operation that the session has caused.
	commit atomic.Uint64
	// metadata admits one metadata write at a time, repeats included: the server takes a number
	// below the highest that it has committed for a write that is already applied.
	metadata lock
	// lanes do the same for partition writes on 0.10, so that a repeat is always within the
	// server's window. Partitions share them by hash.
	lanes [32]lock
}

func newSession(client wire.ClientID) *session {
	s := &session{client: client, metadata: newLock()}
	for i := range s.lanes {
		s.lanes[i] = newLock()
	}
	// Starting from the clock puts the numbers above those of any earlier session with this client id,
	// and far from those of other connections, whose replies can stray.
	s.requests.Store(uint64(time.Now().UnixNano()))
	return s
}

func (s *session) identity() wire.Identity {
	return wire.Identity{Client: s.client, Session: s.number, MetadataOp: s.commit.Load()}
}

func nonce() (n [16]byte) {
	_, _ = rand.Read(n[:]) // never fails
	return n
}

func randomClientID() wire.ClientID { return nonce() }

func (b *Backend) greeting(v wire.Version) wire.Greeting {
	return wire.Greeting{Protocol: v.Protocol(), SDK: sdkName, SDKVersion: b.cfg.GatewayVersion}
}

func errBadCredentials() *iggy.Error {
	return iggy.Errorf(iggy.InvalidCredentials,
		"Iggy refused the credentials. Check the username and password, or that the token still exists and its user is active.")
}

var errClientIDTaken = iggy.Errorf(iggy.Conflict, "Another Iggy user holds the client id of this group member.")

// login opens a connection to n and logs it in under a client id.
func (b *Backend) login(n *node, credential iggy.Credential, id wire.ClientID) (*link, error) {
	ctx, cancel := context.WithTimeout(b.life, b.cfg.Timeout)
	defer cancel()
	l, err := b.connect(n)
	if err != nil {
		return nil, err
	}
	l.session.client = id
	if err = b.authenticate(ctx, l, credential); err != nil {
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
		// The server hashes a password on the thread that serves other clients.
		if err := b.throttle.hashing.acquire(ctx); err != nil {
			return err
		}
		defer b.throttle.hashing.release()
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
	for pause := firstPause; transient(status) && sleep(ctx, pause) == nil; pause = nextPause(pause) {
		status, err = l.exchange(ctx, r)
	}
	if err := loginFailure(status, err); err != nil {
		return err
	}
	if earlyEdge.MatchString(welcome.ServerVersion) {
		return prober{address: l.node.address}.unsupported(welcome.ServerVersion)
	}
	s.number, s.user = welcome.Session, welcome.UserID
	s.commit.Store(r.head.Commit)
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
