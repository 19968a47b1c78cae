// Package socket is the server's end of a WebSocket. It knows nothing of what the frames say.
package socket

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"golang.org/x/net/http/httpguts"

	"iggy-gateway/internal/iggy"
)

// A Conn is an open WebSocket. One goroutine at a time may read, and any number may write.
type Conn struct {
	reader
	writer
	raw net.Conn
}

// CheckHandshake fails unless a request asks for a WebSocket. It sets the headers that go with that refusal.
func CheckHandshake(w http.ResponseWriter, r *http.Request) error {
	const version, keyLength = "13", 24
	var fault string
	switch {
	case r.Method != http.MethodGet || r.ProtoMajor != 1 || r.ProtoMinor == 0:
		fault = "is not a GET in HTTP/1.1"
	case !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") || !httpguts.HeaderValuesContainsToken([]string{r.Header.Get("Connection")}, "upgrade"):
		fault = "lacks the headers Upgrade: websocket and Connection: upgrade"
	case r.Header.Get("Sec-WebSocket-Version") != version || len(r.Header.Get("Sec-WebSocket-Key")) != keyLength:
		fault = "lacks Sec-WebSocket-Version: 13, or a valid Sec-WebSocket-Key"
	default:
		return nil
	}
	w.Header().Set("Upgrade", "websocket")
	w.Header().Set("Sec-WebSocket-Version", version)
	return iggy.Errorf(iggy.UpgradeRequired,
		"This route is a WebSocket, and the request %s. Use a WebSocket client. A proxy has to speak HTTP/1.1 and pass on Upgrade and Connection.", fault)
}

// Accept answers a request that CheckHandshake has passed. timeout is how long the peer may take to send one frame, or to accept one write.
func Accept(w http.ResponseWriter, r *http.Request, timeout time.Duration) (*Conn, error) {
	raw, buffers, _, err := ws.HTTPUpgrader{Timeout: timeout, Header: w.Header()}.Upgrade(r, w)
	if err != nil {
		if raw != nil {
			_ = raw.Close()
		}
		return nil, ErrGone
	}
	c := &Conn{raw: raw}
	c.writer = writer{conn: timedWriter{Conn: raw, timeout: timeout}}
	// http.Server keeps pointers to both buffers while the handler runs, so only overwriting them frees their memory.
	// resizeBuffer does the same with the reader.
	*buffers.Writer = bufio.Writer{}
	c.reader = reader{conn: raw, timeout: timeout, source: buffers.Reader, pongs: &c.writer}
	c.frames = wsutil.Reader{Source: c.source, State: ws.StateServerSide, OnIntermediate: c.handleControl}
	return c, nil
}

// Close closes the connection at once. It may be called at any time, and ends every read and write.
func (c *Conn) Close() { _ = c.raw.Close() }

// Join connects the peer to another server's WebSocket, byte for byte, and returns when either side has closed.
// No frame may be half read, and nothing else may use the Conn.
func (c *Conn) Join(server io.ReadWriteCloser) {
	_ = c.raw.SetReadDeadline(time.Time{}) // the other server finds out if the peer is silent
	c.resizeBuffer(busyBufferSize)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer server.Close()
		relay(server, c.source)
	}()
	relay(&c.writer.conn, bufio.NewReader(server))

	// Closing with input unread would reset the connection, and the peer could lose the last frames.
	closing := time.AfterFunc(Linger, c.Close)
	defer closing.Stop()
	if half, can := c.raw.(interface{ CloseWrite() error }); can {
		_ = half.CloseWrite()
	}
	_ = server.Close()
	<-done
	_, _ = io.Copy(io.Discard, c.source)
}

// Linger is how long a peer has to close a connection that the gateway has ended.
const Linger = 2 * time.Second

// relay copies until either side fails. It uses no buffer but the source's, since most connections are idle most of the time.
func relay(to io.Writer, from *bufio.Reader) {
	for {
		if _, err := from.Peek(1); err != nil {
			return
		}
		arrived, _ := from.Peek(from.Buffered())
		if _, err := to.Write(arrived); err != nil {
			return
		}
		_, _ = from.Discard(len(arrived))
	}
}
