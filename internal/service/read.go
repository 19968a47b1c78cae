package service

import (
	"context"
	"time"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
)

// ReadPartition reads one partition from a start position.
func (s *Session) ReadPartition(ctx context.Context, ref iggy.TopicRef, partition uint32, start feed.Start, read feed.Read) (feed.Polled, error) {
	if err := s.prepareRead(auth.Read, onTopic(ref), read.Wait); err != nil {
		return feed.Polled{}, err
	}
	return s.service.cfg.Feeds.ReadPartition(ctx, s.client, ref, partition, start, read)
}

// A Tail follows a whole topic for as long as its Session is allowed to.
type Tail struct {
	*feed.Tail
	session *Session
}

// Follow is feed.Service.Follow.
func (s *Session) Follow(ctx context.Context, ref iggy.TopicRef, start feed.Start, cursor *feed.Cursor, fits func(partitions int) error) (Tail, error) {
	if err := s.allow(auth.Read, onTopic(ref)); err != nil {
		return Tail{}, err
	}
	tail, err := s.service.cfg.Feeds.Follow(ctx, s.client, ref, start, cursor, fits)
	if err != nil {
		return Tail{}, err
	}
	s.tails = append(s.tails, tail)
	return Tail{tail, s}, nil
}

// Read is feed.Tail.Read. It waits no longer than the principal lasts.
func (t Tail) Read(ctx context.Context, count int, wait time.Duration, into feed.TailSink) (feed.TailResult, error) {
	if wait > 0 {
		if err := t.session.StayOpen(); err != nil {
			return feed.TailResult{}, err
		}
	}
	if caller := &t.session.caller; !caller.Expires.IsZero() {
		now := time.Now()
		if err := caller.CheckExpiry(now); err != nil {
			return feed.TailResult{}, err
		}
		wait = min(wait, caller.Expires.Sub(now))
	}
	return t.Tail.Read(ctx, count, wait, into)
}

// Poll reads on from a single consumer's stored offset.
func (s *Session) Poll(ctx context.Context, ref iggy.TopicRef, poll feed.ConsumerPoll) (feed.Polled, error) {
	if err := s.prepareRead(auth.Administer, onTopic(ref), poll.Wait); err != nil {
		return feed.Polled{}, err
	}
	return s.service.cfg.Feeds.Poll(ctx, s.client, ref, poll)
}

// ConsumerOffsets returns a single consumer's place in every partition, or in only one.
func (s *Session) ConsumerOffsets(ctx context.Context, ref iggy.TopicRef, consumer iggy.Identifier, only *uint32) ([]iggy.ConsumerOffset, error) {
	if err := s.allow(auth.Administer, onTopic(ref)); err != nil {
		return nil, err
	}
	return s.service.cfg.Feeds.Offsets(ctx, s.client, ref, consumer, only)
}

// SetConsumerOffset stores a single consumer's progress in one partition, or forgets it.
func (s *Session) SetConsumerOffset(ctx context.Context, ref iggy.TopicRef, consumer iggy.Identifier, partition uint32, to iggy.Progress) (*iggy.ConsumerOffset, error) {
	if err := s.allow(auth.Administer, onTopic(ref)); err != nil {
		return nil, err
	}
	return s.service.cfg.Feeds.SetOffset(ctx, s.client, ref, consumer, partition, to)
}
