package tests

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// These tests run queues at full size. They report how long things took, and assert only what happened.

// startQueueWorkers runs 30 loops until the returned function is called.
func startQueueWorkers(t *testing.T, step func()) (stop func()) {
	var stopping atomic.Bool
	var workers sync.WaitGroup
	for range 30 {
		workers.Go(func() {
			for !stopping.Load() {
				step()
			}
		})
	}
	stop = func() {
		stopping.Store(true)
		workers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestLongJobsKeepEveryWorkerBusy(t *testing.T) {
	long(t)
	w, _ := apart(t)
	w.needQueues()
	topic := w.topic(3)
	queue := w.queue(topic, `"retry_delay":"100ms"`)
	const jobs, attempts = 2000, 5
	random := rand.New(rand.NewPCG(1, 2))
	var lengths [jobs]time.Duration
	var failures [jobs]int
	var hopeless []string
	var work time.Duration
	for place, n := range random.Perm(jobs) {
		switch {
		case place < jobs/100:
			failures[n], hopeless = attempts, append(hopeless, strconv.Itoa(n))
		case place < jobs*6/100:
			failures[n] = 1
		}
		lengths[n] = time.Duration(50+random.IntN(451)) * time.Millisecond
		work += lengths[n] * time.Duration(min(failures[n]+1, attempts))
	}
	for n := range jobs {
		w.send(topic, n%3, strconv.Itoa(n))
	}

	var succeeded atomic.Int64
	start := time.Now()
	stop := startQueueWorkers(t, func() {
		r := w.try(http.MethodPost, queue+"/receive", `{"wait":1}`)
		for _, text := range r.payloads() {
			n, _ := strconv.Atoi(text)
			time.Sleep(lengths[n])
			if r.int("messages.0.attempt") <= failures[n] {
				w.verb(queue+"/release", r.receipts())
			} else if w.verb(queue+"/ack", r.receipts()).status == 200 {
				succeeded.Add(1)
			}
		}
	})
	for w.get(queue).int("backlog") > 0 && time.Since(start) < 10*time.Minute {
		time.Sleep(50 * time.Millisecond)
	}
	took, least := time.Since(start), work/30
	stop()
	t.Logf("%.1f s, which is %.2f times the %.1f s that 30 workers need", took.Seconds(), took.Seconds()/least.Seconds(), least.Seconds())
	require.EqualValues(t, jobs-len(hopeless), succeeded.Load())
	require.ElementsMatch(t, hopeless, w.get(w.companion(queue, "dead_letter_topic")+"/messages?start=oldest").payloads())
}

func TestLongOneStuckMessageAheadOfAMillion(t *testing.T) {
	long(t)
	w, gateway := apart(t, "--log-level", "warn")
	w.needQueues()
	topic := w.topic(1)
	queue := w.queue(topic)
	w.send(topic, 0, "stuck")
	w.take(queue, "stuck")
	var memory []int
	for range 10 {
		w.upload(topic, 100_000, "")
		require.Equal(t, 100_000, w.drain(queue, 100))
		memory = append(memory, int(gateway.memory("VmRSS")))
	}
	t.Logf("MiB after each 100,000: %v", memory)
	w.counts(queue, 1, 1, 0, 0)
	require.EqualValues(t, 1, w.metric("iggy_gateway_queue_unfinished"))
	require.Less(t, memory[9], memory[3]+30, "the window is full by then")
}

func TestLongRestartWithManyDelayedMessages(t *testing.T) {
	long(t)
	w, gateway := apart(t)
	w.needQueues()
	topic := w.topic(3)
	queue := w.queue(topic)
	const delayed = 200_000
	due := time.Now().Add(30 * time.Second)
	w.upload(topic, delayed, fmt.Sprintf(`,"headers":{"not-before":"%d"}`, due.UnixMicro()))
	for _, moment := range []string{"before the queue had read them", "after"} {
		w.send(topic, 0, "now")
		gateway.signal(syscall.SIGKILL)
		start := time.Now()
		gateway.start()
		gateway.awaitListening()
		w.client.CloseIdleConnections()
		receipts := w.take(queue, "now").receipts()
		t.Logf("killed %s: the next message came after %.2f s, with %.0f MiB", moment, time.Since(start).Seconds(), gateway.memory("VmRSS"))
		w.verb(queue+"/ack", receipts).is(200)
		w.counts(queue, delayed, 0, delayed, 0)
	}
	first := w.post(queue+"/receive", `{"wait":60}`).is(200).receipts()
	require.False(t, time.Now().Before(due))
	require.Equal(t, delayed, len(first)+w.drain(queue, 1000))
}

func TestRealQueueLosesAndRepeatsNothingThroughKills(t *testing.T) {
	long(t)
	for _, variable := range []string{iggy09, iggy08} {
		t.Run(variable, func(t *testing.T) {
			// 0.8 has no durable topics, only a setting for all of them.
			saveEach := map[string][]string{iggy08: {"IGGY_SYSTEM_PARTITION_MESSAGES_REQUIRED_TO_SAVE=1"}}
			w, server := realWorld(t, variable, saveEach[variable]...)
			topic := w.post(w.stream+"/topics", `{"name":"t","partitions_count":3,"durable":%t}`, variable == iggy09).is(201).header.Get("Location")
			queue := w.queue(topic, `"max_attempts":0`, `"lease":"3s"`)
			const total, kills = 100_000, 20
			for from := 0; from < total; from += 100 {
				w.send(topic, from%3, numbered(fmt.Sprint(from, "+"), 100)...)
			}
			addresses := []string{freeAddress(t), freeAddress(t), freeAddress(t)}
			victims, replicas := []*process{server}, []caller{}
			for _, address := range addresses {
				gateway, c := spawnGateway(t, address, "--backend", server.address, "--peers", strings.Join(addresses, ","), "--log-level", "warn")
				victims, replicas = append(victims, gateway), append(replicas, c.fast())
			}

			var log ackLog
			stop := startQueueWorkers(t, func() { log.work(queue, func() caller { return replicas[rand.IntN(len(replicas))] }) })
			for kill := range kills {
				eventually(t, "work goes on", func() bool { return log.finished() >= (kill+1)*total/(kills+2) })
				victim := victims[kill%len(victims)]
				victim.signal(syscall.SIGKILL)
				time.Sleep(rand.N(500 * time.Millisecond))
				victim.start()
			}
			eventually(t, "all are acked", func() bool { return replicas[0].try(http.MethodGet, queue, "").text("backlog") == "0" })
			stop()
			t.Logf("%d deliveries of %d messages", log.deliveries, total)
			require.Len(t, log.delivered, total)
			require.Empty(t, log.cameAgain)
		})
	}
}

func TestRealQueueThroughAFailover(t *testing.T) {
	long(t)
	w, nodes := realCluster(t)
	topic := w.durableTopic(3)
	queue := w.queue(topic, `"max_attempts":0`, `"lease":"3s"`)
	const total = 20_000
	for from := 0; from < total; from += 100 {
		w.send(topic, from%3, numbered(fmt.Sprint(from, "+"), 100)...)
	}
	var log ackLog
	stop := startQueueWorkers(t, func() { log.work(queue, w.fast) })
	eventually(t, "work has begun", func() bool { return log.finished() > total/4 })
	w.leaderOf(nodes).signal(syscall.SIGKILL)
	eventually(t, "all are acked", func() bool { return w.try(http.MethodGet, queue, "").text("backlog") == "0" })
	stop()
	t.Logf("%d deliveries of %d messages", log.deliveries, total)
	require.Len(t, log.delivered, total)
	require.Empty(t, log.cameAgain)
}

// ackLog notes what workers get, and when their acks are answered.
type ackLog struct {
	mu         sync.Mutex
	deliveries int
	delivered  map[string]bool
	ackedAt    map[string]time.Time
	cameAgain  []string
}

func (l *ackLog) finished() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ackedAt)
}

func (l *ackLog) work(queue string, anyReplica func() caller) {
	asked := time.Now()
	r := anyReplica().try(http.MethodPost, queue+"/receive", `{"count":10,"wait":1}`)
	l.mu.Lock()
	if l.delivered == nil {
		l.delivered, l.ackedAt = map[string]bool{}, map[string]time.Time{}
	}
	for _, text := range r.payloads() {
		l.deliveries++
		l.delivered[text] = true
		if at, acked := l.ackedAt[text]; acked && at.Before(asked) {
			l.cameAgain = append(l.cameAgain, text)
		}
	}
	l.mu.Unlock()

	time.Sleep(rand.N(200 * time.Millisecond))
	if len(r.receipts()) == 0 || anyReplica().verb(queue+"/ack", r.receipts()).status != 200 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, text := range r.payloads() {
		if _, acked := l.ackedAt[text]; !acked {
			l.ackedAt[text] = time.Now()
		}
	}
}
