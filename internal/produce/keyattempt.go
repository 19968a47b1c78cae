package produce

import (
	"context"
	"slices"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// A keyedAttempt is one request under a key. Its outcome comes from memory, or else from the log, or else from a write.
type keyedAttempt struct {
	Keyed
	sends *KeyedSends
	view  topicView
	id    keyID
	tag   keyTag

	// earlier is what memory had of the key when the request began.
	earlier history
	// searchLog sets these. stored has a Result for each message, which is zero unless the message is stored.
	stored    []Result
	keyUsed   bool
	searchErr error

	outcome Sent
}

func (s *KeyedSends) newAttempt(send Keyed, topic iggy.TopicKey) *keyedAttempt {
	a := &keyedAttempt{Keyed: send, sends: s, view: topicView{send.Client, send.Topic, topic}}
	if !a.hasKey() {
		return a
	}
	a.tag = newKeyTag(send.Key, topic.ID, send.Request)
	a.id = keyID{topic: topic, key: a.tag.key}
	if !a.mayRead() {
		a.id.spelling = send.Topic
	}
	return a
}

func (a *keyedAttempt) hasKey() bool { return a.Key.Key != "" }

func (a *keyedAttempt) mayRead() bool { return a.view.key != iggy.TopicKey{} }

func (a *keyedAttempt) decided() bool { return a.outcome.Results != nil || a.outcome.Err != nil }

// recall looks the key up in memory, and reports whether that decides the outcome.
func (a *keyedAttempt) recall() bool {
	var known bool
	a.earlier, known = a.sends.store.find(a.id)
	switch {
	case known && a.earlier.request != a.tag.request:
		a.outcome = Sent{Err: errKeyReused()}
	case a.earlier.complete():
		a.outcome = Sent{Results: a.earlier.results, Repeated: true}
	}
	return a.decided()
}

// concludeSearch decides the outcome, unless some messages have to be written.
func (a *keyedAttempt) concludeSearch() {
	switch err := a.searchErr; {
	case iggy.CodeOf(err) == iggy.KeyReused:
		a.outcome = Sent{Err: err}
	case err != nil && a.earlier.results != nil: // the doubt remains
		a.outcome = Sent{Results: a.earlier.results, Err: a.earlier.err, Repeated: true}
	case iggy.CodeOf(err) == iggy.Forbidden: // memory alone has to do
		a.stored = make([]Result, len(a.Batch.Messages))
	case err != nil:
		a.outcome = Sent{Err: backend.NotWritten(err)}
	case allStored(a.stored):
		a.sends.store.noteAnswer(a.id, a.tag, a.stored, nil)
		a.outcome = Sent{Results: a.stored, Repeated: true}
	}
}

func allStored(results []Result) bool {
	return !slices.ContainsFunc(results, func(r Result) bool { return r.Outcome != Stored })
}

// searchLog finds out which messages of some attempts are stored. They are all of one client and one topic.
func searchLog(ctx context.Context, attempts []*keyedAttempt) {
	if len(attempts) == 0 {
		return
	}
	first := attempts[0]
	if !first.mayRead() {
		failSearch(attempts, iggy.Errorf(iggy.Forbidden, "The user may not read the topic."))
		return
	}
	began := time.Now()
	incomplete := lookForAll(ctx, attempts)

	// A reading that began while an earlier write could still arrive must not be the last.
	settling := max(first.sends.startedAt.Sub(began), first.InheritedAt.Sub(began)) + settleTime
	if slices.ContainsFunc(incomplete, func(a *keyedAttempt) bool { return a.keyUsed }) {
		settling = settleTime // an earlier request has come only part of the way, so the rest may be about to arrive
	}
	if len(incomplete) > 0 && settling > 0 {
		if err := wait.Sleep(ctx, time.Until(began.Add(settling))); err != nil {
			failSearch(incomplete, err)
			return
		}
		began = time.Now()
		incomplete = lookForAll(ctx, incomplete)
	}
	if len(incomplete) > 0 && time.Since(began) > staleAfter {
		lookForAll(ctx, incomplete)
	}
}

func failSearch(attempts []*keyedAttempt, err error) {
	for _, a := range attempts {
		a.searchErr = err
	}
}

// lookForAll is searchLog for this moment. It returns the attempts of which a message is missing.
func lookForAll(ctx context.Context, attempts []*keyedAttempt) (incomplete []*keyedAttempt) {
	if err := attempts[0].sends.log.catchUp(ctx, attempts[0].view); err != nil {
		failSearch(attempts, err)
		return nil
	}
	for i, a := range attempts {
		a.searchErr = a.look(ctx)
		switch {
		case iggy.Transient(a.searchErr): // the others would each wait for Iggy in vain
			failSearch(attempts[i:], a.searchErr)
			return incomplete
		case a.searchErr == nil && !allStored(a.stored):
			incomplete = append(incomplete, a)
		}
	}
	return incomplete
}

// look sets stored and keyUsed from what has been read of the log.
func (a *keyedAttempt) look(ctx context.Context) error {
	a.stored = make([]Result, len(a.Batch.Messages))
	var known history
	if known, a.keyUsed = a.sends.store.find(a.id); !a.keyUsed {
		return nil
	}
	if known.request != a.tag.request {
		return errKeyReused()
	}
	sightings, err := confirm(ctx, a.view, known.sightings)
	if err != nil {
		return err
	}
	for _, seen := range sightings {
		if int(seen.index) < len(a.stored) {
			placed := iggy.Placement{Partition: seen.partition, Offset: seen.mark.Offset, HasPartition: true, HasOffset: true}
			a.stored[seen.index] = Result{ID: seen.id, Outcome: Stored, Placement: placed}
		}
	}
	for i, result := range known.results {
		if result.Outcome == Stored && i < len(a.stored) {
			a.stored[i] = result
		}
	}
	return nil
}

// missing returns the messages that are not stored yet, each with its tag.
func (a *keyedAttempt) missing() Batch {
	if !a.hasKey() {
		return a.Batch
	}
	// The messages that name no partition stay together, and so in order.
	var home iggy.Partitioning
	for i, result := range a.stored {
		if result.Outcome == Stored && result.HasPartition && a.Batch.Targets[i].Kind == 0 {
			home = iggy.Partitioning{Kind: iggy.ByPartition, Partition: result.Partition}
		}
	}
	var missing Batch
	for i, m := range a.Batch.Messages {
		if a.stored[i].Outcome == Stored {
			continue
		}
		tag, target := a.tag, a.Batch.Targets[i]
		tag.index = uint32(i)
		if a.mayRead() {
			m.KeyTag = tag.text()
		}
		if target.Kind == 0 {
			target = home
		}
		missing.Messages, missing.Targets = append(missing.Messages, m), append(missing.Targets, target)
	}
	return missing
}

// concludeWrite decides the outcome from what became of the missing messages, and remembers it.
func (a *keyedAttempt) concludeWrite(written Sent) {
	someWereStored := slices.ContainsFunc(a.stored, func(r Result) bool { return r.Outcome == Stored })
	if !a.hasKey() || written.Results == nil && !someWereStored {
		a.outcome = written
		return
	}
	rest := written.Results
	for i := range a.stored {
		if a.stored[i].Outcome != Stored && len(rest) > 0 {
			a.stored[i], rest = rest[0], rest[1:]
		}
	}
	a.outcome = Sent{Results: a.stored, Err: written.Err}
	if someWereStored {
		a.outcome.Err = summarize(a.stored, written.Err)
	}
	if a.outcome.Err == nil || iggy.InDoubt(a.outcome.Err) {
		a.sends.store.noteAnswer(a.id, a.tag, a.stored, a.outcome.Err)
	}
}
