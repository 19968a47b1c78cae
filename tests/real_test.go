package tests

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests start and kill real servers. They report how long recovery took, and assert only that it happened.

const (
	iggy09 = "IGGY_TEST_SERVER_09"
	iggy08 = "IGGY_TEST_SERVER_08"
	iggy07 = "IGGY_TEST_SERVER_07"
	iggy00 = "IGGY_TEST_SERVER_00"
)

func realWorld(t *testing.T, variable string, env ...string) (*world, *process) {
	t.Helper()
	if variable == iggy00 { // which has no configuration built in
		env = append(env, "IGGY_CONFIG_PATH="+os.Getenv("IGGY_TEST_CONFIG_00"))
	}
	server := spawnIggy(t, iggyBinary(t, variable), freeAddress(t), env)
	g := startGateway(t, "--backend", server.address, "--replica-id", "a")
	w := worldOf(g.caller, server.address)
	w.main = g
	return w, server
}

func (w *world) durableTopic(partitions int) string {
	return w.post(w.stream+"/topics", `{"name":%q,"durable":true,"partitions_count":%d}`, unique("t"), partitions).is(201).header.Get("Location")
}

func (w *world) awaitServer() {
	eventually(w.t, "the server is back", func() bool { return w.get(w.stream).status == 200 })
}

func TestRealWorkResumesAfterARestart(t *testing.T) {
	w, server := realWorld(t, iggy09)
	topic := w.durableTopic(4)
	group := w.group(topic)
	w.post(group+"/members", "").is(201) // which the gateway below will know nothing of
	for round, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGKILL} {
		w.post(group+"/receive", "").is(200)
		cursor := w.get(topic + "/messages?start=newest").text("cursor")
		server.signal(signal)
		if round == 0 {
			w.main.kill()
			w.caller = w.replica("--replica-id", "a").caller
		}
		start := time.Now()
		server.start()
		w.awaitServer()
		for n := range 4 {
			w.send(topic, n, "work")
			w.settle(group+"/ack", w.post(group+"/receive", `{"wait":60}`).holds("work"), "").is(200)
		}
		t.Logf("after %v, every partition was worked again %v after the server was started", signal, time.Since(start).Round(time.Millisecond))
		w.get(topic+"/messages?cursor="+cursor).holds("work", "work", "work", "work").has("gaps", "[]")
		w.get(group).has("members_count", "1")
	}
}

func TestRealRestartSkipsNothingAndKeepsCursors(t *testing.T) {
	for _, variable := range []string{iggy07, iggy08, iggy09} {
		t.Run(variable, func(t *testing.T) {
			w, server := realWorld(t, variable)
			topic := w.topic(1)
			group := w.group(topic)
			w.send(topic, 0, "a", "b")
			w.send(topic, 0, "c", "d")
			cursor := w.get(topic + "/messages?count=1").holds("a").text("cursor")
			delivery := w.post(group+"/receive", `{"count":1}`).holds("a")
			server.signal(syscall.SIGTERM)
			server.start()
			w.awaitServer()
			w.send(topic, 0, "e")
			w.get(topic+"/messages?cursor="+cursor).holds("b", "c", "d", "e").has("gaps", "[]")
			w.send(topic, 0, "f")
			w.get(w.partition(topic, 0)+"/messages").holds("a", "b", "c", "d", "e", "f")
			w.send(topic, 0, "g")
			w.settle(group+"/ack", delivery, "").is(200)
			w.post(group+"/receive", "").holds("b", "c", "d", "e", "f", "g")
		})
	}
}

func TestRealUpgradeBehindARunningGateway(t *testing.T) {
	next := iggyBinary(t, iggy09)
	old := spawnIggy(t, iggyBinary(t, iggy08), freeAddress(t), nil)
	// A relay stands for the one address, since 0.9 cannot bind a port that 0.8 has used in the last minute.
	var current atomic.Pointer[process]
	current.Store(old)
	address := listen(t, func(front net.Conn) {
		(&saboteur{target: current.Load().address, random: rand.New(rand.NewPCG(0, 0))}).serve(front)
	})
	w := worldOf(startGateway(t, "--backend", address).caller, address)
	require.Equal(t, "0.8", w.dialect)
	w.post(w.group(w.topic(1))+"/receive", "").is(200)
	old.signal(syscall.SIGTERM)
	current.Store(spawnIggy(t, next, freeAddress(t), nil))
	w = worldOf(w.caller, address)
	require.Equal(t, "0.9", w.dialect)
	topic := w.topic(1)
	w.send(topic, 0, "upgraded")
	w.post(w.group(topic)+"/receive", "").holds("upgraded")
}

func TestRealDeduplicatingServerSurvives(t *testing.T) {
	for _, variable := range []string{iggy07, iggy08} {
		t.Run(variable, func(t *testing.T) {
			w, _ := realWorld(t, variable, "IGGY_SYSTEM_MESSAGE_DEDUPLICATION_ENABLED=true", "IGGY_HTTP_ENABLED=true", "IGGY_HTTP_ADDRESS="+freeAddress(t))
			topic := w.topic(1)
			w.post(topic+"/messages", `{"messages":[{"payload_text":"x","id":"1"}]}`).problem(501, "not_supported", "deduplication")
			w.send(topic, 0, "fine")
		})
	}
}

