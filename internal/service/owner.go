package service

import (
	"context"
	"time"

	"iggy-gateway/internal/audit"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// The newest leases and idempotency keys are in one replica's memory. So each group and queue has an owner among the peers,
// and so have one sender's keys in a topic.

// Peers is what a Service needs of the set of replicas. The methods are those of peers.Ring.
type Peers interface {
	Serves(key string) bool
	Leave(keep []string)
	HasLeft(key string) bool
	InheritedAt(key string) time.Time
}

// A NotOwnerError is the cause of a wrong_replica error when a peer owns what a request is about. Nothing was done.
// A protocol can pass the request on to that peer, or report the error.
type NotOwnerError struct {
	// Key is what the peers choose the owner by.
	Key string
	// Repeatable is true if the request may go to the next replica after the owner has died over it.
	Repeatable bool
}

func (e *NotOwnerError) Error() string { return "another replica is the owner" }

// Unwrap leaves the audit line to the owner.
func (e *NotOwnerError) Unwrap() error { return audit.ErrPassedOn }

// StandIn makes the Session do such work itself from now on. It is for a protocol that could reach none of the owners.
func (s *Session) StandIn() { s.standsIn = true }

// mayBeElsewhere reports whether checkOwner has to be called. A gateway without peers need not even make the key.
func (s *Session) mayBeElsewhere() bool { return s.service.cfg.Peers != nil && !s.standsIn }

// isOwner takes the word of a peer that has forwarded the request, unless this replica is stopping and has given the key away.
func (s *Session) isOwner(key string) bool {
	if s.caller.Forwarded {
		return !s.service.cfg.Peers.HasLeft(key)
	}
	return s.service.cfg.Peers.Serves(key)
}

func (s *Session) checkOwner(key string, repeatable bool) error {
	s.ownerKey = key
	if s.isOwner(key) {
		return nil
	}
	return iggy.Errorf(iggy.WrongReplica, "Another replica serves this. Nothing was written.").Because(&NotOwnerError{key, repeatable})
}

// AwaitHandover is for an operation that has failed with shutting_down. It waits until this replica has given what the operation
// was about to its peers, and then reports true. A second try then fails with a NotOwnerError, unless no peer is left.
func (s *Session) AwaitHandover(ctx context.Context) bool {
	if !s.mayBeElsewhere() || s.ownerKey == "" || !s.service.cfg.Shutdown.Begun() {
		return false
	}
	for !s.service.cfg.Peers.HasLeft(s.ownerKey) {
		if wait.Sleep(ctx, drainPause) != nil {
			return false
		}
	}
	return true
}
