package wire

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
)

// A recording is one exchange with a real server or an official SDK. Its Sent and Means were not made by this codec.
type recording struct {
	Step           string
	Request, Reply hexBytes
	Sent           object
	Means          any
}

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.DecodeString(string(text))
	return err
}

var serverRecordings = map[string]Version{"v0.0": V00, "v0.8": V08, "v0.9": V09}

// load reads a file of recordings. tests/sdk/run points WIRE_RECORDINGS at those that it has just made.
func load(t testing.TB, name string) []recording {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("WIRE_RECORDINGS"), "testdata"), name+".jsonl"))
	require.NoError(t, err)
	var all []recording
	for line := range strings.Lines(string(data)) {
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		var r recording
		require.NoError(t, decoder.Decode(&r))
		all = append(all, r)
	}
	require.NotEmpty(t, all)
	return all
}

// isReply reports whether a command's field is filled by the reply.
func isReply(cmd Command, field string) bool {
	switch cmd.(type) {
	case *GetOffset:
		return field != "Place"
	case *SyncGroup:
		return field != "Group"
	}
	return field == "Reply"
}

// withValues returns a command of spec with its request's or its reply's fields taken from a recording.
func withValues(v Version, spec *Spec, reply bool, values any) Command {
	cmd := spec.make()
	if values == nil {
		return cmd
	}
	fields := reflect.ValueOf(cmd).Elem()
	if blocking, ok := cmd.(*BlockingPoll); ok {
		fields = reflect.ValueOf(&blocking.Poll).Elem()
	}
	for field, value := range fields.Fields() {
		switch {
		case !field.IsExported() || isReply(cmd, field.Name) != reply:
		case field.Name != "Reply":
			filler{v}.member(value, field.Name, asObject(values))
		case value.Kind() == reflect.Struct:
			filler{v}.fill(value, values)
		default:
			filler{v}.fill(value, soleValue(values))
		}
	}
	return cmd
}

// soleValue returns the list or the token that is all of a reply.
func soleValue(values any) any {
	if o := asObject(values); o != nil {
		return o.first("token", "tokens", "streams", "topics", "groups", "users", "clients", "confirmations", "partitions")
	}
	return values
}

// requireSame compares two commands, and takes an empty list for a missing one.
func requireSame(t *testing.T, want, got Command) {
	t.Helper()
	require.IsType(t, want, got)
	dropEmpty(reflect.ValueOf(want))
	dropEmpty(reflect.ValueOf(got))
	require.Equal(t, want, got)
}

func dropEmpty(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		dropEmpty(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			dropEmpty(field)
		}
	case reflect.Slice:
		if v.Len() == 0 {
			v.SetZero()
		}
		for i := range v.Len() {
			dropEmpty(v.Index(i))
		}
	}
}

// requireRequest holds both directions to a request's bytes.
func requireRequest(t *testing.T, v Version, h RequestHeader, cmd Command, frame []byte) {
	t.Helper()
	built, err := AppendRequest(nil, v, &h, cmd)
	require.NoError(t, err)
	require.Equal(t, frame, built)
	size, err := RequestBodySize(v, frame)
	require.NoError(t, err)
	require.Equal(t, len(frame)-v.HeaderSize(), size)
	header, decoded, err := DecodeRequest(v, frame)
	require.NoError(t, err)
	require.Equal(t, h, header)
	requireSame(t, cmd, decoded)
}

// readReply decodes a whole frame as the gateway does.
func readReply(t *testing.T, v Version, spec *Spec, frame []byte) (ReplyHeader, Command, iggy.Status, error) {
	t.Helper()
	head, err := ParseReplyHeader(v, frame)
	require.NoError(t, err)
	require.Equal(t, len(frame)-v.HeaderSize(), head.BodySize)
	cmd := spec.make()
	if head.Status != 0 || head.Eviction != 0 {
		return head, cmd, head.Status, nil
	}
	status, err := DecodeReply(v, cmd, frame[v.HeaderSize():])
	return head, cmd, status, err
}
