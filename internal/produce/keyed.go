package produce

import (
	"context"
	"crypto/sha256"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// Each message of a keyed send carries a keyTag, so the log says which keys were used, and memory is only an index of it.
// Before a key is taken for new, that index is brought up to date. No replica can tell by itself that another has stood in
// for it a moment ago, so this is done every time, and not just after a start.
//
// Iggy has no conditional write, so the log cannot tell of a write that is still on its way. Two things cover that:
// one replica owns each key and runs its requests one at a time, and a write that nobody waits for any more is given settleTime.

// settleTime is how long Iggy may take to apply a write whose sender has died, or has lost its connection.
const settleTime = 500 * time.Millisecond

// staleAfter is how long a reading may take before it is made once more. This replica may have been frozen
// meanwhile, and a peer that took it for dead may have stored the repeat. Peers wait longer than this.
const staleAfter = 2 * time.Second

// KeyedConfig has the bounds of KeyedSends.
type KeyedConfig struct {
	// TTL is how long a key is remembered.
	TTL time.Duration
	// Memory bounds the bytes of all keys.
	Memory int
	// ReadBytes bounds how far back a topic is read.
	ReadBytes int
}

// KeyedSends stores each send that has an idempotency key once. It is safe for concurrent use.
type KeyedSends struct {
	store     *keyStore
	log       *keyLog
	startedAt time.Time
	// writes has a holder for each write that is under way.
	writes *semaphore.Weighted

	mu      sync.Mutex
	running map[keyID]*runningSend
}

const allWrites = math.MaxInt64

type runningSend struct {
	request requestDigest
	done    chan struct{}
}

// NewKeyedSends returns KeyedSends that know no key yet.
func NewKeyedSends(cfg KeyedConfig) *KeyedSends {
	store := newKeyStore(cfg.TTL, cfg.Memory)
	return &KeyedSends{store: store, log: newKeyLog(store, cfg.ReadBytes), startedAt: time.Now(), writes: semaphore.NewWeighted(allWrites), running: map[keyID]*runningSend{}}
}

// BytesRead returns how much has been read from topics in search of keys.
func (s *KeyedSends) BytesRead() int { return int(s.log.bytesRead.Load()) }

// A Keyed is a batch with its key.
type Keyed struct {
	Client *backend.Client
	Topic  iggy.TopicRef
	Batch  Batch
	Key    IdempotencyKey
	// Request tells a repeat from another send under the same key.
	Request [sha256.Size]byte
	// InheritedAt is when this replica last took the key over from another, if it has.
	InheritedAt time.Time
	// Send is Producer.Send for the part of Batch that is not stored yet.
	Send func(Batch) ([]Result, error)
}

// Once stores those messages of a batch that no earlier request with its key has. It waits for one that is still running.
// The results and the error are as those of Producer.Send. repeated is true if they are all from earlier requests.
func (s *KeyedSends) Once(ctx context.Context, send Keyed) (_ []Result, repeated bool, _ error) {
	sent := s.OnceInOrder(ctx, []Keyed{send}, func(missing []Batch) []Sent {
		results, err := send.Send(missing[0])
		return []Sent{{Results: results, Err: err}}
	})[0]
	return sent.Results, sent.Repeated, sent.Err
}

// OnceInOrder is Once for several sends of one client to one topic, which share the search for their keys and the write.
// A send may have an empty key, and is then always stored. store is Producer.SendInOrder, and stands in for each Keyed.Send.
func (s *KeyedSends) OnceInOrder(ctx context.Context, sends []Keyed, store func([]Batch) []Sent) []Sent {
	layout, err := sends[0].Client.Sender().RecentLayout(ctx, sends[0].Topic)
	if err != nil {
		return SkipRest([]Sent{{Err: backend.NotWritten(err)}}, len(sends))
	}
	sent := make([]Sent, 0, len(sends))
	for len(sent) < len(sends) {
		next := s.sendSome(ctx, layout.Topic, sends[len(sent):], store)
		sent = append(sent, next...)
		if AnyFailed(next) {
			break
		}
	}
	return SkipRest(sent, len(sends))
}

// sendSome handles the first of some sends, and as many after it as can go with it.
func (s *KeyedSends) sendSome(ctx context.Context, topic iggy.TopicKey, sends []Keyed, store func([]Batch) []Sent) []Sent {
	begun, err := s.beginSome(ctx, topic, sends)
	if err != nil {
		return []Sent{{Err: err}}
	}
	defer func() {
		for _, a := range begun {
			if a.hasKey() {
				s.end(a.id)
			}
		}
	}()

	var unknown []*keyedAttempt
	for _, a := range begun {
		if a.hasKey() && !a.recall() {
			unknown = append(unknown, a)
		}
	}
	searchLog(ctx, unknown)
	for _, a := range unknown {
		a.concludeSearch()
	}

	attempts := begun
	if failed := slices.IndexFunc(begun, func(a *keyedAttempt) bool { return a.outcome.Err != nil }); failed >= 0 {
		attempts = begun[:failed+1]
	}
	s.storeMissing(ctx, attempts, store)
	sent := make([]Sent, len(attempts))
	for i, a := range attempts {
		sent[i] = a.outcome
	}
	return sent
}

// beginSome begins the first send, and those after it up to one whose key is in use.
// It waits only while it holds no key, so that two callers can never wait for each other.
func (s *KeyedSends) beginSome(ctx context.Context, topic iggy.TopicKey, sends []Keyed) ([]*keyedAttempt, error) {
	var begun []*keyedAttempt
	for i, send := range sends {
		a := s.newAttempt(send, topic)
		switch {
		case !a.hasKey():
		case i == 0:
			if err := s.begin(ctx, a.id, a.tag.request); err != nil {
				return nil, err
			}
		case s.tryBegin(a.id, a.tag.request) != nil:
			return begun, nil
		}
		begun = append(begun, a)
	}
	return begun, nil
}

// storeMissing gives an outcome to each attempt that has none yet.
func (s *KeyedSends) storeMissing(ctx context.Context, attempts []*keyedAttempt, store func([]Batch) []Sent) {
	var open []*keyedAttempt
	var missing []Batch
	for _, a := range attempts {
		if !a.decided() {
			open, missing = append(open, a), append(missing, a.missing())
		}
	}
	if len(open) == 0 {
		return
	}
	if s.writes.Acquire(ctx, 1) != nil {
		for _, a := range open {
			a.outcome = Sent{Err: wait.Abandoned(ctx)}
		}
		return
	}
	defer s.writes.Release(1)
	for i, sent := range store(missing) {
		open[i].concludeWrite(sent)
	}
}

func errKeyReused() error {
	return iggy.Errorf(iggy.KeyReused, "This Idempotency-Key was used for a different request. Use a new key for each new send.")
}

// begin waits until no other request with the key is running.
func (s *KeyedSends) begin(ctx context.Context, id keyID, request requestDigest) error {
	for {
		other := s.tryBegin(id, request)
		switch {
		case other == nil:
			return nil
		case other.request != request:
			return errKeyReused()
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return iggy.Errorf(iggy.OutcomeUnknown, "The first request with this Idempotency-Key is still running. Repeat this one.")
		}
	}
}

// tryBegin is begin without the wait. It returns the request that is running, or nil if this one has begun.
func (s *KeyedSends) tryBegin(id keyID, request requestDigest) *runningSend {
	s.mu.Lock()
	defer s.mu.Unlock()
	other := s.running[id]
	if other == nil {
		s.running[id] = &runningSend{request, make(chan struct{})}
	}
	return other
}

func (s *KeyedSends) end(id keyID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.running[id].done)
	delete(s.running, id)
}

// WithoutWrites calls letGo while no keyed send is being written, or when ctx has ended.
// A replica lets go of its keys in this way, since the next owner would not see a write that Iggy is slow over.
func (s *KeyedSends) WithoutWrites(ctx context.Context, letGo func()) {
	if s.writes.Acquire(ctx, allWrites) == nil {
		defer s.writes.Release(allWrites)
	}
	letGo()
}
