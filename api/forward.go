package api

import (
	"fmt"
	"io"
	"net/http"

	"iggy-gateway/internal/consume"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/middleware"
)

// atOwner runs a handler on the replica that has the group's members and leases.
func (a *API) atOwner(handle func(*call, *consume.Group) error) func(*call) error {
	return func(c *call) error {
		body, err := c.smallBody()
		if err != nil {
			return err
		}
		group, err := a.Consumer.FindGroup(c.ctx, c.client, c.group)
		if err != nil {
			return err
		}
		if c.mayForward() {
			// Whatever a group's route does may be done twice: the first time died with its replica, or is fenced.
			key := fmt.Sprint("group ", group.Key.Topic.CreatedAt, group.Key.Topic.ID, group.Key.ID)
			if served, err := c.forward(key, body, true); served || err != nil {
				if served && !a.Peers.Serves(key) {
					group.Yield()
				}
				return err
			}
		}
		return handle(c, group)
	}
}

func (c *call) mayForward() bool { return c.api.Peers != nil && !c.forwarded }

// forward has the replica that key picks answer the call, and reports false if that is this one.
func (c *call) forward(key string, body []byte, repeatable bool) (bool, error) {
	header := c.r.Header.Clone()
	// The body is decompressed already, and the origin has been checked.
	for _, name := range []string{"Content-Encoding", "Content-Length", "Expect", "Connection", "Keep-Alive", "Te", "Upgrade", "Origin", "Sec-Fetch-Site"} {
		header.Del(name)
	}
	header.Set(middleware.RequestIDHeader, c.RequestID)
	telemetry.Inject(c.ctx, header)
	answer, err := c.api.Peers.Forward(c.ctx, key, c.r.Method, c.r.URL.RequestURI(), header, body, repeatable)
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
