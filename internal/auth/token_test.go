package auth

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
	"iggy-gateway/internal/seal"
)

// Users keep these, so every later release has to open them as they are. Add a version; never edit one.
const tokenV1 = "igt_ASe6rJl5sWJzKS-8Jgh896D86gXVuCtNQOQmNhrK1dCPBXkuXshi71ncp-tn7GQNqZpujQCYATS8Y58a49dD5Da7mraDdsLp72PaA9LmpfFGkup8DzN-LbMRanDKrQEbbQWtX1w1_ykWD7rL-JJ0k7YnE2NcEKsRFBLL4NEygbJ8rjO_jIxmn7zvDSl-oWkmVZWE15jztZqQu17XZuy4vtlNCLVTBHqzjZR0rLI"

const tokenV2 = "igt_An1l3zoX7n8e4yUyrr7ciHZyoI_ak6xzoaRx9k-VxwcejssxbFxwtdE6lgjHzfX2SSINzQKRC4UJzgo71_v_FHqiB5lPlbnAt5qaEkEVsTcCSUz6ZZ9u-5215RbVW_AzHb2capEjHhCDCmHDblhZAYQwty9QSsVaa2gYslkxpKRgCRfMCmHrGQtEmyQeLjMQtGL7Jnxe0TbJqfFinOp5MUy8kUNj4AFWYNMBr_w"

func testTokens(t testing.TB) Tokens {
	t.Helper()
	sealer, err := seal.New([]string{"a newer secret", "the secret of the first release"})
	require.NoError(t, err)
	return Tokens{sealer}
}

func TestAStoredTokenStillOpens(t *testing.T) {
	principal, err := testTokens(t).Open(tokenV1, time.Now())
	require.NoError(t, err)
	require.Equal(t, Principal{Login: iggy.Credential{Secret: "pat"}, Scope: &Scope{Stream: "shop", Topic: "orders", Group: "g", Actions: Send}}, principal)
}

func FuzzToken(f *testing.F) {
	tokens := testTokens(f)
	f.Add([]byte(tokenV1[len(ScopedPrefix):]))
	f.Add([]byte{0, 1, 1, 'u', 1, 'p', 1, 's', 0, 0})
	f.Fuzz(func(t *testing.T, input []byte) {
		unsealed := pack.AppendText([]byte(ScopedPrefix), append([]byte{plainVersion}, input...))
		_, err := tokens.Open(string(unsealed), time.Time{})
		require.Equal(t, iggy.InvalidToken, iggy.CodeOf(err))

		sealed := pack.AppendText([]byte(ScopedPrefix), tokens.Sealer.Seal([]byte{plainVersion}, purposeOf(plainVersion), input))
		for _, text := range []string{ScopedPrefix + string(input), string(sealed)} {
			principal, err := tokens.Open(text, time.Time{})
			if err != nil {
				require.Contains(t, []iggy.Code{iggy.InvalidToken, iggy.TokenExpired}, iggy.CodeOf(err))
				continue
			}
			again, err := tokens.Open(tokens.Seal(principal), time.Time{})
			require.NoError(t, err)
			require.Equal(t, principal, again)
			require.Equal(t, iggy.OutOfScope, iggy.CodeOf(principal.Allows(Administer, Target{})))
		}
	})
}

func TestAStoredTokenForAQueueStillOpens(t *testing.T) {
	want := Principal{Login: iggy.Credential{Secret: "pat"}, Scope: &Scope{Stream: "shop", Queue: "billing", Actions: Consume}}
	principal, err := testTokens(t).Open(tokenV2, time.Now())
	require.NoError(t, err)
	require.Equal(t, want, principal)
}
