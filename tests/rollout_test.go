package tests

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A rollout is three replicas behind a balancer, with workers on an ordered queue and senders that retry with keys.
// With IGGY_TEST_LONG the balancer is nginx, the replicas are restarted ten times, and a job takes up to 90 seconds.
type rollout struct {
	*world
	topic, queue string
	processes    []*process
	front        func() caller
	rounds       int
	longestJob   time.Duration

	stopSending, stopWorking atomic.Bool
	senders, workers         sync.WaitGroup

	mu   sync.Mutex
	sent []string
	// runs has the runs of each customer's jobs in the order in which they began.
	runs       map[string][]*jobRun
	finished   int
	deliveries []time.Time
	refusals   map[string]int
}

type jobRun struct {
	text         string
	began, ended time.Time
}

func newRollout(w *world) *rollout {
	r := &rollout{world: w, topic: w.topic(3), rounds: 1, longestJob: 600 * time.Millisecond, runs: map[string][]*jobRun{}, refusals: map[string]int{}}
	r.queue = w.queue(r.topic, `"order_by":"customer"`)
	processes, replicas := w.spawnPeers()
	var turn atomic.Int64
	r.processes, r.front = processes, func() caller { return replicas[int(turn.Add(1))%len(replicas)].fast() }
	if os.Getenv("IGGY_TEST_LONG") != "" {
		nginx := startBalancer(w.t, processes).fast()
		r.front, r.rounds, r.longestJob = func() caller { return nginx }, 10, 90*time.Second
	}
	w.t.Cleanup(func() {
		r.stopSending.Store(true)
		r.stopWorking.Store(true)
		r.senders.Wait()
		r.workers.Wait()
	})
	return r
}

func startBalancer(t testing.TB, replicas []*process) caller {
	address, config := freeAddress(t), filepath.Join(t.TempDir(), "nginx.conf")
	var servers string
	for _, p := range replicas {
		servers += fmt.Sprintf("server %s max_fails=0;", p.address)
	}
	const text = `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
		http { access_log off; upstream gateways { %s keepalive 64; }
		map $http_upgrade $connection_header { default upgrade; "" ""; }
		server { listen %s; location / { proxy_pass http://gateways; proxy_http_version 1.1; proxy_set_header Host $http_host;
			proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $connection_header; } } }`
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, text, servers, address), 0o600))
	startProcess(t, address, nil, "nginx", "-p", ".", "-c", config).awaitListening()
	return newCaller(t, "http://"+address)
}

// retry repeats a request until it gets an answer that is no failure of a server.
func (r *rollout) retry(request func(caller) *reply) *reply {
	for {
		answer := request(r.front())
		if answer.status != 0 && answer.status < 500 || r.stopWorking.Load() {
			return answer
		}
		r.mu.Lock()
		r.refusals[fmt.Sprint(answer.status, " ", answer.text("code"))]++
		r.mu.Unlock()
		time.Sleep(10 * time.Millisecond)
	}
}

func (r *rollout) sendJobs(sender int) {
	for n := 0; !r.stopSending.Load(); n++ {
		customer := fmt.Sprint("c", sender, "-", n%40)
		text := fmt.Sprint(customer, " ", n)
		body := fmt.Sprintf(`{"messages":[{"payload_text":%q,"key":%q,"headers":{"customer":%[2]q}}]}`, text, customer)
		answer := r.retry(func(c caller) *reply {
			return c.with("Idempotency-Key", r.name+text).try(http.MethodPost, r.topic+"/messages", body)
		})
		assert.Equal(r.t, 201, answer.status, "%s", answer)
		r.mu.Lock()
		r.sent = append(r.sent, text)
		r.mu.Unlock()
		time.Sleep(40 * time.Millisecond)
	}
}

// work does one job. One in three hundred is long. Its lease is shorter than the longest job, so it has to be extended.
func (r *rollout) work() {
	delivery := r.retry(func(c caller) *reply { return c.try(http.MethodPost, r.queue+"/receive", `{"wait":5,"lease":"20s"}`) })
	if len(delivery.receipts()) == 0 {
		return
	}
	run := &jobRun{text: delivery.payloads()[0], began: time.Now()}
	customer, _, _ := strings.Cut(run.text, " ")
	r.mu.Lock()
	r.runs[customer], r.deliveries = append(r.runs[customer], run), append(r.deliveries, run.began)
	r.mu.Unlock()

	length := rand.N(600 * time.Millisecond)
	if rand.IntN(300) == 0 {
		length = rand.N(r.longestJob)
	}
	const heartbeat = 5 * time.Second
	for ; length > heartbeat && !r.stopWorking.Load(); length -= heartbeat {
		time.Sleep(heartbeat)
		r.retry(func(c caller) *reply { return c.verb(r.queue+"/extend", delivery.receipts(), `"lease":"20s"`) })
	}
	time.Sleep(min(length, heartbeat))
	r.mu.Lock()
	run.ended = time.Now()
	r.finished++
	r.mu.Unlock()
	r.retry(func(c caller) *reply { return c.verb(r.queue+"/ack", delivery.receipts()) })
}

