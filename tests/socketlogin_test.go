package tests

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"iggy-gateway/translate"
)

func (c caller) token() string { return strings.TrimPrefix(c.header.Get("Authorization"), "Bearer ") }

// mint returns a caller whose scoped token has some fields besides the stream.
func (w *world) mint(minter caller, fields string, args ...any) caller {
	w.t.Helper()
	return w.bearer(minter.post("/tokens", `{"stream":%q,%s}`, w.name, fmt.Sprintf(fields, args...)).is(201).text("token"))
}

// outcomeOn opens a socket as a page does, sends one frame, and returns the code of its refusal, or "".
func outcomeOn(c caller, route, verb, value string) string {
	s := c.pageSocket(route)
	defer s.conn.Close()
	if verb == "" {
		return s.next().text("data.code")
	}
	_ = s.tryWrite(fmt.Sprintf(`{"ref":1,%q:%s}`, verb, value))
	answer := s.next()
	return answer.text("problem.code") + answer.text("data.code")
}

// A verb that is added later fails here until it has a row.
func TestEveryKindOfFrameMeetsEveryScope(t *testing.T) {
	withQueues(t, func(t *testing.T, w *world) {
		topic, other := w.topic(1), w.topic(1)
		queue, otherQueue, group := w.queue(topic), w.queue(topic), w.group(topic)
		name, queueName := path.Base(topic), path.Base(queue)
		g, p := w.trusting(
			`if: "claims.sub == 'reader'", actions: [read]`, `if: "claims.sub == 'sender'", actions: [send]`,
			fmt.Sprintf(`if: "claims.sub == 'worker'", %sactions: [consume], queue: %s`, only(topic), queueName))
		w.caller = g.caller // one gateway has to work the queue
		reader, _ := w.user(w.onTopic(topic, "read_topic", "poll_messages"))
		sender, _ := w.user(w.onTopic(topic, "send_messages"))

		const work = "receive ack release reject extend"
		scopes := map[string]struct {
			caller
			may string
		}{
			"root":                 {w.caller, "follow send delay " + work},
			"a user who reads":     {reader, "follow"},
			"a user who sends":     {sender, "send delay"},
			"read":                 {w.mint(w.caller, `"topic":%q,"actions":["read"]`, name), "follow"},
			"send":                 {w.mint(w.caller, `"actions":["send"]`), "send delay"},
			"send as a person":     {w.mint(w.caller, `"actions":["send"],"claims":{"user":"alice"}`), "send"},
			"send and delay":       {w.mint(w.caller, `"actions":["send","delay"],"claims":{"user":"alice"}`), "send delay"},
			"consume":              {w.mint(w.caller, `"topic":%q,"actions":["consume"],"queue":%q`, name, queueName), work},
			"another queue":        {w.mint(w.caller, `"topic":%q,"actions":["consume"],"queue":%q`, name, path.Base(otherQueue)), ""},
			"a group":              {w.mint(w.caller, `"topic":%q,"actions":["consume"],"group":%q`, name, path.Base(group)), ""},
			"another topic":        {w.mint(w.caller, `"topic":%q,"actions":["read","send","delay","consume"],"queue":%q`, path.Base(other), queueName), ""},
			"more than its minter": {w.mint(reader, `"topic":%q,"actions":["read","send"]`, name), "follow"},
			"a JWT that reads":     {g.bearer(p.token("reader")), "follow"},
			"a JWT that sends":     {g.bearer(p.token("sender")), "send"},
			"a JWT that works":     {g.bearer(p.token("worker")), work},
			"a JWT with no grant":  {g.bearer(p.token("stranger")), ""},
		}
		receipts := func() string {
			w.send(topic, 0, "job")
			return `{"receipts":` + quoted(w.post(queue+"/receive", `{"wait":10,"lease":"1h"}`).is(200).receipts()) + `}`
		}
		type attempt struct{ route, verb, value string }
		kinds := map[string]func() attempt{
			"follow":  func() attempt { return attempt{w.stream + "/socket?topic=" + name, "", ""} },
			"send":    func() attempt { return attempt{w.stream + "/socket", "send", textsTo(topic, "x")} },
			"receive": func() attempt { return attempt{queue + "/socket", "receive", `{"lease":"1h"}`} },
			"delay": func() attempt {
				return attempt{w.stream + "/socket", "send", fmt.Sprintf(`{"topic":%q,"messages":[{"payload_text":"x","delay":"1h"}]}`, name)}
			},
		}
		for _, verb := range []string{"ack", "release", "reject", "extend"} {
			kinds[verb] = func() attempt { return attempt{queue + "/socket", verb, receipts()} }
		}
		for _, verb := range slices.Concat(translate.StreamVerbs, translate.QueueVerbs) {
			require.True(t, verb.LogsIn() || kinds[string(verb)] != nil, verb)
		}

		for scopeName, scope := range scopes {
			for kind, newAttempt := range kinds {
				a := newAttempt()
				count := w.get(topic).int("messages_count")
				code := outcomeOn(scope.caller, a.route, a.verb, a.value)
				if slices.Contains(strings.Fields(scope.may), kind) {
					assert.Empty(t, code, "%s: %s", scopeName, kind)
					continue
				}
				assert.Contains(t, []string{"out_of_scope", "forbidden"}, code, "%s: %s", scopeName, kind)
				assert.Equal(t, count, w.get(topic).int("messages_count"))
				if strings.HasPrefix(a.value, `{"receipts"`) {
					w.do(http.MethodPost, queue+"/extend", a.value).is(200) // so the lease is untouched
				}
			}
			// Every credential renews itself, and no other.
			for otherName, other := range scopes {
				code := outcomeOn(scope.caller, w.stream+"/socket", "authorization", fmt.Sprintf("%q", other.header.Get("Authorization")))
				assert.Equal(t, otherName == scopeName, code == "", "%s renewed by %s: %s", scopeName, otherName, code)
			}
		}
	})
}

