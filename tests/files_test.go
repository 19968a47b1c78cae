package tests

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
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

func utf16(t *testing.T, text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	t.Helper()
	wide, err := unicode.UTF16(order, bom).NewEncoder().String(text)
	require.NoError(t, err)
	return wide
}

// savings returns a file in the ways that editors save it.
func savings(t *testing.T, clean string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"clean": clean, "bom": "\xef\xbb\xbf" + clean, "crlf": crlf, "cr": strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines": "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n\n"), "no last newline": strings.TrimSpace(clean),
		"spaces": " " + strings.ReplaceAll(clean, "\n", "  \n"), "dos end of file": crlf + "\x1a",
		"utf-16le": utf16(t, crlf, unicode.LittleEndian, unicode.UseBOM), "utf-16be": utf16(t, clean, unicode.BigEndian, unicode.UseBOM),
		"utf-16 without bom": utf16(t, clean, unicode.LittleEndian, unicode.IgnoreBOM),
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		const want = `[{"a":"żółć 🎉"},[2]]`
		for route, clean := range map[string]string{
			"/messages/lines": "{\"a\":\"żółć 🎉\"}\n[2]\n",
			"/messages":       "{\"messages\":[\n{\"payload_json\":{\"a\":\"żółć 🎉\"}},\n{\"payload_json\":[2]}]}\n",
		} {
			for name, file := range savings(t, clean) {
				topic := w.topic(1)
				require.Equal(t, 201, w.do(http.MethodPost, topic+route, file).status, name)
				w.with("Content-Encoding", "gzip").do(http.MethodPost, topic+route, zipped(t, file)).is(201)
				require.Equal(t, want[:len(want)-1]+","+want[1:], w.get(topic+"/messages").json("messages.#.payload_json").Raw, name)
			}
			topic := w.topic(1)
			w.do(http.MethodPost, topic+route, "\xff\xfe\x00\x00{\x00\x00\x00").problem(415, "unsupported_encoding", "UTF-32")
			w.do(http.MethodPost, topic+route, "\xff\xfe{\x00\x00\xd8}\x00").problem(415, "unsupported_encoding", "UTF-16")
			w.do(http.MethodPost, topic+route, zipped(t, clean)).problem(415, "unsupported_encoding", "Content-Encoding")
			require.Contains(t, w.do(http.MethodPost, topic+route, "{\"messages\":[{\"payload_text\":\"caf\xe9\"}]}").text("detail"), "UTF-8")
			w.get(topic).has("messages_count", "0")
		}
		topic := w.topic(1)
		w.with("Content-Type", "text/plain; charset=windows-1252").post(topic+"/messages/lines", "  caf\xe9 \n").is(201)
		w.get(topic + "/messages").holds("  café ")
		w.post(topic+"/messages/lines", "[\n  {\"a\": 1}\n]\n").problem(400, "malformed_json", "several lines").has("count", "0")
		w.with("Content-Type", "application/x-ndjson").post(topic+"/messages/lines", "{}\n{\"a\":1,}\n").problem(400, "malformed_json", "Line 2")
		w.with("Content-Type", "application/x-www-form-urlencoded").post(topic+"/messages/lines", "a").problem(415, "unsupported_media_type", "--data-binary")
	})
}

func TestExportAndImport(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, copied := w.topic(3), w.topic(3)
		w.get(topic + "/messages/lines").is(200)
		lines := numbered(strings.Repeat("x", 700), 4000)
		w.post(topic+"/messages/lines", "%s", strings.Join(lines, "\n")).is(201).has("count", "4000")
		require.Equal(t, lines, w.fast().get(w.partition(topic, 0)+"/messages?count=5000").payloads())
		w.post(topic+"/messages", "{\"messages\":[{\"payload_json\":{\n},\"headers\":{\"n\":\"1\"},\"header_kinds\":{\"n\":\"int8\"}},{\"payload_base64\":\"/w==\"}]}").is(201)

		export := w.get(topic + "/messages/lines").is(200)
		require.Equal(t, 4002, bytes.Count(export.body, []byte("\n")))
		w.post(copied+"/messages/lines?envelope=true", "%s", export.body).is(201).has("count", "4002")
		for n := range 3 {
			const content, query = "messages.#.{id,offset,headers,header_kinds,payload_base64}", "/messages?count=5000&format=base64&max_bytes=9000000"
			require.Equal(t, w.fast().get(w.partition(topic, n)+query).json(content).Raw, w.fast().get(w.partition(copied, n)+query).json(content).Raw)
		}
		require.Equal(t, 3, bytes.Count(w.get(topic+"/messages/lines?count=3").body, []byte("\n")))
	})
}

