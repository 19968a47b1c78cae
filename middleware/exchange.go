// Package middleware has the wrappers that every request passes through: proxies, CORS, telemetry, the access log and recovery.
package middleware

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/listen"
	"iggy-gateway/translate"
)

// An Exchange is the ResponseWriter that Observe passes on. It carries what is known of the request,
// which is cheaper than putting each fact in the context.
type Exchange struct {
	http.ResponseWriter
	RequestID string
	// Route is the pattern that matched.
	Route string
	// User is the id of the caller's Iggy user, if HasUser.
	User    uint32
	HasUser bool
	// Issuer and Subject name a caller for whom an account of the configuration acts.
	Issuer, Subject string
	// Challenge, if set, is the WWW-Authenticate of a route that takes no Iggy credentials.
	Challenge string
	// Streaming marks an event stream or a socket.
	Streaming bool
	// Traced marks a request that came as part of a trace.
	Traced bool

	request      *http.Request
	writeTimeout time.Duration
	status       int
	bytes        int
	failure      error
	// timed is true once writeDeadline is that of the part which is being written.
	writeDeadline time.Time
	timed         bool
	resetting     listen.Conn
}

// ExchangeOf returns the Exchange of a handler that runs under Observe.
func ExchangeOf(w http.ResponseWriter) *Exchange { return w.(*Exchange) }

// Unwrap lets http.ResponseController reach the connection.
func (x *Exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// WriteHeader implements http.ResponseWriter.
func (x *Exchange) WriteHeader(status int) {
	x.status = status
	x.timeWrites()
	x.ResponseWriter.WriteHeader(status)
}

// Write implements http.ResponseWriter.
func (x *Exchange) Write(p []byte) (int, error) {
	if x.status == 0 {
		x.status = http.StatusOK
	}
	x.timeWrites()
	n, err := x.ResponseWriter.Write(p)
	x.bytes += n
	return n, err
}

// timeWrites starts the time that the caller has to take the reply, so that one who never reads cannot keep a connection.
func (x *Exchange) timeWrites() {
	if x.timed {
		return
	}
	x.timed = true
	// Moving a deadline costs a busy stream as much as making its event. So it is set a little late, and kept while that lasts.
	now := time.Now()
	if x.writeDeadline.Sub(now) < x.writeTimeout {
		x.writeDeadline = now.Add(x.writeTimeout + x.writeTimeout/16)
		_ = http.NewResponseController(x.ResponseWriter).SetWriteDeadline(x.writeDeadline) // fails only on a closed connection, and so does the write
	}
}

// Upgraded notes that the handler has taken the connection over, and has answered 101 itself.
func (x *Exchange) Upgraded() {
	x.status, x.Streaming, x.timed = http.StatusSwitchingProtocols, true, true
}

// Started reports whether it is too late to choose a status.
func (x *Exchange) Started() bool { return x.status != 0 }

// Push writes and flushes part of a reply, and fails if the caller does not take it in time.
func (x *Exchange) Push(p []byte) error {
	control := http.NewResponseController(x.ResponseWriter)
	_, err := x.Write(p)
	if err == nil {
		err = control.Flush()
	}
	if err != nil {
		return err
	}
	x.timed = false               // the next part may be long in coming, and gets a time of its own
	if x.request.ProtoMajor > 1 { // where a deadline ends the reply even if nothing is being written
		x.writeDeadline = time.Time{}
		_ = control.SetWriteDeadline(x.writeDeadline)
	}
	return nil
}

// WarningHeader says, in words, what a request that succeeded has left undone.
const WarningHeader = "Iggy-Gateway-Warning"

// JSONMediaType is the content type of every reply that is not a problem or a stream.
const JSONMediaType = "application/json"

var jsonHeader = []string{JSONMediaType}

// Send writes a whole reply.
func (x *Exchange) Send(status int, contentType string, body []byte) error {
	// net/http counts the length of what fits its buffer, and writes that once the handler has returned.
	const buffered = 2048
	header := x.Header()
	header["Content-Type"] = jsonHeader
	if contentType != JSONMediaType {
		header.Set("Content-Type", contentType)
	}
	if status >= http.StatusBadRequest {
		x.advise(status)
	}
	if len(body) <= buffered {
		x.WriteHeader(status)
		_, err := x.Write(body)
		return err
	}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	x.WriteHeader(status)
	return x.Push(body)
}

// Problem notes a failure for the log and the metrics, and describes it for the caller.
func (x *Exchange) Problem(err error) *translate.Problem {
	x.failure = err
	return translate.NewProblem(err, x.RequestID)
}

// SendProblem writes a problem. If the reply has begun, it breaks the connection instead, so that the caller cannot take it for whole.
func (x *Exchange) SendProblem(p *translate.Problem) {
	if x.Started() {
		panic(http.ErrAbortHandler)
	}
	_ = x.Send(int(p.Status), translate.ProblemMediaType, translate.AppendJSON(nil, p)) // the caller has left
}

// SendProblemEarly is SendProblem for a request whose body is not all read. It then lets the rest arrive, for a while:
// many clients look at no reply until they have sent everything, and would see only a broken connection.
func (x *Exchange) SendProblemEarly(r *http.Request, p *translate.Problem) {
	const drainedAnyway = 256 << 10 // by net/http
	attentive := r.ProtoMajor > 1 || len(r.Header["Expect"]) > 0
	if attentive || x.Started() || r.ContentLength >= 0 && r.ContentLength <= drainedAnyway || p.Code == string(iggy.BodyTimeout) {
		x.SendProblem(p)
		return
	}
	control, body := http.NewResponseController(x.ResponseWriter), translate.AppendJSON(nil, p)
	x.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.Header().Set("Connection", "close")
	if cmp.Or(control.EnableFullDuplex(), x.Send(int(p.Status), translate.ProblemMediaType, body), control.Flush(),
		control.SetReadDeadline(time.Now().Add(x.writeTimeout))) == nil {
		_, _ = io.Copy(io.Discard, r.Body) // however it ends, the reply is out
	}
}

// Fail writes the problem for an error.
func (x *Exchange) Fail(err error) { x.SendProblem(x.Problem(err)) }

func (x *Exchange) code() iggy.Code { return iggy.CodeOf(x.failure) }