func TestRealTLS(t *testing.T) {
	for _, variable := range []string{iggy08, iggy09} {
		t.Run(variable, func(t *testing.T) {
			certFile, keyFile := selfSigned(t, "iggy.example")
			server := spawnIggy(t, iggyBinary(t, variable), freeAddress(t), []string{
				"IGGY_TCP_TLS_ENABLED=true", "IGGY_TCP_TLS_SELF_SIGNED=false", "IGGY_TCP_TLS_CERT_FILE=" + certFile, "IGGY_TCP_TLS_KEY_FILE=" + keyFile,
			})
			checkBackendTLS(t, server.address, certFile)
		})
	}
}

// traffic sends without pause until it is stopped.
type traffic struct {
	*promises
	accepted         atomic.Int64
	paused, stopping atomic.Bool
	senders          sync.WaitGroup
}

func startTraffic(t *testing.T, c caller, topic string) *traffic {
	t.Helper()
	load := &traffic{promises: newPromises()}
	for range 8 {
		load.senders.Go(func() {
			for !load.stopping.Load() {
				if !load.paused.Load() && load.send(c.fast(), topic, unique("m"), unique("m")) == 201 {
					load.accepted.Add(1)
				} else {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	t.Cleanup(load.stop)
	return load
}

func (l *traffic) stop() {
	l.stopping.Store(true)
	l.senders.Wait()
}

func (l *traffic) awaitMore(t *testing.T, sends int64) {
	t.Helper()
	from := l.accepted.Load()
	eventually(t, "sends are accepted", func() bool { return l.accepted.Load() >= from+sends })
}

func TestRealPromiseHoldsThroughKills(t *testing.T) {
	long(t)
	w, server := realWorld(t, iggy09)
	topic := w.durableTopic(3)
	load := startTraffic(t, w.caller, topic)
	for range 20 {
		load.awaitMore(t, 100+rand.Int64N(200))
		server.signal(syscall.SIGKILL)
		server.start()
	}
	load.awaitMore(t, 100)
	load.stop()
	t.Log(load.statuses)
	assert.Empty(t, load.broken(w.caller, topic))
}

func spawnCluster(t *testing.T) []*process {
	t.Helper()
	binary := iggyBinary(t, iggy09)
	env, addresses := []string{"IGGY_CLUSTER_ENABLED=true"}, []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	for i, address := range addresses {
		_, tcp, _ := net.SplitHostPort(address)
		_, replica, _ := net.SplitHostPort(freeAddress(t))
		for _, setting := range []string{fmt.Sprint("NAME=node-", i), "IP=127.0.0.1", fmt.Sprint("REPLICA_ID=", i), "PORTS_TCP=" + tcp, "PORTS_TCP_REPLICA=" + replica} {
			env = append(env, fmt.Sprintf("IGGY_CLUSTER_NODES_%d_%s", i, setting))
		}
	}
	nodes := make([]*process, len(addresses))
	for i, address := range addresses {
		nodes[i] = spawnIggy(t, binary, address, env, "--replica-id", fmt.Sprint(i))
	}
	return nodes
}

// awaitJoined must come before the next write. A node that joins while a partition is written to keeps a gap in it,
// and then makes no quorum when another node dies.
func awaitJoined(t *testing.T, nodes ...*process) {
	t.Helper()
	for _, node := range nodes {
		g := startGateway(t, "--backend", node.address)
		eventually(t, "the node has joined", func() bool { return g.try(http.MethodGet, "/me", "").status == 200 })
		g.kill()
	}
	time.Sleep(8 * time.Second) // its partitions can follow 5 s later, and no command tells when
}

func realCluster(t *testing.T) (*world, []*process) {
	t.Helper()
	nodes := spawnCluster(t)
	awaitJoined(t, nodes...)
	addresses := nodes[2].address + "," + nodes[1].address
	return worldOf(startGateway(t, "--backend", addresses).caller, addresses), nodes
}

func (w *world) leaderOf(nodes []*process) (leader *process) {
	eventually(w.t, "a leader is named", func() bool {
		port := w.get("/cluster").text(`nodes.#(role=="leader").tcp_port`)
		for _, node := range nodes {
			if strings.HasSuffix(node.address, ":"+port) {
				leader = node
			}
		}
		return leader != nil
	})
	return leader
}

func TestRealPromiseHoldsThroughFailovers(t *testing.T) {
	long(t)
	w, nodes := realCluster(t)
	topic := w.durableTopic(3)
	group := w.group(topic)
	load, workers := startTraffic(t, w.caller, topic), startWork(t, group, w.caller)
	for range 10 {
		load.awaitMore(t, 200)
		leader := w.leaderOf(nodes)
		leader.signal(syscall.SIGKILL)
		start := time.Now()
		load.awaitMore(t, 30)
		t.Log("killed", leader.address, "and sends resumed after", time.Since(start).Round(100*time.Millisecond))
		handled := workers.done()
		eventually(t, "the group works", func() bool { return workers.done() > handled+100 })
		load.paused.Store(true)
		eventually(t, "the group is idle", func() bool { return w.try(http.MethodGet, group+"/offsets", "").int("#(lag==0)#|#") == 3 })
		leader.start()
		awaitJoined(t, leader)
		load.paused.Store(false)
	}
	load.stop()
	t.Log(load.statuses)
	workers.finish(t, group, 3, w.get(topic).int("messages_count"))
	assert.Empty(t, load.broken(w.caller, topic))
	w.get(group).has("members_count", "1")
	for _, node := range nodes {
		t.Logf("%s panicked %d times", node.address, strings.Count(string(node.log()), "panicked"))
	}
}
