package tests

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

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

// exportOverHTTP10 begins an export as nginx does by default, and returns the reply once its head has come.
func exportOverHTTP10(t *testing.T, c caller, topic string) *http.Response {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "GET %s/messages/lines HTTP/1.0\r\nAuthorization: %s\r\n\r\n", topic, c.header.Get("Authorization"))
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.Equal(t, 200, response.StatusCode)
	return response
}

// fillBeyondBuffers stores more than the sockets between a gateway and a caller hold, and returns how many messages.
func (w *world) fillBeyondBuffers(topic string) int {
	lines := numbered(strings.Repeat("x", 100_000), 300)
	w.fast().post(topic+"/messages/lines", "%s", strings.Join(lines, "\n")).is(201)
	return len(lines)
}

func TestPartOfAnExportFailsOverHTTP10(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			on(t, anyModel, func(t *testing.T, w *world) {
				topic := w.topic(1)
				count := w.fillBeyondBuffers(topic)
				p, c := spawnGateway(t, freeAddress(t), "--backend", w.backend)
				whole := exportOverHTTP10(t, c, topic)
				defer whole.Body.Close()
				file, err := io.ReadAll(whole.Body)
				require.NoError(t, err)
				require.Equal(t, count, bytes.Count(file, []byte("}\n")))

				part := exportOverHTTP10(t, c, topic)
				defer part.Body.Close()
				require.NoError(t, p.running.Process.Signal(signal))
				eventually(t, "the gateway is on its way out", func() bool { return c.try(http.MethodGet, "/readyz", "").status != 200 })
				_, err = io.ReadAll(part.Body)
				require.ErrorIs(t, err, syscall.ECONNRESET)
			})
		})
	}
}

func TestAnImportRefusesPartOfAnExport(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, copied := w.topic(1), w.topic(1)
		w.post(topic+"/messages/lines", "%s", strings.Join(numbered(strings.Repeat("x", 1000), 3000), "\n")).is(201)
		w.sandbox.Intercept(func(cmd wire.Command) (fault sandbox.Fault) {
			if poll, ok := cmd.(*wire.Poll); ok && poll.Start.Value > 1000 {
				fault.Status = iggy.StatusUnauthorized
			}
			return fault
		})
		part := w.try(http.MethodGet, topic+"/messages/lines", "").body
		require.NotEmpty(t, part)
		w.do(http.MethodPost, copied+"/messages/lines?envelope=true", string(part)).problem(400, "malformed_json", "export", "failed")
		w.get(copied).has("messages_count", "0")
	})
}

func TestWhatWasAcceptedCanBeRestoredAndDeadLettered(t *testing.T) {
	const limit = 2 << 20
	everywhere(t, func(t *testing.T, w *world) {
		w.caller = w.fast()
		for _, filling := range []string{"\xff", "\x00", `"`, "x"} {
			topic, copied := w.topic(1), w.topic(1)
			payload := strings.Repeat(filling, limit)
			w.with("Ce-Id", "7").do(http.MethodPost, topic+"/messages/raw", payload).is(201)
			w.do(http.MethodPost, copied+"/messages/lines?envelope=true", string(w.get(topic+"/messages/lines").body)).is(201)
			w.post(copied+"/messages", `{"messages":[%s]}`, w.get(topic+"/messages?format=text").json("messages.0").Raw).is(201)
			encoded := base64.StdEncoding.EncodeToString([]byte(payload))
			restored := w.get(copied + "/messages?format=base64&max_bytes=9000000").texts("messages.#.payload_base64")
			require.True(t, slices.Equal([]string{encoded, encoded}, restored), "%q came back changed", filling)
		}

		topic, half := w.topic(1), strings.Repeat("x", limit/2+1)
		w.post(topic+"/messages", "%s", w.batch(0, half, half)).problem(413, "body_too_large", strconv.Itoa(limit))
		w.post(topic+"/messages/lines?envelope=true", `{"payload_text":%q}`, half+half).problem(413, "body_too_large", "Line 1")
	}, "--max-body", strconv.Itoa(limit))
}
