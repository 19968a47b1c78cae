package peers

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// Replicas tell each other when they start and while they stop, so that none has to wait for its next probe.
// These two paths answer only a request that has a proof, and are no part of the API.
const (
	statusPath = "/peer/status"
	noticePath = "/peer/notice"

	noticeTimeout = time.Second
	longestNotice = 4 << 20
)

// LeftHeader marks the refusal of a forwarded request by a replica that has left the request's key.
const LeftHeader = "Iggy-Gateway-Left"

// A status is what a replica says of itself. It is never changed, only replaced.
type status struct {
	Instance string `json:"instance"`
	// Version rises with each change, since a notice can overtake the reply to a probe.
	Version int `json:"version"`
	// A replica that is Leaving serves only the keys that it Keeps.
	Leaving bool            `json:"leaving"`
	Keeps   map[string]bool `json:"keeps"`
	// Closing is true once it is about to close its listener.
	Closing bool `json:"closing"`
}

// hasLeft may be called on nil.
func (s *status) hasLeft(key string) bool { return s != nil && s.Leaving && !s.Keeps[key] }

func (p *peer) setStatus(told *status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.status.Load(); known == nil || known.Instance != told.Instance || known.Version < told.Version {
		if told.Leaving {
			p.noteGone()
		}
		p.status.Store(told)
	}
}

// A notice has its sender's status. It may also ask for a queue, or tell of a changed login.
type notice struct {
	// From is the sender's address, or empty if none of the addresses is its own.
	From   string            `json:"from"`
	Status *status           `json:"status"`
	Yield  *yieldAsk         `json:"yield,omitempty"`
	Login  *iggy.LoginChange `json:"login,omitempty"`
}

type yieldAsk struct {
	Queue   uint64 `json:"queue"`
	Process uint64 `json:"process"`
}

// Join finds out which replicas listen, and which of them this one is, and tells the others. It is called once the listener is open.
func (r *Ring) Join() {
	ctx, cancel := context.WithTimeout(context.Background(), noticeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	for _, p := range r.all() {
		probes.Go(func() { r.probe(ctx, p) })
	}
	probes.Wait()
	r.announce(nil)
}

// Leave gives every key to the peers, except those that it keeps. It returns when they know. A later call may keep fewer.
func (r *Ring) Leave(keep []string) {
	r.changeStatus(func(s *status) {
		s.Leaving, s.Keeps = true, map[string]bool{}
		for _, key := range keep {
			s.Keeps[key] = true
		}
	})
}

// HasLeft reports whether Leave has given a key away.
func (r *Ring) HasLeft(key string) bool { return r.own.Load().hasLeft(key) }

// EndForwardedWaits has the peers answer the requests that this replica has forwarded and that wait for a message.
// To hang up instead would lose any message that was leased at that moment, until its lease expired.
func (r *Ring) EndForwardedWaits() {
	r.changeStatus(func(s *status) { s.Closing = true })
}

// changeStatus is called by one goroutine only, the one that stops the gateway.
func (r *Ring) changeStatus(change func(*status)) {
	changed := *r.own.Load()
	changed.Version++
	change(&changed)
	r.own.Store(&changed)
	r.announce(nil)
}

// AnnounceLoginChange returns when the peers know of a change. A socket that this replica has passed on is checked by its peer alone,
// so this is what ends it at once. A peer that misses the notice finds out at its next routine check.
func (r *Ring) AnnounceLoginChange(change iggy.LoginChange) { r.announce(&change) }

// announce does not wait for replicas that are down, since one that is frozen would hold up every step of a stop.
func (r *Ring) announce(login *iggy.LoginChange) {
	ctx, cancel := context.WithTimeout(context.Background(), noticeTimeout)
	defer cancel()
	r.notify(ctx, slices.DeleteFunc(slices.Clone(r.all()), func(p *peer) bool { return p.down.Load() }), notice{Status: r.own.Load(), Login: login})
}

// AskToYield asks the replica that is a certain process to store a queue's leases and give the queue up.
// It returns when that replica has, when no other is left to answer, or when ctx ends.
func (r *Ring) AskToYield(ctx context.Context, queue, process uint64) {
	r.notify(ctx, r.withFormer(), notice{Status: r.own.Load(), Yield: &yieldAsk{queue, process}})
}

// notify sends a notice to some replicas at once. One that answers 200 has done what was asked, and the others no longer matter.
func (r *Ring) notify(ctx context.Context, peers []*peer, n notice) {
	for _, p := range r.all() {
		if p.self.Load() {
			n.From = p.address
		}
	}
	body, _ := json.Marshal(n) // it has only plain values
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var sending sync.WaitGroup
	for _, p := range peers {
		if p.self.Load() {
			continue
		}
		sending.Go(func() {
			reply, _, err := r.send(ctx, p, http.MethodPost, noticePath, http.Header{}, body)
			if err != nil { // its next probe finds out the same
				return
			}
			_ = reply.Body.Close()
			if reply.StatusCode == http.StatusOK {
				cancel()
			}
		})
	}
	sending.Wait()
}

// Serve answers a peer's probe or notice. It reports false for any other request, and has then written nothing.
func (r *Ring) Serve(w http.ResponseWriter, request *http.Request) bool {
	path := request.URL.Path
	if path != statusPath && path != noticePath {
		return false
	}
	// This is also how a replica recognises its own probe, and so learns its address even if no caller comes.
	if hop, _ := r.HopOf(request); !hop.Forwarded {
		return false
	}
	var n notice
	switch {
	case path == statusPath:
		_ = json.NewEncoder(w).Encode(r.own.Load()) // the peer has left
	case json.NewDecoder(io.LimitReader(request.Body, longestNotice)).Decode(&n) != nil || n.Status == nil:
		w.WriteHeader(http.StatusBadRequest)
	case r.takeNotice(request.Context(), n):
		w.WriteHeader(http.StatusOK)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
	return true
}

// takeNotice reports whether this replica has yielded a queue.
func (r *Ring) takeNotice(ctx context.Context, n notice) bool {
	if n.Login != nil {
		r.cfg.OnLoginChange(*n.Login)
		return false
	}
	if n.Status.Closing {
		r.closingOf(n.Status.Instance).Begin()
	}
	all := r.all()
	i := slices.IndexFunc(all, func(p *peer) bool { return p.address == n.From })
	switch {
	case i < 0: // a new address
		r.refreshSoon()
	case n.Yield != nil:
	case n.Status.Closing:
		all[i].setStatus(n.Status)
		all[i].awaitForwarded(ctx)
	default:
		all[i].setStatus(n.Status)
		r.setUp(all[i])
	}
	return n.Yield != nil && r.cfg.OnYield(ctx, n.Yield.Queue, n.Yield.Process)
}

// awaitForwarded keeps a replica from closing a connection on which a request is just being sent, since that would be a 502.
// It then closes the connections, because a server that stops waits for one that has never been used.
func (p *peer) awaitForwarded(ctx context.Context) {
	for p.forwarding.Load() > 0 {
		if wait.Sleep(ctx, time.Millisecond) != nil {
			break
		}
	}
	p.client.CloseIdleConnections()
}

func (r *Ring) closingOf(instance string) wait.Shutdown {
	if flag, known := r.closing.Get(instance); known {
		return flag
	}
	flag := wait.NewShutdown()
	if first, known, _ := r.closing.PeekOrAdd(instance, flag); known {
		return first
	}
	return flag
}
