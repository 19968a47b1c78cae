// Package backend has the typed operations on Iggy, with a pool for each credential, retries and failover.
// Every difference in behaviour between dialects lives here or in conn, so that nothing above asks which one it is.
package backend

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"iggy-gateway/internal/backend/conn"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
	"iggy-gateway/internal/wire"
)

// Config says where the server is and how much of it the gateway may use. Only FlushSends and the callbacks may be left out.
type Config struct {
	conn.Config
	// Recheck is the longest that a credential is trusted without a new login.
	// One that nobody has used for as long loses its connections.
	Recheck time.Duration
	// PoolSize bounds one credential's pooled connections to one node.
	PoolSize       int
	MaxCredentials int
	// FlushSends has each send flushed to disk on the servers that have no durable topics.
	FlushSends bool
	// OnCommand is told of every command, with the context of the request that caused it.
	OnCommand func(context.Context, CommandEvent)
	// OnLoginChange is told when a user or a token has been changed through this gateway, before the caller is answered.
	OnLoginChange func(iggy.LoginChange)
}

// CommandEvent describes one finished command.
type CommandEvent struct {
	Name    string
	Address string
	Start   time.Time
	Err     error
}

// Backend is the gateway's view of one server or cluster.
type Backend struct {
	cfg      Config
	dialer   *conn.Dialer
	throttle *throttle
	locks    lockTable
	// purgedAt is when the last purge through this gateway ended, or nil.
	purgedAt atomic.Pointer[time.Time]
	// editingRights is held from reading a user's permissions to storing them.
	editingRights wait.Lock

	routes       *lru.Cache[partitionRef, routeHint]
	sizeHints    *lru.Cache[partitionRef, sizeHint]
	keyHistories *lru.Cache[iggy.TopicRef, keyHistory]
	knownOffsets *lru.Cache[wire.Place, knownOffset]
	holes        *lru.Cache[partitionRef, knownHoles]
	knownStart   atomic.Pointer[serverStart]

	clientsMu sync.RWMutex
	clients   map[iggy.Credential]*Client

	// changes counts the writes after which a Layout has to be read again.
	changes atomic.Uint64
}

// New returns a Backend. It connects only when it is first used.
func New(cfg Config) *Backend {
	const rememberedPartitions, rememberedOffsets = 16384, 65536
	b := &Backend{
		cfg:           cfg,
		throttle:      newThrottle(),
		editingRights: wait.NewLock(),
		routes:        newCache[partitionRef, routeHint](rememberedPartitions),
		sizeHints:     newCache[partitionRef, sizeHint](rememberedPartitions),
		keyHistories:  newCache[iggy.TopicRef, keyHistory](rememberedPartitions),
		knownOffsets:  newCache[wire.Place, knownOffset](rememberedOffsets),
		holes:         newCache[partitionRef, knownHoles](rememberedPartitions),
		clients:       map[iggy.Credential]*Client{},
	}
	b.dialer = conn.NewDialer(cfg.Config, conn.Hooks{Guard: guard, MakeRoom: b.dropIdlestClient})
	b.dialer.Background(func() {
		wait.Every(b.dialer.Life, cfg.Recheck/10, func() { contain.Logged(cfg.Logger, b.maintainClients) })
	})
	return b
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, err := lru.New[K, V](size)
	if err != nil {
		panic(err) // only for a size below 1
	}
	return cache
}

// Close logs out of every connection and waits for the Backend's goroutines.
func (b *Backend) Close() { b.dialer.Close() }

// Check pings the server, without a login, and returns its dialect.
func (b *Backend) Check(ctx context.Context) (string, error) { return b.dialer.Check(ctx) }

// Ready is Check, and also fails while the server takes no logins.
func (b *Backend) Ready(ctx context.Context) error { return b.dialer.Ready(ctx) }

// Usage is what the Backend holds at one moment.
type Usage struct{ Connections, Credentials, InFlight int }

// Usage returns the current usage.
func (b *Backend) Usage() Usage {
	connections, inFlight := b.dialer.Usage()
	return Usage{Connections: connections, Credentials: len(b.allClients()), InFlight: inFlight}
}
