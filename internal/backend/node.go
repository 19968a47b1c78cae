package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// server is what is known of the process that answers at a node. An outage discards it.
type server struct {
	version wire.Version
	// tokens is false for the 0.0 servers that came before personal access tokens.
	tokens bool
	// options lists the topic option keys. It is read at the first login.
	options atomic.Pointer[[]string]
	// deduplicates is whether a 0.7 or 0.8 server drops messages with known ids. It is read when first needed.
	deduplicates atomic.Pointer[bool]
}

// node is one address.
type node struct {
	address string

	// server is trusted only while a connection made under it is open and none has broken:
	// a server cannot be swapped without closing them.
	server atomic.Pointer[server]
	open   atomic.Int32

	// A numbered server queues fewer than a hundred logins, logouts and disconnects, and drops those beyond.
	logins, logouts *turnstile
	// passwordLogins are fewer still, as the server hashes a password on a thread that serves other clients.
	passwordLogins *turnstile

	mu       sync.Mutex // held while connecting
	failure  error
	retryAt  time.Time
	reported string // the last state that was logged
}

func newNode(address string) *node {
	return &node{address: address, logins: newTurnstile(16), logouts: newTurnstile(16), passwordLogins: newTurnstile(2)}
}

const (
	dialTimeout = 3 * time.Second
	// leastBackoff is how long a failure to connect stands in for further attempts.
	// A failure that took longer stands for as long as it took.
	leastBackoff = 100 * time.Millisecond
)

// connect opens a connection that has not logged in, detecting the dialect first if that is in doubt.
func (b *Backend) connect(n *node) (*link, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	start := time.Now()
	if start.Before(n.retryAt) {
		return nil, n.failure
	}
	l, err := b.open(n)
	switch {
	case err == nil:
		if dialect := l.server.version.Dialect(); n.reported != dialect {
			n.reported = dialect
			b.cfg.Logger.Info("connected to Iggy", "address", n.address, "dialect", dialect)
		}
	case iggy.CodeOf(err) == iggy.BackendUnavailable || iggy.CodeOf(err) == iggy.BackendUnsupported:
		n.server.Store(nil)
		n.failure, n.retryAt = err, time.Now().Add(max(leastBackoff, time.Since(start)))
		if state := string(iggy.CodeOf(err)); n.reported != state {
			n.reported = state
			b.cfg.Logger.Warn("cannot use Iggy", "address", n.address, "error", err)
		}
	}
	return l, err
}

func (b *Backend) open(n *node) (*link, error) {
	if err := b.makeRoomForLink(); err != nil {
		return nil, err
	}
	srv := n.server.Load()
	if srv == nil || n.open.Load() == 0 {
		var err error
		if srv, err = b.detect(n.address); err != nil {
			return nil, err
		}
		b.detections.Add(1)
		n.server.Store(srv)
	}
	conn, err := b.dial(n.address)
	if err != nil {
		return nil, err
	}
	l := newLink(b, n, srv, conn)
	b.linksMu.Lock()
	defer b.linksMu.Unlock()
	if b.life.Err() != nil {
		return nil, errClosing().Because(conn.Close())
	}
	b.links[l] = struct{}{}
	n.open.Add(1)
	b.tasks.Go(l.receive)
	return l, nil
}

func errClosing() *iggy.Error {
	return iggy.Errorf(iggy.ShuttingDown, "The gateway is shutting down. Nothing was written; retry.")
}

// makeRoomForLink keeps within the bound on connections, at the cost of the credential that has been idle longest.
func (b *Backend) makeRoomForLink() error {
	b.linksMu.Lock()
	full := len(b.links) >= b.cfg.MaxConnections
	b.linksMu.Unlock()
	if !full {
		return nil
	}
	b.clientsMu.Lock()
	idle := b.takeIdlestClient()
	b.clientsMu.Unlock()
	if idle == nil {
		return iggy.Errorf(iggy.Overloaded,
			"All %d connections to Iggy are in use. Nothing was written; retry shortly, or raise --max-backend-connections.",
			b.cfg.MaxConnections)
	}
	idle.disconnect()
	return nil
}

func (b *Backend) dial(address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(b.life, min(dialTimeout, b.cfg.Timeout))
	defer cancel()
	var dialer interface {
		DialContext(ctx context.Context, network, address string) (net.Conn, error)
	} = &net.Dialer{}
	if b.cfg.TLS != nil {
		dialer = &tls.Dialer{Config: b.cfg.TLS}
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		return conn, nil
	}
	if op, ok := errors.AsType[*net.OpError](err); b.cfg.TLS != nil && (!ok || op.Op != "dial") {
		return nil, iggy.Errorf(iggy.BackendUnavailable,
			"The TLS handshake with Iggy at %s failed (%v). Check --backend-ca and --backend-server-name, and that the port speaks TLS.",
			address, err)
	}
	return nil, iggy.Errorf(iggy.BackendUnavailable,
		"Iggy cannot be reached at %s. Start it, or point --backend at its TCP port. Nothing was written; retry shortly.", address).
		Because(err)
}
