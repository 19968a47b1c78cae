package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// backlog is how many messages a measurement works through.
	workers, batchSize, backlog = 32, 10, 96_000
)

var task = strings.Repeat("x", 200)

// A queue has its backlog sent. finishBatch receives a worker's next batch, and returns how many messages it has acked.
type queue struct {
	finishBatch func(worker int) (int, error)
	pids        []int
	// sockets are closed once the backlog is done.
	sockets []*sharedSocket
}

// A queueWork is one way for 32 workers to receive 10 × 200 B and ack them.
type queueWork struct {
	name string
	fill func(*rig) (queue, error)
}

var queueWorks = []queueWork{
	{"Queue, 3 partitions", func(r *rig) (queue, error) { return r.fillQueue(0, false) }},
	{"Queue, with ack inside receive", func(r *rig) (queue, error) { return r.fillQueue(0, true) }},
	{"Queue, over one socket", func(r *rig) (queue, error) { return r.fillQueue(1, false) }},
	{"Queue, over one socket, with ack inside receive", func(r *rig) (queue, error) { return r.fillQueue(1, true) }},
	{"Queue, over a socket for each worker", func(r *rig) (queue, error) { return r.fillQueue(workers, false) }},
	{"Group, 32 partitions", func(r *rig) (queue, error) { return r.fillGroup(false) }},
	{"Group, with ack inside receive", func(r *rig) (queue, error) { return r.fillGroup(true) }},
	{"SQS, receive and delete", func(r *rig) (queue, error) {
		gateway, err := r.sqsServer()
		if err != nil {
			return queue{}, err
		}
		return gateway.fill()
	}},
}

// sqsSending is the one row in which the senders are timed.
const sqsSending = "SQS, send"

type queueResult struct{ perSecond, cpuMicros float64 }

const elasticMQConfig = `
include classpath("application.conf")
node-address { host = "127.0.0.1", port = %[1]d }
rest-sqs { bind-hostname = "127.0.0.1", bind-port = %[1]d }
rest-stats.enabled = false
`

func compareQueues(r *rig, only *regexp.Regexp) error {
	works := slices.DeleteFunc(slices.Clone(queueWorks), func(w queueWork) bool { return !only.MatchString(w.name) })
	if len(works) == 0 && !only.MatchString(sqsSending) {
		return nil
	}
	address, err := freeAddress()
	if err != nil {
		return err
	}
	config := filepath.Join(r.folder, "elasticmq.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, elasticMQConfig, address.Port), 0o600); err != nil {
		return err
	}
	process, err := r.launch(address, "java", "-Dconfig.file="+config, "-cp", r.ElasticMQ, "org.elasticmq.server.Main")
	if err != nil {
		return err
	}
	defer stop(process)
	gateway, err := r.sqsServer()
	if err != nil {
		return err
	}
	elasticMQ := sqsServer{"http://" + address.String(), gateway.keyID, gateway.secret, []int{process.Process.Pid}}

	// The JVM goes on compiling for about ten backlogs. After four, a batch still costs it half as much again.
	const warmUps = 12
	if _, err := inTurns(warmUps, drained(elasticMQ.fill)); err != nil {
		return err
	}
	if r.NATS != "" {
		peer, err := r.startJetStream(false)
		if err != nil {
			return err
		}
		defer peer.close()
		works = append(works, queueWork{"*JetStream over one socket, not syncing*", func(*rig) (queue, error) { return peer.fill() }})
	}
	sides := []func() (queueResult, error){drained(elasticMQ.fill)}
	for _, work := range works {
		sides = append(sides, drained(func() (queue, error) { return work.fill(r) }))
	}
	results, err := inTurns(r.Rounds, sides...)
	if err != nil {
		return err
	}
	fmt.Println("\n| Work | Gateway, messages/s | ElasticMQ | Ratio | CPU µs for a batch, gateway with Iggy | ElasticMQ |")
	fmt.Println("|---|---|---|---|---|---|")
	for i, work := range works {
		printQueueRow(work.name, results[i+1], results[0])
	}
	if !only.MatchString(sqsSending) {
		return nil
	}
	if results, err = inTurns(r.Rounds, gateway.measureSending, elasticMQ.measureSending); err != nil {
		return err
	}
	printQueueRow(sqsSending, results[0], results[1])
	return nil
}

func printQueueRow(name string, ours, theirs []queueResult) {
	rate := func(r queueResult) float64 { return r.perSecond }
	cpu := func(r queueResult) float64 { return r.cpuMicros }
	fmt.Printf("| %s | %s | %s | **%.2f** | %.0f | %.0f |\n", name, spread(ours, rate), spread(theirs, rate),
		median(ours, rate)/median(theirs, rate), median(ours, cpu), median(theirs, cpu))
}

// timeBacklog measures work that handles one backlog.
func timeBacklog(pids []int, work func() error) (queueResult, error) {
	cpuBefore, start := cpuSeconds(pids...), time.Now()
	err := work()
	return queueResult{backlog / time.Since(start).Seconds(), (cpuSeconds(pids...) - cpuBefore) * 1e6 / (backlog / batchSize)}, err
}

