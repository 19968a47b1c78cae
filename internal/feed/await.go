package feed

import (
	"container/list"
	"context"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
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
func (s *Snapshot) Await(ctx context.Context, into Idler, until Until) (fresh *Snapshot, again bool) {
	var w waiter
	defer w.leave()
	return w.await(ctx, s, into, until)
}

// AwaitTurn is for a worker who stands behind the one that watches the topic. It reports whether it has got the line's lock.
// It gives up at the deadline, when the credential is revoked, and when the caller or the gateway is leaving.
func (s *Snapshot) AwaitTurn(ctx context.Context, line wait.Lock, deadline time.Time) bool {
	s.service.inLine.Add(1)
	defer s.service.inLine.Add(-1)
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case line <- struct{}{}:
		return true
	case <-timer.C:
	case <-ctx.Done():
	case <-s.Client.Revoked().Done():
	case <-s.service.draining.Done():
	}
	return false
}

// A waiter is one reader's place at a watch. A stream keeps it from one wait to the next. Whatever can end
// a wait rings its one bell, so that waking thousands of streams takes no lock that they share.
type waiter struct {
	// source has the credential with which the watch may look.
	source *Snapshot
	watch  *watch
	place  *list.Element
	bell   chan struct{}

	ctx     context.Context
	unhook  [2]func() bool
	alarm   *time.Timer
	alarmAt time.Time
}

func (w *waiter) ring() {
	select {
	case w.bell <- struct{}{}:
	default:
	}
}

// join makes sure that the waiter is at the watch of seen, and that the end of ctx rings its bell.
func (w *waiter) join(ctx context.Context, seen *Snapshot) {
	if w.watch != nil && w.ctx == ctx && w.watch.key == seen.watchKey() {
		return
	}
	w.leave()
	if w.bell == nil {
		w.bell = make(chan struct{}, 1)
	}
	w.source, w.ctx = seen, ctx
	w.unhook = [2]func() bool{context.AfterFunc(ctx, w.ring), context.AfterFunc(seen.Client.Revoked(), w.ring)}
	seen.service.hub.join(w)
}

func (w *waiter) leave() {
	if w.watch == nil {
		return
	}
	w.source.service.hub.leave(w)
	for _, unhook := range w.unhook {
		unhook()
	}
	if w.alarm != nil {
		w.alarm.Stop()
	}
	w.watch, w.alarmAt = nil, time.Time{}
}

// ringBy makes the bell ring no later than a time. It leaves an earlier alarm alone, after which it is called again.
func (w *waiter) ringBy(now, at time.Time) {
	if w.alarmAt.After(now) && !w.alarmAt.After(at) {
		return
	}
	w.alarmAt = at
	if w.alarm == nil {
		w.alarm = time.AfterFunc(at.Sub(now), w.ring)
	} else {
		w.alarm.Reset(at.Sub(now))
	}
}

// await is Snapshot.Await.
func (w *waiter) await(ctx context.Context, seen *Snapshot, into Idler, until Until) (fresh *Snapshot, again bool) {
	began := time.Now()
	if !until.Deadline.After(began) {
		return nil, false
	}
	into.Idle()
	end := until.Deadline
	recheck := until.Recheck > 0 && until.Recheck < end.Sub(began)
	if recheck {
		end = began.Add(until.Recheck)
	}
	w.join(ctx, seen)
	for now := began; ; now = time.Now() {
		if ctx.Err() != nil || seen.service.draining.Err() != nil {
			return nil, false
		}
		if latest, changed := seen.service.hub.compare(w.watch, seen, until.Only); changed {
			if latest != nil && latest.Client == seen.Client && latest.Ref == seen.Ref && latest.asked.After(began) {
				return latest, true
			}
			return nil, true
		}
		if seen.Client.Revoked().Err() != nil {
			return nil, true // and the next read says why
		}
		if !now.Before(end) {
			return nil, recheck
		}
		w.ringBy(now, end)
		if until.Signal == nil {
			<-w.bell
			continue
		}
		select {
		case <-w.bell:
		case <-until.Signal:
			return nil, true
		}
	}
}

// Notify tells the watches of a topic that this gateway has just stored messages in it.
func (s *Service) Notify(topic iggy.TopicRef) { s.hub.notify(topic) }
