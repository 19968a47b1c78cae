package backend

import (
	"cmp"
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// pipelineDepth stays below the 256 unsent replies at which a numbered server silently drops one.
// Older servers get one request at a time, since they delay every pipelined reply by 40 ms.
const pipelineDepth = 128

// The ways in which a link fails a call.
var (
	errNotSent = errors.New("the request was not sent")
	errSilent  = errors.New("the server did not answer in time")
	errGarbled = errors.New("the server's reply is malformed")
	errRetired = errors.New("the gateway closed the connection")
)

// A link is one connection. Its own goroutine reads every reply whether or not the caller
// still waits, so a caller that gives up cannot leave it out of step.
type link struct {
	backend *Backend
	node    *node
	server  *server
	conn    net.Conn
	// slots holds a token for each request that awaits its reply.
	slots lock
	// session is set by the login, before established is. A borrowed one belongs to another link.
	session     *session
	borrowed    bool
	established atomic.Bool
	closed      atomic.Bool
	// weight is about the bytes that the requests in flight and their replies move.
	weight atomic.Int64

	mu       sync.Mutex
	pending  map[uint64]*call
	unsent   *buffer.Buffer
	flushing bool
	retiring bool
	watchdog *time.Timer
	alarm    time.Time // when the watchdog fires; zero if it is not set
	// sentCalls counts calls. The newest reply came at repliedAt, and was to the call with the place repliedTo.
	sentCalls, repliedTo uint64
	repliedAt            time.Time
}

// A call is one request's wait for its reply.
type call struct {
	done chan struct{}
	// place is the call's position among those sent on its link.
	place uint64
	// allowed is how long the server may take, from when it can have got to the request.
	allowed  time.Duration
	deadline time.Time
	keep     int
	write    bool

	head wire.ReplyHeader
	body *buffer.Buffer
	err  error
}

func newLink(b *Backend, n *node, srv *server, conn net.Conn) *link {
	depth := 1
	if srv.version.Numbered() {
		depth = pipelineDepth
	}
	return &link{
		backend: b, node: n, server: srv, conn: conn,
		slots: make(lock, depth), session: newSession(randomClientID()), pending: map[uint64]*call{},
	}
}

func (l *link) load() int { return len(l.slots) }

// roomy reports whether a request would not wait long here. For small ones a pipeline is cheaper than a second
// connection. Large ones are better spread, so that more of the server's threads copy them and none holds up the rest.
func (l *link) roomy() bool { return l.load() <= cap(l.slots)/2 && l.weight.Load() < 256<<10 }

func (l *link) alive() bool { return l != nil && !l.closed.Load() }

// exchange sends a request and decodes its reply into r.cmd. It is the only way to a server, so the guards sit here.
//
// An *iggy.Error or errNotSent means that nothing went out. After any other error the request may have been applied.
func (l *link) exchange(ctx context.Context, r *request) (iggy.Status, error) {
	if err := guard(l.server, r.cmd); err != nil {
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, abandoned(ctx)
	}
	if err := l.slots.queue(ctx); err != nil {
		return 0, err
	}
	c := &call{done: make(chan struct{}), allowed: l.backend.cfg.Timeout + r.wait, keep: r.keep, write: r.cmd.Spec().Class() != wire.Read}
	l.weight.Add(int64(r.size + r.keep))
	defer l.weight.Add(-int64(r.size + r.keep))
	if err := l.send(c, r); err != nil {
		l.slots.release()
		return 0, err
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if r.wait > 0 {
			_ = l.send(nil, &request{cmd: &wire.CancelPoll{}, header: wire.RequestHeader{Request: r.header.Request}, numbered: true})
		}
		return 0, ctx.Err()
	}
	if c.err != nil {
		return 0, c.err
	}
	return l.decode(c, r)
}

func (l *link) decode(c *call, r *request) (iggy.Status, error) {
	r.head = c.head
	if c.head.Status != 0 {
		return c.head.Status, nil
	}
	var body []byte
	if c.body != nil {
		body = c.body.B
	}
	if r.polled != nil {
		r.polled.Cut = len(body) < c.head.BodySize
	}
	status, err := wire.DecodeReply(l.server.version, r.cmd, body)
	if r.polled != nil && err == nil {
		r.body = c.body // the messages point into it
	} else {
		c.body.Free()
	}
	switch {
	case errors.Is(err, wire.ErrMissing):
		return iggy.StatusNotFound, nil
	case err != nil:
		err = errors.Join(errGarbled, err)
		l.fail(err)
	}
	return status, err
}

// send numbers and queues a request, and writes the queue out unless another caller is doing that.
// Requests that arrive during a write share the next one. A nil call expects no reply.
func (l *link) send(c *call, r *request) error {
	l.mu.Lock()
	if l.closed.Load() {
		l.mu.Unlock()
		return errNotSent
	}
	header := &r.header
	header.Client, header.Session = cmp.Or(r.onBehalfOf, l.session.client), l.session.number
	if l.established.Load() && c != nil && r.cmd.Spec().Class() == wire.Read { // so that a 0.10 node shows the session its own writes
		header.Context.MetadataOp = max(header.Context.MetadataOp, l.session.commit.Load())
	}
	if !r.numbered {
		header.Request = l.session.requests.Add(1)
	}
	if l.unsent == nil {
		l.unsent = buffer.Get(r.size + 1024)
	}
	l.unsent.Grow(r.size + 1024)
	if err := l.encode(r); err != nil {
		l.mu.Unlock()
		return err
	}
	if c != nil {
		l.sentCalls++
		c.place, c.deadline = l.sentCalls, time.Now().Add(c.allowed)
		l.pending[header.Request] = c
		l.setAlarm(c.deadline)
	}
	if l.flushing {
		l.mu.Unlock()
		return nil
	}
	l.flushing = true
	busy := len(l.pending) > 1
	l.mu.Unlock()

	if busy {
		runtime.Gosched() // let callers that are ready add their requests to this write
	}
	if l.flush() {
		go func() {
			for more := true; more; {
				more = l.flush()
			}
		}()
	}
	return nil
}

// encode adds a request to the queue, whole or not at all. The caller holds l.mu, which a panic must not leave locked.
func (l *link) encode(r *request) (err error) {
	defer contain.Into(&err)
	queue, err := wire.AppendRequest(l.unsent.B, l.server.version, &r.header, r.cmd)
	if err != nil {
		return iggy.Errorf(iggy.InvalidField, "The request cannot be put in Iggy's protocol: %v.", err)
	}
	l.unsent.B = queue
	return nil
}

// flush writes the queue once and reports whether it has filled again.
func (l *link) flush() bool {
	l.mu.Lock()
	out := l.unsent
	l.unsent = nil
	l.mu.Unlock()
	if _, err := l.conn.Write(out.B); err != nil {
		l.fail(err)
	}
	out.Free()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushing = l.unsent != nil
	return l.flushing
}

// setAlarm makes sure that the watchdog fires by deadline. The caller holds l.mu.
func (l *link) setAlarm(deadline time.Time) {
	if !l.alarm.IsZero() && !deadline.Before(l.alarm) {
		return
	}
	l.alarm = deadline
	if l.watchdog == nil {
		l.watchdog = time.AfterFunc(time.Until(deadline), l.checkDeadlines)
	} else {
		l.watchdog.Reset(time.Until(deadline))
	}
}

func (l *link) checkDeadlines() {
	l.mu.Lock()
	l.alarm = time.Time{}
	late, now := false, time.Now()
	for _, c := range l.pending {
		// The server takes a connection's requests in order. While it answers earlier ones, it has not got to this one.
		if turn := l.repliedAt.Add(c.allowed); l.repliedTo < c.place && turn.After(c.deadline) {
			c.deadline = turn
		}
		late = late || !now.Before(c.deadline)
		l.setAlarm(c.deadline)
	}
	l.mu.Unlock()
	if late {
		l.fail(errSilent)
	}
}

// fail closes the link and ends every call on it with err.
func (l *link) fail(err error) {
	l.mu.Lock()
	if l.closed.Swap(true) {
		l.mu.Unlock()
		return
	}
	calls, retiring := l.pending, l.retiring
	l.pending = nil
	if l.watchdog != nil {
		l.watchdog.Stop()
	}
	l.mu.Unlock()

	_ = l.conn.Close()
	if !retiring {
		l.node.server.CompareAndSwap(l.server, nil)
	}
	l.node.open.Add(-1)
	l.backend.linksMu.Lock()
	delete(l.backend.links, l)
	l.backend.linksMu.Unlock()
	for _, c := range calls {
		c.err = err
		l.slots.release()
		close(c.done)
	}
}

// retire closes the link once the requests on it are answered.
func (l *link) retire() {
	l.mu.Lock()
	l.retiring = true
	idle := len(l.pending) == 0
	l.mu.Unlock()
	if idle {
		l.fail(errRetired)
	}
}

func (l *link) ping(ctx context.Context) error {
	status, err := l.exchange(ctx, &request{cmd: &wire.Ping{}})
	if status != 0 {
		err = errGarbled
		l.fail(err)
	}
	return err
}
