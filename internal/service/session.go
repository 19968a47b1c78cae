package service

import (
	"context"
	"time"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
)

// A Caller is a principal, and how its request came.
type Caller struct {
	auth.Principal
	// Address is the one by which failed logins are throttled.
	Address string
	// RequestID lets the request's audit line be matched with its other lines.
	RequestID string
	// Trace has the headers by which messages continue the request's trace. A message that has the first already gets none.
	Trace []iggy.Field
	// Forwarded marks a request that a peer has counted already, and chosen this replica for.
	Forwarded bool
	// EndWait, if set, ends a receive's wait early. It is for a peer that is about to stop, and has to pass the reply on first.
	EndWait context.Context
	// Unproven marks a caller whose proof is in a body that has yet to be read. It may do nothing else until Session.Proven.
	Unproven bool
	// Own marks the gateway's own work, to which neither the rate limit nor the limit on streams applies.
	Own bool
}

// A Session is one request of a principal. It is for one goroutine, and has to be closed.
type Session struct {
	service *Service
	caller  Caller
	client  *backend.Client
	holder  buffer.Holder
	// standsIn is true once no other replica will serve the request.
	standsIn bool
	// ownerKey is that of the last checkOwner.
	ownerKey string
	// connection is nil unless the request came on a Connection.
	connection *Connection
	// A Connection counts as one open stream. borrowsStream is true if this Session uses that one, instead of counting as another.
	borrowsStream bool

	// What the Session holds until it is closed.
	memory, readerMemory, strangerMemory buffer.Reservation
	streams                              int
	onClose                              []func()
}

// Open has Iggy check a caller's login, and counts the request.
func (s *Service) Open(ctx context.Context, caller Caller) (*Session, error) {
	client, err := s.logIn(ctx, &caller)
	if err != nil {
		return nil, err
	}
	session := &Session{service: s, caller: caller, client: client, holder: holderOf(client.UserID(), &caller.Principal)}
	if err := session.count(); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

func (s *Service) logIn(ctx context.Context, caller *Caller) (*backend.Client, error) {
	if caller.Identity == nil && !caller.Own {
		return s.cfg.Backend.Authenticate(ctx, caller.Login, caller.Address)
	}
	// The login is the operator's, so its failure is neither charged to the caller's address nor blamed on the caller.
	client, err := s.cfg.Backend.Authenticate(ctx, caller.Login, "the configuration")
	if code := iggy.CodeOf(err); code == iggy.InvalidCredentials || code == iggy.LoginThrottled {
		return nil, iggy.Errorf(iggy.BackendUnavailable, "Iggy refuses the account that the gateway's configuration names for this. Nothing was written.").Because(err)
	}
	return client, err
}

func (s *Session) count() error {
	if s.service.rate == nil || s.caller.Forwarded || s.caller.Unproven || s.caller.Own {
		return nil
	}
	return s.service.rate.Take(rateKey{s.UserID(), s.caller.Subject()})
}

// Proven admits a caller who was Unproven. Only now does its request count, so that forgeries use up nobody's rate.
func (s *Session) Proven() error {
	s.caller.Unproven = false
	s.strangerMemory.Shrink(0)
	return s.count()
}

// Close gives back all that the Session holds.
func (s *Session) Close() {
	s.FreeMemory()
	for _, cleanUp := range s.onClose {
		cleanUp()
	}
	if s.streams > 0 {
		s.service.streams.Close(s.streamOwner(), s.streams)
	}
	if s.borrowsStream {
		s.connection.streamLent.Store(false)
	}
	s.client.Release()
}

// UserID returns the id of the Iggy user that acts for the principal.
func (s *Session) UserID() uint32 { return s.client.UserID() }

// Expires returns when the caller's credential expires, or zero for never.
func (s *Session) Expires() time.Time { return s.caller.Expires }

// allow is the first step of every operation.
func (s *Session) allow(action auth.Action, target auth.Target) error {
	if s.caller.Unproven {
		return iggy.Errorf(iggy.Unauthenticated, "The caller has not proved who it is.")
	}
	if err := s.caller.Allows(action, target); err != nil || s.caller.Expires.IsZero() {
		return err
	}
	return s.checkExpiry()
}

func onTopic(ref iggy.TopicRef) auth.Target {
	return auth.Target{GroupRef: iggy.GroupRef{TopicRef: ref}}
}

// StillAllowed says why a Session that has been open for a while must end, if it must.
func (s *Session) StillAllowed() error {
	switch {
	case s.service.cfg.Shutdown.Begun():
		return errShuttingDown()
	case s.client.Revoked().Err() != nil:
		return context.Cause(s.client.Revoked())
	}
	return s.checkCredential()
}

func errShuttingDown() error {
	return iggy.Errorf(iggy.ShuttingDown, "The gateway is shutting down. Connect again to go on from here.")
}

// ReserveBody makes the Session's share of the memory at least size. What it has stays its own during the wait.
func (s *Session) ReserveBody(ctx context.Context, size int) error {
	if s.caller.Unproven {
		if err := s.service.strangerMemory.Grow(ctx, &s.strangerMemory, s.holder, size); err != nil {
			return err
		}
	}
	return s.service.memory.Grow(ctx, &s.memory, s.holder, size)
}

// ReserveReply is ReserveBody for what is read from Iggy.
func (s *Session) ReserveReply(ctx context.Context, size int) error {
	if size <= buffer.Unmetered {
		return nil
	}
	if err := s.service.readerMemory.Grow(ctx, &s.readerMemory, s.holder, size); err != nil {
		return err
	}
	return s.ReserveBody(ctx, size)
}

// Reserved returns the size of the Session's share.
func (s *Session) Reserved() int { return s.memory.Size() }

// ShrinkMemory gives back what the Session holds above size.
func (s *Session) ShrinkMemory(size int) {
	s.memory.Shrink(size)
	s.readerMemory.Shrink(size)
	s.strangerMemory.Shrink(size)
}

// FreeMemory gives back all that the Session holds.
func (s *Session) FreeMemory() { s.ShrinkMemory(0) }