// drained returns a side that fills a queue, and measures how fast the workers empty it.
func drained(fill func() (queue, error)) func() (queueResult, error) {
	return func() (queueResult, error) {
		q, err := fill()
		if err != nil {
			return queueResult{}, err
		}
		for _, s := range q.sockets {
			defer s.conn.Close()
		}
		if err := writeBack(); err != nil {
			return queueResult{}, err
		}
		return timeBacklog(q.pids, q.drain)
	}
}

func (q queue) drain() error {
	var finished atomic.Int64
	start := time.Now()
	err := sideBySide(func(worker int) error {
		for finished.Load() < backlog && time.Since(start) < time.Minute {
			count, err := q.finishBatch(worker)
			if err != nil {
				return err
			}
			finished.Add(int64(count))
		}
		return nil
	})
	if err == nil && finished.Load() != backlog {
		err = fmt.Errorf("the workers finished %d of %d messages", finished.Load(), backlog)
	}
	return err
}

func sideBySide(work func(worker int) error) error {
	var all errgroup.Group
	for worker := range workers {
		all.Go(func() error { return work(worker) })
	}
	return all.Wait()
}

func listOf(count int, item func(int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// fillTopic makes a topic with the backlog, and returns its URL.
func (r *rig) fillTopic(partitions int) (string, error) {
	topic, err := r.newTopic(partitions)
	if err != nil {
		return "", err
	}
	topicURL := r.url + r.topicPath(topic)
	return topicURL, sideBySide(func(worker int) error {
		for sent := range backlog / workers / batchSize {
			partition := (worker + sent) % partitions
			messages := listOf(batchSize, func(int) string { return fmt.Sprintf(`{"partition_id":%d,"payload_text":%q}`, partition, task) })
			if _, err := call[struct{}](r.basic, http.MethodPost, topicURL+"/messages", `{"messages":`+messages+`}`); err != nil {
				return err
			}
		}
		return nil
	})
}

type queueDelivery struct {
	Messages []struct {
		Receipt string `json:"receipt"`
	} `json:"messages"`
}

func (d *queueDelivery) receipts() []string {
	receipts := make([]string, len(d.Messages))
	for i, message := range d.Messages {
		receipts[i] = message.Receipt
	}
	return receipts
}

// fillQueue makes a queue whose workers share so many sockets. With none, they make requests.
func (r *rig) fillQueue(sockets int, ackInReceive bool) (queue, error) {
	topicURL, err := r.fillTopic(3)
	if err != nil {
		return queue{}, err
	}
	if _, err = call[struct{}](r.basic, http.MethodPost, topicURL+"/queues", `{"name":"workers"}`); err != nil {
		return queue{}, err
	}
	queueURL := topicURL + "/queues/workers"
	q := queue{pids: []int{r.gateway.Process.Pid, r.serverPID}}
	for range sockets {
		wrap := batching
		if sockets == workers { // each has one frame in flight
			wrap = nil
		}
		s, err := r.openShared(queueURL+"/socket", wrap)
		if err != nil {
			return queue{}, err
		}
		q.sockets = append(q.sockets, s)
	}
	ask := func(worker int, verb, body string) ([]string, error) {
		if sockets > 0 {
			return q.sockets[worker%sockets].askForReceipts(worker, verb, body)
		}
		delivery, err := call[queueDelivery](r.basic, http.MethodPost, queueURL+"/"+verb, body)
		return delivery.receipts(), err
	}

	var unacked [workers][]string
	receiptsOf := func(worker int) string {
		return listOf(len(unacked[worker]), func(i int) string { return `"` + unacked[worker][i] + `"` })
	}
	q.finishBatch = func(worker int) (int, error) {
		acked := len(unacked[worker])
		received, err := ask(worker, "receive", fmt.Sprintf(`{"count":%d,"ack":%s}`, batchSize, receiptsOf(worker)))
		unacked[worker] = received
		if err != nil || ackInReceive || len(received) == 0 {
			return acked, err
		}
		_, err = ask(worker, "ack", `{"receipts":`+receiptsOf(worker)+`}`)
		unacked[worker] = nil
		return len(received), err
	}
	return q, nil
}

// fillGroup makes a group with a partition for each worker.
func (r *rig) fillGroup(ackInReceive bool) (queue, error) {
	topicURL, err := r.fillTopic(workers)
	if err != nil {
		return queue{}, err
	}
	groupURL := topicURL + "/consumer-groups/workers"
	type delivery struct {
		Messages []struct{}
		Receipt  string
	}
	var unacked [workers]delivery
	finishBatch := func(worker int) (int, error) {
		acked := unacked[worker]
		acks := listOf(min(len(acked.Messages), 1), func(int) string { return `"` + acked.Receipt + `"` })
		batch, err := call[delivery](r.basic, http.MethodPost, groupURL+"/receive", fmt.Sprintf(`{"count":%d,"ack":%s}`, batchSize, acks))
		if err != nil || ackInReceive || len(batch.Messages) == 0 {
			unacked[worker] = batch
			return len(acked.Messages), err
		}
		_, err = call[struct{}](r.basic, http.MethodPost, groupURL+"/ack", `{"receipt":"`+batch.Receipt+`"}`)
		return len(batch.Messages), err
	}
	_, err = call[struct{}](r.basic, http.MethodPost, topicURL+"/consumer-groups", `{"name":"workers"}`)
	return queue{finishBatch: finishBatch, pids: []int{r.gateway.Process.Pid, r.serverPID}}, err
}
