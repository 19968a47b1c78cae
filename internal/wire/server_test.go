package wire

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
)

const (
	noGetMe       = "the codec has no command 20, get me"
	notEncodable  = "the codec refuses to build this request"
	midBatch      = "a server keeps the head of a batch that it serves from the middle, where the sandbox starts a new one"
	noPartitionID = "the gateway always names the partition"
)

// skipped lists the recordings that are not a command of the codec, with the reason.
var skipped = map[string]string{
	"v0.0/me": noGetMe, "v0.0/me in a group": noGetMe, "v0.8/me": noGetMe, "v0.8/me in a group": noGetMe, "v0.9/me": noGetMe,
	"v0.8/unknown code":         "code 999 is no command",
	"v0.9/stale member evicted": "it answers no request; TestEvictionOutOfTurn reads it",
}

// replyOnly lists the recordings whose request the codec cannot be made to write, with the reason.
var replyOnly = map[string]string{
	"v0.0/short body unpadded":         "the codec pads a short body",
	"v0.8/send no messages":            notEncodable,
	"v0.8/create stream empty name":    notEncodable,
	"v0.8/group poll not a member":     noPartitionID,
	"v0.8/group poll rotation count 0": noPartitionID, "v0.8/group poll rotation by name": noPartitionID,
	"v0.8/group poll with no partitions": noPartitionID,
	"v0.9/detection probe":               "Probe builds it, as TestProbe shows",
	"v0.9/send bad checksum":             "the payload was changed after hashing; TestServerRefusesDamagedRequests reads it",
	"v0.9/frame too short":               "the size was changed; TestServerRefusesDamagedRequests reads it",
}

// decodeOnly lists the replies that the sandbox's side cannot write byte for byte, with the reason.
var decodeOnly = map[string]string{"v0.9/poll cut batch": midBatch, "v0.9/poll next auto commit": midBatch}

func specOf(t testing.TB, v Version, sent object) *Spec {
	t.Helper()
	if sent["command"] == "login_token" {
		return loginWithToken
	}
	i := slices.IndexFunc(specs, func(s *Spec) bool {
		if v.Numbered() && number(sent["operation"]) != opRead {
			return s.In(v) && uint64(s.Operation) == number(sent["operation"]) && s != loginWithToken
		}
		return s.In(v) && uint64(s.Code) == number(sent["code"])
	})
	require.GreaterOrEqual(t, i, 0, "no command for %v", sent)
	return specs[i]
}

// eachRecording runs check on every exchange with a real server that is not skipped.
func eachRecording(t *testing.T, check func(t *testing.T, name string, v Version, spec *Spec, r recording)) {
	for file, v := range serverRecordings {
		for _, r := range load(t, file) {
			if name := file + "/" + r.Step; skipped[name] == "" {
				t.Run(name, func(t *testing.T) { check(t, name, v, specOf(t, v, r.Sent), r) })
			}
		}
	}
}

func step(t *testing.T, file, name string) recording {
	t.Helper()
	all := load(t, file)
	i := slices.IndexFunc(all, func(r recording) bool { return r.Step == name })
	require.GreaterOrEqual(t, i, 0, "%s has no step %q", file, name)
	return all[i]
}

func TestExceptionsNameRecordings(t *testing.T) {
	for _, exceptions := range []map[string]string{skipped, replyOnly, decodeOnly} {
		for name := range exceptions {
			step(t, name[:len("v0.0")], name[len("v0.0/"):])
		}
	}
}

func TestRecordedRequests(t *testing.T) {
	eachRecording(t, func(t *testing.T, name string, v Version, spec *Spec, r recording) {
		if reason := replyOnly[name]; reason != "" {
			t.Skip(reason)
		}
		var h RequestHeader
		values := r.Sent
		if v.Numbered() {
			h.Session, h.Request, values = number(values["session"]), number(values["request"]), asObject(values["body"])
			client, _ := new(big.Int).SetString(fmt.Sprint(r.Sent["client"]), 10)
			slices.Reverse(client.FillBytes(h.Client[:]))
		}
		cmd := withValues(v, spec, false, values)
		if m, ok := cmd.(*Send); ok && v.Numbered() { // a batch numbers its messages
			for i := range m.Messages {
				m.Messages[i].Offset = uint64(i)
			}
		}
		requireRequest(t, v, h, cmd, r.Request)
	})
}

func TestRecordedReplies(t *testing.T) {
	eachRecording(t, func(t *testing.T, name string, v Version, spec *Spec, r recording) {
		if len(r.Reply) == 0 {
			t.Skip("the server sent none")
		}
		means := asObject(r.Means)
		head, got, status, err := readReply(t, v, spec, r.Reply)
		if means["eviction"] != nil {
			requireEviction(t, means, head, r.Reply)
			return
		}
		answer := Answer{Status: iggy.Status(number(means["status"]) + number(means["result"])), InResult: means["result"] != nil}
		values := means
		if v.Numbered() {
			values = asObject(means["body"])
		}
		if answer.Status != 0 || !v.Numbered() && len(means) == 1 {
			values = nil
		}
		answer.Empty = answer.Status == 0 && values == nil && spec.emptyIsMissing
		if answer.Empty {
			require.ErrorIs(t, err, ErrMissing)
		} else {
			require.NoError(t, err)
		}
		require.Equal(t, answer.Status, status)
		require.Equal(t, number(means["request"]), head.Request)
		want := spec.make()
		if values != nil {
			want = withValues(v, spec, true, values)
		}
		requireSame(t, want, got)

		answer.Commit = head.Commit
		built := AppendReply(nil, v, head.Request, want, answer)
		builtHead, again, _, _ := readReply(t, v, spec, built)
		if decodeOnly[name] != "" {
			requireSame(t, want, again)
			return
		}
		require.Equal(t, head, builtHead)
		require.Equal(t, []byte(r.Reply[v.HeaderSize():]), built[v.HeaderSize():])
	})
}

func requireEviction(t *testing.T, means object, head ReplyHeader, frame []byte) {
	t.Helper()
	want := ReplyHeader{Eviction: Eviction(number(means["eviction"])), Oldest: Protocol(number(means["min"])), Newest: Protocol(number(means["max"]))}
	require.Equal(t, want, head)
	require.Equal(t, frame[atNewestProtocol:], AppendEviction(nil, want.Eviction, want.Newest)[atNewestProtocol:])
}

func TestEvictionOutOfTurn(t *testing.T) {
	r := step(t, "v0.9", "stale member evicted")
	head, err := ParseReplyHeader(V09, r.Reply)
	require.NoError(t, err)
	requireEviction(t, asObject(r.Means), head, r.Reply)
}

func TestProbe(t *testing.T) {
	require.Equal(t, []byte(step(t, "v0.9", "detection probe").Request), Probe())
}

func TestServerRefusesDamagedRequests(t *testing.T) {
	_, _, err := DecodeRequest(V09, step(t, "v0.9", "send bad checksum").Request)
	require.ErrorContains(t, err, "wrong checksum")
	_, err = RequestBodySize(V09, step(t, "v0.9", "frame too short").Request)
	require.Error(t, err)
	_, _, err = DecodeRequest(V00, step(t, "v0.0", "short body unpadded").Request)
	require.ErrorContains(t, err, "shorter")
	_, _, err = DecodeRequest(V08, step(t, "v0.8", "unknown code").Request)
	require.ErrorIs(t, err, ErrUnknownCommand)
}