func (r *rollout) awaitMoreJobs(count int) {
	finished := func() int {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.finished
	}
	wanted := finished() + count
	eventually(r.t, "work goes on", func() bool { return finished() >= wanted })
}

// run ends each replica in turn with a signal, lets the workers finish, and returns when each signal was sent and had done its work.
func (r *rollout) run(signal syscall.Signal) (stops [][2]time.Time) {
	for sender := range 2 {
		r.senders.Go(func() { r.sendJobs(sender) })
	}
	for range 30 {
		r.workers.Go(func() {
			for !r.stopWorking.Load() {
				r.work()
			}
		})
	}
	for range r.rounds {
		for _, p := range r.processes {
			r.awaitMoreJobs(40)
			began := time.Now()
			p.signal(signal)
			stops = append(stops, [2]time.Time{began, time.Now()})
			r.awaitMoreJobs(40)
			p.start()
			p.awaitListening()
		}
	}
	r.awaitMoreJobs(40)
	r.stopSending.Store(true)
	r.senders.Wait()
	r.report(stops)
	for deadline := time.Now().Add(time.Minute + 3*r.longestJob); r.front().try(http.MethodGet, r.queue, "").text("backlog") != "0"; time.Sleep(100 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "the backlog is worked off")
	}
	r.stopWorking.Store(true)
	r.workers.Wait()
	require.ElementsMatch(r.t, r.sent, r.allTexts(r.topic), "each message is stored once")
	return stops
}

func (r *rollout) report(stops [][2]time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var pause, stop time.Duration
	for i := 1; i < len(r.deliveries); i++ {
		pause = max(pause, r.deliveries[i].Sub(r.deliveries[i-1]))
	}
	for _, times := range stops {
		stop = max(stop, times[1].Sub(times[0]))
	}
	r.t.Logf("%d stops, %d jobs; the longest pause was %s, and the longest stop %s; retried: %v", len(stops), len(r.sent), pause, stop, r.refusals)
}

func TestARollingRestartRepeatsNoJobAndBreaksNoOrder(t *testing.T) {
	realOr(t, anyModel, func(t *testing.T, w *world) {
		w.needQueues()
		r := newRollout(w)
		r.run(syscall.SIGTERM)
		want := map[string][]string{}
		for _, text := range r.sent {
			customer, _, _ := strings.Cut(text, " ")
			want[customer] = append(want[customer], text)
		}
		for customer, texts := range want {
			var ran []string
			for i, run := range r.runs[customer] {
				ran = append(ran, run.text)
				assert.True(t, i == 0 || run.began.After(r.runs[customer][i-1].ended), "%s began before the job before it had ended", run.text)
			}
			assert.Equal(t, texts, ran)
		}
		assert.NotContains(t, r.refusals, "503 shutting_down")
	})
}

func TestKilledReplicasLoseNothingAndStoreNothingTwice(t *testing.T) {
	realOr(t, anyModel, func(t *testing.T, w *world) {
		w.needQueues()
		r := newRollout(w)
		kills := r.run(syscall.SIGKILL)
		first, repeats := map[string]*jobRun{}, 0
		var oldest time.Duration
		for _, runs := range r.runs {
			for _, run := range runs {
				earlier := first[run.text]
				first[run.text] = run
				if earlier == nil {
					continue
				}
				repeats++
				// A reply can arrive just after the kill that it has outrun.
				if i := slices.IndexFunc(kills, func(kill [2]time.Time) bool { return kill[1].Add(100 * time.Millisecond).After(earlier.began) }); i >= 0 {
					oldest = max(oldest, kills[i][0].Sub(earlier.began))
				}
			}
		}
		t.Logf("%d jobs were repeated; the oldest of their leases was %s old at the kill", repeats, oldest)
		require.ElementsMatch(t, r.sent, slices.Collect(maps.Keys(first)))
	})
}
