package middleware

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"time"
)

// farewell is how long a detached reply may still take once the gateway shuts down, which no http.Server would end.
const farewell = 2 * time.Second

// detached is the ResponseWriter of a reply that ends with its connection.
type detached struct {
	net.Conn
	header http.Header
	forget func() bool
}

func (d *detached) Header() http.Header { return d.header }
func (*detached) WriteHeader(int)       {}
func (*detached) Flush()                {}

// Detach answers 200 and takes the connection from net/http, whose buffers are a fifth of what an idle stream holds.
// It returns the context that ends when the caller leaves. HTTP/2 and TLS connections stay where they are.
func (x *Exchange) Detach(ctx, shutdown context.Context) context.Context {
	header := x.Header()
	if ctx.Value(connKey{}) == nil {
		x.WriteHeader(http.StatusOK)
		return ctx
	}
	header.Set("Transfer-Encoding", "identity") // for which net/http sends Connection: close, and no chunks
	x.WriteHeader(http.StatusOK)
	conn, buffers, err := http.NewResponseController(x.ResponseWriter).Hijack()
	if err != nil {
		return ctx
	}
	x.timed = false                                                   // hijacking has cleared the deadline
	*buffers.Reader, *buffers.Writer = bufio.Reader{}, bufio.Writer{} // net/http still points at them
	ctx, left := context.WithCancel(ctx)
	go func() {
		defer left()
		for ignored := make([]byte, 64); err == nil; {
			_, err = conn.Read(ignored)
		}
	}()
	x.ResponseWriter = &detached{conn, header, context.AfterFunc(shutdown, func() {
		time.AfterFunc(farewell, func() { _ = conn.Close() })
	})}
	return ctx
}

// end closes a detached reply's connection.
func (x *Exchange) end() {
	if d, ok := x.ResponseWriter.(*detached); ok {
		d.forget()
		_ = d.Close()
	}
}
