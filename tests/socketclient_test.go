package tests

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// A socket is an open WebSocket. Its library is not the gateway's, so the two share no mistake.
// It answers a ping only while it is being read.
type socket struct {
	t    testing.TB
	conn *websocket.Conn
	refs int
}

// A frame is one that the gateway has sent.
type frame struct{ *reply }

// trySocket returns the HTTP reply instead if the handshake is refused.
func (c caller) trySocket(route string) (*socket, *reply) {
	c.t.Helper()
	conn, response, err := websocket.DefaultDialer.DialContext(c.ctx, "ws"+strings.TrimPrefix(c.url, "http")+route, c.header)
	r := &reply{t: c.t, request: "GET " + route, err: err}
	if response != nil {
		defer response.Body.Close()
		r.status, r.header = response.StatusCode, response.Header
		r.body, _ = io.ReadAll(response.Body)
	}
	if err != nil {
		return nil, r
	}
	c.t.Cleanup(func() { _ = conn.Close() })
	return &socket{t: c.t, conn: conn}, r
}

func (c caller) socket(route string) *socket {
	c.t.Helper()
	s, r := c.trySocket(route)
	r.is(http.StatusSwitchingProtocols)
	return s
}

// refusedSocket requires that the handshake fails, and returns its reply.
func (c caller) refusedSocket(route string) *reply {
	c.t.Helper()
	s, r := c.trySocket(route)
	require.Nil(c.t, s, "the socket is open")
	return r
}

// pageSocket logs in as a page has to, with a frame.
func (c caller) pageSocket(route string) *socket {
	c.t.Helper()
	authorization := c.header.Get("Authorization")
	s := c.anonymous().socket(route)
	if token, isToken := strings.CutPrefix(authorization, "Bearer "); isToken {
		return s.write(`{"token":%q}`, token)
	}
	return s.write(`{"authorization":%q}`, authorization)
}

func (s *socket) write(format string, args ...any) *socket {
	s.t.Helper()
	require.NoError(s.t, s.tryWrite(fmt.Sprintf(format, args...)))
	return s
}

func (s *socket) tryWrite(text string) error {
	return s.conn.WriteMessage(websocket.TextMessage, []byte(text))
}

// textsTo is the value of a send of texts.
func textsTo(topic string, texts ...string) string {
	messages := make([]string, len(texts))
	for i, text := range texts {
		messages[i] = fmt.Sprintf(`{"payload_text":%q}`, text)
	}
	return fmt.Sprintf(`{"topic":%q,"messages":[%s]}`, path.Base(topic), strings.Join(messages, ","))
}

// keyedText is the value of a send of one text, which is also its idempotency key.
func keyedText(topic, text string) string {
	return fmt.Sprintf(`{"idempotency_key":%q,`, text) + textsTo(topic, text)[1:]
}

// sendAll writes a send for each text, which is also its ref, and reads nothing.
func (s *socket) sendAll(value func(topic, text string) string, topic string, texts ...string) *socket {
	s.t.Helper()
	for _, text := range texts {
		s.write(`{"ref":%q,"send":%s}`, text, value(topic, text))
	}
	return s
}

func plainText(topic, text string) string { return textsTo(topic, text) }

// next returns the next frame. Its bound only keeps a broken test from hanging.
func (s *socket) next() frame {
	s.t.Helper()
	require.NoError(s.t, s.conn.SetReadDeadline(time.Now().Add(2*time.Minute)))
	kind, text, err := s.conn.ReadMessage()
	require.NoError(s.t, err)
	require.Equal(s.t, websocket.TextMessage, kind)
	f := frame{&reply{t: s.t, request: "frame", status: 200, body: text}}
	require.True(s.t, gjson.ValidBytes(text), "%s", f)
	return f
}

// skipProgress returns the next frame that is neither position nor caught_up.
func (s *socket) skipProgress() frame {
	s.t.Helper()
	for {
		if f := s.next(); f.text("event") != "position" && f.text("event") != "caught_up" {
			return f
		}
	}
}

// answer requires that the next answer has a ref. It passes over a feed's events.
func (s *socket) answer(ref string) frame {
	s.t.Helper()
	f := s.next()
	for f.json("event").Exists() && f.text("event") != "end" {
		f = s.next()
	}
	require.True(s.t, f.json("ref").Exists(), "%s", f)
	require.Equal(s.t, ref, f.text("ref"), "%s", f)
	return f
}

// stored requires a result for each of some refs, in order.
func (s *socket) stored(refs ...string) {
	s.t.Helper()
	for _, ref := range refs {
		s.answer(ref).result()
	}
}

// ask sends a frame with a new ref, and returns its answer.
func (s *socket) ask(verb, format string, args ...any) frame {
	s.t.Helper()
	s.refs++
	return s.write(`{"ref":%d,%q:%s}`, s.refs, verb, fmt.Sprintf(format, args...)).answer(fmt.Sprint(s.refs))
}

// event requires that the next frame, progress aside, is an event. It returns that event's data.
func (s *socket) event(name string) *reply {
	s.t.Helper()
	f := s.next()
	for f.text("event") != name && (f.text("event") == "position" || f.text("event") == "caught_up") {
		f = s.next()
	}
	require.Equal(s.t, name, f.text("event"), "%s", f)
	return f.part("data")
}

// messages returns the texts of the next message events.
func (s *socket) messages(count int) (texts []string) {
	s.t.Helper()
	for range count {
		texts = append(texts, s.event("message").text("payload_text"))
	}
	return texts
}

// ends requires an end event with a code and some words, and then a close frame. It returns that frame's status.
func (s *socket) ends(code string, words ...string) int {
	s.t.Helper()
	s.event("end").says(code, words...)
	_, _, err := s.conn.ReadMessage()
	closed, is := errors.AsType[*websocket.CloseError](err)
	require.True(s.t, is, "%v", err)
	require.Equal(s.t, code, closed.Text)
	return closed.Code
}

func (f frame) part(field string) *reply {
	f.t.Helper()
	require.True(f.t, f.json(field).IsObject(), "no %s in %s", field, f)
	return &reply{t: f.t, request: f.request, status: 200, body: []byte(f.json(field).Raw)}
}

func (f frame) result() *reply { f.t.Helper(); return f.part("result") }

// refused requires a problem with this status and code, whose detail has each of the words.
func (f frame) refused(status int, code string, words ...string) *reply {
	f.t.Helper()
	require.Equal(f.t, status == 429 || status == 503, f.json("retry_after").Float() > 0, "%s", f)
	return f.part("problem").says(code, words...).has("status", "%d", status)
}

func (r *reply) says(code string, words ...string) *reply {
	r.t.Helper()
	require.Equal(r.t, code, r.text("code"), "%s", r)
	for _, word := range words {
		require.Contains(r.t, r.text("detail"), word)
	}
	return r
}

// allTexts returns the text payloads of a topic.
func (c caller) allTexts(topic string) (texts []string) {
	c.t.Helper()
	for from := "start=oldest"; ; {
		page := c.fast().get(topic + "/messages?count=10000&" + from).is(200)
		texts, from = append(texts, page.payloads()...), "cursor="+page.text("cursor")
		if page.json("caught_up").Bool() {
			return texts
		}
	}
}
