package wire

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
)

// tests/sdk/run --record makes these: the requests are an official SDK's, and the replies are the
// sandbox's, beside the values that the SDK decoded from them.
var sdkRecordings = map[string]Version{"sdk-rust": V010, "sdk-python": V09}

const (
	second = 1_000_000
	hour   = 3600 * second
)

func name(s string) iggy.Identifier { return must(iggy.Name(s)) }

var (
	shop    = name("zamówienia")
	events  = iggy.TopicRef{Stream: shop, Topic: name("events")}
	workers = iggy.GroupRef{TopicRef: events, Group: name("workers")}
	reader  = Place{Consumer: iggy.Consumer{ID: name("reader")}, Topic: events, Partition: 1}
	member  = Place{Consumer: iggy.Consumer{Group: true, ID: name("workers")}, Topic: events, Partition: 1}
	grants  = &iggy.Permissions{
		Global: iggy.GlobalRights{ReadServers: true, ManageTopics: true},
		Streams: []iggy.StreamGrant{{
			StreamID: 2, ReadStream: true, PollMessages: true, Topics: []iggy.TopicGrant{{TopicID: 3, ReadTopic: true, SendMessages: true}},
		}},
	}
)

func pollFrom(offset uint64) Poll {
	return Poll{Place: reader, Start: iggy.Start{Kind: iggy.AtOffset, Value: offset}, Count: 10}
}

func sdkSend(origins ...uint64) *Send {
	headers := []iggy.Field{
		{Key: "count", Kind: iggy.Int32, Value: []byte{0xf9, 0xff, 0xff, 0xff}},
		{Key: "ratio", Kind: iggy.Float64, Value: []byte{0, 0, 0, 0, 0, 0, 0xf8, 0x3f}},
		iggy.StringField("source", "sklep ż"),
	}
	return &Send{Topic: events, Partitioning: iggy.Partitioning{Kind: iggy.ByPartition, Partition: 1}, Messages: []iggy.Message{
		{ID: iggy.MessageID{15: 1}, Origin: origins[0], Headers: headers, Payload: []byte("żółć")},
		{ID: iggy.MessageID{15: 2}, Origin: origins[1], Offset: 1, Payload: []byte("two")},
	}}
}

// sharedRequests has, for each step that both programs take, the values that they give their SDK.
func sharedRequests() map[string]Command {
	return map[string]Command{
		"ping": &Ping{}, "logout": &Logout{}, "get streams": &GetStreams{}, "describe options": &DescribeOptions{},
		"create stream":       &CreateStream{Name: "orders"},
		"create stream taken": &CreateStream{Name: "orders"},
		"update stream":       &UpdateStream{Stream: iggy.Number(0), Name: "zamówienia"},
		"get stream":          &GetStream{Stream: shop},
		"delete stream":       &DeleteStream{Stream: shop},
		"get topics":          &GetTopics{Stream: shop},
		"get topic":           &GetTopic{Topic: events},
		"delete topic":        &DeleteTopic{Topic: events},
		"add partitions":      &AddPartitions{Topic: events, Count: 4},
		"drop partitions":     &DropPartitions{Topic: events, Count: 1},
		"drop segments":       &DropSegments{Topic: events, Partition: 1, Count: 3},
		"poll":                new(pollFrom(0)),
		"create group":        &CreateGroup{Topic: events, Name: "workers"},
		"get groups":          &GetGroups{Topic: events},
		"get group":           &GetGroup{Group: workers},
		"join group":          &JoinGroup{Group: workers},
		"sync group":          &SyncGroup{Group: workers},
		"leave group":         &LeaveGroup{Group: workers},
		"delete group":        &DeleteGroup{Group: workers},
		"store group offset":  &StoreOffset{Place: member, Offset: 3},
	}
}

// drawn returns a recording's request, for the few values that the SDK draws at random or takes from the clock.
func drawn(t *testing.T, file, name string) (RequestHeader, Command) {
	t.Helper()
	h, cmd, err := DecodeRequest(sdkRecordings[file], step(t, file, name).Request)
	require.NoError(t, err)
	return h, cmd
}

