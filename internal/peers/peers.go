// Package peers lets replicas agree on which of them serves a key, and forwards requests to that one.
package peers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/seal"
)

// Header carries a forwarding replica's proof that it has the secret.
const Header = "Iggy-Gateway-Hop"

const (
	purpose = "hop v1"
	// proofLife allows for clocks that disagree.
	proofLife    = 5 * time.Minute
	dialTimeout  = time.Second
	downFor      = 2 * time.Second
	resolveEvery = 5 * time.Second
)

// Config says who the replicas are.
type Config struct {
	// Addresses are host:port pairs, this replica's among them. A host name stands for all of its addresses.
	Addresses []string
	Sealer    *seal.Sealer
	TLS       *tls.Config
	// Timeout bounds the wait for a peer's reply to begin.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Ring is the set of replicas.
type Ring struct {
	cfg      Config
	instance string
	stop     context.CancelFunc
	stopped  sync.WaitGroup

	mu    sync.Mutex
	peers []*peer
}

type peer struct {
	address string
	entry   string // the configured address that it came from
	client  *http.Transport
	// self is learned when a request that was sent to the address arrives here.
	self      atomic.Bool
	downUntil atomic.Int64
}

// New returns a Ring that keeps resolving its addresses until Close.
func New(cfg Config) *Ring {
	ctx, stop := context.WithCancel(context.Background())
	r := &Ring{cfg: cfg, instance: rand.Text(), stop: stop}
	r.resolve(ctx)
	r.stopped.Go(func() {
		for tick := time.Tick(resolveEvery); ; r.resolve(ctx) {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	})
	return r
}

// Close stops resolving and closes idle connections.
func (r *Ring) Close() {
	r.stop()
	r.stopped.Wait()
	for _, p := range r.all() {
		p.client.CloseIdleConnections()
	}
}

func (r *Ring) all() []*peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers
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
	return &peer{address: address, entry: entry, client: client}
}

// Forwarded reports whether a replica sent the request, which must then be served here.
func (r *Ring) Forwarded(request *http.Request) (bool, error) {
	header := request.Header.Get(Header)
	if header == "" {
		return false, nil
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(header) // what cannot be decoded does not open
	proof, _ := r.cfg.Sealer.Open(purpose, sealed)
	if parts := strings.Fields(string(proof)); len(parts) == 3 {
		if sent, err := strconv.ParseInt(parts[2], 10, 64); err == nil && time.Since(time.Unix(sent, 0)).Abs() < proofLife {
			for _, p := range r.all() {
				if parts[0] == r.instance && p.address == parts[1] {
					p.self.Store(true)
				}
			}
			return true, nil
		}
	}
	return false, iggy.Errorf(iggy.UnknownPeer, "The %s header is not from a replica with this --secret. Give all replicas the same secrets and clock.", Header)
}

// ahead returns the replicas that are up and come before this one for a key, best first.
func (r *Ring) ahead(key string) []*peer {
	ranked := slices.Clone(r.all())
	score := func(p *peer) uint64 { return xxh3.HashString(p.address + " " + key) }
	slices.SortFunc(ranked, func(a, b *peer) int { return cmp.Compare(score(b), score(a)) })
	if i := slices.IndexFunc(ranked, func(p *peer) bool { return p.self.Load() }); i >= 0 {
		ranked = ranked[:i]
	}
	now := time.Now().UnixNano()
	return slices.DeleteFunc(ranked, func(p *peer) bool { return now < p.downUntil.Load() })
}

// Serves reports whether this replica is known to be the one for a key.
func (r *Ring) Serves(key string) bool { return len(r.ahead(key)) == 0 }

// Forward sends a request to the replica that serves key, or to the next if that one is down.
// It returns nil and no error if that is this replica.
//
// If the request is not repeatable, it moves on only from a replica that cannot have received it.
func (r *Ring) Forward(ctx context.Context, key, method, uri string, header http.Header, body []byte, repeatable bool) (*http.Response, error) {
	for _, p := range r.ahead(key) {
		reply, reached, err := r.send(ctx, p, method, uri, header, body)
		if err == nil {
			return reply, nil
		}
		if ctx.Err() != nil || reached && !repeatable {
			return nil, iggy.Errorf(iggy.OutcomeUnknown,
				"The replica that serves this request did not answer. It may or may not have been applied.").Because(err)
		}
		p.downUntil.Store(time.Now().Add(downFor).UnixNano())
		r.cfg.Logger.Warn("a peer is down", "peer", p.address, "error", err)
	}
	return nil, nil
}

func (r *Ring) send(ctx context.Context, p *peer, method, uri string, header http.Header, body []byte) (*http.Response, bool, error) {
	var reached atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { reached.Store(true) }})
	scheme := "http://"
	if r.cfg.TLS != nil {
		scheme = "https://"
	}
	// The transport may still be writing when it returns, so it gets a copy. And it gets no means to
	// rewind, or it would take an Idempotency-Key as leave to repeat the request by itself.
	request, err := http.NewRequestWithContext(ctx, method, scheme+p.address+uri, io.NopCloser(bytes.NewReader(bytes.Clone(body))))
	if err != nil {
		return nil, false, errors.New("the request's target cannot be forwarded") // err would quote a token in the query
	}
	if request.ContentLength = int64(len(body)); len(body) == 0 {
		request.Body = http.NoBody
	}
	request.Header = header.Clone()
	proof := r.instance + " " + p.address + " " + strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set(Header, base64.RawURLEncoding.EncodeToString(r.cfg.Sealer.Seal(nil, purpose, []byte(proof))))
	reply, err := p.client.RoundTrip(request)
	return reply, reached.Load(), err
}
