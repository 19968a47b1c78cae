package backend

import (
	"crypto/rand"
	"sync/atomic"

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
	return s
}

// requestsPerSession is how many request numbers lie between the first ones of two sessions.
const requestsPerSession = 1 << 28

// begin takes in the server's welcome.
//
// 0.9.0 remembers the highest request number of a client id across logins, and answers success without doing anything
// for one far below it. Members reuse their client ids, so each session must count from above the last. The server's
// session numbers only ever rise, whichever machine logs in and whatever its clock says.
func (s *session) begin(welcome *wire.Welcome, commit uint64) {
	s.number, s.user = welcome.Session, welcome.UserID
	s.commit.Store(commit)
	s.requests.Store(s.firstRequest())
}

func (s *session) firstRequest() uint64 {
	const aboveUnixNanoseconds = 1 << 62 // by which earlier releases of the gateway numbered requests
	return aboveUnixNanoseconds + s.number*requestsPerSession
}

// nearlySpent reports whether the session has to be renewed before its numbers reach those of the next.
func (s *session) nearlySpent() bool {
	return s.requests.Load()-s.firstRequest() > requestsPerSession/2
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
