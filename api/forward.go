package api

import (
	"context"
	"io"
	"net/http"

	"iggy-gateway/internal/group"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/service"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/middleware"
)

// managing runs a handler for a group, on the replica that has its members and leases.
func managing(handle func(*call, *group.Group) error) func(*call) error {
	return withGroup((*service.Session).ManageGroup, handle)
}

// working is managing for the routes of a worker.
func working(handle func(*call, service.Worker) error) func(*call) error {
	return withGroup((*service.Session).Work, handle)
}

func withGroup[G any](find func(*service.Session, context.Context, iggy.GroupRef) (G, error), handle func(*call, G) error) func(*call) error {
	return func(c *call) error {
		if _, err := c.smallBody(); err != nil { // first, since it may have to be forwarded
			return err
		}
		found, err := find(c.session, c.ctx, c.groupRef())
		if err != nil {
			return err
		}
		return handle(c, found)
	}
}

// Forward implements service.Forwarder for a call whose body has been read.
func (c *call) Forward(key string, repeatable bool) (bool, error) {
	header := c.r.Header.Clone()
	// The body is decompressed already, and the origin has been checked.
	for _, name := range []string{"Content-Encoding", "Content-Length", "Expect", "Connection", "Keep-Alive", "Te", "Upgrade", "Origin", "Sec-Fetch-Site"} {
		header.Del(name)
	}
	header.Set(middleware.RequestIDHeader, c.RequestID)
	telemetry.Inject(c.ctx, header)
	answer, err := c.api.Peers.Forward(c.ctx, key, c.r.Method, c.r.URL.RequestURI(), header, c.body.B, repeatable)
	if answer == nil {
		return false, err
	}
	defer answer.Body.Close()
	for _, name := range []string{"Content-Type", "Content-Length", "Location", "Retry-After", "Www-Authenticate", replayedHeader} {
		if value, ok := answer.Header[name]; ok {
			c.Header()[name] = value
		}
	}
	c.WriteHeader(answer.StatusCode)
	if answer.StatusCode == http.StatusNoContent {
		return true, nil
	}
	if _, err := io.Copy(pusher{c.Exchange}, answer.Body); err != nil {
		return true, iggy.Errorf(iggy.OutcomeUnknown, "A replica's reply broke off.").Because(err)
	}
	return true, nil
}

type pusher struct{ x *middleware.Exchange }

func (p pusher) Write(b []byte) (int, error) { return len(b), p.x.Push(b) }
