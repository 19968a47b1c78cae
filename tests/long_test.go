package tests

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"iggy-gateway/internal/sandbox"
)

// apart returns a world whose gateway is a process of its own, so that its memory can be read.
func apart(t testing.TB, flags ...string) (*world, *process) {
	t.Helper()
	backend := realBackend
	if backend == "" {
		backend = startSandbox(t, sandbox.Config{Model: "0.9"}).Addresses()[0]
	}
	gateway, c := spawnGateway(t, freeAddress(t), append([]string{"--backend", backend}, flags...)...)
	w := worldOf(c.fast(), backend)
	t.Cleanup(func() { w.try(http.MethodDelete, w.stream, "") })
	return w, gateway
}

func TestLongFileGoesInAndOutInLittleMemory(t *testing.T) {
	long(t)
	w, gateway := apart(t)
	topic := w.topic(2)
	const lines = 1 << 21 // of 512 bytes
	file, writer := io.Pipe()
	sent := later(func() []byte {
		digest := sha256.New()
		out := bufio.NewWriter(io.MultiWriter(writer, digest))
		for i := range lines {
			_, _ = fmt.Fprintf(out, `{"n":"%010d","filler":"%0481d"}`+"\n", i, i)
		}
		_ = writer.CloseWithError(out.Flush())
		return digest.Sum(nil)
	})
	upload, err := w.open(http.MethodPost, topic+"/messages/lines", file)
	require.NoError(t, err)
	require.NoError(t, upload.Body.Close())
	require.Equal(t, 201, upload.StatusCode)

	export, err := w.open(http.MethodGet, topic+"/messages/lines", nil)
	require.NoError(t, err)
	defer export.Body.Close()
	digest, size, scanner := sha256.New(), 0, bufio.NewScanner(export.Body)
	for scanner.Scan() {
		n, _ := io.WriteString(digest, gjson.GetBytes(scanner.Bytes(), "payload_json").Raw+"\n")
		size += n
	}
	require.NoError(t, scanner.Err())
	require.Equal(t, sent(), digest.Sum(nil))
	t.Logf("%d bytes; the gateway's peak was %.0f MiB", size, gateway.memory("VmHWM"))
	require.Less(t, gateway.memory("VmHWM"), 100.0)
}

// It reports the times, and asserts what was found and the memory that this took.
func TestLongSearchAmongAMillion(t *testing.T) {
	long(t)
	w, gateway := apart(t)
	topic := w.topic(1)
	const orders, perUpload, rounds = 1_000_000, 50_000, 5
	for first := 0; first < orders; first += perUpload {
		var file strings.Builder
		for id := first; id < first+perUpload; id++ {
			fmt.Fprintf(&file, `{"order":{"id":%7d,"customer":"c%06d","items":[{"sku":"a-17","count":2}]},"note":"%0110d"}`+"\n", id, id%5000, id)
		}
		require.Equal(t, perUpload*201, file.Len())
		w.do(http.MethodPost, topic+"/messages/lines", file.String()).is(201)
	}
	var exports, searches []time.Duration
	for range rounds {
		began := time.Now()
		export, err := w.open(http.MethodGet, topic+"/messages/lines", nil)
		require.NoError(t, err)
		size, err := io.Copy(io.Discard, export.Body)
		require.NoError(t, errors.Join(err, export.Body.Close()))
		require.Greater(t, size, int64(orders*200))
		exports = append(exports, time.Since(began))

		began = time.Now()
		var found []string
		for from, caughtUp := "start=oldest", false; !caughtUp; {
			r := w.get(topic + "/messages?" + where("payload.order.id == 987654") + "&" + from).is(200)
			found = append(found, r.texts("messages.#.offset")...)
			from, caughtUp = "cursor="+r.text("cursor"), r.json("caught_up").Bool()
		}
		require.Equal(t, []string{"987654"}, found)
		searches = append(searches, time.Since(began))
	}
	slices.Sort(exports)
	slices.Sort(searches)
	t.Logf("exports took %v and searches %v; the gateway's peak was %.0f MiB", exports, searches, gateway.memory("VmHWM"))
	require.Less(t, gateway.memory("VmHWM"), 150.0)
}

