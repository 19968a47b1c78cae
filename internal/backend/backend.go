// Package backend talks to Iggy: connections, detection, pools per credential, retries and failover.
// Every difference in behaviour between dialects lives here, so that nothing above asks which one it is.
package backend

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// Config says where the server is and how much of it the gateway may use. Every field but
// Dialect, TLS and OnCommand is required.
type Config struct {
	// Addresses are one server, or some nodes of a cluster.
	Addresses []string
	// Dialect, if set, refuses a server that speaks any other.
	Dialect string
	TLS     *tls.Config
	// Timeout bounds the wait for one reply, and separately the time spent repeating one command.
	Timeout time.Duration
	// Recheck is the longest that a credential is trusted without a new login.
	// One that nobody has used for as long loses its connections.
	Recheck time.Duration
	// PoolSize bounds one credential's pooled connections to one node.
	PoolSize       int
	MaxConnections int
	MaxCredentials int
	// GatewayVersion is announced at login.
	GatewayVersion string
	Logger         *slog.Logger
	// OnCommand is told of every command, with the context of the request that caused it.
	OnCommand func(context.Context, CommandEvent)
}

// CommandEvent describes one finished command.
type CommandEvent struct {
	Name    string
	Address string
	Start   time.Time
	Err     error
}

// pingInterval is short enough for a 0.8 server with heartbeats on, which counts nothing but pings.
const pingInterval = 4 * time.Second

// Backend is the gateway's view of one server or cluster.
type Backend struct {
	cfg      Config
	cluster  *cluster
	throttle *throttle
	claims   claims
	births   *lru.Cache[iggy.TopicRef, birth]

	// detections counts how often a server was detected. None can restart and be used again without raising it.
	detections   atomic.Uint64
	knownOffsets *lru.Cache[wire.Place, knownOffset]
	knownStart   atomic.Pointer[serverStart]

	// life ends at Close. Work that several callers share runs under it, not under any one caller's context.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	clientsMu sync.RWMutex
	clients   map[iggy.Credential]*Client

	linksMu sync.Mutex
	links   map[*link]struct{}

	// changes counts the writes after which a Layout has to be read again.
	changes atomic.Uint64

	checking    lock
	sentinel    *link
	loginHealth loginHealth
}

// New returns a Backend. It connects only when it is first used.
func New(cfg Config) *Backend {
	b := &Backend{
		cfg:          cfg,
		cluster:      newCluster(cfg.Addresses),
		births:       newCache[iggy.TopicRef, birth](16384),
		throttle:     newThrottle(),
		clients:      map[iggy.Credential]*Client{},
		links:        map[*link]struct{}{},
		knownOffsets: newCache[wire.Place, knownOffset](65536),
		checking:     newLock(),
	}
	b.life, b.end = context.WithCancel(context.Background())
	b.tasks.Go(b.maintain)
	return b
}

// Close logs out of every connection and waits for the Backend's goroutines.
func (b *Backend) Close() {
	b.linksMu.Lock()
	b.end()
	b.linksMu.Unlock()
	var leaving sync.WaitGroup
	for _, l := range b.openLinks() {
		leaving.Go(l.logOut)
	}
	leaving.Wait()
	b.tasks.Wait()
}

// Usage is what the Backend holds at one moment.
type Usage struct{ Connections, Credentials, InFlight int }

// Usage returns the current usage.
func (b *Backend) Usage() Usage {
	links := b.openLinks()
	usage := Usage{Connections: len(links), Credentials: len(b.allClients())}
	for _, l := range links {
		usage.InFlight += l.load()
	}
	return usage
}

// Lateness returns how far one node's answers may trail another's: zero for a single server.
func (b *Backend) Lateness() time.Duration {
	if b.cluster.size() > 1 {
		return 600 * time.Millisecond
	}
	return 0
}

func (b *Backend) openLinks() []*link {
	b.linksMu.Lock()
	defer b.linksMu.Unlock()
	links := make([]*link, 0, len(b.links))
	for l := range b.links {
		links = append(links, l)
	}
	return links
}

// maintain keeps connections alive and credentials checked.
func (b *Backend) maintain() {
	pings, rounds := time.NewTicker(pingInterval), time.NewTicker(b.cfg.Recheck/10)
	defer pings.Stop()
	defer rounds.Stop()
	for {
		select {
		case <-b.life.Done():
			return
		case <-rounds.C:
			contain.Logged(b.cfg.Logger, b.tendClients)
		case <-pings.C:
			for _, l := range b.openLinks() {
				if l.established.Load() {
					b.background(func() { _ = l.ping(b.life) }) // a failed ping closes the link
				}
			}
		}
	}
}

// background runs work that outlives the caller that started it. Close waits for it.
func (b *Backend) background(work func()) {
	contained := func() { contain.Logged(b.cfg.Logger, work) }
	b.linksMu.Lock()
	defer b.linksMu.Unlock()
	if b.life.Err() == nil {
		b.tasks.Go(contained)
	} else {
		go contained() // it can open no connection now, so it ends at once
	}
}
