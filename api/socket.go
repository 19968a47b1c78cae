package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/time/rate"

	"iggy-gateway/api/socket"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/service"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// A socketRoute is what a route has that is a WebSocket.
type socketRoute struct {
	verbs []translate.Verb
	// open is called once the caller is known, and returns when the socket has to end.
	open func(*socketCall) error
}

// A socketCall is a call that becomes a WebSocket. Its session is that of the login, and each frame opens another.
type socketCall struct {
	*call
	route *route
	// feedStart is the query of the feed, if there is to be one.
	feedStart translate.ReadQuery
	// conn is nil until the handshake is answered, and connection until the socket takes frames.
	conn       *socket.Conn
	connection *service.Connection
	// authorization is the newest credential in the form of a header, for requests to peers.
	authorization atomic.Pointer[string]
	// loginRef is that of the frame that has logged in, if it had one.
	loginRef []byte
	inFlight *inFlight
	// failureLog keeps an outage from writing a line for each frame.
	failureLog rate.Sometimes
	// readingDone is closed when the goroutine that reads frames has ended. It is nil if none was started.
	readingDone chan struct{}
}

func (a *API) serveSocket(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Frames that have arrived are carried out even if the caller leaves, so only a shutdown that cannot wait ends their context.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		defer context.AfterFunc(a.CutSockets, cancel)()
		s := &socketCall{call: &call{Exchange: middleware.ExchangeOf(w), api: a, r: r, ctx: ctx}, route: &route}
		s.Route, s.failureLog.Interval = route.pattern, time.Second
		defer s.close()

		err := contain.Do(func() error {
			if err := s.admit(); err != nil {
				return err
			}
			return route.socket.open(s)
		})
		switch {
		case s.conn != nil:
			s.end(err)
		case err != nil && !errors.Is(err, socket.ErrGone):
			s.SendProblem(s.problem(err))
		}
	}
}

// admit logs the caller in. One who has sent an Authorization header is refused by HTTP, so its handshake is not answered yet.
// Any other may be a page, which cannot see why a handshake has failed, and is told on the socket.
func (s *socketCall) admit() error {
	queryErr := s.query.Parse(s.r.URL.RawQuery, &s.route.query)
	if err := socket.CheckHandshake(s.Exchange, s.r); err != nil {
		return cmp.Or(queryErr, err)
	}
	// An empty token in the query sets aside a header that a browser has added by itself.
	token, inQuery := s.query.Text(translate.AccessTokenParameter)
	authorization, given := s.r.Header.Get("Authorization"), s.credentials()
	if inQuery || authorization == "" {
		if err := s.accept(); err != nil {
			return err
		}
		authorization = "Bearer " + token
	}
	if queryErr != nil {
		return queryErr
	}
	var err error
	if s.feedStart, err = s.feedQuery(); err != nil { // now, so that a time ago does not count from the login
		return err
	}
	if s.conn != nil && token == "" {
		if authorization, err = s.readLogin(); err != nil {
			return err
		}
		given = credentialsOf(authorization)
	}
	s.authorization.Store(&authorization)
	return s.logIn(s.route, given)
}

// accept answers the handshake, unless that is done.
func (s *socketCall) accept() (err error) {
	if s.conn != nil {
		return nil
	}
	if s.conn, err = socket.Accept(s.Exchange, s.r, s.api.BodyTimeout); err != nil {
		return err
	}
	s.Upgraded()
	context.AfterFunc(s.ctx, s.conn.Close) // the context ends with the handler at the latest
	return nil
}

// A frameHandler carries out the frames of one kind of socket.
type frameHandler interface {
	// limit returns the most bytes in a frame.
	limit() int
	// handle must not wait for Iggy. It answers the frame now or later, and then finishes it.
	// fault is what is known to be wrong with the frame, or nil.
	handle(frame *incoming, fault error)
}

// run takes frames until the socket has to end, and returns why. follow is nil for a socket without a feed.
func (s *socketCall) run(handler frameHandler, follow func() error) (err error) {
	if s.connection, err = s.session.Connect(s.ctx); err != nil {
		return err
	}
	s.inFlight = newInFlight(s.connection)
	defer s.connection.Close()
	if err := s.accept(); err != nil {
		return err
	}
	s.confirmLogin(s.loginRef, s.session.Expires())

	s.readingDone = make(chan struct{})
	go func() {
		defer close(s.readingDone)
		s.connection.End(contain.Do(func() error { return s.readFrames(handler) }))
		s.conn.AwaitClose()
	}()
	s.keepPinging()
	if follow != nil {
		s.connection.End(cmp.Or(contain.Do(follow), socket.ErrGone))
	}
	<-s.connection.Ended().Done()
	s.inFlight.closeAndWait()
	return context.Cause(s.connection.Ended())
}

