package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A jetStream is a NATS server with file storage, and one WebSocket to it.
type jetStream struct {
	*rig
	server *exec.Cmd
	conn   *nats.Conn
	api    jetstream.JetStream
}

const natsConfig = `
listen: "127.0.0.1:-1"
websocket { listen: %q, no_tls: true }
jetstream { store_dir: %q, sync_interval: %q }
`

// startJetStream starts a server that syncs each write before it answers, or else every two minutes, which is its default.
func (r *rig) startJetStream(syncs bool) (*jetStream, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	interval := "2m"
	if syncs {
		interval = "always"
	}
	store := filepath.Join(r.folder, rand.Text())
	if err := os.WriteFile(store+".conf", fmt.Appendf(nil, natsConfig, address, store, interval), 0o600); err != nil {
		return nil, err
	}
	j := &jetStream{rig: r}
	if j.server, err = r.launch(address, r.NATS, "--config", store+".conf"); err != nil {
		return nil, err
	}
	if j.conn, err = nats.Connect("ws://" + address.String()); err == nil {
		j.api, err = jetstream.New(j.conn)
	}
	if err != nil {
		stop(j.server)
		return nil, err
	}
	return j, nil
}

func (j *jetStream) close() {
	j.conn.Close()
	stop(j.server)
}

// newStream returns a stream and its one subject.
func (j *jetStream) newStream() (jetstream.Stream, string, error) {
	name := rand.Text()
	stream, err := j.api.CreateStream(context.Background(), jetstream.StreamConfig{Name: name, Subjects: []string{name}, Storage: jetstream.FileStorage})
	return stream, name, err
}

// publisher returns the steps of a sender that has at most inFlight messages out.
func (j *jetStream) publisher(subject string) (send func(int) error, awaitOldest func() error) {
	pending, payload := make(chan jetstream.PubAckFuture, inFlight), []byte(task)
	send = func(int) error {
		future, err := j.api.PublishAsync(subject, payload)
		pending <- future
		return err
	}
	awaitOldest = func() error {
		oldest := <-pending
		select {
		case <-oldest.Ok():
			return nil
		case err := <-oldest.Err():
			return err
		}
	}
	return send, awaitOldest
}

func (j *jetStream) measureSender() (senderResult, error) {
	stream, subject, err := j.newStream()
	if err != nil {
		return senderResult{}, err
	}
	send, awaitOldest := j.publisher(subject)
	return j.timeSender([]int{j.server.Process.Pid}, send, awaitOldest, func() (int, error) {
		info, err := stream.Info(context.Background())
		if err != nil {
			return 0, err
		}
		return int(info.State.Msgs), j.api.DeleteStream(context.Background(), subject)
	})
}

// fill returns a pull consumer with the backlog. As is usual with JetStream, a worker does not wait for its acks to be confirmed.
func (j *jetStream) fill() (queue, error) {
	stream, subject, err := j.newStream()
	if err != nil {
		return queue{}, err
	}
	send, awaitOldest := j.publisher(subject)
	for n := 0; n < backlog+inFlight && err == nil; n++ {
		if n >= inFlight {
			err = awaitOldest()
		}
		if n < backlog && err == nil {
			err = send(n)
		}
	}
	if err != nil {
		return queue{}, err
	}
	consumer, err := stream.CreateConsumer(context.Background(), jetstream.ConsumerConfig{Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1})
	finishBatch := func(int) (count int, _ error) {
		batch, err := consumer.FetchNoWait(batchSize)
		if err != nil {
			return 0, err
		}
		for message := range batch.Messages() {
			if err := message.Ack(); err != nil {
				return 0, err
			}
			count++
		}
		return count, batch.Error()
	}
	return queue{finishBatch: finishBatch, pids: []int{j.server.Process.Pid}}, err
}
