package express

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/socket"
)

type sockets struct{ net.Listener }

func (s sockets) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return socket.New(conn.(*net.TCPConn)), nil
}

// serve runs a server, behind a lane that takes everything if one is asked for.
func serve(t testing.TB, server *http.Server, behindLane bool) (address string, lane *Listener) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	if server.ErrorLog = log.New(io.Discard, "", 0); behindLane {
		lane = New(sockets{listener}, Config{Server: server, Takes: func(*http.Request) bool { return true }})
		listener = lane
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String(), lane
}

// echo describes the request, in a reply of the form that its path asks for.
func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	text := fmt.Sprintf("%s %s %s %q %q %d %q %t", r.Method, r.URL, r.Proto, r.Host, r.Header, r.ContentLength, body, err == nil)
	_, inLane := w.(*reply)
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("In-Lane", strconv.FormatBool(inLane))
	w.Header().Set("Asked", r.URL.Query().Get("header"))
	switch r.URL.Path {
	case "/panic":
		panic("on purpose")
	case "/empty":
		w.WriteHeader(http.StatusNoContent)
		return
	case "/last":
		w.Header().Set("Connection", "close")
	case "/sized":
		text = strings.Repeat(text, 200)
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	case "/short":
		w.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	case "/missing":
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = io.WriteString(w, text[:len(text)-9])
	_, _ = io.WriteString(w, text[len(text)-9:])
}

type client struct {
	*net.TCPConn
	in *bufio.Reader
}

func dial(t testing.TB, address string) client {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = conn.(*net.TCPConn).SetLinger(0), conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return client{conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (c client) say(text string) client {
	_, _ = io.WriteString(c, text) // the replies show a connection that has closed
	return c
}

// hear returns the next reply without what may differ between two servers, or "" if there is none.
func (c client) hear() (text string, inLane bool) {
	reply, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return "", false
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	inLane = reply.Header.Get("In-Lane") == "true"
	dated := reply.Header.Get("Date") != ""
	for _, name := range []string{"Date", "In-Lane", "Content-Length"} {
		reply.Header.Del(name)
	}
	return fmt.Sprintf("%s %q dated=%t close=%t %s whole=%t", reply.Status, reply.Header, dated, reply.Close, body, err == nil), inLane
}

func (c client) ended() bool {
	_, err := c.in.ReadByte()
	return err == io.EOF
}

func get(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: x\r\n\r\n" }

const post = "POST /a%2Fb?c=d HTTP/1.1\r\nHost: x\r\nx-twice: 1\r\nX-Twice: 2\r\nContent-Length: 5\r\n\r\nhello"

var (
	forTheLane = []string{post, get("/"), get("/empty"), get("/sized"), get("/missing"), get("/last"), get("/short"), get("/?header=a%0D%0AEvil:%201")}
	// Each of these is refused by a server, or needs more from it than a call of the handler.
	forTheServer = []string{
		get("/") + get("/second"),
		post + "\r\n",
		get("http://other/"),
		get("/" + strings.Repeat("a", largest)),
		"HEAD /empty HTTP/1.1\r\nHost: x\r\n\r\n",
		"GET / HTTP/1.0\r\nHost: x\r\n\r\n",
		"GET / HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: x\r\nHost: y\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: x\r\nContent-Length : 5\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
		"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 6\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na",
		"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 5000\r\n\r\n" + strings.Repeat("a", 5000),
	}
)

// FuzzLane holds a connection in the lane to what the server alone answers on a new one, for any bytes.
func FuzzLane(f *testing.F) {
	for _, request := range append(append([]string{"0", get("/panic"), post[:len(post)-2]}, forTheLane...), forTheServer...) {
		f.Add(request)
	}
	alone, _ := serve(f, &http.Server{Handler: http.HandlerFunc(echo)}, false)
	behind, _ := serve(f, &http.Server{Handler: http.HandlerFunc(echo)}, true)
	f.Fuzz(func(t *testing.T, request string) {
		replies := func(c client) (all []string) {
			_ = c.say(request).CloseWrite()
			for text, _ := c.hear(); text != ""; text, _ = c.hear() {
				all = append(all, text)
			}
			return all
		}
		used := dial(t, behind)
		_, inLane := used.say(get("/")).hear()
		require.True(t, inLane)
		require.Equal(t, replies(dial(t, alone)), replies(used))
	})
}

func TestWhoServesWhat(t *testing.T) {
	address, _ := serve(t, &http.Server{Handler: http.HandlerFunc(echo)}, true)
	for _, request := range forTheLane {
		_, inLane := dial(t, address).say(request).hear()
		assert.True(t, inLane, request)
	}
	for _, request := range forTheServer {
		text, inLane := dial(t, address).say(request).hear()
		assert.True(t, text != "" && !inLane, request)
	}
}

func TestARequestArrivesWholeHoweverItIsSplit(t *testing.T) {
	address, _ := serve(t, &http.Server{Handler: http.HandlerFunc(echo)}, true)
	want, _ := dial(t, address).say(post).hear()
	for _, gap := range []time.Duration{patience / 10, 2 * patience} {
		for _, at := range []int{1, len(post) - 7, len(post) - 5, len(post) - 1} {
			c := dial(t, address)
			for range 2 {
				c.say(post[:at])
				time.Sleep(gap)
				got, _ := c.say(post[at:]).hear()
				require.Equal(t, want, got)
				time.Sleep(gap)
			}
		}
	}
}

func TestQuietConnectionsAreClosed(t *testing.T) {
	const short = 300 * time.Millisecond
	address, _ := serve(t, &http.Server{Handler: http.HandlerFunc(echo), ReadHeaderTimeout: short, IdleTimeout: time.Hour}, true)
	assert.True(t, dial(t, address).ended(), "a connection that never asks")

	address, _ = serve(t, &http.Server{Handler: http.HandlerFunc(echo), IdleTimeout: short}, true)
	c := dial(t, address)
	c.say(post).hear()
	assert.True(t, c.ended(), "a connection that does not ask again")

	address, lane := serve(t, &http.Server{Handler: http.HandlerFunc(echo)}, true)
	c, unasked := dial(t, address), dial(t, address)
	c.say(post).hear()
	ended := make(chan bool, 1)
	go func() { ended <- c.ended() }()
	for len(ended) == 0 {
		lane.CloseIdle()
		time.Sleep(time.Millisecond)
	}
	assert.True(t, <-ended, "an idle connection when room is needed")
	_, served := unasked.say(post).hear()
	assert.True(t, served, "but not a new one")
}

func TestShutdownAnswersWhatHasBegun(t *testing.T) {
	entered, release := make(chan bool), make(chan bool)
	address, lane := serve(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/slow":
			entered <- true
			<-release
		case "/endless":
			w.Header().Set("Content-Length", strconv.Itoa(1<<30))
			entered <- true
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<20))
			}
		}
	})}, true)
	resting := dial(t, address)
	resting.say(post).hear()
	slow := dial(t, address).say(get("/slow"))
	dial(t, address).say(get("/endless")) // and never reads
	<-entered
	<-entered

	ctx, giveUp := context.WithCancel(t.Context())
	stopped := make(chan bool, 1)
	go func() { lane.Shutdown(ctx); stopped <- true }()
	assert.True(t, resting.ended())
	close(release)
	text, _ := slow.hear()
	assert.Regexp(t, `^200 OK .* close=true`, text)
	assert.Empty(t, stopped)
	giveUp()
	<-stopped
}
