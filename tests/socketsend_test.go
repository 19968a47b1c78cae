package tests

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

func (w *world) sender() *socket { w.t.Helper(); return w.socket(w.stream + "/socket") }

// eachKindOfSend runs a test with and without idempotency keys.
func eachKindOfSend(test func(value func(topic, text string) string)) {
	test(plainText)
	test(keyedText)
}

func TestASocketStoresItsSendsInOrderOnOnePartitionWithFewCommands(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		eachKindOfSend(func(value func(topic, text string) string) {
			topic, texts, before := w.topic(3), numbered("m", 1000), w.spent("send")
			s := w.sender().sendAll(value, topic, texts...)
			var partitions []int
			for i, text := range texts {
				result := s.answer(text).result()
				partitions = append(partitions, result.int("results.0.partition_id"))
				if offset := result.text("results.0.offset"); offset != "" {
					require.Equal(t, fmt.Sprint(i), offset)
				}
			}
			require.Len(t, slices.Compact(partitions), 1)
			require.Equal(t, texts, w.allTexts(topic))
			t.Log(len(texts), "sends took", w.spent("send")-before, "commands")
		})
	})
}

func TestSendsThatArriveDuringAWriteShareTheNext(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		eachKindOfSend(func(value func(topic, text string) string) {
			a, b, s := w.topic(1), w.topic(1), w.sender()
			awaitHeld, release := w.hold("send")
			s.sendAll(value, a, "first")
			awaitHeld()
			before := w.commands("send")
			for i := range 100 {
				s.sendAll(value, a, fmt.Sprint("a", i)).sendAll(value, b, fmt.Sprint("b", i))
			}
			s.ask("token", `"wrong"`).part("problem") // so all the frames have been read
			release()
			s.stored(slices.Concat([]string{"first"}, numbered("a", 100), numbered("b", 100))...)
			require.Equal(t, 2, w.commands("send")-before)
			require.Equal(t, numbered("b", 100), w.allTexts(b))
		})
	})
}

func TestAFramesKeysAndPartitionsCountAsInARequest(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(3)
		const messages = `"messages":[{"key":"user-8","payload_json":{"a": 1.0}},{"payload_base64":"/w==","headers":{"h":"v"}}]`
		overHTTP := w.post(topic+"/messages", `{%s,"partition_id":%d}`, messages, w.first).is(201)
		result := w.sender().ask("send", `{%s, "topic":%d,"partition_id":%d}`, messages, w.get(topic).int("id"), w.first).result()
		require.Equal(t, overHTTP.texts("results.#.partition_id"), result.texts("results.#.partition_id"))
		stored := w.get(topic + "/messages")
		require.Equal(t, 2, strings.Count(string(stored.body), `"payload_json":{"a": 1.0}`))
		require.Equal(t, []string{"v", "v"}, stored.texts("messages.#.headers.h"))
		w.socket(topic+"/socket").ask("send", `{"messages":[{"payload_text":"to the path's topic"}]}`).result()
		w.get(topic).has("messages_count", "5")
	})
}

func TestAKeyHoldsAcrossSocketsRequestsAndGateways(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		s := w.sender()
		first := s.ask("send", "%s", keyedText(topic, "a"))
		require.False(t, first.json("replayed").Exists())
		w.keyed("b").post(topic+"/messages", `{"messages":[{"payload_text":"b"}]}`).is(201)
		require.True(t, w.keyed("a").post(topic+"/messages", `{"messages":[{"payload_text":"a"}]}`).replayed())

		for _, s := range []*socket{s, w.replica().socket(w.stream + "/socket")} {
			s.sendAll(keyedText, topic, "a", "b", "c", "c")
			s.answer("a").has("replayed", "true").has("result.results.0.id", "%q", first.result().text("results.0.id"))
			s.answer("b").has("replayed", "true")
			s.answer("c").result()
			s.answer("c").has("replayed", "true")
		}
		require.ElementsMatch(t, []string{"a", "b", "c"}, w.allTexts(topic))
		s.ask("send", `{"idempotency_key":"a",%s`, textsTo(topic, "another")[1:]).refused(422, "idempotency_key_reused")
		s.ask("send", `{"idempotency_key":"schedule\nx",%s`, textsTo(topic, "x")[1:]).refused(422, "invalid_field", "control characters")
	})
}