func rustRequests(t *testing.T) map[string]Command {
	const file = "sdk-rust"
	means := func(name string) object { return asObject(step(t, file, name).Means) }
	h, first := drawn(t, file, "login")
	_, byToken := drawn(t, file, "login with token")
	lastWrite, err := ParseReplyHeader(V010, step(t, file, "drop partitions").Reply)
	require.NoError(t, err)
	greeting, secret := Greeting{Protocol: V010.Protocol(), SDK: "rust-sdk", SDKVersion: "0.11.1-edge.9"}, first.(*Login).Secret
	identity := Identity{Client: h.Client, Session: number(means("login")["session"]), MetadataOp: lastWrite.Commit}

	requests := sharedRequests()
	maps.Copy(requests, map[string]Command{
		"login":            &Login{Greeting: greeting, Secret: secret, Username: "iggy", Password: "iggy"},
		"login with token": &LoginWithToken{Greeting: greeting, Secret: byToken.(*LoginWithToken).Secret, Token: means("create token")["token"].(string)},
		"bind":             &Bind{Greeting: greeting, Identity: identity, Secret: secret},
		"create topic": &CreateTopic{Stream: shop, Partitions: 2, Name: "draft", Options: []iggy.Field{
			iggy.StringField("consumer_offset_durability", "replicated"), iggy.StringField("durability", "persisted"), iggy.Uint64Field(iggy.OptionExpiry, hour),
		}},
		"update topic": &UpdateTopic{Topic: iggy.TopicRef{Stream: shop, Topic: name("draft")}, Name: "events", Options: []iggy.Field{
			iggy.Uint64Field(iggy.OptionMaxSize, 1<<31), iggy.Uint64Field(iggy.OptionExpiry, 2*hour),
		}},
		"get route":                           &GetRoute{Topic: events, Partition: 1},
		"send":                                sdkSend(1_790_000_000_000_001, 1_790_000_000_000_002),
		"poll without waiting":                &BlockingPoll{Poll: pollFrom(0), MinCount: 1, MaxBytes: 4096},
		"poll below the first message's size": &BlockingPoll{Poll: pollFrom(0), MinCount: 1, MaxBytes: MinByteCap},
		"blocking poll":                       &BlockingPoll{Poll: pollFrom(3), MinCount: 1, MaxBytes: 4096, Wait: 10 * second},
		"cancel poll":                         &CancelPoll{},
		"store offset":                        &StoreOffset{Place: reader, Offset: 1},
		"get offset":                          &GetOffset{Place: reader},
		"delete offset":                       &DeleteOffset{Place: reader},
		"get stats":                           &GetStats{},
		"get cluster":                         &GetCluster{},
		"get clients":                         &GetClients{},
		"get client":                          &GetClient{ID: uint32(number(means("get client")["id"]))},
		"create user":                         &CreateUser{Name: "zoe", Password: "secret-1", Status: iggy.Active, Permissions: grants},
		"set permissions":                     &SetPermissions{User: name("zoe"), Permissions: grants},
		"clear permissions":                   &SetPermissions{User: name("zoe")},
		"change password":                     &ChangePassword{User: name("zoe"), Current: "secret-1", New: "secret-2"},
		"update user":                         &UpdateUser{User: name("zoe"), Name: "joe", Status: iggy.Inactive},
		"get user":                            &GetUser{User: iggy.Number(1)},
		"get users":                           &GetUsers{},
		"delete user":                         &DeleteUser{User: iggy.Number(1)},
		"create token":                        &CreateToken{Name: "robot", Lifetime: hour},
		"get tokens":                          &GetTokens{},
		"delete token":                        &DeleteToken{Name: "robot"},
	})
	return requests
}

func TestRustSDK(t *testing.T) {
	const file = "sdk-rust"
	requests, route := rustRequests(t), asObject(step(t, file, "get route").Means)
	checkSDK(t, file, requests, func(h *RequestHeader, cmd Command, chosen RequestHeader, sent Command) {
		if m, ok := cmd.(*BlockingPoll); ok { // the SDK sends what is left of the wait, and of 10 s more
			left := sent.(*BlockingPoll)
			require.InDelta(t, m.Wait, left.Wait, 2*second)
			require.InDelta(t, m.Wait+10*second, left.Timeout, 2*second)
			m.Wait, m.Timeout = left.Wait, left.Timeout
		}
		if s := cmd.Spec(); s.Class() == Read && s != bind && s != cancelPoll { // the newest metadata write that the SDK knows of
			h.Context.MetadataOp = chosen.Context.MetadataOp
		}
		switch cmd.(type) {
		case *Send, *Poll, *BlockingPoll, *GetOffset, *StoreOffset, *DeleteOffset:
			h.Context = Context{Incarnation: number(route["incarnation"]), MetadataOp: chosen.Context.MetadataOp}
		}
		if cmd.Spec().Class() == MetadataWrite {
			h.Nonce = chosen.Nonce
		}
	})
	for _, spec := range specs {
		recorded := slices.ContainsFunc(load(t, file), func(r recording) bool { return requests[r.Step].Spec() == spec })
		require.True(t, recorded || !spec.In(V010) || spec == fetch, "%s has no recording", spec.Name)
	}
}

