package translate

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
)

func roundTrip(t *testing.T, cursor *feed.Cursor) *feed.Cursor {
	t.Helper()
	again, err := DecodeCursor(string(AppendCursor(nil, cursor)))
	require.NoError(t, err)
	return again
}

// requireSamePlaces allows for blur, within which each stamp has to lie.
func requireSamePlaces(t *testing.T, want, got *feed.Cursor) {
	t.Helper()
	require.Len(t, got.Places, len(want.Places))
	for i, place := range want.Places {
		require.Equal(t, place.Topic, got.Places[i].Topic)
		require.Len(t, got.Places[i].Positions, len(place.Positions))
		for j, position := range got.Places[i].Positions {
			was := place.Positions[j]
			require.Equal(t, []uint64{uint64(was.Partition), was.Next, was.Stamp >> position.Blur << position.Blur}, []uint64{uint64(position.Partition), position.Next, position.Stamp})
		}
	}
}

// busyCursor has up to so many messages in each partition, the last of which came at any time in a year.
func busyCursor(topics, partitions int, messages uint64) *feed.Cursor {
	const created, year = 1798169258078643, 365 * 86400e6
	random := rand.New(rand.NewPCG(1, 2))
	cursor := &feed.Cursor{StreamHash: random.Uint32()}
	for id := range topics {
		place := feed.Place{Topic: iggy.TopicKey{ID: uint32(id), CreatedAt: created + random.Uint64N(year)}, NameHash: random.Uint32()}
		for partition := range partitions {
			stamp := place.Topic.CreatedAt + random.Uint64N(year)
			place.Positions = append(place.Positions, feed.Position{Partition: uint32(partition), Next: 1 + random.Uint64N(messages), Stamp: stamp})
		}
		cursor.Places = append(cursor.Places, place)
	}
	return cursor
}

func TestCursorsStayShort(t *testing.T) {
	for _, c := range []struct {
		topics, partitions int
		messages           uint64
		longest            int
	}{{1, 1, 1e9, 64}, {8, 3, 1e6, 600}, {1, 1000, 1e6, 6700}, {1, 1000, 1e8, 8050}, {64, 8, 1e6, 5800}} {
		cursor := busyCursor(c.topics, c.partitions, c.messages)
		size := len(AppendCursor(nil, cursor))
		require.LessOrEqual(t, size, min(c.longest, CursorSize(c.topics, c.topics*c.partitions)), "%+v", c)
		requireSamePlaces(t, cursor, roundTrip(t, cursor))
	}
}

func TestANarrowCursorIsExact(t *testing.T) {
	cursor := busyCursor(4, 8, 1e6)
	require.Equal(t, cursor, roundTrip(t, cursor))
}

func TestBlurStaysWithinAHundredthOfTheAgeHoweverOftenACursorIsPassedOn(t *testing.T) {
	const hour = 3600e6
	exact := busyCursor(1, 100, 1e6)
	cursor := roundTrip(t, exact)
	for range 500 {
		newer := feed.Position{Next: 1, Stamp: exact.Places[0].NewestStamp() + 100*hour}
		exact.Places[0].Positions[0], cursor.Places[0].Positions[0] = newer, newer
		cursor = roundTrip(t, cursor)
		requireSamePlaces(t, exact, cursor)
	}
	for _, position := range cursor.Places[0].Positions[1:] {
		require.Less(t, uint64(1)<<position.Blur, (cursor.Places[0].NewestStamp()-position.Stamp)/100)
	}
}
