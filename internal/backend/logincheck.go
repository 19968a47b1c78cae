package backend

import (
	"cmp"
	"context"
	"reflect"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"iggy-gateway/internal/backend/conn"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
	"iggy-gateway/internal/wire"
)

// Servers keep a connection logged in after its password, token or user is gone, and let it act as the
// next user to get its id. So the gateway checks a credential in two ways: by a new login within
// Config.Recheck, and by reading the connection's own user within identityInterval, which is cheap.
// checkFor lists the commands for which that is not recent enough.
const identityInterval = time.Second

// A loginCheck keeps finding out whether its Client's credential is still good. The Client's mu guards checking.
type loginCheck struct {
	*Client
	verified atomic.Pointer[verifiedLogin]
	// invalidatedAt is when a change to the user or the token last made older logins worthless.
	invalidatedAt atomic.Int64
	// ownRights has what the user is known to be allowed in its own name, under its present permissions.
	ownRights *lru.Cache[action, struct{}]
	checking  *wait.Future[struct{}]
}

// verifiedLogin is what the last checks of a credential showed. The times are when those checks began.
type verifiedLogin struct {
	user       iggy.User
	loggedIn   time.Time
	identified time.Time
}

// errUserReplaced ends a Client whose credential now belongs to another user. A new Client can use it.
var errUserReplaced = iggy.Errorf(iggy.BackendUnavailable, "The Iggy user was replaced. Nothing was written; retry.")

// verify returns once the credential is known to be good recently enough.
func (lc *loginCheck) verify(ctx context.Context) error {
	for checked := false; ; checked = true {
		if lc.revoked.Err() != nil {
			return context.Cause(lc.revoked)
		}
		if t := lc.verified.Load(); t != nil && !lc.invalidated(t) && (checked || !lc.stale(t)) {
			return nil
		}
		if _, err := lc.check(false).Wait(ctx); err != nil {
			return err
		}
	}
}

func (lc *loginCheck) invalidated(t *verifiedLogin) bool {
	return t.loggedIn.UnixNano() <= lc.invalidatedAt.Load()
}

func (lc *loginCheck) stale(t *verifiedLogin) bool {
	now := time.Now()
	return now.Sub(t.identified) > identityInterval || now.Sub(t.loggedIn) > lc.backend.cfg.Recheck
}

// check starts checking the credential, unless that is under way. It logs in again only if that is due, or early is set.
func (lc *loginCheck) check(early bool) *wait.Future[struct{}] {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	if lc.checking == nil {
		f := wait.NewFuture[struct{}]()
		lc.checking = f
		lc.backend.dialer.Background(func() {
			err := contain.Do(func() error { return lc.renew(early) })
			if err != nil && lc.verified.Load() == nil {
				lc.end(err)
			}
			lc.mu.Lock()
			lc.checking = nil
			lc.mu.Unlock()
			f.Resolve(struct{}{}, err)
		})
	}
	return lc.checking
}

func (lc *loginCheck) renew(early bool) error {
	ctx, start, old := lc.backend.dialer.Life, time.Now(), lc.verified.Load()
	if old != nil && !early && !lc.invalidated(old) && start.Sub(old.loggedIn) <= lc.backend.cfg.Recheck {
		l, err := lc.anyLink(ctx)
		if err != nil {
			return err
		}
		user, err := ownUser(ctx, l)
		if err == nil && sameUser(&user, &old.user) && user.Status == old.user.Status {
			lc.setVerified(&verifiedLogin{user, old.loggedIn, start})
			return nil
		}
	}

	l, err := lc.backend.dialer.Cluster.OnSomeNode(func(n *conn.Node) (*conn.Link, error) { return lc.login(n, conn.RandomClientID()) })
	if err != nil {
		return err
	}
	user, err := ownUser(ctx, l)
	if err != nil {
		lc.backend.dialer.Background(l.LogOut)
		return err
	}
	lc.setVerified(&verifiedLogin{user, start, start})
	if old == nil {
		lc.adopt(l)
		lc.backend.invalidateLogins(func(other *Client, theirs *iggy.User) bool {
			return other != lc.Client && theirs.ID == user.ID && !sameUser(theirs, &user)
		})
		return nil
	}
	lc.mu.Lock()
	connected := len(lc.pool(l.Node).links) > 0
	lc.mu.Unlock()
	if connected {
		lc.backend.dialer.Background(l.LogOut)
	} else {
		lc.adopt(l)
	}
	return nil
}

func sameUser(a, b *iggy.User) bool { return a.Name == b.Name && a.CreatedAt == b.CreatedAt }

func (lc *loginCheck) setVerified(t *verifiedLogin) {
	old := lc.verified.Swap(t)
	if old != nil && !reflect.DeepEqual(old.user, t.user) {
		lc.ownRights.Purge()
	}
}