func TestLongFloodStaysWithinMemory(t *testing.T) {
	long(t)
	w, gateway := apart(t)
	topic, large := w.topic(4), w.topic(1)
	body := `{"messages":[{"payload_text":"` + strings.Repeat("x", 16<<20-40) + `"}]}`
	bomb := zipped(t, strings.Repeat(" ", 1<<30))
	for range 100 {
		w.post(large+"/messages/lines", "%s", strings.Repeat(strings.Repeat("y", 100<<10)+"\n", 100)).is(201)
	}
	var mu sync.Mutex
	var callers sync.WaitGroup
	outcomes := map[string]int{}
	start := func(kind string, count int, request func() *reply) {
		for range count {
			callers.Go(func() {
				r := request()
				mu.Lock()
				defer mu.Unlock()
				outcomes[strings.TrimSpace(fmt.Sprint(kind, " ", r.status, " ", r.text("code")))]++
			})
		}
	}
	start("send", 200, func() *reply { return w.try(http.MethodPost, topic+"/messages", body) })
	start("bomb", 20, func() *reply { return w.with("Content-Encoding", "gzip").try(http.MethodPost, topic+"/messages", bomb) })
	start("read", 20, func() *reply {
		return w.try(http.MethodGet, w.partition(large, 0)+"/messages?count=10000&max_bytes=33554432", "")
	})
	callers.Wait()
	t.Logf("%v; the gateway's peak was %.0f MiB", outcomes, gateway.memory("VmHWM"))
	for outcome := range outcomes {
		assert.Regexp(t, `201|200|413 body_too_large|503 overloaded`, outcome)
	}
	w.get(topic).has("messages_count", "%d", outcomes["send 201"])
	w.with("Content-Encoding", "gzip").post(topic+"/messages", "%s", bomb).problem(413, "body_too_large")
	require.NotEmpty(t, w.get(w.partition(large, 0)+"/messages?count=10000&max_bytes=33554432").payloads())
	require.Less(t, gateway.memory("VmHWM"), 512.0)
}

func TestLongSoakStaysFlat(t *testing.T) {
	long(t)
	w, gateway := apart(t, "--log-level", "warn", "--idempotency-memory", "1MiB")
	topic := w.topic(4)
	group := w.group(topic)
	workers := startWork(t, group, w.caller)
	briefly := func(use func(caller)) {
		ctx, hangUp := context.WithTimeout(t.Context(), time.Duration(1+rand.IntN(300))*time.Millisecond)
		defer hangUp()
		use(w.within(ctx))
	}
	for _, chore := range []func(){
		func() { w.try(http.MethodPost, topic+"/messages", w.batch(rand.IntN(4), unique("m"), unique("m"))) },
		func() {
			w.with("Idempotency-Key", unique("k")).try(http.MethodPost, topic+"/messages/raw", unique("m"))
		},
		func() { w.try(http.MethodGet, topic+"/messages?last=50", "") },
		func() { briefly(func(c caller) { c.try(http.MethodGet, topic+"/events", "") }) },
		func() {
			briefly(func(c caller) { c.try(http.MethodPost, topic+"/consumers/c/poll", `{"wait":5,"auto_commit":true}`) })
		},
		func() {
			passing := w.topic(1)
			w.try(http.MethodPost, w.group(passing)+"/receive", "")
			w.try(http.MethodDelete, passing, "")
			w.as(unique("u"), "wrong").try(http.MethodGet, "/me", "")
			time.Sleep(time.Second)
		},
	} {
		workers.workers.Go(func() {
			for ; !workers.stopping.Load(); time.Sleep(20 * time.Millisecond) {
				chore()
			}
		})
	}
	var memory, goroutines []float64
	for range 15 {
		time.Sleep(time.Minute)
		memory, goroutines = append(memory, gateway.memory("VmRSS")), append(goroutines, w.metric("go_goroutines"))
	}
	workers.stop()
	t.Logf("%.0f requests; each minute, MiB %.0f and goroutines %.0f", w.metric("http_server_request_duration_seconds_count"), memory, goroutines)
	assert.Less(t, slices.Max(memory[10:]), 1.2*slices.Max(memory[2:7]))
	assert.Less(t, slices.Max(goroutines[10:]), 1.3*slices.Max(goroutines[2:7]))
}
