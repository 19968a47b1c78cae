package push

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
	"iggy-gateway/internal/queue"
)

// A job is one leased message.
type job struct {
	// id is the same at every attempt, on every replica, and after a redrive.
	id        string
	partition uint32
	message   iggy.Message
	lease     queue.Leased
	// giveBack ends the lease without using up an attempt.
	giveBack func()
	// began is when its request did.
	began time.Time
}

// A jobSink is the queue.Sink that keeps copies of a receive's messages.
type jobSink struct {
	jobs  []*job
	bytes int
}

func (s *jobSink) Room() int {
	const mostBytes = 4 << 20
	return mostBytes - s.bytes
}

// Reserve allows all: a subscription's concurrency bounds what it holds.
func (s *jobSink) Reserve(int) error { return nil }

func (s *jobSink) Idle() {}

func (s *jobSink) AddLeased(partition uint32, m feed.Message, lease *queue.Leased) (bool, error) {
	if len(s.jobs) > 0 && len(m.Payload) > s.Room() {
		return false, nil
	}
	kept := iggy.Message{ID: m.ID, Offset: m.Offset, Payload: bytes.Clone(m.Payload)}
	for _, header := range m.Headers {
		header.Value = bytes.Clone(header.Value)
		kept.Headers = append(kept.Headers, header)
	}
	s.jobs = append(s.jobs, &job{id: webhookID(lease.Receipt.Queue, partition, &kept), partition: partition, message: kept, lease: *lease})
	s.bytes += len(m.Payload)
	return true, nil
}

// webhookID is remembered by endpoints, so it must not change between releases. Senders may give many messages
// one id, and a purge uses offsets again, so it takes both.
func webhookID(queue uint64, partition uint32, m *iggy.Message) string {
	digest := sha256.Sum256(append(pack.AppendNumbers(nil, queue, uint64(partition), m.Offset), m.ID[:]...))
	return "msg_" + hex.EncodeToString(digest[:16])
}
