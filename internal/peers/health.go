package peers

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// A replica that is frozen still accepts connections, and a forwarded request may rightly wait for a minute.
// So only a probe can tell in good time that it is down. It stays down until it answers one.
const (
	probeEvery   = time.Second
	probeTimeout = 3 * time.Second
)

func (r *Ring) probeAll(ctx context.Context) {
	for _, p := range r.all() {
		if !p.self.Load() && p.probing.CompareAndSwap(false, true) {
			r.stopped.Go(func() {
				defer p.probing.Store(false)
				r.probe(ctx, p)
			})
		}
	}
}

func (r *Ring) probe(ringCtx context.Context, p *peer) {
	ctx, cancel := context.WithTimeout(ringCtx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url(p, statusPath), nil)
	if err != nil {
		r.setDown(p, err)
		return
	}
	r.addProof(request, p)
	before := p.status.Load()
	reply, err := p.client.RoundTrip(request)
	switch {
	case err == nil:
		defer reply.Body.Close()
		var told status // a replica that tells none, as one with another secret, is up all the same
		_ = json.NewDecoder(io.LimitReader(reply.Body, longestNotice)).Decode(&told)
		p.setStatus(&told)
		r.setUp(p)
	case ringCtx.Err() == nil && p.status.Load() == before: // otherwise it has started, and said so, since this probe began
		r.setDown(p, err)
		// One that refuses connections may be finishing its requests as it stops, and those are left to it.
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			p.abandonRequests()
		}
	}
}

func (r *Ring) setDown(p *peer, cause error) {
	p.noteGone()
	if p.down.CompareAndSwap(false, true) {
		r.cfg.Logger.Warn("a peer is down", "peer", p.address, "error", cause)
	}
}

func (r *Ring) setUp(p *peer) {
	if p.down.CompareAndSwap(true, false) {
		r.cfg.Logger.Info("a peer is up", "peer", p.address)
	}
}

func (p *peer) abandonRequests() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.giveUp()
	p.responsive, p.giveUp = context.WithCancel(context.Background())
}

// roundTrip gives a request up, even in the middle of its reply, as soon as a probe of the replica times out.
func (p *peer) roundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	p.mu.Lock()
	stopWatching := context.AfterFunc(p.responsive, cancel)
	p.mu.Unlock()
	finish := func() {
		stopWatching()
		cancel()
	}
	reply, err := p.client.RoundTrip(request.WithContext(ctx))
	if err != nil {
		finish()
		return nil, err
	}
	body := watchedBody{reply.Body, finish}
	reply.Body = body
	if conn, upgraded := body.ReadCloser.(io.ReadWriteCloser); upgraded {
		context.AfterFunc(ctx, func() { _ = conn.Close() }) // the transport has let go of the connection, and no longer watches ctx
		reply.Body = upgradedBody{body, conn}
	}
	return reply, nil
}

// An upgradedBody is the connection of a reply with status 101.
type upgradedBody struct {
	watchedBody
	io.Writer
}

type watchedBody struct {
	io.ReadCloser
	finish func()
}

func (b watchedBody) Close() error {
	defer b.finish()
	return b.ReadCloser.Close()
}
