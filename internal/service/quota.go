package service

import (
	"math"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/zeebo/xxh3"
	"golang.org/x/time/rate"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
)

// holderOf returns under whom a principal's streams and memory are counted: its Iggy user, or else its identity.
// Scoped tokens count as their user, who can mint as many as it likes.
func holderOf(user uint32, p *auth.Principal) buffer.Holder {
	if p.Identity == nil {
		return buffer.Holder(user)
	}
	const aboveEveryUser = 1 << 63
	return buffer.Holder(xxh3.HashString(p.Subject()) | aboveEveryUser)
}

// A rateKey is an Iggy user, or one auth.Principal.Subject for whom it acts.
type rateKey struct {
	user    uint32
	subject string
}

// rateLimit bounds each rateKey's requests per second. A nil one allows all.
type rateLimit struct {
	perSecond float64
	users     *lru.Cache[rateKey, *rate.Limiter]
}

// newRateLimit returns nil if perSecond is 0. A user may spend a second's worth at once.
func newRateLimit(perSecond float64) *rateLimit {
	if perSecond <= 0 {
		return nil
	}
	const rememberedUsers = 16384
	users, _ := lru.New[rateKey, *rate.Limiter](rememberedUsers) // fails only for a size below 1
	return &rateLimit{perSecond, users}
}

// Take counts one request.
func (l *rateLimit) Take(user rateKey) error {
	if l == nil {
		return nil
	}
	limiter, ok := l.users.Get(user)
	if !ok {
		limiter = rate.NewLimiter(rate.Limit(l.perSecond), int(math.Ceil(l.perSecond)))
		if raced, found, _ := l.users.PeekOrAdd(user, limiter); found {
			limiter = raced
		}
	}
	if limiter.Allow() {
		return nil
	}
	refusal := iggy.Errorf(iggy.RateLimited, "Each user may make %g requests a second. Slow down, or put more messages in each.", l.perSecond)
	refusal.RetryAfter = time.Duration((1 - limiter.Tokens()) / l.perSecond * float64(time.Second))
	return refusal
}

// streamLimit bounds the requests that stay open: event streams, waits, uploads and exports. One user may have three quarters of them.
type streamLimit struct {
	limit int

	mu     sync.Mutex
	open   int
	byUser map[buffer.Holder]int
}

// newStreamLimit returns a bound of limit.
func newStreamLimit(limit int) *streamLimit {
	return &streamLimit{limit: limit, byUser: map[buffer.Holder]int{}}
}

// Open admits one more, which Close must end.
func (s *streamLimit) Open(user buffer.Holder) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open >= s.limit || s.byUser[user] >= max(s.limit*3/4, 1) {
		return iggy.Errorf(iggy.TooManyStreams, "Too many event streams and waiting reads are open. Close some, or raise --max-streams.")
	}
	s.open++
	s.byUser[user]++
	return nil
}

// Close ends what Open admitted.
func (s *streamLimit) Close(user buffer.Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	s.byUser[user]--
	if s.byUser[user] == 0 {
		delete(s.byUser, user)
	}
}

// Count returns how many are open.
func (s *streamLimit) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}
