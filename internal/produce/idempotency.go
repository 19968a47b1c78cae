package produce

import (
	"container/list"
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"iggy-gateway/internal/iggy"
)

// IdempotencyKey is a caller's key within its user and topic.
type IdempotencyKey struct {
	User iggy.UserKey
	// Voice tells apart the people for whom one user sends.
	Voice string
	// The topic is known by its identity, or by its spelling for a user who may not read it.
	Topic    iggy.TopicKey
	Spelling iggy.TopicRef
	Key      string
}

// Reply is what a keyed send answered.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
}

// Replies remembers the replies to keyed sends, for a time and within a size. When it is full,
// the user that holds the most loses its oldest, so that nobody can flush out the keys of others.
type Replies struct {
	ttl   time.Duration
	limit int

	mu      sync.Mutex
	records map[IdempotencyKey]*record
	users   map[iggy.UserKey]*userReplies
	size    int
}

type userReplies struct {
	oldestFirst list.List
	size        int
}

type record struct {
	key     IdempotencyKey
	request [sha256.Size]byte
	done    chan struct{}
	reply   *Reply // nil if the first attempt wrote nothing
	expires time.Time
}

func (r *record) size() int {
	const bookkeeping = 400
	return bookkeeping + len(r.key.Key) + len(r.key.Voice) + len(r.reply.Body)
}

// NewReplies returns a store that keeps each reply for ttl and at most limit bytes in all.
func NewReplies(ttl time.Duration, limit int) *Replies {
	return &Replies{ttl: ttl, limit: limit, records: map[IdempotencyKey]*record{}, users: map[iggy.UserKey]*userReplies{}}
}

// Once returns the reply that key already has, waiting for it if the first request is still running.
// If there is none it calls send, which returns nil when it wrote nothing and so may be tried again.
func (s *Replies) Once(ctx context.Context, key IdempotencyKey, request [sha256.Size]byte, send func() *Reply) (earlier *Reply, err error) {
	for {
		s.mu.Lock()
		s.expire(time.Now(), key.User)
		r, known := s.records[key]
		if !known {
			r = &record{key: key, request: request, done: make(chan struct{})}
			s.records[key] = r
		}
		s.mu.Unlock()
		if !known {
			defer s.finish(r)
			r.reply = send()
			return nil, nil
		}
		if r.request != request {
			return nil, iggy.Errorf(iggy.KeyReused, "This Idempotency-Key was used for a different request. Use a new key for each new send.")
		}
		select {
		case <-r.done:
			if r.reply != nil {
				return r.reply, nil
			}
		case <-ctx.Done():
			return nil, iggy.Errorf(iggy.OutcomeUnknown, "The first request with this Idempotency-Key is still running. Repeat this one.")
		}
	}
}

func (s *Replies) finish(r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(r.done)
	if r.reply == nil {
		delete(s.records, r.key)
		return
	}
	u := s.users[r.key.User]
	if u == nil {
		u = &userReplies{}
		s.users[r.key.User] = u
	}
	r.expires = time.Now().Add(s.ttl)
	u.oldestFirst.PushBack(r)
	u.size += r.size()
	for s.size += r.size(); s.size > s.limit; {
		var largest *userReplies
		for _, u := range s.users {
			if largest == nil || u.size > largest.size {
				largest = u
			}
		}
		s.dropOldest(largest)
	}
}

func (s *Replies) expire(now time.Time, user iggy.UserKey) {
	for u := s.users[user]; u != nil && u.size > 0 && now.After(u.oldestFirst.Front().Value.(*record).expires); {
		s.dropOldest(u)
	}
}

func (s *Replies) dropOldest(u *userReplies) {
	r := u.oldestFirst.Remove(u.oldestFirst.Front()).(*record)
	delete(s.records, r.key)
	s.size -= r.size()
	u.size -= r.size()
	if u.size == 0 {
		delete(s.users, r.key.User)
	}
}
