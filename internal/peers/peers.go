// Package peers lets replicas agree on which of them serves a key, and forwards requests to that one.
package peers

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/zeebo/xxh3"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/seal"
	"iggy-gateway/internal/wait"
)

// Header carries a forwarding replica's proof that it has the secret.
const Header = "Iggy-Gateway-Hop"

const (
	purpose = "hop v1"
	// proofLife allows for clocks that disagree.
	proofLife    = 5 * time.Minute
	dialTimeout  = time.Second
	resolveEvery = 5 * time.Second
	// formerFor is how long a replica that its name no longer resolves to still gets notices. Kubernetes drops a pod before it stops.
	formerFor = 2 * time.Minute
)

// Config says who the replicas are.
type Config struct {
	// Addresses are host:port pairs, this replica's among them. A host name stands for all of its addresses.
	Addresses []string
	Sealer    *seal.Sealer
	TLS       *tls.Config
	// Timeout bounds the wait for a peer's reply to begin.
	Timeout time.Duration
	// OnYield answers a peer's AskToYield. It reports whether this replica is the process that was asked.
	OnYield func(ctx context.Context, queue, process uint64) bool
	// OnLoginChange takes what a peer has given to AnnounceLoginChange.
	OnLoginChange func(iggy.LoginChange)
	Logger        *slog.Logger
}

// Ring is the set of replicas.
type Ring struct {
	cfg      Config
	instance string
	stop     context.CancelFunc
	stopped  sync.WaitGroup
	// own is what this replica tells the others about itself.
	own atomic.Pointer[status]
	// refresh asks for the addresses to be resolved and probed now.
	refresh chan struct{}
	// closing has, by instance, a flag that is raised when that replica is about to close its listener.
	closing *lru.Cache[string, wait.Shutdown]

	mu    sync.Mutex
	peers []*peer
	// former has the replicas that the addresses no longer resolve to, and since when.
	former map[*peer]time.Time
}

type peer struct {
	address string
	entry   string // the configured address that it came from
	client  *http.Transport
	// self is learned when a request that was sent to the address arrives here.
	self    atomic.Bool
	probing atomic.Bool

	// down is set by any failure, and keeps new requests away until a probe is answered.
	down atomic.Bool
	// status is the newest that the replica has told, or nil.
	status atomic.Pointer[status]
	// goneAt is when the replica was last found down or began to leave, or nil.
	goneAt atomic.Pointer[time.Time]
	// forwarding counts the requests that are on their way to the replica, or wait for its reply.
	forwarding atomic.Int32

	mu sync.Mutex
	// responsive ends when a probe times out, and with it every request that waits for the replica.
	responsive context.Context
	giveUp     context.CancelFunc
}

// New returns a Ring that keeps resolving its addresses, and probing them, until Close.
func New(cfg Config) *Ring {
	ctx, stop := context.WithCancel(context.Background())
	r := &Ring{cfg: cfg, instance: rand.Text(), stop: stop, refresh: make(chan struct{}, 1), former: map[*peer]time.Time{}}
	r.own.Store(&status{Instance: r.instance})
	const mostInstances = 256
	r.closing, _ = lru.New[string, wait.Shutdown](mostInstances) // fails only for a size below 1
	r.resolve(ctx)
	r.stopped.Go(func() { r.keepResolving(ctx) })
	r.stopped.Go(func() { wait.Every(ctx, probeEvery, func() { r.probeAll(ctx) }) })
	return r
}

// Close stops resolving and probing, and closes idle connections.
func (r *Ring) Close() {
	r.stop()
	r.stopped.Wait()
	for _, p := range r.withFormer() {
		p.client.CloseIdleConnections()
	}
}

func (r *Ring) all() []*peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers
}

func (r *Ring) withFormer() []*peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.AppendSeq(slices.Clone(r.peers), maps.Keys(r.former))
}

func (r *Ring) keepResolving(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(resolveEvery):
			r.resolve(ctx)
		case <-r.refresh:
			r.resolve(ctx)
			r.probeAll(ctx)
		}
	}
}

func (r *Ring) refreshSoon() {
	select {
	case r.refresh <- struct{}{}:
	default:
	}
}

func (r *Ring) resolve(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, resolveEvery)
	defer cancel()
	old := r.all()
	var peers []*peer
	for _, entry := range r.cfg.Addresses {
		host, port, _ := net.SplitHostPort(entry) // checked with the flags
		ips, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			r.cfg.Logger.Warn("cannot resolve a peer", "peer", entry, "error", err)
			peers = append(peers, slices.DeleteFunc(slices.Clone(old), func(p *peer) bool { return p.entry != entry })...)
		}
		for _, ip := range ips {
			address := net.JoinHostPort(ip, port)
			if i := slices.IndexFunc(old, func(p *peer) bool { return p.address == address }); i >= 0 {
				peers = append(peers, old[i])
			} else {
				peers = append(peers, r.newPeer(entry, host, address))
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.peers = peers
	maps.DeleteFunc(r.former, func(_ *peer, since time.Time) bool { return time.Since(since) > formerFor })
	for _, p := range old {
		if !slices.Contains(peers, p) {
			r.former[p] = time.Now()
		}
	}
}

func (r *Ring) newPeer(entry, host, address string) *peer {
	client := &http.Transport{
		DialContext:           (&net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3}}).DialContext,
		TLSHandshakeTimeout:   2 * dialTimeout,
		ResponseHeaderTimeout: r.cfg.Timeout,
		MaxIdleConnsPerHost:   256,
		IdleConnTimeout:       20 * time.Second,
		DisableCompression:    true,
	}
	if r.cfg.TLS != nil {
		client.TLSClientConfig = r.cfg.TLS.Clone()
		client.TLSClientConfig.ServerName = cmp.Or(r.cfg.TLS.ServerName, host)
	}
	p := &peer{address: address, entry: entry, client: client}
	p.responsive, p.giveUp = context.WithCancel(context.Background())
	return p
}

// preferred returns the replicas that should serve a key sooner than this one, best first.
func (r *Ring) preferred(key string) []*peer {
	return slices.DeleteFunc(r.ahead(key), func(p *peer) bool { return p.down.Load() || p.status.Load().hasLeft(key) })
}

// ahead is preferred with the replicas that are down or leaving. Once this replica has left a key, all others are ahead of it.
func (r *Ring) ahead(key string) []*peer {
	ranked := slices.Clone(r.all())
	score := func(p *peer) uint64 { return xxh3.HashString(p.address + " " + key) }
	slices.SortFunc(ranked, func(a, b *peer) int { return cmp.Compare(score(b), score(a)) })
	isSelf := func(p *peer) bool { return p.self.Load() }
	if i := slices.IndexFunc(ranked, isSelf); i >= 0 && !r.HasLeft(key) {
		return ranked[:i]
	}
	return slices.DeleteFunc(ranked, isSelf)
}

// Serves reports whether this replica is known to be the one for a key.
func (r *Ring) Serves(key string) bool { return len(r.preferred(key)) == 0 }
