package tests

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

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
		hook.with("X-Signature", strings.Repeat("s", 256)).post(raw+"?keep_headers=x-signature", "x").problem(422, "invalid_message", "x-signature")
		hook.post(raw, "").problem(422, "invalid_message", "empty")
	})
}

func TestCloudEvents(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		sent := cloudevents.NewEvent()
		sent.SetID("A-1")
		sent.SetSource("/shop")
		sent.SetType("com.example.order.created")
		sent.SetExtension("region", "eu")
		require.NoError(t, sent.SetData(cloudevents.ApplicationJSON, map[string]int{"order": 7}))
		client, err := cloudevents.NewClientHTTP(cehttp.WithTarget(w.url+topic+"/messages/raw"),
			cehttp.WithHeader("Authorization", w.header.Get("Authorization")), cehttp.WithClient(*w.client))
		require.NoError(t, err)
		result := client.Send(cloudevents.WithEncodingBinary(t.Context()), sent)
		require.True(t, cloudevents.IsACK(result), result)

		message := w.get(topic + "/messages").json("messages.0")
		response := &http.Response{Header: http.Header{}, Body: io.NopCloser(strings.NewReader(message.Get("payload_json").Raw))}
		for name, value := range message.Get("headers").Map() {
			response.Header.Set(name, value.Str)
		}
		read, err := cehttp.NewEventFromHTTPResponse(response)
		require.NoError(t, err)
		require.False(t, read.Time().IsZero())
		sent.SetTime(read.Time()) // which the SDK added as it sent
		require.Equal(t, sent.String(), read.String())
	})
}
