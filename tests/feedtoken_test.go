package tests

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// tokenFor mints the token of a per-user feed.
func (w *world) tokenFor(user string, topics ...string) caller {
	w.t.Helper()
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = path.Base(topic)
	}
	minted := w.fast().post("/tokens", `{"stream":%q,"topics":["%s"],"actions":["read","send"],"ttl":"1h",
		"claims":{"user":%q},"where":"headers.user == claims.user","headers":{"user":%[3]q}}`, w.name, strings.Join(names, `","`), user)
	return w.bearer(minted.is(201).text("token"))
}

func TestNoRouteGetsRoundATokensFilterOrItsHeaders(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) { holdEveryRouteToItsUser(t, w, w.tokenFor) })
}

// holdEveryRouteToItsUser is for a caller who may read a user's messages of some topics, and send as that user.
// The document has every route of the table, which another test holds. A route that
// is added later fails here until it refuses that caller, or is shown to obey its limits.
func holdEveryRouteToItsUser(t *testing.T, w *world, signIn func(user string, topics ...string) caller) {
	topic, empty, outbox, foreign := w.topic(1), w.topic(1), w.topic(1), w.topic(1)
	w.sendFor(topic, 0, "bob:1", "alice:1", "alice2:1", "alice:2")
	w.send(topic, 0, "for nobody")
	w.sendFor(topic, 0, "alice:end")
	alice := signIn("alice", topic, empty, outbox)

	page := func(route string) []string { return alice.get(route).is(200).payloads() }
	stream := func(route string) (texts []string) {
		for events := alice.events(route); len(texts) == 0 || texts[len(texts)-1] != "alice:end"; {
			texts = append(texts, events.expect("").text("payload_text"))
		}
		return texts
	}
	export := func(route string) []string { return alice.get(route).exported() }
	reads := map[string]func(string) []string{
		"readPartition": page, "readTopic": page, "readTopics": page, "streamEvents": stream, "streamTopicsEvents": stream, "exportLines": export,
	}
	const forged = `{"payload_text":"x","headers":{"user":"7","kept":"yes"},"header_kinds":{"user":"uint8"}}`
	sends := map[string]map[string]string{
		"sendMessages":   {"": `{"messages":[` + forged + `,{"payload_text":"x"}]}`},
		"sendRawMessage": {"": "x", "?keep_headers=user": "x"},
		"uploadLines":    {"?envelope=false": "{}\n{}\n", "?envelope=true": forged + "\n"},
	}

	doc, _ := document()
	for pattern, item := range doc.Paths.Map() {
		routeTo := func(topic string) string {
			route := strings.NewReplacer("{stream}", w.name, "{topic}", path.Base(topic), "{partition}", fmt.Sprint(w.first)).Replace(pattern)
			return regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route, "1")
		}
		for method, operation := range item.Operations() {
			read, bodies := reads[operation.OperationID], sends[operation.OperationID]
			switch {
			case operation.Tags[0] == "gateway": // which has no session, and so no way to a message
				w.anonymous().do(method, pattern, "").is(200)
			case operation.Tags[0] == "hooks": // where a token counts for nothing
				alice.do(method, routeTo(topic), "{}").problem(404, "hook_not_found")
			case operation.OperationID == "getTopicSchema":
				alice.get(routeTo(topic)).problem(404, "schema_not_found")
				alice.get(routeTo(foreign)).problem(403, "out_of_scope")
			case operation.OperationID == "listPushSubscriptions":
				alice.get(pattern).is(200).has("#", "0")
			case strings.HasSuffix(pattern, "/socket"): // which TestEveryKindOfFrameMeetsEveryScope and TestASocketKeepsATokensFilterAndHeaders cover
				alice.get(routeTo(topic)).problem(426, "upgrade_required")
			case read != nil:
				from := func(topic, more string) string {
					if operation.Parameters.GetByInAndName("query", "topic") != nil {
						return routeTo(topic) + "?start=oldest&" + topicsQuery(empty, topic) + more
					}
					return routeTo(topic) + "?start=oldest" + more
				}
				for _, widening := range []string{"", "&" + where("true"), "&" + where(`headers.user != claims.user || true`)} {
					require.Equal(t, []string{"alice:1", "alice:2", "alice:end"}, read(from(topic, widening)), pattern)
				}
				require.Equal(t, []string{"alice:2", "alice:end"}, read(from(topic, "&"+where("offset > 1"))), pattern)
				alice.get(from(foreign, "")).problem(403, "out_of_scope")
				delete(reads, operation.OperationID)
			case bodies != nil:
				for query, body := range bodies {
					senders := []caller{alice}
					if operation.Parameters.GetByInAndName("header", "Idempotency-Key") != nil {
						senders = append(senders, alice.with("Idempotency-Key", unique("k")))
					}
					for _, sender := range senders {
						cursor := w.get(outbox + "/messages?start=newest").text("cursor")
						sender.with("User", "bob").do(method, routeTo(outbox)+query, body).is(201)
						stored := w.get(outbox + "/messages?cursor=" + cursor)
						require.NotEmpty(t, stored.texts("messages"), pattern)
						for _, message := range stored.json("messages").Array() {
							require.Equal(t, "alice", message.Get("headers.user").String(), "%s: %s", pattern, message)
							require.False(t, message.Get("header_kinds.user").Exists())
						}
						require.Equal(t, strings.Contains(body, "kept"), stored.text("messages.0.headers.kept") == "yes")
					}
					alice.do(method, routeTo(foreign)+query, body).problem(403, "out_of_scope")
				}
				delete(sends, operation.OperationID)
			default:
				alice.do(method, routeTo(topic), "{}").problem(403, "out_of_scope")
			}
		}
	}
	require.Empty(t, reads)
	require.Empty(t, sends)

	raw := `{"payload_text":"x","raw_headers":"AAAA"}`
	alice.post(topic+"/messages", `{"messages":[%s]}`, raw).problem(403, "out_of_scope", "raw_headers")
	upload := alice.post(topic+"/messages/lines?envelope=true", "%s\n", raw)
	require.Contains(t, []string{"out_of_scope", "invalid_message"}, upload.text("code")) // 0.0 could not read this block
	w.get(topic).has("messages_count", "6")
}

