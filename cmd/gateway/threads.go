package main

import (
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// fewRequests is how many at once a single thread serves sooner than two.
	fewRequests = 2
	// calm is how long the second thread outlasts a crowd. Each change stops the world for a moment.
	calm = 500 * time.Millisecond
)

// threads runs the gateway on one thread, and on two while requests overlap.
type threads struct {
	use          func(threads int)
	running      atomic.Int32
	crowded, two atomic.Bool
}

func newThreads(use func(threads int)) *threads {
	use(1)
	return &threads{use: use}
}

func (t *threads) follow(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer t.running.Add(-1)
		if t.running.Add(1) > fewRequests && !t.crowded.Load() {
			if t.crowded.Store(true); !t.two.Swap(true) {
				go t.widen()
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (t *threads) widen() {
	t.use(2)
	for t.crowded.Swap(false) || t.running.Load() > fewRequests {
		time.Sleep(calm)
	}
	t.use(1)
	t.two.Store(false)
	t.crowded.Store(false) // so that the next request of a crowd that has just come widens again
}
