package feed

import (
	"context"
	"time"

	"iggy-gateway/internal/iggy"
)

// Until says what ends a wait, besides a change in the topic.
type Until struct {
	Deadline time.Time
	// Recheck, if set, is how soon to read again even if the topic looks the same.
	Recheck time.Duration
	// Only, if set, is the one partition whose changes count.
	Only *iggy.Partition
	// Signal, if set, asks for another read by being closed.
	Signal <-chan struct{}
}

// Await blocks until it is worth reading the topic again, and then reports true. It reports false if the wait
// is over for good: at the deadline, or because the caller or the gateway is leaving.
//
// It returns a Snapshot if one was taken with the caller's credential during the wait.
func (s *Snapshot) Await(ctx context.Context, into Sink, until Until) (fresh *Snapshot, again bool) {
	began := time.Now()
	longest := until.Deadline.Sub(began)
	if longest <= 0 {
		return nil, false
	}
	into.Idle()
	recheck := until.Recheck > 0 && until.Recheck < longest
	if recheck {
		longest = until.Recheck
	}
	timer := time.NewTimer(longest)
	defer timer.Stop()
	hub := s.service.hub
	w := hub.join(s)
	defer hub.leave(w)
	for {
		latest, news := hub.compare(w, s, until.Only)
		if news == nil {
			if latest != nil && latest.Client == s.Client && latest.Ref == s.Ref && latest.asked.After(began) {
				return latest, true
			}
			return nil, true
		}
		select {
		case <-news:
		case <-until.Signal:
			return nil, true
		case <-s.Client.Revoked().Done():
			return nil, true // and the next read says why
		case <-timer.C:
			return nil, recheck
		case <-ctx.Done():
			return nil, false
		case <-s.service.draining.Done():
			return nil, false
		}
	}
}

// Notify tells the watches of a topic that this gateway has just stored messages in it.
func (s *Service) Notify(topic iggy.TopicRef) { s.hub.notify(topic) }
