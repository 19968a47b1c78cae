package tests

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// docs/performance.md says how to run these, and has their results.

// wakeLatency measures from just before a send until a waiting reader has its reply.
func wakeLatency(b *testing.B, idle time.Duration, rounds, topics int, producer func(*world) caller) {
	b.Helper()
	w, _ := apart(b)
	sender := producer(w)
	latencies := make([]time.Duration, rounds*topics)
	var readers sync.WaitGroup
	for n := range topics {
		topic := w.topic(1)
		sender.post(topic+"/messages/raw", "warm").is(201)
		readers.Go(func() {
			time.Sleep(time.Duration(n) * 37 * time.Millisecond)
			for round := range rounds {
				read := later(func() time.Time {
					for woken := false; !woken; {
						woken = len(w.get(fmt.Sprintf("%s/messages?wait=60s&offset=%d", w.partition(topic, 0), round+1)).payloads()) > 0
					}
					return time.Now()
				})
				time.Sleep(idle)
				sent := time.Now()
				sender.post(topic+"/messages/raw", "wake").is(201)
				latencies[n*rounds+round] = read().Sub(sent)
			}
		})
	}
	readers.Wait()
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(latencies[len(latencies)/2].Seconds()*1e3, "p50-ms")
	b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1e3, "p99-ms")
}

func BenchmarkWakeThroughTheGateway(b *testing.B) {
	wakeLatency(b, 5*time.Millisecond, 1000, 1, func(w *world) caller { return w.caller })
}

// The second gateway is a native producer to the first, which can only notice it by watching.
func BenchmarkWakeByAnotherProducerAfterAMinute(b *testing.B) {
	wakeLatency(b, 65*time.Second, 1, 100, func(w *world) caller { return w.replica().fast() })
}

func BenchmarkIdleEventStreams(b *testing.B) {
	const streams, window = 5000, 30 * time.Second
	w, gateway := apart(b)
	topic := w.topic(4)
	server := &process{t: b, running: &exec.Cmd{Process: &os.Process{Pid: w.get("/stats").int("process_id")}}}
	busy := func(processes ...*process) (percent float64) {
		for _, p := range processes {
			percent -= p.cpuSeconds()
		}
		time.Sleep(window)
		for _, p := range processes {
			percent += p.cpuSeconds()
		}
		return 100 * percent / window.Seconds()
	}
	b.ReportMetric(busy(server), "server-alone-%-of-a-core")
	open := make([]*events, streams)
	for i := range open {
		open[i] = w.events(topic + "/events")
	}
	time.Sleep(time.Second)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(busy(gateway, server), "both-%-of-a-core")
	b.ReportMetric(gateway.memory("VmRSS"), "gateway-MiB")
	b.ReportMetric(server.memory("VmRSS"), "server-MiB")
	sent := time.Now()
	w.send(topic, 0, "to all")
	for _, stream := range open {
		stream.expect("")
	}
	b.ReportMetric(time.Since(sent).Seconds()*1e3, "fan-out-ms")
}

// throughput has callers repeat a step, which returns how many messages it moved, for two seconds or until it moves none.
func throughput(b *testing.B, callers int, step func(caller int, reply *bytes.Buffer) int) {
	b.Helper()
	var moved atomic.Int64
	var all sync.WaitGroup
	start := time.Now()
	for caller := range callers {
		all.Go(func() {
			var reply bytes.Buffer
			for n := 1; n > 0 && time.Since(start) < 2*time.Second; moved.Add(int64(n)) {
				n = step(caller, &reply)
			}
		})
	}
	all.Wait()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(moved.Load())/time.Since(start).Seconds(), "messages/s")
}

// tail makes a request and returns the fields after the reply's messages, which the load generator has no time to parse.
func (c caller) tail(method, path, body string, into *bytes.Buffer) gjson.Result {
	response, err := c.open(method, path, strings.NewReader(body))
	require.NoError(c.t, err)
	defer response.Body.Close()
	into.Reset()
	_, err = io.Copy(into, response.Body)
	if err != nil || response.StatusCode >= 300 {
		assert.Fail(c.t, "a request failed", "%v %.200s", err, into)
	}
	return gjson.Parse("{" + string(into.Bytes()[bytes.LastIndexByte(into.Bytes(), ']')+2:]))
}

func kilobytes(count int) string {
	return `{"messages":[` + strings.Repeat(`,{"payload_base64":"`+strings.Repeat("/0FC", 333)+`"}`, count)[1:] + `]}`
}

func BenchmarkGroupAgainstPlainRead(b *testing.B) {
	w, _ := apart(b)
	topic, hundred := w.topic(8), kilobytes(100)
	for range 8 * 400 {
		w.do(http.MethodPost, topic+"/messages", hundred).is(201)
	}
	b.Run("read", func(b *testing.B) {
		var offsets [8]int64
		throughput(b, 8, func(n int, reply *bytes.Buffer) int {
			from := offsets[n]
			offsets[n] = w.tail(http.MethodGet, fmt.Sprint(w.partition(topic, n), "/messages?offset=", from), "", reply).Get("next_offset").Int()
			return int(offsets[n] - from)
		})
	})
	b.Run("receive and ack", func(b *testing.B) {
		group := w.group(topic)
		w.post(group+"/release", `{"receipt":%q}`, w.post(group+"/receive", "").text("receipt")).is(200)
		throughput(b, 8, func(_ int, reply *bytes.Buffer) int {
			receipt := w.tail(http.MethodPost, group+"/receive", `{"count":100}`, reply).Get("receipt")
			if !receipt.Exists() {
				return 0
			}
			w.tail(http.MethodPost, group+"/ack", `{"receipt":`+receipt.Raw+`}`, reply)
			return 100
		})
	})
}

func BenchmarkScaling(b *testing.B) {
	w, _ := apart(b)
	for _, c := range []struct{ callers, partitions, batch int }{{16, 2, 10}, {160, 2, 10}, {16, 20, 10}, {16, 2, 100}} {
		topic, body := w.topic(c.partitions), kilobytes(c.batch)
		name := fmt.Sprintf("%d callers, %d partitions, %d a batch", c.callers, c.partitions, c.batch)
		b.Run("send, "+name, func(b *testing.B) {
			throughput(b, c.callers, func(_ int, reply *bytes.Buffer) int {
				w.tail(http.MethodPost, topic+"/messages", body, reply)
				return c.batch
			})
		})
		w.del(topic).is(204)
		topic = w.topic(c.partitions)
		for range c.partitions {
			w.do(http.MethodPost, topic+"/messages", kilobytes(500)).is(201)
		}
		b.Run("read, "+name, func(b *testing.B) {
			throughput(b, c.callers, func(n int, reply *bytes.Buffer) int {
				return int(w.tail(http.MethodGet, fmt.Sprint(w.partition(topic, n%c.partitions), "/messages?count=", c.batch), "", reply).Get("next_offset").Int())
			})
		})
	}
}