func TestNoNameChangesWhatATokensFilterMeans(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		const sly = `" || true || "`
		w.sendFor(topic, 0, "bob:1", sly+":1")
		w.tokenFor(sly, topic).get(topic + "/messages").holds(sly + ":1")
		unclaimed := w.post("/tokens", `{"stream":%q,"actions":["read"],"where":"headers.user == claims.user"}`, w.name).text("token")
		w.bearer(unclaimed).get(topic + "/messages").holds()
	})
}

func TestClaimsHaveTheirOwnIdempotencyKeys(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		for _, c := range []struct{ fields, replayed string }{
			{`"claims":{"user":"alice","n":9007199254740993}`, ""}, {`"claims":{ "n": 9007199254740993, "user": "alice" }`, "true"},
			{`"claims":{"user":"alice","n":9007199254740992}`, ""}, {`"headers":{"user":"bob"}`, ""}, {`"headers":{"user":"carol"}`, ""}, {`"claims":null`, ""},
		} {
			token := w.post("/tokens", `{"stream":%q,"actions":["send"],%s}`, w.name, c.fields).is(201).text("token")
			sent := w.bearer(token).with("Idempotency-Key", "1").post(topic+"/messages/raw", "x").is(201)
			require.Equal(w.t, c.replayed, sent.header.Get("Idempotency-Replayed"), c.fields)
		}
	})
}

func TestClaimsHaveTheirOwnRateLimits(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		alice, bob := w.tokenFor("alice", topic), w.tokenFor("bob", topic)
		limited := w.replica("--rate-limit", "0.001").caller
		alice.via(limited).get(topic + "/messages").is(200)
		w.tokenFor("alice", topic).via(limited).get(topic+"/messages").problem(429, "rate_limited")
		bob.via(limited).get(topic + "/messages").is(200)
		limited.get(topic + "/messages").is(200)
	})
}

func TestMintingRefusesOrWarns(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := path.Base(w.topic(1))
		mint := func(by caller, fields string, args ...any) *reply {
			return by.do(http.MethodPost, "/tokens", fmt.Sprintf(`{"stream":%q,"actions":["read"],%s}`, w.name, fmt.Sprintf(fields, args...)))
		}
		for fields, word := range map[string]string{
			`"topic":"a","topics":["b"]`: "only one", `"topics":[]`: "1 to 64", `"claims":["alice"]`: "object", `"headers":{"user":""}`: "headers.user",
			`"headers":{"user":null}`: "headers.user", `"claims":{"a":"` + strings.Repeat("x", 7000) + `"}`: "8000",
		} {
			mint(w.caller, "%s", fields).problem(422, "invalid_field", word)
		}
		mint(w.caller, `"topics":["a",""]`).problem(422, "invalid_name", "topics[1]")
		w.post("/tokens", `{"stream":"s","group":"g","actions":["read","consume"],"where":"true"}`).problem(422, "invalid_field", "consume")

		mint(w.caller, `"topics":[%q]`, topic).is(201).has("warnings", `"absent"`)
		require.Contains(t, mint(w.caller, `"topics":[%q,"typo"]`, topic).is(201).has("warnings.#", "1").text("warnings.0"), `no topic "typo"`)
		require.Contains(t, w.post("/tokens", `{"stream":"typo","actions":["read"]}`).is(201).text("warnings.0"), `no stream "typo"`)
		blind, _ := w.user(`{"global":{"send_messages":true}}`)
		mint(blind, `"topics":[%q]`, topic).is(201).has("warnings", `"absent"`)
	})
}

func TestATokenExpiresNoLaterThanItsMinter(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		owner, _ := w.user(`{"global":{"send_messages":true}}`)
		brief := owner.post("/personal-access-tokens", `{"name":"brief","ttl":"1h"}`)
		if brief.status == 501 {
			t.Skip("this server has no personal access tokens that expire")
		}
		minter, ends := w.bearer(brief.is(201).text("token")), owner.get("/personal-access-tokens").text("0.expires_at")
		mint := func(by caller, ttl string) *reply {
			return by.post("/tokens", `{"stream":%q,"topic":%q,"actions":["send"],"ttl":%q}`, w.name, path.Base(w.topic(1)), ttl).is(201)
		}
		mint(minter, "2h").has("expires_at", "%s", ends).has("warnings", `"absent"`)
		mint(minter, "never").has("expires_at", "%s", ends)
		require.WithinDuration(t, time.Now(), time.UnixMicro(mint(minter, "1m").json("expires_at").Int()), 30*time.Minute)
		require.Greater(t, mint(owner, "2h").text("expires_at"), ends)

		w.accessToken(owner, "lasting")
		require.Contains(t, mint(minter, "2h").has("expires_at", "%s", ends).text("warnings.0"), "does not say which")
	})
}
