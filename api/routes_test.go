package api

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNothingThatWaitsOrStreamsIsBrief(t *testing.T) {
	for request, want := range map[string]bool{
		"POST /messages": true, "POST /messages/raw?key=a%20b": true, "GET /messages?cursor=A": true, "GET /partitions/0/messages?offset=1": true,
		"GET /messages?wait=1s": false, "GET /messages?w%61it=1s": false, "GET /events": false, "GET /messages/lines": false,
		"POST /messages/lines": false, "POST /consumers/messages/poll": false, "POST /consumer-groups/messages/receive": false,
	} {
		method, path, _ := strings.Cut(request, " ")
		r := httptest.NewRequest(method, "/streams/s/topics/t"+path, nil)
		assert.Equal(t, want, Brief(r), request)
		r.Header.Set(idempotencyHeader, "a repeat waits for the first")
		assert.Equal(t, want && method == get, Brief(r), request)
	}
}
