package wire

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
)

// eachReply visits every recorded reply, a server's or one that an SDK accepted, to a command of the codec.
func eachReply(t testing.TB, visit func(name string, v Version, spec *Spec, frame []byte)) {
	for file, v := range serverRecordings {
		for _, r := range load(t, file) {
			if name := file + "/" + r.Step; skipped[name] == "" && len(r.Reply) > 0 {
				visit(name, v, specOf(t, v, r.Sent), r.Reply)
			}
		}
	}
	for file, v := range sdkRecordings {
		for _, r := range load(t, file) {
			if _, cmd, err := DecodeRequest(v, r.Request); err == nil && len(r.Reply) > 0 {
				visit(file+"/"+r.Step, v, cmd.Spec(), r.Reply)
			}
		}
	}
}

// openList returns the list of a reply that has no count, and so ends where the bytes do.
func openList(v Version, cmd Command) (reflect.Value, bool) {
	switch m := cmd.(type) {
	case *GetStreams, *GetUsers, *GetGroups, *GetClients, *GetTokens:
		return reflect.ValueOf(cmd).Elem().FieldByName("Reply"), true
	case *GetTopics:
		return reflect.ValueOf(m.Reply), !v.Numbered()
	case *GetStream:
		return reflect.ValueOf(m.Reply.Topics), true
	case *GetGroup:
		return reflect.ValueOf(m.Reply.Members), true
	}
	return reflect.Value{}, false
}

// A cut is an error, except where the protocol makes the shorter reply a whole one: between the items of
// a list that has no count, and at the very start of a send's.
func TestTruncatedReplies(t *testing.T) {
	eachReply(t, func(name string, v Version, spec *Spec, frame []byte) {
		body := frame[v.HeaderSize():]
		items := 0
		for n := range len(body) {
			cmd := spec.make()
			if _, err := DecodeReply(v, cmd, body[:n:n]); err == nil && (spec != send || n > 0) {
				list, open := openList(v, cmd)
				require.True(t, open, "%s decodes when cut to %d of %d bytes", name, n, len(body))
				require.Equal(t, items, list.Len(), "%s decodes when cut to %d bytes, inside an item", name, n)
				items++
			}
		}
	})
}

func TestCutPollKeepsWholeMessages(t *testing.T) {
	for file, name := range map[string]string{"v0.0": "poll offset 0", "v0.8": "poll offset 0", "v0.9": "poll offset"} {
		v := serverRecordings[file]
		body := step(t, file, name).Reply[v.HeaderSize():]
		whole, cut := &Poll{}, &Poll{Reply: Polled{Cut: true}}
		_, err := DecodeReply(v, whole, body)
		require.NoError(t, err)
		_, err = DecodeReply(v, cut, body[:len(body)-1])
		require.NoError(t, err)
		require.Equal(t, whole.Reply.Messages[:len(whole.Reply.Messages)-1], cut.Reply.Messages, file)
	}
}

func TestBadNamesCannotBeEncoded(t *testing.T) {
	greeting := Greeting{SDK: "test", SDKVersion: "1"}
	named := func(name string) []Command {
		header := iggy.StringField(name, "value")
		return []Command{
			&CreateStream{Name: name}, &UpdateStream{Name: name}, &CreateTopic{Name: name}, &UpdateTopic{Name: name},
			&CreateGroup{Name: name}, &CreateUser{Name: name}, &UpdateUser{Name: name}, &CreateToken{Name: name}, &DeleteToken{Name: name},
			&Login{Greeting: greeting, Username: name}, &LoginWithToken{Greeting: greeting, Token: name},
			&Send{Partitioning: iggy.Partitioning{Kind: iggy.Balanced}, Messages: []iggy.Message{{Headers: []iggy.Field{header}, Payload: []byte("x")}}},
		}
	}
	for v := V00; v <= V010; v++ {
		for _, cmd := range named(strings.Repeat("x", iggy.MaxName)) {
			_, err := AppendRequest(nil, v, &RequestHeader{}, cmd)
			require.NoError(t, err)
		}
		for _, name := range []string{"", strings.Repeat("x", iggy.MaxName+1), strings.Repeat("ż", 128), "a\xffb"} {
			_, err := iggy.Name(name)
			require.Error(t, err)
			for _, cmd := range named(name) {
				// An empty name leaves the old one, in the updates that can change something else.
				if s := cmd.Spec(); name == "" && (s == updateUser || s == updateTopic && v >= V010) {
					continue
				}
				out, err := AppendRequest([]byte("before"), v, &RequestHeader{}, cmd)
				require.Error(t, err, "%s of %q in version %d", cmd.Spec().Name, name, v)
				require.Equal(t, "before", string(out))
			}
		}
	}
}

// FuzzDecodeReply feeds any frame to any command of any version. Nothing may panic, and whatever
// is accepted must keep its meaning when it is written and read again.
func FuzzDecodeReply(f *testing.F) {
	eachReply(f, func(_ string, v Version, spec *Spec, frame []byte) {
		f.Add(uint8(v-V00), uint8(slices.Index(specs, spec)), false, frame[:v.HeaderSize()], frame[v.HeaderSize():])
	})
	f.Fuzz(func(t *testing.T, version, command uint8, cut bool, header, body []byte) {
		v, spec := V00+Version(version)%V010, specs[int(command)%len(specs)]
		padded := make([]byte, v.HeaderSize())
		copy(padded, header)
		if head, err := ParseReplyHeader(v, padded); err == nil {
			require.GreaterOrEqual(t, head.BodySize, 0)
		}
		cmd := spec.make()
		switch m := cmd.(type) {
		case *Poll:
			m.Reply.Cut = cut
		case *BlockingPoll:
			m.Reply.Cut = cut
		}
		if status, err := DecodeReply(v, cmd, body); err != nil || status != 0 {
			return
		}
		written := AppendReply(nil, v, 1, cmd, Answer{})
		_, again, _, err := readReply(t, v, spec, written)
		require.NoError(t, err)
		require.Equal(t, written, AppendReply(nil, v, 1, again, Answer{}))
	})
}
