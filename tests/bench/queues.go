package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	queueWork = "Receive 10 × 200 B and ack, 32 workers"
	// backlog is how many messages a measurement works through.
	workers, batchSize, backlog = 32, 10, 96_000
)

var task = strings.Repeat("x", 200)

// A queue has its backlog sent. finishBatch receives and acks one batch, and returns how many messages it had.
type queue struct {
	finishBatch func() (int, error)
	pids        []int
}

type queueResult struct{ perSecond, cpuMicros float64 }

const elasticMQConfig = `
include classpath("application.conf")
node-address { host = "127.0.0.1", port = %[1]d }
rest-sqs { bind-hostname = "127.0.0.1", bind-port = %[1]d }
rest-stats.enabled = false
`

func compareQueues(rig *rig) error {
	address, err := freeAddress()
	if err != nil {
		return err
	}
	config := filepath.Join(rig.folder, "elasticmq.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, elasticMQConfig, address.Port), 0o600); err != nil {
		return err
	}
	process, err := rig.launch(address, "java", "-Dconfig.file="+config, "-cp", rig.ElasticMQ, "org.elasticmq.server.Main")
	if err != nil {
		return err
	}
	defer stop(process)
	sqs := elasticMQ{"http://" + address.String(), process.Process.Pid}

	const warmUps = 4 // until the JVM has compiled its hot paths
	if _, err := inTurns(warmUps, drained(sqs.fill)); err != nil {
		return err
	}
	resetPeak(rig.gateway.Process.Pid)
	results, err := inTurns(rig.Rounds, drained(rig.fillGroup), drained(sqs.fill))
	if err != nil {
		return err
	}
	ours, theirs := results[0], results[1]
	rate := func(r queueResult) float64 { return r.perSecond }
	cpu := func(r queueResult) float64 { return r.cpuMicros }
	fmt.Println("\n| Work | Gateway, messages/s | ElasticMQ | Ratio | CPU µs for a batch, gateway with Iggy | ElasticMQ | Gateway peak, MiB |")
	fmt.Println("|---|---|---|---|---|---|---|")
	fmt.Printf("| %s | %s | %s | **%.2f** | %.0f | %.0f | %.0f |\n", queueWork, spread(ours, rate), spread(theirs, rate),
		median(ours, rate)/median(theirs, rate), median(ours, cpu), median(theirs, cpu), memory(rig.gateway.Process.Pid, "VmHWM"))
	return nil
}

// drained returns a side that fills a queue, and measures how fast the workers empty it.
func drained(fill func() (queue, error)) func() (queueResult, error) {
	return func() (queueResult, error) {
		q, err := fill()
		if err != nil {
			return queueResult{}, err
		}
		var finished atomic.Int64
		cpuBefore, start := cpuSeconds(q.pids...), time.Now()
		err = sideBySide(func(int) error {
			for finished.Load() < backlog && time.Since(start) < time.Minute {
				count, err := q.finishBatch()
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
		return queueResult{backlog / time.Since(start).Seconds(), (cpuSeconds(q.pids...) - cpuBefore) * 1e6 / (backlog / batchSize)}, err
	}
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

// fillGroup makes a group with a partition for each worker.
func (r *rig) fillGroup() (queue, error) {
	topic, err := r.newTopic(workers)
	if err != nil {
		return queue{}, err
	}
	topicURL := r.url + r.topicPath(topic)
	err = sideBySide(func(partition int) error {
		messages := listOf(batchSize, func(int) string { return fmt.Sprintf(`{"partition_id":%d,"payload_text":%q}`, partition, task) })
		for range backlog / workers / batchSize {
			if _, err := call[struct{}](r.basic, http.MethodPost, topicURL+"/messages", `{"messages":`+messages+`}`); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return queue{}, err
	}
	groupURL := topicURL + "/consumer-groups/workers"
	finishBatch := func() (int, error) {
		batch, err := call[struct {
			Messages []struct{}
			Receipt  string
		}](r.basic, http.MethodPost, groupURL+"/receive", fmt.Sprintf(`{"count":%d}`, batchSize))
		if err != nil || len(batch.Messages) == 0 {
			return 0, err
		}
		_, err = call[struct{}](r.basic, http.MethodPost, groupURL+"/ack", `{"receipt":"`+batch.Receipt+`"}`)
		return len(batch.Messages), err
	}
	_, err = call[struct{}](r.basic, http.MethodPost, topicURL+"/consumer-groups", `{"name":"workers"}`)
	return queue{finishBatch, []int{r.gateway.Process.Pid, r.serverPID}}, err
}

type elasticMQ struct {
	url string
	pid int
}

func callSQS[T any](e elasticMQ, action, body string) (T, error) {
	header := http.Header{"Content-Type": {"application/x-amz-json-1.0"}, "X-Amz-Target": {"AmazonSQS." + action}}
	return callWith[T](header, http.MethodPost, e.url, body)
}

func (e elasticMQ) fill() (queue, error) {
	created, err := callSQS[struct{ QueueURL string }](e, "CreateQueue", fmt.Sprintf(`{"QueueName":%q}`, rand.Text()))
	if err != nil {
		return queue{}, err
	}
	onQueue := fmt.Sprintf(`{"QueueUrl":%q,`, created.QueueURL)
	messages := listOf(batchSize, func(i int) string { return fmt.Sprintf(`{"Id":"%d","MessageBody":%q}`, i, task) })
	err = sideBySide(func(int) error {
		for range backlog / workers / batchSize {
			if _, err := callSQS[struct{}](e, "SendMessageBatch", onQueue+`"Entries":`+messages+`}`); err != nil {
				return err
			}
		}
		return nil
	})
	// It receives with no wait, as ElasticMQ's long poll is slow.
	finishBatch := func() (int, error) {
		batch, err := callSQS[struct {
			Messages []struct{ ReceiptHandle string }
		}](e, "ReceiveMessage", fmt.Sprintf(`%s"MaxNumberOfMessages":%d}`, onQueue, batchSize))
		if err != nil || len(batch.Messages) == 0 {
			return 0, err
		}
		receipts := listOf(len(batch.Messages), func(i int) string {
			return fmt.Sprintf(`{"Id":"%d","ReceiptHandle":%q}`, i, batch.Messages[i].ReceiptHandle)
		})
		deleted, err := callSQS[struct{ Successful []struct{} }](e, "DeleteMessageBatch", onQueue+`"Entries":`+receipts+`}`)
		return len(deleted.Successful), err
	}
	return queue{finishBatch, []int{e.pid}}, err
}
