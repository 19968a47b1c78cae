package tests

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/require"
)

func TestRaw(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic := w.topic(2)
		raw := topic + "/messages/raw"
		hook := w.with("Content-Type", "application/x-thing").with("X-Signature", "abc").with("X-Other", "no").with("Cookie", "a=b")
		hook.post(fmt.Sprint(raw, "?keep_headers=X-Signature,absent&partition_id=", w.first+1), "\xef\xbb\xbf\xff").is(201)
		w.get(w.partition(topic, 1)+"/messages").has("messages.0.[payload_base64,headers]", `["77u//w==",{"content-type":"application/x-thing","x-signature":"abc"}]`)
		hook.post(raw+"?keep_headers=Authorization", "x").problem(422, "invalid_field", "credential")
		hook.post(raw, "").problem(422, "invalid_message", "empty")
	})
}

func TestASendersOwnQueryIsKept(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		token := w.post("/tokens", `{"stream":%q,"actions":["send"]}`, w.name).text("token")
		sender, hook := w.anonymous(), topic+"/messages/raw?access_token="+token
		sender.post(hook+"&data.id=7&type=payment&key=k&type=100%&token=own", "paid").is(201)
		sender.post(hook+"&topic=payment&id=8", "").is(201)
		for _, typo := range []string{"keep_header=a", "partitionId=0", "partition=0", "kye=a", "Key=a", "acces_token=a", "split=array", "t=" + token} {
			sender.post(hook+"&"+typo, "x").problem(400, "unknown_parameter", strings.Split(typo, "=")[0])
		}
		w.get(topic+"/messages").holds("paid", "topic=payment&id=8").has("messages.#.headers", `[
			{"http-query":"data.id=7&type=payment&type=100%%&token=own"},
			{"http-query":"topic=payment&id=8","content-type":"application/x-www-form-urlencoded"}]`)
		require.NotContains(t, string(w.get(topic+"/messages").body), token)
	})
}

func TestALongHeaderIsReadBackWhole(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic, copied := w.topic(1), w.topic(1)
		signature, note := strings.Repeat("QUJD", 86), strings.Repeat("żółć🎉", 100)
		w.with("X-Sig", signature).with("X-Note", note).post(topic+"/messages/raw?keep_headers=x-sig,x-note", "x").is(201)
		w.post(copied+"/messages/lines?envelope=true", "%s", w.get(topic+"/messages/lines").body).is(201)
		w.post(copied+"/messages", "%s", w.get(topic+"/messages").body).is(201)
		w.get(copied+"/messages?"+where(fmt.Sprintf("headers['x-sig'] == '%s'", signature))).
			has("messages.#.headers", `[{"x-sig":%[1]q,"x-note":%[2]q},{"x-sig":%[1]q,"x-note":%[2]q}]`, signature, note)

		const withHeaders = `{"messages":[{"payload_text":"x","headers":{%q:%q,%q:"b"}}]}`
		w.post(topic+"/messages", withHeaders, "a", signature, "a;part=2").problem(422, "invalid_message", "part=2")
		w.post(topic+"/messages", withHeaders, strings.Repeat("k", 250), signature, "b").problem(422, "invalid_message", "Shorten")
		w.post(topic+"/messages", withHeaders, "a", strings.Repeat("v", 99_000), "b").problem(413, "message_too_large", "100000")

		// A bearer cannot lengthen what its token sets.
		full := strings.Repeat("u", 255)
		w.tokenFor(full, topic).post(topic+"/messages", withHeaders, "user;part=2", "more", "other").is(201)
		w.get(topic+"/messages").has("messages.1.headers", `{"user":%q,"other":"b"}`, full)
	})
}

func TestCloudEventAttributesAreDecoded(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		for _, subject := range []string{"Gr%C3%BC%C3%9Fe", "Gr\xfc\xdfe", "Grüße", `"say \"a\""`, "100%", "a+b%2520"} {
			w.with("Ce-Subject", subject).post(topic+"/messages/raw", "x").is(201)
		}
		w.with("Ce-Subject", "%C0%A0").post(topic+"/messages/raw", "x").problem(422, "invalid_message", "ce-subject", "UTF-8")
		w.get(topic+"/messages").has("messages.#.headers.ce-subject", `["Grüße","Grüße","Grüße","say \"a\"","100%%","a+b%%20"]`)
	})
}

func TestCloudEvents(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) { sendsCloudEvents(t, w, w.url) })
}

// sendsCloudEvents has the SDK send to a URL of the gateway in each mode, and read back what was stored.
func sendsCloudEvents(t *testing.T, w *world, url string) {
	topic := w.topic(1)
	bare := cloudevents.NewEvent()
	bare.SetID("A-1")
	bare.SetSource("/shop")
	bare.SetType("com.example.order.created")
	bare.SetSubject("Grüße")
	bare.SetTime(time.Unix(1_800_000_000, 0))
	bare.SetExtension("region", "eu")
	full := bare.Clone()
	require.NoError(t, full.SetData(cloudevents.ApplicationJSON, map[string]int{"order": 7}))

	client, err := cloudevents.NewClientHTTP(cehttp.WithTarget(url+topic+"/messages/raw"),
		cehttp.WithHeader("Authorization", w.header.Get("Authorization")), cehttp.WithClient(*w.client))
	require.NoError(t, err)
	events := []cloudevents.Event{full, bare}
	for _, mode := range []context.Context{cloudevents.WithEncodingBinary(t.Context()), cloudevents.WithEncodingStructured(t.Context())} {
		for _, event := range events {
			result := client.Send(mode, event)
			require.True(t, cloudevents.IsACK(result), result)
		}
	}
	batch, err := cloudevents.NewHTTPRequestFromEvents(t.Context(), url+topic+"/messages/lines", events)
	require.NoError(t, err)
	batch.Header.Set("Authorization", w.header.Get("Authorization"))
	answer, err := w.client.Do(batch)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	require.Equal(t, 201, answer.StatusCode)

	messages := w.get(topic + "/messages").json("messages").Array()
	require.Len(t, messages, 3*len(events))
	for i, message := range messages {
		response := &http.Response{Header: http.Header{}, Body: io.NopCloser(strings.NewReader(message.Get("payload_json").Raw))}
		for name, value := range message.Get("headers").Map() {
			response.Header.Set(name, value.Str)
		}
		read, err := cehttp.NewEventFromHTTPResponse(response)
		require.NoError(t, err)
		require.Equal(t, events[i%len(events)].String(), read.String())
	}
}
