package translate

import (
	"slices"
	"time"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
)

const (
	defaultCount     = 100
	defaultReadBytes = 4 << 20
)

// ReadOptions are what every read takes.
type ReadOptions struct {
	// The most messages to return. Defaults to 1 for a queue's receive, 10 for a group's, and otherwise to 100.
	Count *int `json:"count,omitempty" format:"int32" minimum:"1" example:"10"`
	// The most bytes in the reply, unless the first message alone is larger. Defaults to 4 MiB.
	MaxBytes *int `json:"max_bytes,omitempty" format:"int64" minimum:"1"`
	// How long to wait if there is no message.
	Wait *Duration `json:"wait,omitempty" swaggertype:"string" example:"1s"`
	// The form of payloads. Each falls back if a payload cannot take it.
	Format *string `json:"format,omitempty" enums:"auto,json,text,base64"`
}

// Read is ReadOptions with the defaults and limits applied.
type Read struct {
	Count, MaxBytes int
	Wait            time.Duration
	Format          Format
}

func (o *ReadOptions) resolve(limits *Limits, count int) (Read, error) {
	read := Read{Count: min(count, limits.Messages), MaxBytes: min(defaultReadBytes, limits.ReadBytes)}
	if o.Count != nil {
		read.Count = *o.Count
		if read.Count < 1 || read.Count > limits.Messages {
			return read, iggy.Invalid(iggy.InvalidField, "count", "must be from 1 to %d", limits.Messages)
		}
	}
	if o.MaxBytes != nil {
		read.MaxBytes = *o.MaxBytes
		if read.MaxBytes < 1 || read.MaxBytes > limits.ReadBytes {
			return read, iggy.Invalid(iggy.InvalidField, "max_bytes", "must be from 1 to %d", limits.ReadBytes)
		}
	}
	if o.Format != nil {
		i := slices.Index(formatNames, *o.Format)
		read.Format = Format(i)
		if i < 0 {
			return read, iggy.Invalid(iggy.InvalidField, "format", "must be one of auto, json, text, base64")
		}
	}
	var err error
	read.Wait, err = within("wait", o.Wait, 0, 0, limits.Wait)
	return read, err
}

// ReadQuery is the query of a read by GET.
type ReadQuery struct {
	Read
	Start feed.Start
	// Cursor, if set, stands in for Start.
	Cursor *feed.Cursor
}

// ParseReadQuery reads a query in which a missing start means otherwise.
// A lastEventID overrides every start parameter.
func ParseReadQuery(q *Query, limits *Limits, otherwise feed.StartKind, lastEventID string) (ReadQuery, error) {
	options := ReadOptions{
		parameter(q, "count", whole[int]), parameter(q, "max_bytes", whole[int]),
		parameter(q, "wait", ParseDuration), parameter(q, "format", verbatim),
	}
	starts := startOptions{cursor: &lastEventID}
	if lastEventID == "" {
		starts = startOptions{
			parameter(q, "start", verbatim), parameter(q, "since", ParseInstant),
			parameter(q, "offset", whole[uint64]), parameter(q, "last", whole[uint64]), parameter(q, "cursor", verbatim),
		}
	}
	var query ReadQuery
	err := q.Err()
	if err == nil {
		query.Read, err = options.resolve(limits, defaultCount)
	}
	if err == nil {
		query.Start, err = starts.resolve(otherwise)
	}
	if err == nil && starts.cursor != nil {
		query.Cursor, err = DecodeCursor(*starts.cursor)
	}
	// Whoever asks for the last N wants them all, unless count says otherwise.
	if starts.last != nil && options.Count == nil {
		query.Count = int(min(max(uint64(query.Count), *starts.last), uint64(limits.Messages)))
	}
	return query, err
}

type startOptions struct {
	start        *string
	since        *Instant
	offset, last *uint64
	cursor       *string
}

func (o startOptions) resolve(otherwise feed.StartKind) (feed.Start, error) {
	var given []string
	start := feed.Start{Kind: otherwise}
	if o.offset != nil {
		given, start = append(given, "offset"), feed.Start{Kind: feed.AtOffset, Value: *o.offset}
	}
	if o.since != nil {
		given, start = append(given, "since"), feed.Start{Kind: feed.Since, Value: uint64(*o.since)}
	}
	if o.last != nil {
		given, start = append(given, "last"), feed.Start{Kind: feed.Last, Value: *o.last}
	}
	if o.cursor != nil {
		given = append(given, "cursor")
	}
	if o.start != nil {
		given = append(given, "start")
		switch *o.start {
		case "oldest":
			start.Kind = feed.Oldest
		case "newest":
			start.Kind = feed.Newest
		default:
			return start, iggy.Invalid(iggy.InvalidField, "start", "must be oldest or newest")
		}
	}
	if len(given) > 1 {
		return start, iggy.Invalid(iggy.InvalidField, given[0], "and %s both say where to start; give only one", given[1])
	}
	return start, nil
}

// PollRequest reads on from a consumer's stored offset.
type PollRequest struct {
	// Without it, any partition that has messages for the consumer is read.
	PartitionID *uint32 `json:"partition_id,omitempty"`
	ReadOptions
	// Store the last returned offset before answering: at most once, instead of at least once.
	AutoCommit bool `json:"auto_commit,omitempty" example:"false"`
} // @name PollRequest

// Resolve applies the defaults and the limits.
func (r *PollRequest) Resolve(limits *Limits) (Read, error) { return r.resolve(limits, defaultCount) }

// PolledMessages is a read of one partition.
type PolledMessages struct {
	Messages []Message `json:"messages"`
	PolledInfo
} // @name PolledMessages

// PolledInfo is PolledMessages without its messages.
type PolledInfo struct {
	PartitionID uint32 `json:"partition_id" example:"0"`
	// The offset of the partition's newest message: 0 both with no message and with one.
	CurrentOffset int64 `json:"current_offset" example:"57"`
	// The offset to read from next.
	NextOffset int64 `json:"next_offset" example:"42"`
}

// NewPolledInfo translates a read of one partition.
func NewPolledInfo(p *feed.Polled) PolledInfo {
	return PolledInfo{p.Partition, safe(p.Current), safe(p.Next)}
}

// TopicMessages is a read of a whole topic.
type TopicMessages struct {
	Messages []Message `json:"messages"`
	TailInfo
} // @name TopicMessages

// TailInfo is TopicMessages without its messages.
type TailInfo struct {
	// Pass it to read on from here, on any replica.
	Cursor string `json:"cursor" example:"AQDzuK6e…"`
	// Whether every partition was read to its end.
	CaughtUp bool `json:"caught_up" example:"true"`
	// The partitions in which the cursor's position was gone, so that reading went on from the oldest newer message.
	Gaps []Gap `json:"gaps"`
}

// Gap reports messages that can no longer be read.
type Gap struct {
	PartitionID uint32 `json:"partition_id" example:"0"`
	// One of retention, purged, crash, topic_recreated and partition_deleted.
	Reason string `json:"reason" example:"retention"`
} // @name Gap
