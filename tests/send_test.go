package tests

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

func TestMessagesComeBackAsTheyWereSent(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		const exact = `{"z":1.10,"a":123456789012345678901234567890, "a":"\u00e9"}`
		const headers = `{"source":"wëb","n":"18446744073709551615","i":"-170141183460469231731687303715884105728","f":"1.5","b":"true","r":"AP8="}`
		const kinds = `{"n":"uint64","i":"int128","f":"float32","b":"bool","r":"raw"}`
		sent := w.post(topic+"/messages", `{"messages":[
			{"payload_json":%s,"headers":%s,"header_kinds":%s,"id":"00112233-4455-6677-8899-aabbccddeeff"},
			{"payload_text":"żółć\n\"","id":"258","headers":null,"key":null},
			{"payload_base64":"AAH/","payload_json":null}, {"payload_json":12}]}`, exact, headers, kinds).is(201)
		sent.has("results.#.partition_id", "[%[1]d,%[1]d,%[1]d,%[1]d]", w.first)
		if w.dialect == "0.0" || w.dialect == "0.8" {
			sent.has("results.#.offset", "[null,null,null,null]")
		} else {
			sent.has("results.#.offset", "[0,1,2,3]")
		}

		read := w.get(w.partition(topic, 0)+"/messages").is(200).has("[current_offset,next_offset]", "[3,4]")
		require.Equal(t, sent.texts("results.#.id"), read.texts("messages.#.id"))
		require.Equal(t, exact, read.json("messages.0.payload_json").Raw)
		read.has("messages.0.[id,headers,header_kinds]", `["00112233-4455-6677-8899-aabbccddeeff",%s,%s]`, headers, kinds)
		read.has("messages.1.[id,payload_text,headers]", `["00000000-0000-0000-0000-000000000102","żółć\n\"",{}]`)
		read.has("messages.2.payload_base64", `"AAH/"`).has("messages.3.payload_text", `"12"`)

		copied := w.topic(1)
		w.post(copied+"/messages", "%s", read.body).is(201)
		const content = "messages.#.{id,headers,header_kinds,payload_base64}"
		w.get(copied+"/messages?format=base64").has(content, "%s", w.get(topic+"/messages?format=base64").json(content).Raw)
	})
}

func TestPartitionChoice(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(3)
		var turns []int
		for range 4 {
			r := w.post(topic+"/messages", `{"messages":[{"payload_text":"a"},{"payload_text":"b"}]}`).is(201)
			require.Equal(t, r.int("results.0.partition_id"), r.int("results.1.partition_id"))
			turns = append(turns, r.int("results.0.partition_id")-w.first)
		}
		require.Equal(t, []int{0, 1, 2, 0}, turns)

		// A user who may only send has the server hash the keys, where that is safe. Both must agree.
		keyed := w.topic(3)
		sender, _ := w.user(`{"global":{"send_messages":true}}`)
		var messages []string
		for _, key := range numbered("user-", 12) {
			messages = append(messages, fmt.Sprintf(`{"payload_text":%q,"key":%[1]q}`, key))
		}
		body := `{"messages":[` + strings.Join(messages, ",") + `]}`
		w.post(keyed+"/messages", "%s", body).is(201).has("results.8.partition_id", "2")
		sender.post(keyed+"/messages", "%s", body).is(201)
		for n := range 3 {
			texts := w.get(w.partition(keyed, n) + "/messages").payloads()
			require.NotEmpty(t, texts)
			require.Equal(t, texts[:len(texts)/2], texts[len(texts)/2:])
		}
		sender.post(keyed+"/messages", `{"messages":[{"payload_text":"x"}]}`).is(201)
		w.put(keyed+"/partitions", `{"partitions_count":0,"delete_data":true}`).is(200)
		require.Contains(t, []int{404, 409}, sender.post(keyed+"/messages", "%s", body).status)
	})
}

func TestSendFollowsAResizeMadeElsewhere(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic, other := w.topic(3), w.replica()
		w.post(topic+"/messages", `{"messages":[{"payload_text":"a"}]}`).is(201)
		other.put(topic+"/partitions", `{"partitions_count":1,"delete_data":true}`).is(200)
		w.post(topic+"/messages", `{"messages":[{"payload_text":"b"}]}`).is(201).has("results.0.partition_id", "%d", w.first)
		other.put(topic+"/partitions", `{"partitions_count":5}`).is(200)
		w.send(topic, 4, "c")
	})
}

func TestOneBadMessageStoresNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		var huge []string
		for _, key := range numbered("k", 500) {
			huge = append(huge, fmt.Sprintf("%q:%q", key, strings.Repeat("v", 250)))
		}
		for _, bad := range []struct {
			message    string
			status     int
			code, word string
		}{
			{`{"payload":"x"}`, 422, "unknown_field", "payload_json, payload_text or payload_base64"},
			{`{"payload_txt":"x"}`, 422, "unknown_field", "Did you mean payload_text?"},
			{`{}`, 422, "invalid_message", "exactly one"},
			{`null`, 422, "invalid_message", "exactly one"},
			{`7`, 422, "invalid_field", "an object"},
			{`{"payload_text":""}`, 422, "invalid_message", "empty"},
			{`{"payload_text":"a","payload_json":1}`, 422, "invalid_message", "exactly one"},
			{`{"payload_text":"a","payload_text":"b"}`, 400, "malformed_json", "twice"},
			{`{"payload_base64":"not base64!"}`, 422, "invalid_message", "base64"},
			{`{"payload_text":"x","id":"abc"}`, 422, "invalid_message", "UUID"},
			{`{"payload_text":"x","key":"k","partition_id":1}`, 422, "invalid_message", "only one"},
			{`{"payload_text":"x","key":"` + strings.Repeat("k", 256) + `"}`, 422, "invalid_message", "255"},
			{`{"payload_text":"x","partition_id":-1}`, 422, "invalid_field", "whole number"},
			{`{"payload_text":"x","headers":{"a":1}}`, 422, "invalid_field", "a string"},
			{`{"payload_text":"x","headers":{"a":""}}`, 422, "invalid_message", "empty"},
			{`{"payload_text":"x","headers":{"a":"1","a":"2"}}`, 400, "malformed_json", "twice"},
			{`{"payload_text":"x","headers":{"a":"256"},"header_kinds":{"a":"uint8"}}`, 422, "invalid_message", "uint8"},
			{`{"payload_text":"x","headers":{` + strings.Join(huge, ",") + `}}`, 413, "message_too_large", "100000"},
		} {
			r := w.post(topic+"/messages", `{"messages":[{"payload_text":"good"},%s]}`, bad.message).problem(bad.status, bad.code, bad.word)
			require.Contains(t, r.text("detail"), "messages[1]")
		}
		w.post(topic+"/messages", `{"messages":[{"payload_text":"good"},{"payload_text":"x","partition_id":9}]}`).problem(404, "partition_not_found")
		w.post(topic+"/messages", `{"messages":[]}`).problem(422, "invalid_field", "at least one")
		w.get(topic).has("messages_count", "0")
	})
}

func TestHeaderBlocksThatAreNotPairs(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		sent := w.post(topic+"/messages", `{"messages":[{"payload_text":"x","raw_headers":"3q2+7w=="}]}`)
		if w.dialect == "0.0" {
			sent.problem(422, "invalid_message", "raw_headers")
			return
		}
		sent.is(201)
		w.get(topic+"/messages").has("messages.0.[headers,raw_headers,payload_text]", `[{},"3q2+7w==","x"]`)
	})
}

func TestLargeBatchKeepsItsOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		// Together these pass both of 0.0's limits on one batch.
		topic, filler := w.topic(1), strings.Repeat("x", 12_000)
		var messages []string
		for i := range 900 {
			messages = append(messages, fmt.Sprintf(`{"payload_text":"%s","headers":{"n":"%0200d"}}`, filler, i))
		}
		w.fast().post(topic+"/messages", `{"messages":[%s]}`, strings.Join(messages, ",")).is(201)
		read := w.fast().get(w.partition(topic, 0) + "/messages?count=1000&max_bytes=16000000").json("messages.#.headers.n").Array()
		require.Len(t, read, 900)
		for i, n := range read {
			require.Equal(t, fmt.Sprintf("%0200d", i), n.Str)
		}
	})
}

func TestConcurrentSendsEachGetTheirOwnOffsets(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		replies := make([]*reply, 40)
		var senders sync.WaitGroup
		for i := range replies {
			senders.Go(func() {
				replies[i] = w.try(http.MethodPost, topic+"/messages", w.batch(0, numbered(fmt.Sprint(i, "-"), 3)...))
			})
		}
		senders.Wait()
		stored := w.get(topic + "/messages?count=1000").payloads()
		require.Len(t, stored, 120)
		for i, r := range replies {
			require.Contains(t, strings.Join(stored, " ")+" ", fmt.Sprintf("%[1]d-0 %[1]d-1 %[1]d-2 ", i))
			if offset := r.is(201).json("results.2.offset"); offset.Raw != "null" {
				require.Equal(t, fmt.Sprint(i, "-2"), stored[offset.Int()])
			}
		}
	})
}

// holdSends keeps every send waiting in the sandbox until the returned function is called.
func holdSends(w *world) (release func()) {
	gate := make(chan struct{})
	w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
		if _, ok := cmd.(*wire.Send); ok {
			return sandbox.Fault{Hold: gate}
		}
		return sandbox.Fault{}
	})
	return func() { close(gate) }
}

func (w *world) commands(name string) int { return w.sandbox.Census().Commands[name] }

func TestSendsMergeAndADisconnectFailsNobodyElse(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "warm")
		release := holdSends(w)
		ctx, hangUp := context.WithCancel(t.Context())
		leaver := later(func() *reply { return w.within(ctx).try(http.MethodPost, topic+"/messages", w.batch(0, "leaver")) })
		eventually(t, "the first send is held", func() bool { return w.commands("send") == 2 })
		var others []func() *reply
		for _, text := range numbered("m", 30) {
			others = append(others, later(func() *reply { return w.try(http.MethodPost, topic+"/messages", w.batch(0, text)) }))
		}
		hangUp()
		require.Error(t, leaver().err)
		w.awaitMetric("iggy_gateway_sends_queued", 30)
		release()
		for _, other := range others {
			other().is(201)
		}
		assert.Equal(t, 3, w.commands("send"))
		w.get(topic).has("messages_count", "32")
	}, "--recheck", "1h")
}

func zipped(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, err := z.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, z.Close())
	return out.String()
}

func TestChosenIDsCannotStopADeduplicatingServer(t *testing.T) {
	t.Parallel()
	box := startSandbox(t, sandbox.Config{Model: "0.8", Deduplicate: true})
	w := newWorld(t, box, box.Addresses()[0])
	topic := w.topic(1)
	w.post(topic+"/messages", `{"messages":[{"payload_text":"x","id":"1"}]}`).problem(501, "not_supported", "deduplication")
	w.send(topic, 0, "fine")
}
