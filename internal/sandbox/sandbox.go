// Package sandbox is an in-memory server that speaks each dialect over TCP, for trying the gateway and for testing it.
//
// It imitates the real servers' faults along with their features. Where one of them would crash, hang or close
// the connection, it reports a violation. It shares the gateway's codec, so it is no evidence about the bytes.
// It never expires messages, and keeps passwords in clear.
package sandbox

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// model is the server that the sandbox imitates.
type model struct {
	wire.Version
	release string
	// noTokens is 0.0.33.
	noTokens bool
	// released is 0.9.0 and later: durability keys, deduplication and finer errors.
	released bool
}

var models = map[string]model{
	"0.0.33": {Version: wire.V00, release: "0.0.33", noTokens: true},
	"0.0":    {Version: wire.V00, release: "0.0.49"},
	"0.7":    {Version: wire.V07, release: "0.7.0"},
	"0.8":    {Version: wire.V08, release: "0.8.0"},
	"0.9":    {Version: wire.V09, release: "0.9.0-edge.5"},
	"0.9.0":  {Version: wire.V09, release: "0.9.0", released: true},
	"0.10":   {Version: wire.V010, release: "0.10.0", released: true},
}

// Models lists the servers that the sandbox can imitate.
func Models() []string { return slices.Sorted(maps.Keys(models)) }

// Config describes a sandbox. Model and Addresses are required.
type Config struct {
	Model string
	// Addresses has one entry for each node. The nodes share their data, but only one takes each write.
	Addresses   []string
	TLS         *tls.Config
	OnViolation func(string)
	// Protocol, if set, is the only one that a numbered server accepts.
	Protocol wire.Protocol
	// SessionIdle is how long a 0.10 session, or a 0.9 group member, may be silent. The default is 36 s.
	SessionIdle time.Duration
	// Deduplicate turns on the message deduplication of 0.7 and 0.8.
	Deduplicate bool
	// ExternalLogins makes a 0.10 cluster check credentials elsewhere, which only its metadata leader does.
	ExternalLogins bool
	// CounterDelay is how far a node's counters trail the primary's. The default is 500 ms.
	CounterDelay time.Duration
	// LogoutTime is how long a 0.9 server takes over each logout or disconnect. They wait in a queue that can overflow.
	LogoutTime time.Duration
}

// Server is a running sandbox.
type Server struct {
	cfg   Config
	model model
	tasks sync.WaitGroup
	stop  chan struct{}

	mu        sync.Mutex
	started   time.Time // of the node that started last
	listeners []net.Listener
	conns     map[*conn]struct{}
	sessions  map[wire.ClientID]*session
	streams   registry[stream]
	users     registry[user]
	// ghosts are deleted partitions, which a 0.9 server serves for a moment in place of their successors.
	ghosts          map[[3]uint32]*partition
	leader, primary int
	clock, commit   uint64
	connections     uint32
	appended        chan struct{} // closed by the next send
	logoutsDone     time.Time     // when the queue of logouts will be empty
	intercept       Interceptor
	commands        map[string]int
}

// Start listens, and serves until Close. The root user is iggy, with password iggy.
func Start(cfg Config) (*Server, error) {
	m, ok := models[cfg.Model]
	if !ok {
		return nil, fmt.Errorf("the sandbox cannot imitate %q; choose one of %s", cfg.Model, strings.Join(Models(), ", "))
	}
	if cfg.Protocol == 0 {
		cfg.Protocol = m.Protocol()
	}
	if cfg.SessionIdle == 0 {
		cfg.SessionIdle = 36 * time.Second
	}
	if cfg.CounterDelay == 0 {
		cfg.CounterDelay = 500 * time.Millisecond
	}
	s := &Server{
		cfg: cfg, model: m, stop: make(chan struct{}), conns: map[*conn]struct{}{},
		sessions: map[wire.ClientID]*session{}, ghosts: map[[3]uint32]*partition{}, appended: make(chan struct{}), commands: map[string]int{},
	}
	s.addRoot()
	s.cfg.Addresses = slices.Clone(cfg.Addresses)
	s.listeners = make([]net.Listener, len(cfg.Addresses))
	for node := range cfg.Addresses {
		if err := s.StartNode(node); err != nil {
			s.Close()
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = s.started.Add(-time.Minute) // since nobody uses a real server within a second of its first start
	s.tasks.Go(s.expireSessions)
	return s, nil
}

// Addresses returns each node's address.
func (s *Server) Addresses() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.cfg.Addresses)
}

// Close stops every node and waits for the sandbox's goroutines.
func (s *Server) Close() {
	close(s.stop)
	for node := range s.listeners {
		s.StopNode(node)
	}
	s.tasks.Wait()
}

// StartNode starts a node that is stopped, on the address that it had.
func (s *Server) StartNode(node int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listener, err := net.Listen("tcp", s.cfg.Addresses[node])
	if err != nil {
		return err
	}
	if s.cfg.TLS != nil {
		listener = tls.NewListener(listener, s.cfg.TLS)
	}
	s.started = time.Now()
	s.listeners[node], s.cfg.Addresses[node] = listener, listener.Addr().String()
	s.tasks.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			s.accept(listener, node, socket)
		}
	})
	return nil
}

// StopNode stops a node, which saves what it holds. Its connections end without a word, and from 0.9 on their
// sessions and memberships remain. The next node takes over what it led.
func (s *Server) StopNode(node int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopNode(node)
}

func (s *Server) stopNode(node int) {
	if s.listeners[node] == nil {
		return
	}
	_ = s.listeners[node].Close()
	s.listeners[node] = nil
	for c := range s.conns {
		if c.node == node {
			c.killed = true
			_ = c.socket.Close()
		}
	}
	for _, role := range []*int{&s.leader, &s.primary} {
		for tried := 0; s.listeners[*role] == nil && tried < len(s.listeners); tried++ {
			*role = (*role + 1) % len(s.listeners)
		}
	}
	s.reload()
}

// now returns Unix microseconds, and never the same value twice.
func (s *Server) now() uint64 {
	s.clock = max(s.clock+1, uint64(time.Now().UnixMicro()))
	return s.clock
}

// A violation is a request that a real server does not survive. The sandbox reports it and closes the connection.
type violation string

func (s *Server) report(v violation) {
	if s.cfg.OnViolation != nil {
		s.cfg.OnViolation(fmt.Sprintf("Iggy %s: %s", s.model.release, v))
	}
}

// refusal is a status, thrown by the handlers and caught in conn.apply. They change nothing before they throw.
type refusal iggy.Status

func refuse(status iggy.Status) { panic(refusal(status)) }

func refuseIf(wrong bool, status iggy.Status) {
	if wrong {
		refuse(status)
	}
}

func fatalIf(wrong bool, what string) {
	if wrong {
		panic(violation(what))
	}
}

// empty is thrown for the success with no body that stands for "not found".
type empty struct{}
