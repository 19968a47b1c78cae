package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// A call is one request, with its path and query read and its caller known.
type call struct {
	*middleware.Exchange
	api    *API
	r      *http.Request
	ctx    context.Context
	client *backend.Client
	query  translate.Query

	// What the path names.
	group     iggy.GroupRef
	subject   iggy.Identifier // a consumer or a user
	number    uint32          // a partition or a client
	text      string          // a member or a token's name
	forwarded bool

	// What the call holds until it ends.
	body   *buffer.Buffer
	memory buffer.Reservation
	open   bool
}

func (c *call) stream() iggy.Identifier { return c.group.Stream }
func (c *call) topic() iggy.TopicRef    { return c.group.TopicRef }

func (a *API) serve(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{Exchange: middleware.ExchangeOf(w), api: a, r: r, ctx: r.Context()}
		c.Route = route.pattern
		defer c.close()
		var err error
		if !route.public {
			err = c.admit(&route)
		}
		if err == nil {
			err = route.handle(c)
		}
		switch {
		case err == nil:
		case route.events && (c.Started() || iggy.Transient(err)):
			c.endEvents(err)
		case c.client != nil && c.body == nil:
			c.unreserve()
			c.SendProblemEarly(r, c.Problem(err))
		default:
			c.Fail(err)
		}
	}
}

func (c *call) admit(route *route) (err error) {
	if err := c.query.Parse(c.r.URL.RawQuery, route.query); err != nil {
		return err
	}
	if c.Caller, err = middleware.Identify(c.r, &c.query, c.api.Sealer); err != nil {
		return err
	}
	if err := c.readPath(); err != nil {
		return err
	}
	if c.Caller.Grant != nil {
		if err := c.Caller.Grant.Allows(route.action, c.group); err != nil {
			return err
		}
	}
	if c.api.Peers != nil {
		if c.forwarded, err = c.api.Peers.Forwarded(c.r); err != nil {
			return err
		}
	}
	if err := c.Caller.LogIn(c.r, c.api.Backend); err != nil {
		return err
	}
	if c.client = c.Caller.Client; c.forwarded { // the first replica has counted it
		return nil
	}
	return c.api.Rate.Take(c.client.UserID())
}

func (c *call) readPath() (err error) {
	params := &chi.RouteContext(c.ctx).URLParams
	for i, name := range params.Keys {
		value := params.Values[i]
		if c.r.URL.RawPath != "" { // exactly then, chi has matched the path as it was sent
			if value, err = url.PathUnescape(value); err != nil {
				return iggy.Invalid(iggy.InvalidIdentifier, name, "has a %% that is not followed by two hex digits")
			}
		}
		switch name {
		case "stream":
			c.group.Stream, err = translate.Identifier(name, value)
		case "topic":
			c.group.Topic, err = translate.Identifier(name, value)
			telemetry.NameDestination(c.ctx, params.Values[0], value)
		case "group":
			c.group.Group, err = translate.Identifier(name, value)
		case "consumer", "user":
			c.subject, err = translate.Identifier(name, value)
		case "partition", "id":
			c.number, err = translate.Number(name, value)
		default:
			if c.text = value; iggy.CheckName(value) != nil {
				err = iggy.Invalid(iggy.InvalidIdentifier, name, "must be 1 to %d bytes of UTF-8", iggy.MaxName)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) close() {
	c.body.Free()
	c.unreserve()
	if c.open {
		c.api.Streams.Close(c.client.UserID())
	}
	if c.client != nil {
		c.client.Release()
	}
}

// reserve makes the call's share of the memory budget at least size.
// It lets go of what it has first, which suits a read: that holds little until it has its share.
func (c *call) reserve(size int) error {
	if size > c.memory.Size() {
		c.unreserve()
	}
	return c.reserveMore(size)
}

// reserveMore is reserve for a body, whose bytes so far stay in memory during the wait.
func (c *call) reserveMore(size int) error {
	return c.api.Memory.Grow(c.ctx, &c.memory, c.client.UserID(), size)
}

func (c *call) unreserve() { c.memory.Release() }

// stayOpen counts the call among those that may last.
func (c *call) stayOpen() error {
	err := c.api.Streams.Open(c.client.UserID())
	c.open = err == nil
	return err
}

// copies is how many times over a body or a reply is in memory: as it came, decoded, and encoded again.
const copies = 3

// readBody reads the whole body once, and returns the same bytes from then on.
func (c *call) readBody(limit int) ([]byte, error) {
	if c.body != nil {
		return c.body.B, nil
	}
	var err error
	if c.body, err = middleware.ReadBody(c.r, limit, c.reserveMore); err != nil {
		return nil, err
	}
	return c.body.B, c.reserveMore(copies * len(c.body.B))
}

// smallBody reads a body that holds no messages. Those decode into many times their size, so they get a lower limit.
func (c *call) smallBody() ([]byte, error) { return c.readBody(min(c.api.Limits.BodyBytes, 1<<20)) }

func decode[T any](c *call) (*T, error) {
	body, err := c.smallBody()
	if err != nil {
		return nil, err
	}
	return translate.Decode[T](body, &c.api.Limits)
}

func reply[T any](c *call, status int, shape T) error {
	_ = c.Send(status, middleware.JSONMediaType, translate.AppendJSON(nil, shape)) // the caller has left
	return nil
}

// ok answers 200 with a value in its JSON shape, unless there is an error instead.
func ok[V, T any](c *call, shape func(V) T) func(V, error) error {
	return func(value V, err error) error {
		if err != nil {
			return err
		}
		return reply(c, http.StatusOK, shape(value))
	}
}

// created answers 201 for something that a segment under the request's path reaches.
func created[T any](c *call, segment string, shape T) error {
	c.Header().Set("Location", c.r.URL.EscapedPath()+"/"+segment)
	return reply(c, http.StatusCreated, shape)
}

// done answers 204, unless there is an error instead.
func (c *call) done(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}

// noOptions refuses a body with any field, on a route that would otherwise ignore it.
func (c *call) noOptions() error {
	_, err := decode[struct{}](c)
	return err
}
