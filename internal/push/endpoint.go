package push

import (
	"slices"
	"sync"
	"time"

	"iggy-gateway/internal/queue"
)

const (
	// While an endpoint is down, it is tried after pauses that double from the first to the longest.
	firstPause, longestPause = 250 * time.Millisecond, 5 * time.Second
	// outageAfter is how many first attempts in a row have to fail for the endpoint to get the blame.
	outageAfter = 3
)

// A fate is what is to be done with a job after its request.
type fate uint8

const (
	ack fate = iota
	// charge uses up one of the message's attempts.
	charge
	giveBack
	// parked is for a job that the endpoint holds, and will give back.
	parked
	// undecided leaves it to endpoint.decide.
	undecided
)

// An endpoint tells, from the answers, whether failures are the fault of their messages or of an outage. It does no I/O.
//
// In an outage, messages that fail are parked: they stay leased, so that the next try is made with another, and one that
// always fails cannot hide a recovery. After a recovery they go again, and whichever fails then is charged.
type endpoint struct {
	mu   sync.Mutex
	down bool
	// setback is when the pause was last made longer. Only a request that began after it says anything new.
	setback  time.Time
	pause    time.Duration
	resumeAt time.Time
	// streak counts the first attempts that have failed since the last success.
	streak int

	parked []*job
	// retrying has the ids of the jobs that the last recovery gave back.
	retrying map[string]bool
}

func (e *endpoint) isDown() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.down
}

// nextTry returns when the endpoint may be tried again.
func (e *endpoint) nextTry() time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.resumeAt
}

func (e *endpoint) hasParked() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.parked) > 0
}

// admits reports whether a job's request may begin now.
func (e *endpoint) admits(j *job, probing bool, now time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	j.began = now
	return probing || !e.down
}

// take notes the answer to a job's request.
func (e *endpoint) take(j *job, got answer, now time.Time) fate {
	e.mu.Lock()
	defer e.mu.Unlock()
	failsWhileOthersPass := e.retrying[j.id] && !e.down
	delete(e.retrying, j.id)
	switch {
	case got.outcome == Accepted:
		e.recover(j)
		return ack
	case got.outcome == TurnedAway:
		e.fallBack(j, got.retryAfter, now)
		return giveBack
	case got.outcome == Refused:
		e.recover(j) // it has looked at the message
		return charge
	case failsWhileOthersPass:
		return charge
	}

	if j.lease.Attempt == 1 {
		e.streak++
	}
	if got.outcome == Failed && !e.down && e.streak < outageAfter {
		return undecided
	}
	e.fallBack(j, 0, now)
	e.park(j)
	return parked
}

// decide settles the fate of a job that was undecided, now that others have had the time to fail too.
func (e *endpoint) decide(j *job) fate {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.down {
		return charge
	}
	e.park(j)
	return parked
}

func (e *endpoint) fallBack(failed *job, retryAfter time.Duration, now time.Time) {
	if !e.down || failed.began.After(e.setback) {
		e.down, e.setback = true, now
		e.pause = min(max(2*e.pause, firstPause), longestPause)
	}
	if until := now.Add(max(e.pause, retryAfter)); until.After(e.resumeAt) {
		e.resumeAt = until
	}
}

func (e *endpoint) recover(answered *job) {
	e.streak = 0
	if !e.down || !answered.began.After(e.setback) {
		return
	}
	e.down, e.pause = false, 0
	e.retrying = make(map[string]bool, len(e.parked))
	for _, j := range e.parked {
		e.retrying[j.id] = true
	}
	e.giveBackFirst(len(e.parked))
}

// park also gives back the jobs whose leases are half over, since one that expires uses up an attempt.
func (e *endpoint) park(j *job) {
	e.parked = append(e.parked, j)
	e.giveBackFirst(slices.IndexFunc(e.parked, func(earlier *job) bool { return j.began.Sub(earlier.began) < queue.LongestLease/2 }))
}

func (e *endpoint) releaseParked() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.giveBackFirst(len(e.parked))
}

func (e *endpoint) giveBackFirst(count int) {
	for _, j := range e.parked[:count] {
		j.giveBack()
	}
	e.parked = slices.Delete(e.parked, 0, count)
}
