//! Sending, reading, offsets and groups, with the gateway on the other side.

use crate::means::{self, list};
use crate::proxy::Op::{Read, Write};
use crate::{Check, Outcome};
use bytes::Bytes;
use futures_util::StreamExt;
use iggy::prelude::*;
use iggy_binary_protocol::requests::messages::PollMessagesRequest;
use iggy_binary_protocol::responses::messages::PartitionRouteResponse;
use iggy_binary_protocol::responses::users::LoginRegisterResponse;
use iggy_binary_protocol::{WireConsumer, WireDecode, WireEncode, WireIdentifier, WirePollingStrategy};
use serde_json::{Value::Null, json};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const EVENTS: &str = "/streams/0/topics/events";
const PATIENCE: Duration = Duration::from_secs(10);

fn message(id: u128, text: &'static str, headers: Option<BTreeMap<HeaderKey, HeaderValue>>) -> Outcome<IggyMessage> {
    let mut message = IggyMessage::builder().id(id).payload(Bytes::from(text)).maybe_user_headers(headers).build()?;
    message.header.origin_timestamp = 1_790_000_000_000_000 + u64::try_from(id)?;
    Ok(message)
}

fn typed_headers() -> Outcome<BTreeMap<HeaderKey, HeaderValue>> {
    Ok(BTreeMap::from([
        ("count".parse()?, (-7i32).into()),
        ("ratio".parse()?, 1.5f64.into()),
        ("source".parse()?, "sklep ż".parse()?),
    ]))
}

fn reader() -> Outcome<Consumer> {
    Ok(Consumer::new(Identifier::named("reader")?))
}

impl Check {
    async fn poll(&self, offset: u64, wait: Duration, max_bytes: u32) -> Outcome<PolledMessages> {
        let options =
            PollOptions { count: 10, min_count: 1, max_wait: wait.into(), max_bytes, commit: CommitPolicy::Manual };
        Ok(self
            .sdk
            .poll_messages(&self.stream, &self.topic, 1, &reader()?, &PollingStrategy::offset(offset), options)
            .await?)
    }

    async fn send(&self, messages: &mut [IggyMessage]) -> Outcome<SendMessagesResponse> {
        Ok(self.sdk.send_messages(&self.stream, &self.topic, &Partitioning::partition_id(1), messages).await?)
    }

    pub async fn send_and_poll(&self) -> Outcome {
        let Self { sdk, proxy, gateway, .. } = self;
        let sent = self.send(&mut [message(1, "żółć", Some(typed_headers()?))?, message(2, "two", None)?]).await?;
        let r = PartitionRouteResponse::decode_from(proxy.last(Read(105)).reply_body())?;
        let route = json!({
            "incarnation": r.incarnation, "metadata_op": r.metadata_op, "view": r.view,
            "partitions": r.partitions_count, "primary": r.primary_replica
        });
        proxy.record("get route", Read(105), route);
        proxy.record("send", Write(160), means::sent(&sent));

        let headers = json!({"count": "-7", "ratio": "1.5", "source": "sklep ż"});
        let kinds = json!({"count": "int32", "ratio": "float64"});
        let first = &gateway.get(&format!("{EVENTS}/partitions/1/messages"))?["messages"][0];
        assert_eq!(
            json!([first["id"], first["payload_text"], first["headers"], first["header_kinds"]]),
            json!(["00000000-0000-0000-0000-000000000001", "żółć", headers, kinds])
        );
        let third = json!({
            "id": "00000000-0000-0000-0000-000000000003", "partition_id": 1,
            "payload_text": "three", "headers": headers, "header_kinds": kinds
        });
        gateway.post(&format!("{EVENTS}/messages"), json!({"messages": [third]}))?;
        let polled = self.poll(0, Duration::ZERO, 4096).await?;
        let third = &polled.messages[2];
        assert_eq!((third.header.id, &third.payload[..]), (3, &b"three"[..]));
        assert_eq!(third.user_headers_map()?, Some(typed_headers()?));
        proxy.record("poll without waiting", Read(106), means::polled(&polled));
        let refusal = self
            .poll(0, Duration::ZERO, 344)
            .await
            .expect_err("the first message is larger")
            .downcast::<IggyError>()?;
        proxy.record("poll below the first message's size", Read(106), json!({"refusal": refusal.as_code()}));

        // The client's own polls are all of the blocking kind.
        let plain = PollMessagesRequest {
            consumer: WireConsumer::consumer(WireIdentifier::named("reader")?),
            stream_id: WireIdentifier::named("zamówienia")?,
            topic_id: WireIdentifier::named("events")?,
            partition_id: Some(1),
            strategy: WirePollingStrategy::offset(0),
            count: 10,
            auto_commit: false,
        };
        let polled = PolledMessages::from_bytes(
            sdk.send_binary_request(100, plain.to_bytes()).await?,
            &PollingStrategy::offset(0),
        )?;
        proxy.record("poll", Read(100), means::polled(&polled));
        Ok(())
    }

    pub async fn offsets(&self) -> Outcome {
        let Self { sdk, proxy, stream, topic, .. } = self;
        sdk.store_consumer_offset(&reader()?, stream, topic, Some(1), 1).await?;
        proxy.record("store offset", Write(161), Null);
        assert_eq!(self.gateway.get(&format!("{EVENTS}/consumers/reader/offsets/1"))?["stored_offset"], 1);
        let offset = sdk.get_consumer_offset(&reader()?, stream, topic, Some(1)).await?.ok_or("no offset")?;
        proxy.record("get offset", Read(120), json!(offset));
        sdk.delete_consumer_offset(&reader()?, stream, topic, Some(1)).await?;
        proxy.record("delete offset", Write(162), Null);
        Ok(())
    }

