package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
)

// dialSocket takes an http URL. wrap, if set, stands between the library and the connection.
func dialSocket(url, authorization string, wrap func(net.Conn) net.Conn) (*websocket.Conn, error) {
	dialer := websocket.Dialer{NetDialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil && wrap != nil {
			conn = wrap(conn)
		}
		return conn, err
	}}
	header := http.Header{}
	if authorization != "" {
		header.Set("Authorization", authorization)
	}
	conn, _, err := dialer.Dial("ws"+strings.TrimPrefix(url, "http"), header) //nolint:bodyclose // The library does not need that.
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	return conn, conn.SetReadDeadline(time.Now().Add(2 * time.Minute))
}

// A batchingConn buffers in both directions and flushes from a goroutine of its own, as the client of NATS does.
type batchingConn struct {
	net.Conn
	in      *bufio.Reader
	written chan struct{}

	mu     sync.Mutex
	out    *bufio.Writer
	closed bool
}

func batching(conn net.Conn) net.Conn {
	const bufferSize = 32 << 10
	c := &batchingConn{Conn: conn, in: bufio.NewReaderSize(conn, bufferSize), out: bufio.NewWriterSize(conn, bufferSize), written: make(chan struct{}, 1)}
	go func() {
		for range c.written {
			c.mu.Lock()
			_ = c.out.Flush() // the next write reports it
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *batchingConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	select {
	case c.written <- struct{}{}:
	default:
	}
	return c.out.Write(p)
}

func (c *batchingConn) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.closed = true
		close(c.written)
	}
	return err
}

// A sharedSocket carries the frames of several workers, each of which has one in flight. A frame's ref is its worker.
type sharedSocket struct {
	conn    *websocket.Conn
	writing sync.Mutex
	answers [workers]chan []byte
	// failure is set before the channels are closed.
	failure error
}

func (r *rig) openShared(url string, wrap func(net.Conn) net.Conn) (*sharedSocket, error) {
	conn, err := dialSocket(url, r.basic, wrap)
	if err != nil {
		return nil, err
	}
	s := &sharedSocket{conn: conn}
	for i := range s.answers {
		s.answers[i] = make(chan []byte, 1)
	}
	go func() {
		for s.failure == nil {
			var answer []byte
			if _, answer, s.failure = conn.ReadMessage(); s.failure == nil {
				s.answers[gjson.GetBytes(answer, "ref").Int()] <- answer
			}
		}
		for _, waiting := range s.answers {
			close(waiting)
		}
	}()
	return s, nil
}

// askForReceipts sends a frame, and returns the receipts in its result.
func (s *sharedSocket) askForReceipts(worker int, verb, body string) ([]string, error) {
	s.writing.Lock()
	err := s.conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"ref":%d,%q:%s}`, worker, verb, body))
	s.writing.Unlock()
	if err != nil {
		return nil, err
	}
	text, open := <-s.answers[worker]
	if !open {
		return nil, s.failure
	}
	var answer struct {
		Result *queueDelivery `json:"result"`
	}
	if err := json.Unmarshal(text, &answer); err != nil || answer.Result == nil {
		return nil, fmt.Errorf("%s was answered with %s", verb, text)
	}
	return answer.Result.receipts(), nil
}
