"""The SDK's decoded values, under the names that the recordings use."""

from apache_iggy import (
    ConsumerGroupDetails,
    HeaderValue,
    IggyExpiry,
    MaxTopicSize,
    ReceiveMessage,
    SendMessagesResponse,
    TopicDetails,
    UserHeaders,
)

UNLIMITED = 2**64 - 1
KINDS: dict[type, str] = {
    HeaderValue.String: "string",
    HeaderValue.Bool: "bool",
    HeaderValue.Int32: "int32",
    HeaderValue.UnsignedInt32: "uint32",
    HeaderValue.UnsignedInt64: "uint64",
    HeaderValue.Float64: "float64",
}


def fields(block: UserHeaders | None) -> list[dict[str, object]]:
    return [{"key": k.value, "kind": KINDS[type(v)], "value": v.value} for k, v in (block or {}).items()]


def topic(t: TopicDetails) -> dict[str, object]:
    expiry, size = t.message_expiry, t.max_topic_size
    return {
        "id": t.id,
        "created_at": t.created_at,
        "name": t.name,
        "size": t.size,
        "messages_count": t.messages_count,
        "partitions_count": t.partitions_count,
        "compression": 1 + ["none", "gzip"].index(t.compression_algorithm),
        "expiry": int(expiry.duration.total_seconds() * 1e6)
        if isinstance(expiry, IggyExpiry.ExpireDuration)
        else UNLIMITED,
        "max_size": size.bytes if isinstance(size, MaxTopicSize.Custom) else UNLIMITED,
        "options": fields(t.options),
        "defaulted_options": fields(t.derived_options),
        "partitions": [
            {
                "id": p.id,
                "created_at": p.created_at,
                "segments_count": p.segments_count,
                "current_offset": p.current_offset,
                "size": p.size,
                "messages_count": p.messages_count,
            }
            for p in t.partitions
        ],
    }


def polled(messages: list[ReceiveMessage]) -> dict[str, object]:
    """The SDK keeps the partition's newest offset to itself, so this is for a poll that reached the end."""
    return {
        "partition_id": messages[0].partition_id(),
        "current_offset": messages[-1].offset(),
        "messages": [
            {
                "id": str(m.id()),
                "offset": m.offset(),
                "timestamp": m.timestamp(),
                "origin_timestamp": m.origin_timestamp(),
                "text": m.payload().decode(),
                "headers": fields(m.user_headers()),
            }
            for m in messages
        ],
    }


def sent(reply: SendMessagesResponse) -> list[dict[str, int]]:
    return [
        {"stream": c.stream_id, "topic": c.topic_id, "partition": c.partition_id, "offset": c.base_offset}
        for c in reply.confirmations
    ]


def group(g: ConsumerGroupDetails) -> dict[str, object]:
    return {
        "id": g.id,
        "name": g.name,
        "partitions_count": g.partitions_count,
        "members_count": g.members_count,
        "members": [{"id": m.id, "partitions": m.partitions} for m in g.members],
    }
