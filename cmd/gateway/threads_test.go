package main

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASecondThreadComesAndGoesWithACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var used atomic.Int32
		handler := newThreads(func(n int) { used.Store(int32(n)) }).follow(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			time.Sleep(10 * calm)
		}))
		for _, c := range []struct{ requests, threads int }{{fewRequests, 1}, {fewRequests + 1, 2}, {1, 1}, {100, 2}} {
			for range c.requests {
				go handler.ServeHTTP(nil, nil)
			}
			time.Sleep(9 * calm)
			assert.EqualValues(t, c.threads, used.Load(), "during %d requests", c.requests)
			time.Sleep(3 * calm)
			assert.EqualValues(t, 1, used.Load(), "after %d requests", c.requests)
		}
	})
}
