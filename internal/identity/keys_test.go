package identity

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

func TestKeysAge(t *testing.T) {
	var published atomic.Int32 // the id of the one key, or 0 while the provider is down
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if id := published.Load(); id > 0 {
			fmt.Fprintf(w, `{"keys":[{"kty":"oct","k":"YQ"},{"kty":"OKP","crv":"Ed25519","kid":"%d","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}`, id)
		}
	}))
	defer server.Close()
	owner := New(slog.New(slog.DiscardHandler))
	defer owner.Close()
	remote := owner.newRemoteKeys("issuer", server.URL)
	remote.allowance.SetLimit(rate.Inf)
	after := func(age time.Duration, id int32) (ids []string) {
		owner.fetches.Wait()
		published.Store(id)
		remote.known.fetched = time.Now().Add(-age)
		for _, key := range remote.current(t.Context()).keys {
			ids = append(ids, key.KeyID)
		}
		return ids
	}

	published.Store(1)
	require.NoError(t, remote.newerThan(t.Context(), keySet{}).failure)
	require.Equal(t, []string{"1"}, after(time.Minute, 2))
	require.Equal(t, []string{"2"}, after(keysFresh, 2), "a key that was dropped stops working")
	require.Equal(t, []string{"2"}, after(time.Hour, 0))
	require.Empty(t, after(keysUsable+time.Second, 0))
}
