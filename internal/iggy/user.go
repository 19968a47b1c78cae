package iggy

// UserStatus says whether a user may log in.
type UserStatus uint8

// The values are the wire's.
const (
	Active UserStatus = iota + 1
	Inactive
)

// User is an account on the server.
type User struct {
	ID          uint32
	CreatedAt   uint64
	Status      UserStatus
	Name        string
	Permissions *Permissions // nil when the user has none, and in lists
}

// Permissions are a user's rights. Stream and topic grants name numeric ids.
type Permissions struct {
	Global  GlobalRights
	Streams []StreamGrant
}

// GlobalRights hold everywhere.
type GlobalRights struct {
	ManageServers, ReadServers, ManageUsers, ReadUsers, ManageStreams, ReadStreams bool
	ManageTopics, ReadTopics, PollMessages, SendMessages                           bool
}

// StreamGrant holds in one stream.
type StreamGrant struct {
	StreamID                                                                       uint32
	ManageStream, ReadStream, ManageTopics, ReadTopics, PollMessages, SendMessages bool
	Topics                                                                         []TopicGrant
}

// TopicGrant holds in one topic.
type TopicGrant struct {
	TopicID                                            uint32
	ManageTopic, ReadTopic, PollMessages, SendMessages bool
}

// AccessToken describes a personal access token, without its secret.
type AccessToken struct {
	Name      string
	ExpiresAt uint64 // 0 is never
}

// UserKey tells the credential's user from a later one with the same id.
type UserKey struct {
	ID   uint32
	Name string
}
