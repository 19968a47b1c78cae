package sandbox

import (
	"maps"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// A Fault is what an Interceptor does to one request. The zero value does nothing.
type Fault struct {
	// Status answers the request in place of the server.
	Status iggy.Status
	// HangUp closes the connection instead of answering.
	HangUp bool
	// Apply carries the request out first.
	Apply bool
	// Hold, if set, keeps the request waiting until it is closed.
	Hold <-chan struct{}
	// Stray first sends the reply to a request that this connection never made, as a new 0.9 primary can.
	Stray bool
}

// An Interceptor sees each request before the server does. It is called from many goroutines.
type Interceptor func(wire.Command) Fault

// Intercept sets the Interceptor, or removes it if it is nil.
func (s *Server) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// DropConnections closes every connection, as a broken network would. The server notices.
func (s *Server) DropConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		_ = c.socket.Close()
	}
}

// Elect makes one node the metadata leader and one the primary of every partition.
func (s *Server) Elect(leader, primary int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader, s.primary = leader, primary
}

// Census is what the server holds and has done.
type Census struct {
	Connections, Sessions, Members, BlockedPolls int
	// Commands counts requests by wire.Spec.Name.
	Commands map[string]int
}

// Census returns the present state.
func (s *Server) Census() Census {
	s.mu.Lock()
	defer s.mu.Unlock()
	census := Census{Connections: len(s.conns), Sessions: len(s.sessions), Commands: maps.Clone(s.commands)}
	s.eachGroup(func(_ *topic, g *group) { census.Members += len(g.members) })
	for c := range s.conns {
		census.BlockedPolls += len(c.blocked)
	}
	return census
}
