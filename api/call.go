package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-chi/chi/v5"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/render"
	"iggy-gateway/internal/service"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// A call is one request, with its path and query read and its caller known.
type call struct {
	*middleware.Exchange
	api   *API
	r     *http.Request
	ctx   context.Context
	query translate.Query
	// session is nil on a public route that opens none itself, and admin on all but those that no scoped token reaches.
	session *service.Session
	admin   service.Admin
	// forwarded marks a request from a peer.
	forwarded bool
	// outsider marks a caller without an Iggy login of its own, who is told nothing of how the gateway is run.
	outsider bool
	// answersEmpty makes a send that succeeds answer 200 with no body.
	answersEmpty bool

	// What the path names.
	topic    iggy.TopicRef
	group    iggy.Identifier
	queue    string
	consumer iggy.Identifier
	user     iggy.Identifier
	number   uint32 // a partition or a client
	name     string // a member or a token
	// topics is what the query names, on a route that reads several.
	topics []iggy.Identifier

	body *buffer.Buffer
	// decoderSize is the most memory that decompressing the body takes.
	decoderSize int
}

func (c *call) groupRef() iggy.GroupRef { return iggy.GroupRef{TopicRef: c.topic, Group: c.group} }

func (c *call) queueRef() iggy.QueueRef { return iggy.QueueRef{TopicRef: c.topic, Queue: c.queue} }

func (a *API) serve(route route) http.HandlerFunc {
	if route.socket != nil {
		return a.serveSocket(route)
	}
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
		case c.session != nil && c.body == nil:
			c.session.FreeMemory()
			c.SendProblemEarly(r, c.problem(err))
		case iggy.CodeOf(err) == iggy.Unauthenticated: // some clients send the whole body, and their password only once challenged
			c.SendProblemEarly(r, c.problem(err))
		default:
			c.SendProblem(c.problem(err))
		}
	}
}

func (c *call) admit(route *route) error {
	if err := c.query.Parse(c.r.URL.RawQuery, &route.query); err != nil {
		return err
	}
	return c.logIn(route, c.credentials())
}

// logIn opens the session of a call whose query has been read.
func (c *call) logIn(route *route, given service.Credentials) error {
	principal, err := c.api.Service.Identify(c.ctx, given)
	if err != nil {
		return err
	}
	if err := c.readPath(); err != nil {
		return err
	}
	target := auth.Target{GroupRef: c.groupRef(), Queue: c.queue}
	_, namesTopics := c.query.Text("topic")
	if route.action == auth.Read && slices.Contains(route.query.Known, "topic") && (namesTopics || route.socket == nil) {
		if c.topics, err = c.query.Topics(); err != nil {
			return err
		}
		target.Topic = c.topics[0]
	}
	// The session checks this too, and every topic. Here it spares Iggy a login, and the gateway a body.
	if err := principal.Allows(route.action, target); err != nil && !route.anyScope {
		return err
	}
	if err := c.openSession(service.Caller{Principal: principal}); err != nil {
		return err
	}
	if route.action == auth.Administer && !route.anyScope {
		c.admin, err = c.session.Admin()
	}
	return err
}

// openSession adds to a caller how its request came.
func (c *call) openSession(caller service.Caller) (err error) {
	c.outsider = caller.Scope != nil || caller.Identity != nil
	caller.Address, _ = middleware.CallerHost(c.r)
	caller.RequestID = c.RequestID
	if c.Traced {
		caller.Trace = telemetry.MessageHeaders(c.ctx)
	}
	if caller.Identity != nil {
		c.Issuer, c.Subject = caller.Identity.Issuer, caller.Identity.Subject
	}
	if c.api.Peers != nil {
		hop, err := c.api.Peers.HopOf(c.r)
		if err != nil {
			return err
		}
		caller.Forwarded, caller.EndWait = hop.Forwarded, hop.Closing
	}
	if c.session, err = c.api.Service.Open(c.ctx, caller); err != nil {
		return err
	}
	c.User, c.HasUser, c.forwarded = c.session.UserID(), true, caller.Forwarded
	return nil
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
			c.topic.Stream, err = translate.Identifier(name, value)
		case "topic":
			c.topic.Topic, err = translate.Identifier(name, value)
			telemetry.NameDestination(c.ctx, params.Values[0], value)
		case "group":
			c.group, err = translate.Identifier(name, value)
		case "queue":
			c.queue, err = translate.QueueName(value)
		case "consumer":
			c.consumer, err = translate.Identifier(name, value)
		case "user":
			c.user, err = translate.Identifier(name, value)
		case "partition", "id":
			c.number, err = translate.Number(name, value)
		default:
			c.name = value
			if iggy.CheckName(value) != nil {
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
	if c.session != nil {
		c.session.Close()
	}
}

func (c *call) reserveBody(size int) error { return c.session.ReserveBody(c.ctx, size+c.decoderSize) }

// readBody reads the whole body once, and returns the same bytes from then on.
func (c *call) readBody(limit int) ([]byte, error) {
	if c.body != nil {
		return c.body.B, nil
	}
	var err error
	if c.body, err = c.readWhole(limit); err != nil {
		return nil, err
	}
	return c.body.B, c.reserveBody(render.Copies * len(c.body.B))
}

// smallBody reads a body that holds no messages. Those decode into many times their size, so they get a lower limit.
func (c *call) smallBody() ([]byte, error) { return c.readBody(c.api.smallBodyLimit()) }

func (a *API) smallBodyLimit() int { return min(a.Limits.BodyBytes, 1<<20) }

func decode[T any](c *call) (*T, error) {
	body, err := c.smallBody()
	if err != nil {
		return nil, err
	}
	return translate.Decode[T](body, c.r.Header.Get("Content-Type"), &c.api.Limits)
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
