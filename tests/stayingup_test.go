package tests

import (
	"context"
	"encoding/json"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"iggy-gateway/cmd/gateway/app"
	"iggy-gateway/internal/sandbox"

	"github.com/stretchr/testify/require"
)

// spawnThrough runs the installed command by way of a shell line, in which it is "$@".
func spawnThrough(t *testing.T, line string, flags ...string) (*process, caller) {
	t.Helper()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("the test needs sh")
	}
	binary, err := gatewayBinary()
	require.NoError(t, err)
	address := freeAddress(t)
	p := startProcess(t, address, nil, append([]string{"sh", "-c", line, "sh", binary, "--listen", address}, flags...)...)
	return p.awaitListening(), newCaller(t, "http://"+address)
}

func TestALogThatNobodyTakesHoldsUpNothing(t *testing.T) {
	for name, line := range map[string]string{
		"nobody reads":     `mkfifo pipe && exec "$@" 2<>pipe`,
		"the reader exits": `mkfifo pipe && { head -c 1 pipe & exec "$@" 2>pipe; }`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, c := spawnThrough(t, line, "--sandbox")
			c.client.Timeout = time.Minute
			longLine := "/" + strings.Repeat("x", 30_000)
			eventually(t, "lines are dropped", func() bool {
				c.fast().get(longLine).is(404)
				return c.metric("iggy_gateway_log_dropped_total") > 0
			})
			c.get("/me").is(200)
			require.Zero(t, p.signal(syscall.SIGTERM))
		})
	}
}

// failingOnce takes part of its first write, and all of the others.
type failingOnce struct {
	lockedBuffer
	failed atomic.Bool
}

func (w *failingOnce) Write(p []byte) (int, error) {
	if w.failed.Swap(true) {
		return w.lockedBuffer.Write(p)
	}
	n, _ := w.lockedBuffer.Write(p[:10])
	return n, syscall.ENOSPC
}

func TestTheLogGoesOnAfterAFailedWrite(t *testing.T) {
	t.Parallel()
	cfg, err := parseFlags("--sandbox", "--listen", "127.0.0.1:0")
	require.NoError(t, err)
	log := &failingOnce{}
	g, err := app.Start(cfg, log)
	require.NoError(t, err)
	defer g.Stop(t.Context())
	eventually(t, "a write has failed", log.failed.Load)
	newCaller(t, "http://"+g.Address).with("X-Request-Id", "later").get("/me").is(200)
	eventually(t, "the loss is logged", func() bool { return strings.Contains(log.String(), "log lines were dropped") })
	require.Contains(t, log.String(), `"request_id":"later"`)
	for _, line := range strings.Split(strings.TrimSpace(log.String()), "\n")[1:] {
		require.True(t, json.Valid([]byte(line)), line)
	}
}

func TestTheLimitOnConnectionsFollowsThatOnFiles(t *testing.T) {
	t.Parallel()
	box := startSandbox(t, sandbox.Config{Model: "0.9"})
	p, c := spawnThrough(t, `ulimit -n 256 && exec "$@"`, "--backend", box.Addresses()[0], "--header-timeout", "10m")
	for range 300 {
		idle, err := net.Dial("tcp", p.address)
		require.NoError(t, err)
		defer idle.Close()
	}
	c.client.Timeout = time.Minute
	c.get("/me").is(200) // which needs a connection to Iggy too
	for _, warning := range []string{"ulimit -n", "all connections are in use"} {
		eventually(t, "the log says: "+warning, func() bool { return strings.Contains(string(p.log()), warning) })
	}
}

func TestShutdownDelayFailsOnlyReadiness(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		group := w.group(topic)
		stream := w.events(topic + "/events")
		stream.expect("position")
		impatient, cutShort := context.WithCancel(t.Context())
		w.main.stopped = true
		stopped := later(func() bool { w.main.Stop(impatient); return true })
		defer stopped()
		defer cutShort()

		eventually(t, "readiness fails", func() bool { return w.get("/readyz").text("code") == "shutting_down" })
		newcomer := newCaller(t, w.url)
		newcomer.post(topic+"/messages/raw", "late").is(201)
		require.Equal(t, "late", stream.expect("").text("payload_text"))
		newcomer.post(group+"/receive", "").holds("late")
	}, "--shutdown-delay", "1h")
}

func TestAFrozenPeerIsRoutedAroundUntilItAnswers(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		if w.dialect != "0.9" {
			t.Skip("only there can a replica take over the member of one that keeps its connection")
		}
		addresses := []string{freeAddress(t), freeAddress(t)}
		flags := []string{"--backend", w.backend, "--peers", strings.Join(addresses, ","), "--max-wait", "1h", "--member-idle", "1h"}
		healthy, c := spawnGateway(t, addresses[0], flags...)
		frozen, other := spawnGateway(t, addresses[1], flags...)
		topic := w.topic(1)
		var group string
		eventually(t, "a group is served by the other replica", func() bool {
			group = w.group(topic)
			c.post(group+"/receive", "").is(200)
			return other.metric("iggy_gateway_members") > 0
		})

		frozen.freeze()
		start := time.Now()
		c.client.Timeout = time.Minute
		w.send(topic, 0, "a")
		c.settle(group+"/ack", c.post(group+"/receive", "").holds("a"), "").is(200)
		t.Log("the group went on after", time.Since(start))
		for _, key := range numbered("key", 20) {
			c.with("Idempotency-Key", key).post(topic+"/messages/raw", "b").is(201)
		}
		eventually(t, "the log says so", func() bool { return isDown(healthy) })

		frozen.thaw()
		eventually(t, "the group is back", func() bool {
			// The thawed replica may first find that its member's connection was taken over, and ask for a retry.
			status := c.post(group+"/receive", "").status
			require.Contains(t, []int{200, 503}, status)
			return status == 200 && !isDown(healthy) && strings.Count(string(frozen.log()), group+"/receive") > 3
		})
	})
}

// isDown reports whether a gateway's log last said that its peer is down.
func isDown(gateway *process) bool {
	log := string(gateway.log())
	return strings.LastIndex(log, "a peer is down") > strings.LastIndex(log, "a peer is up")
}
