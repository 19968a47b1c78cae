package backend

import (
	"context"
	"sync"
	"time"

	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
)

// Check pings the server, without a login, and returns its dialect.
func (b *Backend) Check(ctx context.Context) (string, error) {
	if err := b.checking.acquire(ctx); err != nil {
		return "", err
	}
	defer b.checking.release()
	if b.sentinel != nil && b.sentinel.ping(ctx) == nil {
		return b.sentinel.server.version.Dialect(), nil
	}
	var err error
	for _, n := range b.cluster.all() {
		var l *link
		if l, err = b.connect(n); err == nil {
			if b.sentinel != nil {
				b.sentinel.retire()
			}
			b.sentinel = l
			return l.server.version.Dialect(), nil
		}
	}
	return "", err
}

// Ready is Check, and also fails while the server takes no logins.
func (b *Backend) Ready(ctx context.Context) error {
	if _, err := b.Check(ctx); err != nil {
		return err
	}
	retry := b.retryFailedLogin()
	if retry == nil {
		return nil
	}
	const longestWait = 500 * time.Millisecond // since probes have short timeouts
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	_, err := retry.wait(ctx)
	switch iggy.CodeOf(err) {
	case iggy.BackendUnavailable:
		return iggy.Errorf(iggy.BackendUnavailable, "Iggy answers pings but completes no login. Check its log; it may have to be restarted.").Because(err)
	case iggy.BackendUnsupported:
		return err
	default:
		return nil
	}
}

// loginHealth knows whether logins work. A server can answer pings, and refuse wrong credentials, while it completes
// no login. The gateway has no account to find that out with, so it goes by the logins of its callers.
type loginHealth struct {
	mu sync.Mutex
	// failed is the credential of the newest login, if the server neither accepted nor refused it.
	failed   *iggy.Credential
	retrying *flight[struct{}]
}

func (h *loginHealth) record(credential iggy.Credential, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case unreachable(err):
		h.failed = &credential
	case err == nil, h.failed != nil && *h.failed == credential:
		h.failed = nil
	}
}

// retryFailedLogin repeats the newest login if it failed, and otherwise returns nil.
// A replica that is not ready gets no callers, so nothing else would show that logins work again.
func (b *Backend) retryFailedLogin() *flight[struct{}] {
	h := &b.loginHealth
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failed == nil {
		return nil
	}
	if h.retrying != nil {
		return h.retrying
	}
	retry, credential := newFlight[struct{}](), *h.failed
	h.retrying = retry
	b.background(func() {
		l, err := contain.Call(func() (*link, error) {
			return onSomeNode(b.cluster, func(n *node) (*link, error) { return b.login(n, credential, randomClientID()) })
		})
		if err == nil {
			b.background(l.logOut)
		}
		h.mu.Lock()
		h.retrying = nil
		h.mu.Unlock()
		retry.land(struct{}{}, err)
	})
	return retry
}
