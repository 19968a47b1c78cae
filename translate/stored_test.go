package translate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/consume"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/seal"
)

// Users keep these, so every later release has to open them as they are. Add a version; never edit one.
const (
	cursorV1  = "AQOz4_6-zu2YAwsMDQECACqUtp6_zu2YAwEAAKOwmC4"
	receiptV1 = "AQdUHIWBloFPCCHEv6N2FSyW-52TlxAbuNNKlLhbsDJ1WwSoKpsK3XVZpcNIyCpQRClJdMKvX1v4i9mZ-j2Q_NjJ"
	tokenV1   = "igt_ASe6rJl5sWJzKS-8Jgh896D86gXVuCtNQOQmNhrK1dCPBXkuXshi71ncp-tn7GQNqZpujQCYATS8Y58a49dD5Da7mraDdsLp72PaA9LmpfFGkup8DzN-LbMRanDKrQEbbQWtX1w1_ykWD7rL-JJ0k7YnE2NcEKsRFBLL4NEygbJ8rjO_jIxmn7zvDSl-oWkmVZWE15jztZqQu17XZuy4vtlNCLVTBHqzjZR0rLI"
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
	require.Equal(t, &consume.Cursor{
		Topic: topic, StreamHash: 11, NameHash: 12, Since: 13, Turn: 1,
		Positions: []consume.Position{{Partition: 0, Next: 42, Stamp: 1798169258597140}, {Partition: 1}},
	}, cursor)

	receipts := testReceipts(t)
	receipt, err := receipts.Decode(receiptV1)
	require.NoError(t, err)
	require.Equal(t, &consume.Receipt{
		Process: 1, Issued: 2, Group: consume.GroupKey{Topic: topic, ID: 4, NameHash: 5}, User: 6, Member: "m", Partition: 7,
		Base: iggy.Progress{Next: 8}, Last: iggy.Mark{Offset: 9, Timestamp: 10},
	}, receipt)

	grant, err := OpenToken(tokenV1, receipts.Sealer, time.Now())
	require.NoError(t, err)
	require.Equal(t, &Grant{Credential: iggy.Credential{Secret: "pat"}, Stream: "shop", Topic: "orders", Group: "g", Actions: ActionSend}, grant)
}