// A peer gets a ping twice in each --body-timeout. One from which nothing comes for several of those is taken for dead.
const pingsPerTimeout, timeoutsOfSilence = 2, 4

func (s *socketCall) keepPinging() {
	var next atomic.Pointer[time.Timer]
	var ping func()
	ping = func() {
		if s.connection.Ended().Err() == nil && s.connection.Check() == nil && s.conn.Ping() == nil {
			next.Store(time.AfterFunc(s.api.BodyTimeout/pingsPerTimeout, ping))
		}
	}
	next.Store(time.AfterFunc(s.api.BodyTimeout/pingsPerTimeout, ping))
	context.AfterFunc(s.connection.Ended(), func() { next.Load().Stop() }) // or the timer would keep the socket in memory
}

// end says why the socket ends, unless the caller has left, and then waits a moment for the caller to close it.
func (s *socketCall) end(reason error) {
	defer s.conn.Close()
	if reason == nil { // it was passed to a peer, which has done all this
		return
	}
	if s.conn.Stalled() { // only the log can say so
		reason = iggy.Errorf(iggy.BodyTimeout, "The caller did not read its socket for %s.", s.api.BodyTimeout)
	}
	status, code := ws.StatusNormalClosure, ""
	if !errors.Is(reason, socket.ErrGone) && s.ctx.Err() == nil {
		refusal := translate.NewRefusal(s.problem(reason), iggy.RetryAfter(reason))
		if iggy.CodeOf(reason) == iggy.ShuttingDown { // another replica can take the caller at once
			refusal.RetryAfter = 0
		}
		_ = s.conn.WriteLines(translate.AppendEndFrame(nil, &refusal)) // the caller has left
		status, code = closeStatusOf(reason), refusal.Problem.Code
	}
	s.conn.WriteClose(status, code)

	defer time.AfterFunc(socket.Linger, s.conn.Close).Stop()
	if s.readingDone == nil {
		s.conn.AwaitClose()
		return
	}
	<-s.readingDone
}

// closeStatusOf tells WebSocket libraries whether to connect again.
func closeStatusOf(reason error) ws.StatusCode {
	const serviceRestart, tryAgainLater = 1012, 1013
	switch {
	case iggy.CodeOf(reason) == iggy.ShuttingDown:
		return serviceRestart
	case iggy.CodeOf(reason) == iggy.Internal:
		return ws.StatusInternalServerError
	case iggy.Transient(reason):
		return tryAgainLater
	default:
		return ws.StatusPolicyViolation
	}
}

// openRequest returns the call of a frame, or of the feed. It has no Exchange, and has to be closed.
func (s *socketCall) openRequest(ctx context.Context) (*call, error) {
	session, err := s.connection.Open(ctx)
	if err != nil {
		return nil, err
	}
	return &call{api: s.api, ctx: ctx, session: session, topic: s.topic, topics: s.topics, queue: s.queue}, nil
}

// refusal returns the answer to a frame that has failed. It logs what the access log would have of a request.
func (s *socketCall) refusal(err error) translate.Answer {
	problem := s.explain(translate.NewProblem(err, s.RequestID), err)
	switch {
	case problem.Status == http.StatusInternalServerError:
		s.api.Logger.Error("a frame failed", "request_id", s.RequestID, "code", problem.Code, "error", err)
	case problem.Status > http.StatusNotImplemented && iggy.CodeOf(err) != iggy.ShuttingDown:
		s.failureLog.Do(func() {
			s.api.Logger.Warn("a frame failed", "request_id", s.RequestID, "code", problem.Code, "error", err)
		})
	}
	return translate.NewRefusal(problem, iggy.RetryAfter(err))
}

// answer writes the answer to one frame.
func (s *socketCall) answer(frame *translate.Frame, answer translate.Answer) {
	s.record(frame.Verb, &answer, 1)
	_ = s.conn.WriteLines(translate.AppendAnswer(nil, frame.Ref, &answer)) // the caller has left
}

// record counts frames that have had the same outcome.
func (s *socketCall) record(verb translate.Verb, answer *translate.Answer, frames int) {
	var code iggy.Code
	if answer.Problem != nil {
		code = iggy.Code(answer.Problem.Code)
	}
	s.api.Telemetry.RecordFrames(string(verb), code, frames)
}
