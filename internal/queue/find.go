package queue

import (
	"context"
	"fmt"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// A Queue is a queue as one request found it. It is for one goroutine.
type Queue struct {
	// Settings must not be changed.
	*Settings
	service *Service
	client  *backend.Client
	// topic and state were read after asked. dead is nil until it is needed.
	topic, state, dead *feed.Snapshot
	asked              time.Time
	// book is nil until open is called.
	book *book
}

type lookupKey struct {
	client *backend.Client
	ref    iggy.QueueRef
}

// Find looks a queue up with the caller's rights. Concurrent callers share the commands.
func (s *Service) Find(ctx context.Context, c *backend.Client, ref iggy.QueueRef) (*Queue, error) {
	shared, err := s.lookups.Get(ctx, lookupKey{c, ref}, s.lookUp)
	if err != nil {
		return nil, err
	}
	own := *shared
	return &own, nil
}

func (s *Service) lookUp(ctx context.Context, key lookupKey) (*Queue, error) {
	asked := time.Now()
	topic, err := s.topicWithQueues(ctx, key.client, key.ref.TopicRef)
	if err != nil {
		return nil, err
	}
	q, err := s.findIn(ctx, topic, key.ref.Queue)
	if err != nil {
		return nil, err
	}
	q.asked = asked
	// Every request will want the epoch. Asking now lets more of them gather for the next lookup.
	_, err = topic.Epoch(ctx)
	return q, err
}

func (s *Service) topicWithQueues(ctx context.Context, c *backend.Client, ref iggy.TopicRef) (*feed.Snapshot, error) {
	if err := c.CheckQueues(ctx); err != nil {
		return nil, err
	}
	return s.feeds.Topic(ctx, c, ref)
}

func (s *Service) findIn(ctx context.Context, topic *feed.Snapshot, name string) (*Queue, error) {
	stateName := stateTopicName(topic.Topic.ID, name)
	stateRef, err := beside(topic.Ref, stateName)
	if err != nil {
		return nil, errNoQueue(topic.Ref, name)
	}
	state, stored, err := s.readState(ctx, topic.Client, stateRef)
	switch {
	case iggy.CodeOf(err) == iggy.TopicNotFound, err == nil && !stored.belongsTo(topic.Topic):
		return nil, errNoQueue(topic.Ref, name)
	case err != nil:
		return nil, explainRights(err, fmt.Sprintf("its state topic %q and its dead-letter topic", stateName))
	}
	return &Queue{Settings: stored.Settings, service: s, client: topic.Client, topic: topic, state: state}, nil
}

// readState waits a moment for settings that are missing, as they are while a queue is created or its stream is purged.
func (s *Service) readState(ctx context.Context, c *backend.Client, ref iggy.TopicRef) (*feed.Snapshot, *storedAt, error) {
	const attempts = 20
	for attempt := 1; ; attempt++ {
		state, err := s.feeds.Topic(ctx, c, ref)
		if err != nil {
			return nil, nil, err
		}
		stored, err := s.settingsIn(ctx, state)
		if err != nil || stored != nil || attempt == attempts {
			return state, stored, err
		}
		if err := wait.Sleep(ctx, feed.RetryPause); err != nil {
			return nil, nil, err
		}
	}
}

// beside refers to another topic of the same stream.
func beside(ref iggy.TopicRef, name string) (iggy.TopicRef, error) {
	id, err := iggy.Name(name)
	return iggy.TopicRef{Stream: ref.Stream, Topic: id}, err
}

// Key is the same for a queue on every replica, however it is spelled.
func (q *Queue) Key() string { return keyOf(q.ID) }

func keyOf(queue uint64) string { return fmt.Sprint("queue ", queue) }

// again finds the queue once more, even if its topic has been renamed.
func (q *Queue) again(ctx context.Context) (*Queue, error) {
	byID := iggy.TopicRef{Stream: q.topic.Ref.Stream, Topic: iggy.Number(q.Topic.ID)}
	found, err := q.service.Find(ctx, q.client, iggy.QueueRef{TopicRef: byID, Queue: q.Name})
	if err == nil && found.ID != q.ID {
		return nil, errNoQueue(q.topic.Ref, q.Name)
	}
	return found, err
}

// storedAt is settings, and the timestamp of the message that has them.
type storedAt struct {
	*Settings
	timestamp uint64
}

// belongsTo is false for the settings that a deleted topic has left to the next with its id.
func (s *storedAt) belongsTo(topic *iggy.Topic) bool {
	return s != nil && topic.Key().Continues(s.Topic, s.timestamp)
}

type settingsKey struct {
	state    iggy.TopicKey
	counters iggy.Partition
}

// settingsIn returns the newest settings in a state topic, or nil if it has none.
func (s *Service) settingsIn(ctx context.Context, state *feed.Snapshot) (*storedAt, error) {
	if len(state.Topic.Partitions) < statePartitions {
		return nil, nil
	}
	p := &state.Topic.Partitions[settingsPartition]
	key := settingsKey{state.Topic.Key(), *p}
	if known, ok := s.settings.Get(key); ok {
		return known, nil
	}
	var newest *storedAt
	err := eachMessage(ctx, state, p, 0, func(m *iggy.Message) error {
		settings, err := decodeSettings(m.Payload)
		if settings != nil {
			newest = &storedAt{settings, m.Timestamp}
		}
		return err
	})
	if err == nil && newest != nil {
		s.settings.Add(key, newest)
	}
	return newest, err
}

// eachMessage visits a partition's messages from an offset to its end, past the window.
func eachMessage(ctx context.Context, seen *feed.Snapshot, p *iggy.Partition, from uint64, visit func(*iggy.Message) error) error {
	const mostMessages, mostBytes = 4096, 1 << 20
	for p.HasFrom(from) {
		batch, err := seen.Client.Poll(ctx, backend.Fetch{Topic: seen.Ref, Partition: p, From: from, Count: mostMessages, MaxBytes: mostBytes})
		if err != nil {
			return err
		}
		if len(batch.Messages) == 0 {
			err = backend.ErrUnreadable(p.ID)
		}
		for i := 0; err == nil && i < len(batch.Messages); i++ {
			from = batch.Messages[i].Offset + 1
			err = visit(&batch.Messages[i])
		}
		batch.Free()
		if err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) deadRef() iggy.TopicRef {
	ref, _ := beside(q.topic.Ref, q.DeadLetterTopic) // the name was checked when the settings were read
	return ref
}