func TestNoSendOvertakesTheRetryOfOneThatWasRefused(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for bad, code := range map[string]string{
			`"send":{"topic":%q,"messages":[{"payload_text":""}]}`:                                  "invalid_message",
			`"send":{"topic":%q,"messages":[{"payload_text":"x","partition_id":99}]}`:               "partition_not_found",
			`"send":{"topic":%q,"messages":[{"payload_text":"x","headers":{"not-before":"soon"}}]}`: "invalid_message",
			`"send":{"topic":%q,"messages":[{"payload_text":"x"}`:                                   "malformed_json",
			`"sned":{"topic":%q}`: "unknown_field",
		} {
			eachKindOfSend(func(value func(topic, text string) string) {
				topic, before, behind := w.topic(1), numbered("a", 20), numbered("b", 20)
				s := w.sender().sendAll(value, topic, before...)
				s.write(`{"ref":"bad",`+bad+`}`, path.Base(topic)).sendAll(value, topic, behind...)
				s.stored(before...)
				s.answer("bad").part("problem").says(code)
				for _, ref := range behind {
					s.answer(ref).refused(424, "earlier_send_failed", `ref "bad" has failed`, `from ref "b0" on`)
				}
				s.sendAll(value, topic, "new").answer("new").refused(424, "earlier_send_failed")
				require.Equal(t, before, w.allTexts(topic))

				s.write(`{"ref":"bad","send":%s}`, value(topic, "mended")).sendAll(value, topic, behind...)
				s.stored(slices.Concat([]string{"bad"}, behind)...)
				require.Equal(t, slices.Concat(before, []string{"mended"}, behind), w.allTexts(topic))
			})
		}
	})
}

func TestACallerMayLeaveARefusedSendOut(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, other, s := w.topic(1), w.topic(1), w.sender()
		s.ask("send", "%s", textsTo(topic, "")).refused(422, "invalid_message")
		s.ask("send", "%s", textsTo(topic, "nothing was behind it")).result()

		s.sendAll(plainText, topic, "", "behind").sendAll(plainText, other, "elsewhere")
		s.answer("").refused(422, "invalid_message")
		s.answer("behind").refused(424, "earlier_send_failed")
		s.stored("elsewhere")
		s.ask("send", "%s", textsTo(topic, "behind")).result() // its messages tell the retry, as its ref would
		require.Equal(t, []string{"nothing was behind it", "behind"}, w.allTexts(topic))
	})
}

func TestAfterAFailureOfIggyOnlyTheRetryIsStoredNext(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		for _, applied := range []bool{false, true} {
			topic, texts, s := w.topic(1), numbered("m", 50), w.sender()
			s.sendAll(keyedText, topic, "first").stored("first")
			w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
				_, isSend := cmd.(*wire.Send)
				return sandbox.Fault{HangUp: isSend, Apply: isSend && applied}
			})
			s.sendAll(keyedText, topic, texts...)
			require.GreaterOrEqual(t, s.answer("m0").part("problem").int("status"), 502)
			for _, text := range texts[1:] {
				s.answer(text).part("problem")
			}
			w.sandbox.Intercept(nil)
			// The library has answered the ping by now, and the program may still not have seen the failure.
			s.sendAll(keyedText, topic, "late").answer("late").refused(424, "earlier_send_failed")

			s.sendAll(keyedText, topic, texts...).sendAll(keyedText, topic, "late")
			s.stored(append(texts, "late")...)
			require.Equal(t, slices.Concat([]string{"first"}, texts, []string{"late"}), w.allTexts(topic))
		}
	}, "--backend-timeout", "1s")
}

func TestAFailedPartitionOfASharedWriteFailsOnlyItsOwnSends(t *testing.T) {
	on(t, []string{"0.8"}, func(_ *testing.T, w *world) {
		topic, s := w.topic(2), w.sender()
		awaitHeld, release := w.hold("send")
		s.sendAll(plainText, topic, "first")
		awaitHeld()
		for ref, partitions := range [][]int{{0}, {1}, {0, 1}, {0}} {
			messages := make([]string, len(partitions))
			for i, partition := range partitions {
				messages[i] = fmt.Sprintf(`{"payload_text":"%d","partition_id":%d}`, ref, partition)
			}
			s.write(`{"ref":%d,"send":{"topic":%q,"messages":[%s]}}`, ref, path.Base(topic), strings.Join(messages, ","))
		}
		s.ask("token", `"wrong"`).part("problem") // so all the frames have been read
		w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
			if send, isSend := cmd.(*wire.Send); isSend && send.Partitioning.Partition == 1 {
				return sandbox.Fault{Status: 1} // which says nothing of what was written
			}
			return sandbox.Fault{}
		})
		release()
		s.stored("first", "0")
		s.answer("1").refused(502, "backend_error").has("results.#.status", `["unknown"]`)
		s.answer("2").refused(502, "partially_stored").has("results.#.status", `["stored","unknown"]`)
		s.stored("3")
	})
}

func TestEachFrameCountsTowardsTheRateLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, texts := w.topic(1), numbered("m", 120)
		s := w.replica("--rate-limit", "50").socket(w.stream + "/socket")
		limited := 0
		for rest := texts; len(rest) > 0; {
			s.sendAll(plainText, topic, rest...)
			var again []string
			for _, text := range rest {
				switch answer := s.answer(text); {
				case answer.json("result").Exists():
					require.Empty(t, again)
				case again == nil:
					answer.refused(429, "rate_limited")
					time.Sleep(time.Duration(answer.json("retry_after").Float()*float64(time.Second)) + 200*time.Millisecond)
					again, limited = append(again, text), limited+1
				default:
					again = append(again, text)
				}
			}
			rest = again
		}
		require.Positive(t, limited)
		require.Equal(t, texts, w.allTexts(topic))
	})
}

func TestAFrameIsHeldToItsTopicsSchema(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		g, _ := w.withSchema(topic)
		s := g.socket(w.stream + "/socket")
		for _, name := range []string{`"` + path.Base(topic) + `"`, w.get(topic).text("id")} {
			for _, key := range []string{"null", fmt.Sprintf("%q", unique("k"))} {
				const send = `{"topic":%s,"idempotency_key":%s,"messages":[{"payload_json":{"order":%s}}]}`
				s.ask("send", send, name, key, `"1"`).refused(422, "schema_violation").has("errors.0.field", `"messages[0].payload.order"`)
				s.ask("send", send, name, key, "1").result()
			}
		}
		w.get(topic).has("messages_count", "4")
	})
}

func TestSendsBeforeACloseAreStored(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, texts := w.topic(1), numbered("m", 200)
		s := w.sender().sendAll(plainText, topic, texts...)
		require.NoError(t, s.conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")))
		s.stored(texts...)
		_, _, err := s.conn.ReadMessage()
		require.True(t, websocket.IsCloseError(err, websocket.CloseNormalClosure), err)
		require.Equal(t, texts, w.allTexts(topic))
		w.awaitMetric("iggy_gateway_open_streams", 0)
	})
}

func TestAStoppingGatewayAnswersTheSendsThatItHasBegun(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, g := w.topic(1), w.replica()
		s := g.socket(w.stream + "/socket")
		awaitHeld, release := w.hold("send")
		s.sendAll(plainText, topic, "begun")
		awaitHeld()
		s.sendAll(plainText, topic, "waiting")
		s.ask("token", `"wrong"`).part("problem") // so all the frames have been read
		idle := g.socket(w.stream + "/socket")
		stopped := later(func() bool { g.stop(); return true })
		require.Equal(t, websocket.CloseServiceRestart, idle.ends("shutting_down"))
		release()
		s.stored("begun")
		s.answer("waiting").refused(503, "shutting_down")
		s.ends("shutting_down")
		stopped()
		require.Equal(t, []string{"begun"}, w.allTexts(topic))
	})
}

func TestKeyedSendsAtAnyReplicaShareCommandsAndAreStoredOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, replicas, texts := w.topic(3), w.peers(3), numbered("m", 600)
		// All three send the same at once, as a client does that reconnects while its first socket is still being served.
		var sockets []*socket
		for _, r := range replicas {
			sockets = append(sockets, r.pageSocket(w.stream+"/socket"))
		}
		for _, text := range texts {
			for _, s := range sockets {
				s.write(`{"ref":%q,"send":{"topic":%q,"idempotency_key":%[1]q,"messages":[{"key":"k","payload_text":%[1]q}]}}`, text, path.Base(topic))
			}
		}
		commands := 0
		for i, s := range sockets {
			s.stored(texts...)
			commands += int(replicas[i].metric(`messaging_client_operation_duration_seconds_count\{.*messaging_operation_name="send".*\}`))
		}
		require.Equal(t, texts, w.allTexts(topic))
		assert.Less(t, commands, len(texts)/2)

		for i, s := range sockets {
			require.True(t, replicas[i].keyed("m0").post(topic+"/messages", `{"messages":[{"key":"k","payload_text":"m0"}]}`).replayed())
			s.sendAll(keyedText, topic, "m0", "behind")
			s.answer("m0").refused(422, "idempotency_key_reused")
			s.answer("behind").refused(424, "earlier_send_failed", `ref "m0"`)
			replicas[i].post("/peer"+topic+"/sends", "").problem(404, "route_not_found")
		}
	})
}

func TestASocketEndsOnceTooManyTopicsArePaused(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		s := w.sender()
		for _, name := range numbered("missing", 65) {
			s.sendAll(plainText, name, name)
		}
		for _, name := range numbered("missing", 65) {
			s.answer(name).refused(404, "topic_not_found")
		}
		s.ends("conflict", "64 topics")
	})
}
