package produce

import (
	"crypto/sha256"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"iggy-gateway/internal/iggy"

	"github.com/stretchr/testify/require"
)

// sends reports whether a key had no reply, so that its request was sent.
func sends(t *testing.T, s *Replies, user uint32, key string) bool {
	t.Helper()
	earlier, err := s.Once(t.Context(), IdempotencyKey{User: iggy.UserKey{ID: user}, Key: key}, [sha256.Size]byte{}, func() *Reply {
		return &Reply{Body: make([]byte, 600)}
	})
	require.NoError(t, err)
	return earlier == nil
}

func TestRepliesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewReplies(time.Hour, 1<<20)
		require.True(t, sends(t, s, 1, "k"))
		time.Sleep(59 * time.Minute)
		require.False(t, sends(t, s, 1, "k"))
		time.Sleep(2 * time.Minute)
		require.True(t, sends(t, s, 1, "k"))
	})
}

func TestAFloodOfKeysCostsOnlyItsOwnUser(t *testing.T) {
	s := NewReplies(time.Hour, 10_000)
	sends(t, s, 1, "quiet")
	for i := range 100 {
		sends(t, s, 2, strconv.Itoa(i))
	}
	require.LessOrEqual(t, s.size, 10_000)
	require.False(t, sends(t, s, 1, "quiet"))
	require.False(t, sends(t, s, 2, "99"))
	require.True(t, sends(t, s, 2, "0"))
}