func TestPythonSDK(t *testing.T) {
	const file = "sdk-python"
	_, sent := drawn(t, file, "send")
	_, repeated := drawn(t, file, "repeated send")
	clock := func(send Command, i int) uint64 { return send.(*Send).Messages[i].Origin }
	once := sdkSend(0, 0)
	once.Messages = []iggy.Message{{ID: iggy.MessageID{15: 5}, Origin: clock(repeated, 0), Payload: []byte("once")}}

	requests := sharedRequests()
	maps.Copy(requests, map[string]Command{
		"login":         &Login{Greeting: Greeting{Protocol: V09.Protocol(), SDK: "rust-sdk", SDKVersion: "0.11.0"}, Username: "iggy", Password: "iggy"},
		"rename stream": &UpdateStream{Stream: name("orders"), Name: "zamówienia"},
		"create topic with a retired key": &CreateTopic{Stream: shop, Partitions: 1, Name: "old", Options: []iggy.Field{
			iggy.StringField("consumer_offset_durability", "replicated"), iggy.StringField("durability", "replicated"), iggy.StringField("enforce_fsync", "true"),
		}},
		"send":                      sdkSend(clock(sent, 0), clock(sent, 1)),
		"repeated send":             once,
		"delete offset not owned":   &DeleteOffset{Place: member},
		"delete offset of no group": &DeleteOffset{Place: member},
		"purge topic":               &PurgeTopic{Topic: events},
	})
	checkSDK(t, file, requests, func(*RequestHeader, Command, RequestHeader, Command) {})
}

// checkSDK holds the codec to each recording of a file. The SDK chooses its client id and request numbers; finish adds a version's own header fields.
func checkSDK(t *testing.T, file string, requests map[string]Command, finish func(h *RequestHeader, cmd Command, chosen RequestHeader, sent Command)) {
	v := sdkRecordings[file]
	_, welcome, _, err := readReply(t, v, login, step(t, file, "login").Reply)
	require.NoError(t, err)
	for _, r := range load(t, file) {
		t.Run(r.Step, func(t *testing.T) {
			cmd := requests[r.Step]
			require.NotNil(t, cmd, "the step has no values")
			chosen, sent := drawn(t, file, r.Step)
			h := RequestHeader{Client: chosen.Client}
			if s := cmd.Spec(); s != login && s != loginWithToken {
				h.Session, h.Request = welcome.(*Login).Reply.Session, chosen.Request
			}
			finish(&h, cmd, chosen, sent)
			if v == V09 { // the gateway leaves out the optional checksum
				require.Zero(t, chosen.Nonce, "the sandbox takes the SDK's checksum for wrong")
				clear(r.Request[atNonce:][:len(chosen.Nonce)])
			}
			requireRequest(t, v, h, cmd, r.Request)
			if cmd.Spec() != cancelPoll {
				requireAccepted(t, v, h, cmd.Spec(), r)
			}
		})
	}
}

// requireAccepted checks that a reply means to the gateway what it meant to the SDK, and that the sandbox still writes it so.
func requireAccepted(t *testing.T, v Version, h RequestHeader, spec *Spec, r recording) {
	t.Helper()
	head, got, status, err := readReply(t, v, spec, r.Reply)
	require.NoError(t, err)
	require.Equal(t, iggy.Status(number(asObject(r.Means)["refusal"])), status)
	answer := Answer{Status: status, InResult: head.Status == 0, Empty: head.BodySize == 0 && spec == send, Commit: head.Commit, To: h}
	require.Equal(t, []byte(r.Reply), AppendReply(nil, v, head.Request, got, answer))
	if status == 0 && (spec != login || r.Means != nil) { // the Python SDK shows nothing of a login's reply
		sortByID(got)
		requireSame(t, withValues(v, spec, true, r.Means), got)
	}
}

// sortByID puts a reply's list in the order that the SDK gives it. Servers keep none.
func sortByID(cmd Command) {
	byID := func(a, b iggy.Topic) int { return cmp.Compare(a.ID, b.ID) }
	switch m := cmd.(type) {
	case *GetStream:
		slices.SortFunc(m.Reply.Topics, byID)
	case *GetTopics:
		slices.SortFunc(m.Reply, byID)
	case *GetUsers:
		slices.SortFunc(m.Reply, func(a, b iggy.User) int { return cmp.Compare(a.ID, b.ID) })
	case *GetClients:
		slices.SortFunc(m.Reply, func(a, b iggy.Client) int { return cmp.Compare(a.ID, b.ID) })
	}
}
