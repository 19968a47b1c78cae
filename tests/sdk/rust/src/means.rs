//! The SDK's decoded values, under the names that the recordings use.

use iggy::prelude::*;
use iggy_binary_protocol::responses::users::LoginRegisterResponse;
use serde_json::{Value, json};

pub fn list<T>(items: &[T], each: impl Fn(&T) -> Value) -> Value {
    items.iter().map(each).collect()
}

pub fn welcome(w: &LoginRegisterResponse) -> Value {
    json!({"user_id": w.user_id, "session": w.session, "version": w.server_protocol_version, "server_version": w.server_version.as_str()})
}

fn field(key: &HeaderKey, value: &HeaderValue) -> Value {
    json!({"key": key.to_string_value(), "kind": value.kind().as_code(), "bytes": value.as_bytes()})
}

fn options(all: &ResourceOptions, explicit: bool) -> Value {
    all.iter().filter(|(_, o)| o.explicit == explicit).map(|(key, o)| field(key, &o.value)).collect()
}

/// The fields that a list entry and the details of the same resource share, which the SDK gives no common type.
macro_rules! totals {
    ($r:expr, $($more:tt)*) => {
        json!({
            "id": $r.id, "created_at": $r.created_at.as_micros(), "name": $r.name,
            "size": $r.size.as_bytes_u64(), "messages_count": $r.messages_count, $($more)*
        })
    };
}

pub fn stream(s: &Stream) -> Value {
    totals!(s, "topics_count": s.topics_count)
}

pub fn stream_details(s: &StreamDetails) -> Value {
    totals!(s, "topics_count": s.topics_count, "topics": list(&s.topics, topic))
}

pub fn topic(t: &Topic) -> Value {
    totals!(t, "partitions_count": t.partitions_count, "options": options(&t.options, true), "defaulted_options": options(&t.options, false))
}

pub fn topic_details(t: &TopicDetails) -> Value {
    let partitions = list(&t.partitions, |p| {
        json!({
            "id": p.id, "created_at": p.created_at.as_micros(), "segments_count": p.segments_count,
            "current_offset": p.current_offset, "size": p.size.as_bytes_u64(), "messages_count": p.messages_count
        })
    });
    totals!(t, "partitions_count": t.partitions_count, "partitions": partitions,
        "options": options(&t.options, true), "defaulted_options": options(&t.options, false))
}

pub fn headers(m: &IggyMessage) -> Value {
    let headers = m.user_headers_map().expect("the headers are well formed");
    headers.iter().flatten().map(|(key, value)| field(key, value)).collect()
}

pub fn polled(p: &PolledMessages) -> Value {
    let messages = list(&p.messages, |m| {
        json!({
            "id": m.header.id.to_string(), "offset": m.header.offset, "timestamp": m.header.timestamp,
            "origin_timestamp": m.header.origin_timestamp, "headers": headers(m), "text": String::from_utf8_lossy(&m.payload)
        })
    });
    let c = p.context();
    json!({
        "partition_id": p.partition_id, "current_offset": p.current_offset, "messages": messages,
        "incarnation": c.incarnation, "owner_generation": c.owner_generation, "metadata_op": c.metadata_op
    })
}

pub fn sent(r: &SendMessagesResponse) -> Value {
    list(
        &r.confirmations,
        |c| json!({"stream": c.stream_id, "topic": c.topic_id, "partition": c.partition_id, "offset": c.base_offset}),
    )
}

pub fn group(g: &ConsumerGroupDetails) -> Value {
    let members = list(&g.members, |m| json!({"id": m.id, "partitions": m.partitions}));
    json!({"id": g.id, "name": g.name, "partitions_count": g.partitions_count, "members_count": g.members_count, "members": members})
}

pub fn user(u: &UserInfoDetails) -> Value {
    let permissions = u.permissions.as_ref().map(|p| {
        let streams = p.streams.iter().flatten().map(|(id, s)| {
            let topics = s.topics.iter().flatten().map(|(id, t)| with_id(*id, json!(t)));
            let mut grant = with_id(*id, json!(s));
            grant["topics"] = topics.collect();
            grant
        });
        json!({"global": p.global, "streams": streams.collect::<Value>()})
    });
    json!({"id": u.id, "created_at": u.created_at.as_micros(), "status": u.status.as_code(), "name": u.username, "permissions": permissions})
}

fn with_id(id: usize, mut grant: Value) -> Value {
    grant["id"] = id.into();
    grant
}

pub fn transport(name: &str) -> u8 {
    u8::from(name.eq_ignore_ascii_case("tcp"))
}

pub fn stats(s: &Stats) -> Value {
    json!({
        "pid": s.process_id, "run_time": s.run_time.as_micros(), "start_time": s.start_time.as_micros(),
        "messages_size": s.messages_size_bytes.as_bytes_u64(), "streams": s.streams_count, "topics": s.topics_count,
        "partitions": s.partitions_count, "segments": s.segments_count, "messages": s.messages_count, "clients": s.clients_count,
        "groups": s.consumer_groups_count, "hostname": s.hostname, "os": s.os_name, "version": s.iggy_server_version,
        "threads": s.threads_count, "open_files": s.open_files_count, "open_file_limit": s.open_files_limit
    })
}

pub fn cluster(c: &ClusterMetadata) -> Value {
    let nodes = list(
        &c.nodes,
        |n| json!({"replica": n.replica_id, "name": n.name, "host": n.ip, "tcp": n.endpoints.tcp, "role": n.role as u8, "status": n.status as u8}),
    );
    json!({"name": c.name, "nodes": nodes})
}

pub fn option(o: &OptionSpec) -> Value {
    let flags = [o.critical, o.read_only, o.secret, o.resettable, o.updatable]
        .iter()
        .fold(0, |bits, set| bits << 1 | u8::from(*set));
    json!({"key": o.key, "kind": o.kind.as_code(), "flags": flags, "default": o.default_value, "description": o.description})
}
