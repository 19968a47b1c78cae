package backend

import (
	"crypto/sha256"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"iggy-gateway/internal/iggy"
)

// throttle slows down logins that keep failing. Failures count against the username and against the
// caller's address. A credential that has worked before is exempt, so that nobody can lock its owner out.
type throttle struct {
	// hashing bounds the password logins in flight.
	hashing  lock
	failures *lru.Cache[culprit, *rate.Limiter]
	proven   *lru.Cache[[sha256.Size]byte, struct{}]
}

// culprit has either a username or an address.
type culprit struct{ username, address string }

func newThrottle() *throttle {
	const remembered = 16384
	return &throttle{
		hashing:  make(lock, 2),
		failures: newCache[culprit, *rate.Limiter](remembered),
		proven:   newCache[[sha256.Size]byte, struct{}](remembered),
	}
}

func fingerprint(c iggy.Credential) [sha256.Size]byte {
	return sha256.Sum256([]byte(c.Username + ":" + c.Secret))
}

func (t *throttle) allowances(c iggy.Credential, address string) []*rate.Limiter {
	allowance := func(who culprit, perSecond rate.Limit, burst int) *rate.Limiter {
		fresh := rate.NewLimiter(perSecond, burst)
		if known, found, _ := t.failures.PeekOrAdd(who, fresh); found {
			return known
		}
		return fresh
	}
	limiters := []*rate.Limiter{allowance(culprit{address: address}, 5, 100)}
	if !c.IsToken() {
		limiters = append(limiters, allowance(culprit{username: c.Username}, 1, 10))
	}
	return limiters
}

// admit charges a first login in advance, so that a burst of guesses cannot all start before one has failed.
// The caller passes the login's outcome to the returned function.
func (t *throttle) admit(c iggy.Credential, address string) (func(error), error) {
	id, now := fingerprint(c), time.Now()
	var charges []*rate.Reservation
	refund := func() {
		for _, charge := range charges {
			charge.CancelAt(now)
		}
	}
	if !t.proven.Contains(id) {
		for _, allowance := range t.allowances(c, address) {
			charge := allowance.ReserveN(now, 1)
			if charges = append(charges, charge); charge.DelayFrom(now) > 0 {
				refund()
				return nil, iggy.Errorf(iggy.LoginThrottled, "Too many logins have failed. Check the credentials, and try again in a second.")
			}
		}
	}
	return func(err error) {
		if iggy.CodeOf(err) == iggy.InvalidCredentials {
			t.proven.Remove(id)
			return
		}
		refund()
		if err == nil {
			t.proven.Add(id, struct{}{})
		}
	}, nil
}
