package iggy

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFieldsAndTheirText(t *testing.T) {
	for _, c := range []struct{ kind, text, bytes string }{
		{"int8", "-8", "f8"}, {"int16", "-16", "f0ff"}, {"int64", "-9223372036854775808", "0000000000000080"},
		{"int128", "-128", "80ffffffffffffffffffffffffffffff"}, {"uint8", "255", "ff"}, {"uint32", "258", "02010000"},
		{"uint128", "340282366920938463463374607431768211455", "ffffffffffffffffffffffffffffffff"},
		{"float32", "0.1", "cdcccc3d"}, {"float64", "-2", "00000000000000c0"}, {"bool", "false", "00"}, {"raw", "AP8=", "00ff"},
	} {
		kind, _ := ParseFieldKind(c.kind)
		field, err := ParseField("k", kind, c.text)
		require.NoError(t, err)
		require.Equal(t, c.bytes, hex.EncodeToString(field.Value), c.kind)
		require.Equal(t, c.text, field.Text())
	}
	for text, kind := range map[string]FieldKind{"128": Int8, "-129": Int8, "-1": Uint64, "1.5": Int32, "yes": Bool, "1e99": Float32, "": String, "*": Raw} {
		_, err := ParseField("k", kind, text)
		require.Error(t, err, "%q as %s", text, kind)
	}
}

func TestKeyPartition(t *testing.T) {
	require.Equal(t, uint32(0x550d7456), Hash("a"))
	require.Equal(t, uint32(0), KeyPartition("a", 0, 2))
	require.Equal(t, uint32(2), KeyPartition("a", 1, 2))
}

func TestTopicKeyContinues(t *testing.T) {
	old := TopicKey{ID: 1, CreatedAt: 1_000_000}
	require.True(t, TopicKey{1, 1_020_000}.Continues(old, 1_030_000), "restarted, with a later message to show for it")
	require.False(t, TopicKey{1, 1_020_000}.Continues(old, 1_010_000), "created after a message of the old one")
	require.False(t, TopicKey{1, 1_020_000}.Continues(old, 0))
	require.False(t, TopicKey{2, 1_000_001}.Continues(old, 1_030_000))
	require.False(t, TopicKey{1, 999_999}.Continues(old, 1_030_000))
}