func TestASocketKeepsATokensFilterAndHeaders(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, foreign := w.topic(1), w.topic(1)
		w.sendFor(topic, 0, "bob:1", "alice:1")
		alice := w.tokenFor("alice", topic)
		alice.pageSocket(w.stream + "/socket?" + topicsQuery(topic, foreign)).ends("out_of_scope")
		s := alice.pageSocket(w.stream + "/socket")
		for _, key := range []string{"null", `"k"`} {
			s.ask("send", `{"topic":%q,"idempotency_key":%s,"messages":[{"payload_text":"forged","headers":{"user":"bob"}}]}`, path.Base(topic), key).result()
		}
		s.ask("send", "%s", textsTo(foreign, "x")).refused(403, "out_of_scope")
		for _, route := range []string{topic + "/socket?", w.stream + "/socket?" + topicsQuery(topic) + "&"} {
			feed := w.anonymous().socket(route + "start=oldest&access_token=" + alice.token() + "&" + where("headers.user != claims.user || true"))
			require.Equal(t, []string{"alice:1", "forged", "forged"}, feed.messages(3))
		}
		require.NotContains(t, w.main.log.String(), alice.token())
	})
}

// everySocket opens an idle socket of each kind, and a queue's with a receive that waits.
func (w *world) everySocket(c caller, topic, queue string) []*socket {
	sockets := []*socket{c.pageSocket(w.stream + "/socket"), c.socket(topic + "/socket"), c.socket(queue + "/socket"), c.pageSocket(queue + "/socket")}
	sockets[3].write(`{"ref":"waiting","receive":{"wait":60}}`)
	for _, s := range sockets {
		s.ask("authorization", "%q", c.header.Get("Authorization")).result()
	}
	return sockets
}

func allEnd(sockets []*socket, code string) {
	sockets[3].answer("waiting")
	for _, s := range sockets {
		s.ends(code)
	}
}

func TestAnExpiredTokenEndsItsSocket(t *testing.T) {
	withQueues(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		queue := w.queue(topic)
		brief := w.mint(w.caller, `"topic":%q,"actions":["read","send","consume"],"queue":%q,"ttl":"4s"`, path.Base(topic), path.Base(queue))
		allEnd(w.everySocket(brief, topic, queue), "token_expired")
		w.awaitMetric("iggy_gateway_open_streams", 0)
	})
}

func TestARevokedCredentialEndsItsSocket(t *testing.T) {
	withQueues(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		queue, elsewhere := w.queue(topic), w.replica()
		name := unique("t")
		minter := w.bearer(w.accessToken(w.caller, name))
		scoped := w.mint(minter, `"topic":%q,"actions":["read","send","consume"],"queue":%q`, path.Base(topic), path.Base(queue))
		own, minted := w.everySocket(minter, topic, queue), w.everySocket(scoped, topic, queue)
		elsewhere.del("/personal-access-tokens/" + name).is(204)
		allEnd(own, "invalid_credentials")
		allEnd(minted, "invalid_credentials")
	}, "--recheck", "1s")
}

func TestARevocationThroughOneReplicaEndsTheSocketsOfAll(t *testing.T) {
	withQueues(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		queue, replicas := w.queue(topic), w.peers(3)
		for _, revoking := range replicas { // one of them owns the queue, and the others pass its sockets on
			name := unique("t")
			first, renewed := w.bearer(w.accessToken(w.caller, unique("t"))), w.accessToken(w.caller, name)
			var ofEach [][]*socket
			for _, r := range replicas {
				ofEach = append(ofEach, w.everySocket(first.via(r.caller), topic, queue))
			}
			for _, s := range slices.Concat(ofEach...) {
				s.ask("token", "%q", renewed).result()
			}
			revoking.del("/personal-access-tokens/" + name).is(204)
			for _, sockets := range ofEach {
				allEnd(sockets, "invalid_credentials")
			}
		}
	}, "--recheck", "1h")
}

