package translate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/group"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/queue"
	"iggy-gateway/internal/seal"
)

// Users keep these, so every later release has to open them as they are. Add a version; never edit one.
const (
	cursorV1  = "AQOz4_6-zu2YAwsMDQECACqUtp6_zu2YAwEAAKOwmC4"
	receiptV1 = "AQdUHIWBloFPCCHEv6N2FSyW-52TlxAbuNNKlLhbsDJ1WwSoKpsK3XVZpcNIyCpQRClJdMKvX1v4i9mZ-j2Q_NjJ"

	cursorV2 = "AgsBAgMMDQLmxv39nNuxBgMBwqU_VAFTAA7MeQEOAADl3o_2AQBOh-k_"

	queueReceiptV1 = "q_AQECAwSUtp6_zu2YAwYAAAAAAAAAAAAAAAAAAAAHViZQ8A"
)

func testReceipts(t testing.TB) *Receipts {
	t.Helper()
	sealer, err := seal.New([]string{"a newer secret", "the secret of the first release"})
	require.NoError(t, err)
	return &Receipts{Sealer: sealer, Issuer: 7}
}

func TestWhatUsersStoredStillOpens(t *testing.T) {
	topic := iggy.TopicKey{ID: 3, CreatedAt: 1798169258078643}
	cursor, err := DecodeCursor(cursorV1)
	require.NoError(t, err)
	require.Equal(t, &feed.Cursor{StreamHash: 11, Places: []feed.Place{{
		Topic: topic, NameHash: 12, Since: 13, Turn: 1,
		Positions: []feed.Position{{Partition: 0, Next: 42, Stamp: 1798169258597140}, {Partition: 1}},
	}}}, cursor)
	require.Equal(t, cursorV1, string(AppendCursor(nil, cursor)), "a replica of an older release has to read it")

	receipts := testReceipts(t)
	receipt, err := receipts.Decode(receiptV1)
	require.NoError(t, err)
	require.Equal(t, &group.Receipt{
		Process: 1, Issued: 2, Group: group.Key{Topic: topic, ID: 4, NameHash: 5}, User: 6, Member: "m", Partition: 7,
		Base: iggy.Progress{Next: 8}, Last: iggy.Mark{Offset: 9, Timestamp: 10},
	}, receipt)
}

func TestAStoredQueueReceiptStillOpens(t *testing.T) {
	want := queue.Receipt{Queue: 1, Seek: 2, Track: 3, Mark: iggy.Mark{Offset: 4, Timestamp: 1798169258597140}, Lease: 6, ID: iggy.MessageID{15: 7}}
	receipt, fault := decodeQueueReceipt(queueReceiptV1)
	require.Empty(t, fault)
	require.Equal(t, want, receipt)
}

func TestAStoredCursorOfSeveralTopicsStillOpens(t *testing.T) {
	want := &feed.Cursor{StreamHash: 11, Turn: 1, Places: []feed.Place{
		{Topic: iggy.TopicKey{ID: 3, CreatedAt: 1798169258078643}, NameHash: 12, Since: 13, Turn: 2, Positions: []feed.Position{
			{Partition: 1, Next: 42, Stamp: 1798169258597140}, {Partition: 2}, {Partition: 3, Next: 7, Stamp: 1798169258098688, Blur: 11},
		}},
		{Topic: iggy.TopicKey{ID: 1, CreatedAt: 1798169000000000}, NameHash: 14},
	}}
	cursor, err := DecodeCursor(cursorV2)
	require.NoError(t, err)
	require.Equal(t, want, cursor)
}
