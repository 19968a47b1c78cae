package backend

import (
	"cmp"
	"context"
	"errors"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

var errUndecided = errors.New("the server could not say whether it applied the write")

// attempt sends a request once under a new number. If that leaves a write in doubt, it settles the doubt
// where the server deduplicates, and otherwise returns an error. So a transient status from it means "not applied".
func (c *Client) attempt(ctx context.Context, l *link, r *request) (iggy.Status, error) {
	v, class := l.server.version, r.cmd.Spec().Class()
	if v == wire.V00 {
		if err := c.guardBareGrants(ctx, l, r); err != nil {
			return 0, err
		}
	}
	r.numbered = false
	if class == wire.Read || !v.Numbered() {
		return l.exchange(ctx, r)
	}

	var lane lock
	switch s := l.session; {
	case class == wire.MetadataWrite:
		lane, r.header.Nonce = s.metadata, nonce()
	case v >= wire.V010:
		lane = s.lanes[(r.header.Context.Incarnation+uint64(r.partition))%uint64(len(s.lanes))]
	}
	if lane != nil {
		if err := lane.queue(ctx); err != nil {
			return 0, err
		}
		defer lane.release()
		ctx = context.WithoutCancel(ctx) // the lane is free only once the write is over
	}

	status, err := l.exchange(ctx, r)
	if evicted, ok := errors.AsType[*evictedError](err); ok && evicted.refused {
		return 0, errNotSent
	}
	_, unsent := errors.AsType[*iggy.Error](err)
	if unsent || errors.Is(err, errNotSent) {
		return 0, err
	}
	if err != nil || status == iggy.StatusNotCommitted {
		if lane == nil { // 0.9's pre-releases would append a repeat again
			return 0, cmp.Or(err, errUndecided)
		}
		status, err = c.settle(ctx, l, r, cmp.Or(err, errUndecided))
	}
	if err == nil && class == wire.MetadataWrite && r.head.Commit > l.session.commit.Load() {
		l.session.commit.Store(r.head.Commit)
	}
	return status, err
}

// settle repeats a write under its own number until the server gives its one outcome. On 0.9 the server remembers
// the number for as long as the connection lasts. On 0.10 it remembers it for the session, on every node.
// If no outcome can be had, settle returns doubt.
func (c *Client) settle(ctx context.Context, l *link, r *request, doubt error) (iggy.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, c.backend.cfg.Timeout)
	defer cancel()
	r.numbered = true
	s, n, movable := l.session, l.node, l.server.version >= wire.V010
	var borrowed *link
	defer func() {
		if borrowed != nil {
			borrowed.retire()
		}
	}()
	for pause := firstPause; sleep(ctx, pause) == nil; pause = nextPause(pause) {
		if !l.alive() || l.node != n {
			if !movable {
				break
			}
			next, err := c.backend.bind(ctx, n, s)
			if errors.Is(err, errSessionGone) || iggy.CodeOf(err) == iggy.ShuttingDown {
				break
			} else if err != nil {
				n = c.backend.cluster.after(n)
				continue
			}
			if borrowed != nil {
				borrowed.retire()
			}
			l, borrowed = next, next
		}
		switch status, err := l.exchange(ctx, r); {
		case err != nil || status == iggy.StatusNotCommitted:
		case status == iggy.StatusNotAccepted || status == iggy.StatusNotPrimary: // says nothing of the first copy
			if movable {
				n = c.backend.cluster.after(n)
			}
		case status == 0 || r.head.Status == 0: // a refusal in the result section is the committed outcome
			return status, nil
		default: // refused before the server looked the number up
			return 0, doubt
		}
	}
	return 0, doubt
}
