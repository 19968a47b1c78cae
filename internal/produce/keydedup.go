package produce

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
	"iggy-gateway/internal/wait"
)

// DeduplicationInterval is how long a Deduplicator remembers an id. SQS has the same.
const DeduplicationInterval = 5 * time.Minute

// A Deduplicator is KeyedSends with the rules of SQS's FIFO queues. Each message has a key of its own, which holds
// for all senders and whatever the message is. No key is forgotten early: new ones are refused while the memory is full.
type Deduplicator struct {
	*KeyedSends
	memory int
}

// NewDeduplicator returns a Deduplicator whose keys may take so many bytes. The WithoutWrites of beside covers its writes too.
func NewDeduplicator(memory int, beside *KeyedSends) *Deduplicator {
	sends := NewKeyedSends(KeyedConfig{TTL: DeduplicationInterval, Memory: math.MaxInt, ReadBytes: math.MaxInt})
	sends.log.holders, sends.writes = []byte(queueHolders), beside.writes
	return &Deduplicator{sends, memory}
}

// queueHolders starts the holderDigest of every queue. It is stored.
const queueHolders = "sqs\x00"

// A DeduplicationKey is a message's id within a queue.
type DeduplicationKey struct {
	Queue uint64
	// PurgedAt voids the keys from before a purge.
	PurgedAt int64
	// Group is empty if the id holds across groups.
	Group, ID string
}

func (k DeduplicationKey) tag() (tag keyTag) {
	copy(tag.holder[:], binary.BigEndian.AppendUint32([]byte(queueHolders), uint32(k.Queue)))
	sum := sha256.Sum256(pack.AppendStrings(pack.AppendNumbers([]byte(queueHolders), k.Queue, uint64(k.PurgedAt)), k.Group, k.ID))
	tag.key = keyDigest(sum[:])
	return tag
}

// Deduplicated is a batch for one queue. Keys has an entry for each message.
type Deduplicated struct {
	Keyed
	Keys []DeduplicationKey
}

// A message's attempt, and where it first stands in its batch.
type dedupAttempt struct {
	*keyedAttempt
	index  int
	result Result
}

// Send stores, in order, the messages whose keys are new. Each of the others gets the Result of the first message with its key.
func (d *Deduplicator) Send(ctx context.Context, send Deduplicated) ([]Result, error) {
	layout, err := send.Client.Sender().RecentLayout(ctx, send.Topic)
	if err != nil {
		return nil, backend.NotWritten(err)
	}
	byKey := map[keyDigest]*dedupAttempt{}
	var distinct, ofMessage []*dedupAttempt
	for i, key := range send.Keys {
		tag := key.tag()
		if byKey[tag.key] == nil {
			byKey[tag.key] = d.newAttempt(send.Keyed, layout.Topic, tag, i)
			distinct = append(distinct, byKey[tag.key])
		}
		ofMessage = append(ofMessage, byKey[tag.key])
	}
	// Every request takes its keys in the same order, so that no two can wait for each other.
	for _, key := range slices.SortedFunc(maps.Keys(byKey), func(a, b keyDigest) int { return bytes.Compare(a[:], b[:]) }) {
		if err := d.begin(ctx, byKey[key].id, requestDigest{}); err != nil {
			return nil, err
		}
		defer d.end(byKey[key].id)
	}

	// Side by side, they share the reading of the log.
	if err := wait.ForEach(distinct, func(a **dedupAttempt) error { return (*a).findEarlier(ctx) }); err != nil {
		return nil, backend.NotWritten(err)
	}
	fresh := slices.DeleteFunc(distinct, func(a *dedupAttempt) bool { return a.result.Outcome == Stored })
	if err := d.sendFresh(ctx, send, fresh); err != nil {
		return nil, err
	}
	results := make([]Result, len(ofMessage))
	for i, a := range ofMessage {
		results[i] = a.result
	}
	return results, nil
}

func (d *Deduplicator) newAttempt(send Keyed, topic iggy.TopicKey, tag keyTag, index int) *dedupAttempt {
	send.Batch = Batch{Messages: send.Batch.Messages[index : index+1], Targets: send.Batch.Targets[index : index+1]}
	view, id := topicView{send.Client, send.Topic, topic}, keyID{topic: topic, key: tag.key}
	return &dedupAttempt{keyedAttempt: &keyedAttempt{Keyed: send, sends: d.KeyedSends, view: view, id: id, tag: tag}, index: index}
}

// findEarlier sets the result if a message with the key is stored.
func (a *dedupAttempt) findEarlier(ctx context.Context) error {
	if earlier, _ := a.sends.store.find(a.id); earlier.complete() {
		a.result = earlier.results[0]
		return nil
	}
	searchLog(ctx, []*keyedAttempt{a.keyedAttempt})
	if a.searchErr == nil {
		a.result = a.stored[0]
	}
	return a.searchErr
}

func (d *Deduplicator) sendFresh(ctx context.Context, send Deduplicated, fresh []*dedupAttempt) error {
	if len(fresh) == 0 {
		return nil
	}
	// One queue may have three quarters, so that it cannot stop all the others.
	if total, own := d.store.usage(fresh[0].tag.holder); total >= d.memory || own >= d.memory/4*3 {
		return iggy.Errorf(iggy.RateLimited, "The memory for deduplication ids is full. Nothing was written. Send more slowly, or raise --deduplication-memory.")
	}
	var batch Batch
	for _, a := range fresh {
		m := send.Batch.Messages[a.index]
		m.KeyTag = a.tag.text()
		batch.Messages, batch.Targets = append(batch.Messages, m), append(batch.Targets, send.Batch.Targets[a.index])
	}
	if err := d.writes.Acquire(ctx, 1); err != nil {
		return wait.Abandoned(ctx)
	}
	defer d.writes.Release(1)
	results, err := send.Send(batch)
	if err == nil && !results[0].HasOffset { // this server does not say where it has stored them
		_ = d.log.catchUp(ctx, fresh[0].view) // they are stored, also if their offsets stay unknown
	}
	for i, result := range results {
		fresh[i].noteSent(result, err)
	}
	return err
}

func (a *dedupAttempt) noteSent(result Result, err error) {
	store := a.sends.store
	switch result.Outcome {
	case Stored:
		known, _ := store.find(a.id)
		for _, seen := range known.sightings {
			if seen.id == result.ID {
				result.Placement = iggy.Placement{Partition: seen.partition, Offset: seen.mark.Offset, HasPartition: true, HasOffset: true}
			}
		}
		store.noteAnswer(a.id, a.tag, []Result{result}, nil)
	case Unknown: // so that a repeat gives the write time to arrive
		store.noteAnswer(a.id, a.tag, []Result{result}, err)
	case NotStored:
	}
	a.result = result
}

// Bytes returns how much memory the keys take.
func (d *Deduplicator) Bytes() int {
	total, _ := d.store.usage(holderDigest{})
	return total
}

// usage returns the bytes of all keys that have not expired, and of one holder's.
func (s *keyStore) usage(holder holderDigest) (total, own int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep(time.Now())
	if share := s.shares[holder]; share != nil {
		own = share.size
	}
	return s.size, own
}