func TestFailedUploadSaysWhereToResume(t *testing.T) {
	on(t, dialects, func(t *testing.T, w *world) {
		topic := w.topic(2)
		upload := topic + "/messages/lines"
		failed := w.post(upload, "a\n\nb\nbad\xff\nc\n").problem(415, "unsupported_encoding", "Line 4").has("[count,resume_from_line]", "[2,4]")
		w.post(upload+"?from_line=4&partition_id="+failed.text("partition_id"), "a\n\nb\ngood\nc\n").is(201).has("count", "2")
		w.get(topic+"/messages").holds("a", "b", "good", "c")
		w.post(upload+"?envelope=true", "{\"payload_text\":\"x\"}\n{\"payload\":1}").problem(422, "unknown_field", "Line 2").has("resume_from_line", "2")
		w.post(upload, "y\n%s", strings.Repeat("x", 70000)).problem(413, "body_too_large", "Line 2").has("[count,resume_from_line]", "[1,2]")

		topic = w.topic(1)
		var sends atomic.Int32
		w.sandbox.Intercept(func(cmd wire.Command) (fault sandbox.Fault) {
			if _, send := cmd.(*wire.Send); send && sends.Add(1) == 2 {
				fault.Status = 13000 // a disk error
			}
			return fault
		})
		lines := numbered(strings.Repeat("x", 1000), 3000)
		failed = w.post(topic+"/messages/lines", "%s", strings.Join(lines, "\n")).problem(502, "backend_error")
		require.Equal(t, failed.int("count")+1, failed.int("resume_from_line"))
		require.Greater(t, failed.int("unknown_through_line"), failed.int("resume_from_line"))
		w.post(topic+"/messages/lines?from_line="+failed.text("resume_from_line"), "%s", strings.Join(lines, "\n")).is(201)
		require.Equal(t, lines, w.fast().get(topic+"/messages?count=5000").payloads())
	}, "--max-body", "64KiB")
}

func TestUploadThatBreaksOffStoresNoHalfLine(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		whole := zipped(t, "whole\n"+strings.Repeat("half", 50))
		w.with("Content-Encoding", "gzip").post(topic+"/messages/lines", "%s", whole[:len(whole)-4]).problem(400, "malformed_body").has("resume_from_line", "2")
		_, err := w.open(http.MethodPost, topic+"/messages/lines", io.MultiReader(strings.NewReader("second\nhal"), iotest.ErrReader(io.ErrClosedPipe))) //nolint:bodyclose // It fails.
		require.Error(t, err)
		eventually(t, "the whole line is stored", func() bool { return w.get(topic).int("messages_count") > 1 })
		w.awaitMetric("iggy_gateway_open_streams", 0)
		w.get(topic+"/messages").holds("whole", "second")
	})
}

func TestRefusalReachesACallerThatSendsEverythingFirst(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, file := w.topic(1), "good\nbad\xff\n"+strings.Repeat("more\n", 4<<20)
		for route, want := range map[string]string{"/messages/lines": `"resume_from_line":2`, "/messages/raw": "body_too_large"} {
			answer, err := io.ReadAll(w.dial("POST %s HTTP/1.1\r\nHost: x\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n%s",
				topic+route, w.header.Get("Authorization"), len(file), file))
			require.NoError(t, err)
			require.Contains(t, string(answer), want)
		}
	})
}

func TestFailedExportBreaksTheConnection(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.post(topic+"/messages/lines", "%s", strings.Join(numbered(strings.Repeat("x", 1000), 3000), "\n")).is(201)
		w.sandbox.Intercept(func(cmd wire.Command) (fault sandbox.Fault) {
			if poll, ok := cmd.(*wire.Poll); ok && poll.Start.Value > 2000 {
				fault.Status = iggy.StatusUnauthorized
			}
			return fault
		})
		require.ErrorIs(t, w.try(http.MethodGet, topic+"/messages/lines", "").err, io.ErrUnexpectedEOF)
	})
}
