package iggy

// Code names a kind of failure. Codes are public API: once released, a code keeps its spelling and meaning.
type Code string

// The request cannot be read.
const (
	MalformedJSON       Code = "malformed_json"
	MalformedBody       Code = "malformed_body"
	UnknownParameter    Code = "unknown_parameter"
	InvalidParameter    Code = "invalid_parameter"
	InvalidIdentifier   Code = "invalid_identifier"
	InvalidFilter       Code = "invalid_filter"
	InvalidCursor       Code = "invalid_cursor"
	ForeignCursor       Code = "foreign_cursor"
	OutdatedCursor      Code = "unsupported_cursor_version"
	InvalidReceipt      Code = "invalid_receipt"
	ForeignReceipt      Code = "foreign_receipt"
	OutdatedReceipt     Code = "unsupported_receipt_version"
	RouteNotFound       Code = "route_not_found"
	MethodNotAllowed    Code = "method_not_allowed"
	BodyTimeout         Code = "body_timeout"
	UnsupportedEncoding Code = "unsupported_encoding"
	UnsupportedMedia    Code = "unsupported_media_type"
	UpgradeRequired     Code = "upgrade_required"
)

// The request can be read but is wrong.
const (
	UnknownField      Code = "unknown_field"
	InvalidField      Code = "invalid_field"
	InvalidName       Code = "invalid_name"
	InvalidMessage    Code = "invalid_message"
	InvalidOffset     Code = "invalid_offset"
	InvalidOption     Code = "invalid_option"
	WrongPassword     Code = "wrong_password"
	KeyReused         Code = "idempotency_key_reused"
	TooManyPartitions Code = "too_many_partitions"
	SearchTooLarge    Code = "search_too_large"
	SchemaViolation   Code = "schema_violation"
)

// The caller is not known, or not allowed.
const (
	Unauthenticated    Code = "unauthenticated"
	InvalidCredentials Code = "invalid_credentials" //nolint:gosec // A code, not a secret.
	InvalidToken       Code = "invalid_token"
	TokenExpired       Code = "token_expired"
	InvalidSignature   Code = "invalid_signature"
	Forbidden          Code = "forbidden"
	OutOfScope         Code = "out_of_scope"
	UnknownPeer        Code = "unknown_peer"
	OriginNotAllowed   Code = "origin_not_allowed"
)

// Something is missing.
const (
	StreamNotFound    Code = "stream_not_found"
	TopicNotFound     Code = "topic_not_found"
	PartitionNotFound Code = "partition_not_found"
	GroupNotFound     Code = "consumer_group_not_found"
	QueueNotFound     Code = "queue_not_found"
	MemberNotFound    Code = "member_not_found"
	UserNotFound      Code = "user_not_found"
	TokenNotFound     Code = "token_not_found"
	ClientNotFound    Code = "client_not_found"
	HookNotFound      Code = "hook_not_found"
	SchemaNotFound    Code = "schema_not_found"
	NotFound          Code = "not_found"
)

// The request conflicts with what is there.
const (
	StreamExists    Code = "stream_already_exists"
	TopicExists     Code = "topic_already_exists"
	GroupExists     Code = "consumer_group_already_exists"
	QueueExists     Code = "queue_already_exists"
	UserExists      Code = "user_already_exists"
	TokenExists     Code = "token_already_exists"
	NoPartitions    Code = "no_partitions"
	WouldDeleteData Code = "would_delete_data"
	LeaseLost       Code = "lease_lost"
	WrongReplica    Code = "wrong_replica"
	GroupActive     Code = "group_active"
	RootProtected   Code = "root_user_protected"
	ServerLimit     Code = "server_limit_reached"
	BelongsToQueue  Code = "topic_belongs_to_queue"
	QueueIsPushed   Code = "queue_is_pushed"
	Conflict        Code = "conflict"

	// Nothing was written, because it would have overtaken a send that has failed.
	EarlierSendFailed Code = "earlier_send_failed"
)

// A stated limit is passed.
const (
	BodyTooLarge    Code = "body_too_large"
	MessageTooLarge Code = "message_too_large"
	TooManyMessages Code = "too_many_messages"
	RateLimited     Code = "rate_limited"
	LoginThrottled  Code = "login_throttled"
	TooManyMembers  Code = "too_many_members"
	TooManyStreams  Code = "too_many_open_streams"
)

// The fault is not the caller's.
const (
	Internal     Code = "internal_error"
	NotSupported Code = "not_supported"

	// Something may have been written.
	BackendError    Code = "backend_error"
	BackendTimeout  Code = "backend_timeout"
	OutcomeUnknown  Code = "outcome_unknown"
	PartiallyStored Code = "partially_stored"

	// Nothing was written.
	BackendUnavailable  Code = "backend_unavailable"
	BackendUnsupported  Code = "backend_unsupported"
	ProviderUnavailable Code = "identity_provider_unavailable"
	Overloaded          Code = "overloaded"
	ShuttingDown        Code = "shutting_down"
)