    async fn until(&self, done: impl Fn() -> bool) -> Outcome {
        let watch = async {
            while !done() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        Ok(timeout(PATIENCE, watch).await?)
    }

    pub async fn waiting(&self) -> Outcome {
        let proxy = &self.proxy;
        let parked = || proxy.last(Read(106)).reply.is_empty();
        let late = async {
            self.until(parked).await?;
            self.gateway
                .post(&format!("{EVENTS}/messages"), json!({"messages": [{"partition_id": 1, "payload_text": "late"}]}))
        };
        let (polled, _) = tokio::try_join!(self.poll(3, PATIENCE, 4096), late)?;
        assert_eq!(polled.messages[0].payload, "late");
        proxy.record("blocking poll", Read(106), means::polled(&polled));

        tokio::select! {
            _ = self.poll(4, PATIENCE, 4096) => return Err("a poll at the end did not wait".into()),
            waited = self.until(parked) => waited?,
        }
        self.until(|| !parked()).await?;
        assert_eq!(proxy.last(Read(108)).number(), proxy.last(Read(106)).number());
        proxy.record("cancel poll", Read(108), Null);
        Ok(())
    }

    /// The SDK does what the gateway does: it binds a new connection and repeats the write under its number.
    pub async fn lost_reply(&self) -> Outcome {
        let proxy = &self.proxy;
        proxy.lose_reply_to(Write(160));
        let sent = self.send(&mut [message(5, "once", None)?]).await?;
        let [.., lost, repeat] = &proxy.all(Write(160))[..] else {
            return Err("the send was not repeated".into());
        };
        assert_eq!(lost.request, repeat.request);
        assert_eq!(sent.confirmations[0].base_offset, 4);
        assert_eq!(self.poll(4, Duration::ZERO, 4096).await?.messages.len(), 1);
        let welcome = LoginRegisterResponse::decode_from(proxy.last(Read(15)).reply_body())?;
        proxy.record("bind", Read(15), means::welcome(&welcome));
        Ok(())
    }

    pub async fn keys(&self) -> Outcome {
        let topic = Identifier::named("keys")?;
        for key in (0..40).map(|i| format!("klucz-{}{i}", "ż".repeat(i))) {
            let partitioning = Partitioning::messages_key_str(&key)?;
            let native =
                self.sdk.send_messages(&self.stream, &topic, &partitioning, &mut [message(9, "x", None)?]).await?;
            let http = self
                .gateway
                .post("/streams/0/topics/keys/messages", json!({"messages": [{"key": key, "payload_text": "x"}]}))?;
            assert_eq!(http["results"][0]["partition_id"], native.confirmations[0].partition_id, "{key}");
        }
        Ok(())
    }

    /// Syncs until the only member has every partition: they take up a new owner one by one.
    async fn whole_assignment(&self, group: &Identifier) -> Result<serde_json::Value, IggyError> {
        let Self { sdk, stream, topic, .. } = self;
        let partitions = sdk.get_topic(stream, topic).await?.map_or(0, |found| found.partitions.len());
        loop {
            let assignment = sdk.sync_consumer_group(stream, topic, group).await?;
            if assignment.as_ref().is_some_and(|assigned| assigned.partitions.len() == partitions) {
                return Ok(json!(assignment));
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn groups(&self) -> Outcome {
        let Self { sdk, proxy, stream, topic, .. } = self;
        proxy.record(
            "create group",
            Write(139),
            means::group(&sdk.create_consumer_group(stream, topic, "workers").await?),
        );
        let options = PollOptions {
            count: 10,
            min_count: 1,
            max_wait: PATIENCE.into(),
            max_bytes: 4096,
            commit: CommitPolicy::Manual,
        };
        let mut consumer = sdk.consumer_group("workers", "zamówienia", "events")?.poll_options(options).build();
        consumer.init().await?;
        for text in ["żółć", "two", "three", "late", "once"] {
            let received = timeout(PATIENCE, consumer.next()).await?.ok_or("the consumer ended")??;
            assert_eq!(received.message.payload, text);
            consumer.store_offset(received.message.header.offset, Some(received.partition_id)).await?;
        }
        consumer.shutdown().await?;
        assert!(!proxy.all(Read(109)).is_empty(), "the consumer reads by fetching");

        let workers = format!("{EVENTS}/consumer-groups/workers");
        assert_eq!(self.gateway.get(&format!("{workers}/offsets/1"))?["stored_offset"], 4);
        let group = Identifier::named("workers")?;
        sdk.join_consumer_group(stream, topic, &group).await?;
        proxy.record("join group", Write(148), Null);
        proxy.record("sync group", Read(606), timeout(PATIENCE, self.whole_assignment(&group)).await??);
        sdk.store_consumer_offset(&Consumer::group(group.clone()), stream, topic, Some(1), 3).await?;
        proxy.record("store group offset", Write(161), Null);
        proxy.record(
            "get group",
            Read(600),
            means::group(&sdk.get_consumer_group(stream, topic, &group).await?.ok_or("no group")?),
        );
        let groups = list(&sdk.get_consumer_groups(stream, topic).await?, |g| json!(g));
        proxy.record("get groups", Read(601), groups);
        Ok(())
    }
}
