package service

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
)

// A Connection is a caller who logs in once, and then makes many requests. Each of those opens a Session of its own.
// It counts as one stream. It is safe for concurrent use, and has to be closed.
type Connection struct {
	// first is the Session that the Connection was made from, which outlives it.
	first *Session
	began time.Time
	ended context.Context
	end   context.CancelCauseFunc

	// renewing is held while the login is replaced or closed.
	renewing sync.Mutex
	login    atomic.Pointer[connectionLogin]
	// streamLent is true while a Session uses the stream that the Connection counts as.
	streamLent atomic.Bool
	// wasOwner is true once this replica has itself found that it owns what the Connection is about.
	wasOwner atomic.Bool
}

// A connectionLogin is the credential that a Connection has until it is renewed.
type connectionLogin struct {
	*Session
	// lifetime ends when the credential is renewed, or the Connection ends.
	lifetime context.Context
	// release stops watching the credential, and lets go of it.
	release func()
}

// Connect makes a Connection of a Session. If that has found a queue, the Connection ends when the queue moves to a peer.
func (s *Session) Connect(ctx context.Context) (*Connection, error) {
	if err := s.StillAllowed(); err != nil {
		return nil, err
	}
	if err := s.StayOpen(); err != nil {
		return nil, err
	}
	c := &Connection{first: s, began: time.Now()}
	c.ended, c.end = context.WithCancelCause(ctx)
	c.adopt(&Session{service: s.service, caller: s.caller, client: s.client.Hold(), holder: s.holder})
	return c, nil
}

// adopt makes a Session the login, and has the Connection end as soon as that stops being allowed.
func (c *Connection) adopt(session *Session) {
	lifetime, endLifetime := context.WithCancel(c.ended)
	check := func() { _ = c.Check() } // which ends the Connection
	var stops []func() bool
	for _, event := range []context.Context{session.service.cfg.Shutdown, session.client.Revoked(), session.caller.EndWait} {
		if event != nil {
			stops = append(stops, context.AfterFunc(event, check))
		}
	}
	if expires := session.caller.Expires; !expires.IsZero() {
		const clockSlack = 5 * time.Millisecond // timers do not follow the wall clock exactly
		stops = append(stops, time.AfterFunc(time.Until(expires)+clockSlack, check).Stop)
	}
	former := c.login.Swap(&connectionLogin{Session: session, lifetime: lifetime, release: func() {
		for _, stop := range stops {
			stop()
		}
		endLifetime()
		session.Close()
	}})
	if former != nil {
		former.release()
	}
	check() // in case an event came before the swap
}

// Check says why the Connection has to end, if it has to, and then ends it. An idle one has to be checked now and then,
// since nothing announces that a caller's grants have changed or that a queue has moved.
func (c *Connection) Check() error {
	err := c.refusal()
	if err != nil {
		c.end(err)
	}
	return err
}

func (c *Connection) refusal() error {
	login := c.login.Load()
	if login == nil { // adopt checks again
		return nil
	}
	if err := login.StillAllowed(); err != nil {
		return err
	}
	if passedOnBy := login.caller.EndWait; passedOnBy != nil && passedOnBy.Err() != nil {
		return errShuttingDown()
	}
	if !c.isOwner() {
		return ErrQueueMoved
	}
	return nil
}

// ErrQueueMoved ends a Connection whose queue a peer has taken over.
var ErrQueueMoved = iggy.Errorf(iggy.ShuttingDown, "The queue has moved to another replica. Connect again; your leases stand.")

func (c *Connection) isOwner() bool {
	key, peers := c.first.ownerKey, c.first.service.cfg.Peers
	switch {
	case key == "":
		return true
	case peers.Serves(key):
		c.wasOwner.Store(true)
		return true
	default:
		return c.takesPeersWord() && !peers.HasLeft(key)
	}
}

// takesPeersWord allows for a peer that has found the owner down sooner than this replica has. A request is served on that
// word alone. A Connection lasts, so it has to end when the owner is back.
func (c *Connection) takesPeersWord() bool {
	const timeToAgree = 5 * time.Second
	return c.first.caller.Forwarded && !c.wasOwner.Load() && time.Since(c.began) < timeToAgree
}

// Ended returns a context that ends with the Connection. Its cause is the reason.
func (c *Connection) Ended() context.Context { return c.ended }

// End ends the Connection, and with it every wait. Requests that have arrived can still open their Sessions.
func (c *Connection) End(reason error) { c.end(reason) }

// Close lets go of the credential.
func (c *Connection) Close() {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	c.end(context.Canceled)
	c.login.Load().release()
}

// Renew replaces the credential with another for the same user and scope. After a failure the former one stays.
func (c *Connection) Renew(ctx context.Context, principal auth.Principal) error {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	if c.ended.Err() != nil {
		return iggy.Errorf(iggy.ShuttingDown, "The socket is ending. Connect again with this token.")
	}
	former := c.login.Load()
	caller := former.caller
	caller.Principal = principal
	session, err := c.open(ctx, caller)
	if err != nil {
		return err
	}
	if session.UserID() != former.UserID() || !principal.HasSameScope(&former.caller.Principal) {
		session.Close()
		return iggy.Errorf(iggy.OutOfScope, "The token is for another user or scope than the one that it was to renew. Open a new socket for it.")
	}
	c.adopt(session)
	return nil
}

// Lifetime returns a context that ends with the Connection, or when its credential is renewed.
// A Session keeps the credential that it was opened with, so work that lasts has to open a new one then.
func (c *Connection) Lifetime() context.Context { return c.login.Load().lifetime }

// Count counts one request towards the rate limit. A peer that passes a Connection on does not see its requests, so they count here.
func (c *Connection) Count() error {
	if c.first.service.rate == nil {
		return nil
	}
	return c.first.service.rate.Take(rateKey{c.first.UserID(), c.first.caller.Subject()})
}

// Open returns a Session for one or more requests that have been counted.
func (c *Connection) Open(ctx context.Context) (*Session, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	caller := c.login.Load().caller
	caller.Forwarded, caller.EndWait = c.takesPeersWord(), c.ended
	caller.Trace = nil // the Connection's trace is not that of each message
	return c.open(ctx, caller)
}

func (c *Connection) open(ctx context.Context, caller Caller) (*Session, error) {
	client, err := c.first.service.logIn(ctx, &caller)
	if err != nil {
		return nil, err
	}
	return &Session{service: c.first.service, caller: caller, client: client, holder: c.first.holder, connection: c}, nil
}

// Reserve is Session.ReserveBody for a request that has no Session yet.
func (c *Connection) Reserve(ctx context.Context, memory *buffer.Reservation, size int) error {
	return c.first.service.memory.Grow(ctx, memory, c.first.holder, size)
}

// TryReserve is Reserve without a wait. It counts small sizes too, since one Connection can have many requests.
func (c *Connection) TryReserve(memory *buffer.Reservation, size int) bool {
	return c.first.service.memory.TryGrow(memory, c.first.holder, size)
}