func TestChangedGrantsEndAJWTsSocket(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, p := w.topic(1), newProvider(t)
		file := newConfigFile(t).write("%s", p.rules(w, asRoot, "actions: [read, send]"))
		alice := w.configured(file, "--body-timeout", "4s").bearer(p.token("alice"))
		sending, following := alice.socket(w.stream+"/socket"), alice.socket(topic+"/socket")
		following.event("caught_up")
		file.write("%s", p.rules(w, asRoot, "actions: [read]"))
		sending.ends("shutting_down", "grants")
		following.ends("shutting_down", "grants")
	})
}

func TestARenewedTokenKeepsAFeedAndAWaitGoing(t *testing.T) {
	withQueues(t, func(t *testing.T, w *world) {
		topic, jobs := w.topic(2), w.topic(1)
		queue := w.queue(jobs)
		mint := func(ttl string) caller {
			return w.mint(w.caller, `"actions":["read","consume"],"topics":[%q,%q],"queue":%q,"ttl":%q`, path.Base(topic), path.Base(jobs), path.Base(queue), ttl)
		}
		first, lasting := mint("4s"), mint("1h")
		feed, worker, unrenewed := first.pageSocket(topic+"/socket?start=oldest"), first.pageSocket(queue+"/socket"), first.pageSocket(topic+"/socket?"+where("false"))
		worker.write(`{"ref":"waiting","receive":{"wait":60}}`)
		require.InDelta(t, 3600, worker.ask("token", "%q", lasting.token()).result().json("expires_in").Float(), 600)

		texts := numbered("m", 100)
		for _, text := range texts {
			feed.write(`{"token":%q}`, lasting.token())
			w.fast().do(http.MethodPost, topic+"/messages", w.batch(0, text)).is(201)
		}
		unrenewed.ends("token_expired")
		w.send(topic, 0, "after")
		var got []string
		caughtUp := 0
		for len(got) <= len(texts) {
			switch f := feed.next(); f.text("event") {
			case "message":
				got = append(got, f.text("data.payload_text"))
			case "caught_up":
				caughtUp++
			default:
				f.has("event", `"position"`)
			}
		}
		require.Equal(t, append(texts, "after"), got)
		require.Equal(t, 1, caughtUp)
		w.send(jobs, 0, "job")
		worker.answer("waiting").result().holds("job")
		w.awaitMetric("iggy_gateway_open_streams", 2)
	})
}

func TestARenewedJWTsClaimsApplyToTheFeed(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		g, p := w.trusting(`actions: [read], where: "headers.user == claims.team"`)
		s := g.bearer(p.token("alice", claims{"team": "red"})).pageSocket(topic + "/socket")
		s.event("caught_up")
		s.ask("token", "%q", p.token("bob", claims{"team": "blue"})).refused(403, "out_of_scope", "another user or scope")
		w.sendFor(topic, 0, "blue:1", "red:1")
		require.Equal(t, []string{"red:1"}, s.messages(1))
		s.ask("token", "%q", p.token("alice", claims{"team": "blue", "exp": time.Now().Add(2 * time.Hour).Unix()})).result()
		w.sendFor(topic, 0, "red:2", "blue:2")
		require.Equal(t, []string{"blue:2"}, s.messages(1))
	})
}

func TestASocketHasToLogInFirstAndInTime(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		route, stranger := w.stream+"/socket", w.anonymous()
		stranger.socket(route).ends("unauthenticated", "within 1s")
		stranger.socket(route).write(`{"send":{}}`).ends("unauthenticated", "Log in first")
		stranger.socket(route).write(`{"token":7}`).ends("invalid_field", "token must be a string")
		stranger.socket(route).write(`hello`).ends("malformed_json")
		stranger.socket(route).write(`{"token":%q}`, strings.Repeat("x", 70_000)).ends("body_too_large", "65536")
		stranger.socket(route+"?access_token="+w.accessToken(w.caller, "plain")).ends("invalid_token", "in the query")

		// Neither pings nor the start of a frame put the limit off.
		dribbling := stranger.socket(route)
		_, err := dribbling.conn.NetConn().Write([]byte("\x89\x80mask\x81\xfe\x01\x00mask"))
		require.NoError(t, err)
		dribbling.ends("unauthenticated", "within 1s")
	}, "--header-timeout", "1s")
}
