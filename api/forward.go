package api

import (
	"context"
	"errors"
	"io"
	"net/http"

	"iggy-gateway/api/sqs"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/peers"
	"iggy-gateway/internal/service"
	"iggy-gateway/middleware"
)

// These run a handler for a group or a queue, on the replica that has its leases.

func managing(handle func(*call, *service.ManagedGroup) error) func(*call) error {
	return atOwner((*call).groupRef, (*service.Session).ManageGroup, handle)
}

func working(handle func(*call, service.Worker) error) func(*call) error {
	return atOwner((*call).groupRef, (*service.Session).Work, handle)
}

func managingQueue(handle func(*call, service.ManagedQueue) error) func(*call) error {
	return atOwner((*call).queueRef, (*service.Session).ManageQueue, handle)
}

func managingQueueOnce(handle func(*call, service.ManagedQueue) error) func(*call) error {
	return atOwner((*call).queueRef, (*service.Session).ManageQueueOnce, handle)
}

func workingQueue(handle func(*call, service.QueueWorker) error) func(*call) error {
	return atOwner((*call).queueRef, (*service.Session).WorkQueue, handle)
}

func ackingInQueue(handle func(*call, service.QueueAcker) error) func(*call) error {
	return atOwner((*call).queueRef, (*service.Session).AckInQueue, handle)
}

func atOwner[Ref, Found any](ref func(*call) Ref, find func(*service.Session, context.Context, Ref) (Found, error), handle func(*call, Found) error) func(*call) error {
	return func(c *call) error {
		if _, err := c.smallBody(); err != nil { // first, since it may have to be forwarded
			return err
		}
		return c.onOwner(func() error {
			found, err := find(c.session, c.ctx, ref(c))
			if err != nil {
				return err
			}
			return handle(c, found)
		})
	}
}

// onOwner runs serve. If the core says that a peer is the owner, that peer answers instead. The body must have been read.
func (c *call) onOwner(serve func() error) error {
	err := serve()
	if iggy.CodeOf(err) == iggy.ShuttingDown && c.session.AwaitHandover(c.ctx) {
		err = serve()
	}
	elsewhere, is := errors.AsType[*service.NotOwnerError](err)
	if !is {
		return err
	}
	if c.forwarded { // the replica that has the caller tries the next owner
		return c.refuseAsLeft()
	}
	answer, err := c.api.Peers.Forward(c.ctx, elsewhere.Key, c.r.Method, c.r.URL.RequestURI(), c.headerForPeer(), c.body.B, elsewhere.Repeatable)
	if err != nil {
		return err
	}
	if answer == nil { // every peer that comes before this replica is down
		c.session.StandIn()
		return serve()
	}
	return c.relay(answer)
}

// refuseAsLeft is for a forwarded request about something that this replica has given away.
func (c *call) refuseAsLeft() error {
	c.Header().Set(peers.LeftHeader, "true")
	return iggy.Errorf(iggy.ShuttingDown, "This replica is shutting down, and another serves this now. Retry.")
}

func (c *call) relay(answer *http.Response) error {
	defer answer.Body.Close()
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Encoding", "Vary", "Location", "Retry-After", "Www-Authenticate", replayedHeader, middleware.WarningHeader, sqs.ErrorHeader} {
		if value, ok := answer.Header[name]; ok {
			c.Header()[name] = value
		}
	}
	c.WriteHeader(answer.StatusCode)
	if answer.StatusCode == http.StatusNoContent {
		return nil
	}
	if _, err := io.Copy(pusher{c.Exchange}, answer.Body); err != nil {
		return iggy.Errorf(iggy.OutcomeUnknown, "A replica's reply broke off.").Because(err)
	}
	return nil
}

// askPeer makes a GET, as the caller, to the replica that a key picks. It returns the body of a success, which has to be closed, or nil.
func (c *call) askPeer(ctx context.Context, key, uri string) io.ReadCloser {
	header := c.headerForPeer()
	header.Del("Accept-Encoding")
	answer, _ := c.api.Peers.Forward(ctx, key, http.MethodGet, uri, header, nil, true) // the caller has a view of its own to fall back on
	if answer == nil {
		return nil
	}
	if answer.StatusCode != http.StatusOK {
		_ = answer.Body.Close()
		return nil
	}
	return answer.Body
}

func (c *call) headerForPeer() http.Header {
	header := c.r.Header.Clone()
	// The body is decompressed already, and the origin has been checked.
	for _, name := range []string{"Content-Encoding", "Content-Length", "Expect", "Connection", "Keep-Alive", "Te", "Upgrade", "Origin", "Sec-Fetch-Site"} {
		header.Del(name)
	}
	header.Set(middleware.RequestIDHeader, c.RequestID)
	c.api.Telemetry.Inject(c.ctx, header)
	return header
}

type pusher struct{ x *middleware.Exchange }

func (p pusher) Write(b []byte) (int, error) { return len(b), p.x.Push(b) }