// ownUser reads the user that a link acts as, which needs no right.
func ownUser(ctx context.Context, l *conn.Link) (iggy.User, error) {
	cmd := &wire.GetUser{User: iggy.Number(l.Session.User)}
	status, err := l.Ask(ctx, cmd)
	if status != 0 { // only a login can tell whether the credential is bad, and the caller goes on to one
		status = iggy.StatusNotAccepted
	}
	if err := conn.LoginFailure(status, err); err != nil {
		return iggy.User{}, err
	}
	// 0.0.50 to 0.1.5 pass detection as 0.0, and give themselves away by the byte order of this field.
	if year := time.UnixMicro(int64(cmd.Reply.CreatedAt)).Year(); l.Server.Has(conn.ResemblesUnsupported) && (year < 2023 || year > 2100) {
		return iggy.User{}, conn.ErrUnsupportedRelease(l.Node, "0.0.50 to 0.1.5")
	}
	tidyGrantOrder(cmd.Reply.Permissions)
	return cmd.Reply, nil
}

// invalidateLogins makes the matching Clients log in again before their next command.
func (b *Backend) invalidateLogins(matches func(*Client, *iggy.User) bool) {
	for _, c := range b.allClients() {
		if t := c.loginCheck.verified.Load(); t != nil && matches(c, &t.user) {
			c.loginCheck.invalidatedAt.Store(time.Now().UnixNano())
			b.dialer.Background(func() { _ = c.loginCheck.verify(b.dialer.Life) }) // a refusal ends its open streams
		}
	}
}

// RecheckLogins is invalidateLogins for a change made through this gateway or a peer, which a first login in flight may have missed too.
func (b *Backend) RecheckLogins(change iggy.LoginChange) {
	for _, c := range b.allClients() {
		if c.loginCheck.verified.Load() == nil {
			c.loginCheck.invalidatedAt.Store(time.Now().UnixNano())
		}
	}
	b.invalidateLogins(func(c *Client, user *iggy.User) bool { return change.Affects(user, c.credential) })
}

// afterLoginChange follows a change that was made through this gateway.
func (b *Backend) afterLoginChange(change iggy.LoginChange) {
	b.RecheckLogins(change)
	if b.cfg.OnLoginChange != nil {
		b.cfg.OnLoginChange(change)
	}
}

// Between two routine checks, a connection whose user was deleted elsewhere can already act as the next user with its id.
// So a routine check is enough only for what the user has done before in its own name: a revocation then takes effect
// a moment late, but gains nobody a right. Every other command waits for a check of its own.

// action is a kind of command on one stream or topic.
type action struct {
	command *wire.Spec
	topic   iggy.TopicRef
}

// checkKind is a check of the credential that is made for one command.
type checkKind uint8

const (
	// checkFirstUse is checkIdentity the first time that the user takes an action.
	checkFirstUse checkKind = iota
	// checkIdentity sees that the connection's user is still the same one, and active.
	checkIdentity
	// checkLogin also sees that the password or token still works.
	checkLogin
)

func checkFor(r *request) checkKind {
	switch r.Cmd.(type) {
	case *wire.CreateToken, *wire.DeleteToken, *wire.CreateUser, *wire.UpdateUser, *wire.DeleteUser, *wire.SetPermissions, *wire.ChangePassword:
		return checkLogin // or a revoked credential could give itself another
	case *wire.GetUser, *wire.GetTokens:
		return checkIdentity // they work for everybody, and answer for whoever has the id
	}
	if r.Cmd.Spec().Class() == wire.MetadataWrite && r.member == nil {
		return checkIdentity
	}
	return checkFirstUse
}

// asOwnUser runs a request with the check that it needs: before a write, and after a read, whose result can be withheld.
func (lc *loginCheck) asOwnUser(ctx context.Context, r *request, run func() error) error {
	kind, taken := checkFor(r), action{r.Cmd.Spec(), r.about.TopicRef}
	if kind == checkFirstUse && lc.ownRights.Contains(taken) {
		return run()
	}
	write := r.Cmd.Spec().Class() != wire.Read
	if write {
		if err := lc.confirm(ctx, kind); err != nil {
			return NotWritten(err)
		}
	}
	err := run()
	// What is missing may be the connection's own user.
	if !write && (err == nil || kind == checkIdentity && iggy.CodeOf(err) == iggy.NotFound) {
		err = cmp.Or(lc.confirm(ctx, kind), err)
	}
	if err != nil {
		return err
	}
	lc.ownRights.Add(taken, struct{}{})
	return nil
}

// ConfirmUser fails unless the credential's user exists and is active now.
func (c *Client) ConfirmUser(ctx context.Context) error {
	return c.loginCheck.confirm(ctx, checkIdentity)
}

// confirm returns once a check that began after the call has passed. Concurrent callers share one.
func (lc *loginCheck) confirm(ctx context.Context, kind checkKind) error {
	asked := time.Now()
	for {
		if lc.revoked.Err() != nil {
			return context.Cause(lc.revoked)
		}
		t := lc.verified.Load()
		checkedAt := t.identified
		if kind == checkLogin {
			checkedAt = t.loggedIn
		}
		if !checkedAt.Before(asked) {
			return nil
		}
		if _, err := lc.check(kind == checkLogin).Wait(ctx); err != nil {
			return err
		}
	}
}
