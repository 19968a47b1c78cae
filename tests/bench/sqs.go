package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"time"

	"iggy-gateway/api/sqs"
)

// An sqsServer is the gateway or ElasticMQ. Both get the same signed requests.
type sqsServer struct {
	url, keyID, secret string
	pids               []int
}

func (r *rig) sqsServer() (sqsServer, error) {
	key, err := call[struct {
		ID     string `json:"access_key_id"`
		Secret string `json:"secret_access_key"`
	}](r.basic, http.MethodPost, r.url+"/sqs-keys", fmt.Sprintf(`{"stream":%q}`, r.stream))
	return sqsServer{r.url, key.ID, key.Secret, []int{r.gateway.Process.Pid, r.serverPID}}, err
}

func callSQS[T any](s sqsServer, action, body string) (reply T, _ error) {
	request, err := http.NewRequest(http.MethodPost, s.url, nil)
	if err != nil {
		return reply, err
	}
	request.Header = http.Header{"Content-Type": {sqs.MediaType}, sqs.TargetHeader: {sqs.TargetPrefix + action}}
	sqs.Sign(request, []byte(body), s.keyID, s.secret, time.Now())
	return callWith[T](request.Header, http.MethodPost, s.url, body)
}

// newQueue returns the start of a request about a new queue.
func (s sqsServer) newQueue() (onQueue string, _ error) {
	created, err := callSQS[struct{ QueueURL string }](s, "CreateQueue", fmt.Sprintf(`{"QueueName":%q}`, rand.Text()))
	return fmt.Sprintf(`{"QueueUrl":%q,`, created.QueueURL), err
}

func (s sqsServer) sendBacklog(onQueue string) error {
	body := onQueue + `"Entries":` + listOf(batchSize, func(i int) string { return fmt.Sprintf(`{"Id":"%d","MessageBody":%q}`, i, task) }) + `}`
	return sideBySide(func(int) error {
		for range backlog / workers / batchSize {
			sent, err := callSQS[struct{ Successful []struct{} }](s, "SendMessageBatch", body)
			if err != nil {
				return err
			}
			if len(sent.Successful) != batchSize {
				return fmt.Errorf("%d of a batch's messages were sent", len(sent.Successful))
			}
		}
		return nil
	})
}

// measureSending is a side that sends a backlog to a new queue.
func (s sqsServer) measureSending() (queueResult, error) {
	onQueue, err := s.newQueue()
	if err != nil {
		return queueResult{}, err
	}
	if err := writeBack(); err != nil {
		return queueResult{}, err
	}
	result, err := timeBacklog(s.pids, func() error { return s.sendBacklog(onQueue) })
	if err != nil {
		return result, err
	}
	_, err = callSQS[struct{}](s, "DeleteQueue", onQueue[:len(onQueue)-1]+"}") // or ElasticMQ's heap would fill
	return result, err
}

func (s sqsServer) fill() (queue, error) {
	onQueue, err := s.newQueue()
	if err != nil {
		return queue{}, err
	}
	// It receives with no wait, as ElasticMQ's long poll is slow.
	finishBatch := func(int) (int, error) {
		batch, err := callSQS[struct {
			Messages []struct{ ReceiptHandle string }
		}](s, "ReceiveMessage", fmt.Sprintf(`%s"MaxNumberOfMessages":%d}`, onQueue, batchSize))
		if err != nil || len(batch.Messages) == 0 {
			return 0, err
		}
		receipts := listOf(len(batch.Messages), func(i int) string {
			return fmt.Sprintf(`{"Id":"%d","ReceiptHandle":%q}`, i, batch.Messages[i].ReceiptHandle)
		})
		deleted, err := callSQS[struct{ Successful []struct{} }](s, "DeleteMessageBatch", onQueue+`"Entries":`+receipts+`}`)
		return len(deleted.Successful), err
	}
	return queue{finishBatch: finishBatch, pids: s.pids}, s.sendBacklog(onQueue)
}
