//! Sessions, resources and users.

use crate::means::{self, list};
use crate::proxy::Op::{Read, Write};
use crate::{Check, Outcome, connect};
use iggy::prelude::*;
use iggy_binary_protocol::WireDecode;
use iggy_binary_protocol::responses::users::LoginRegisterResponse;
use serde_json::{Value::Null, json};
use std::collections::BTreeMap;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

impl Check {
    fn record_login(&self, step: &str) -> Outcome {
        const RESULT_SECTION: usize = 4;
        let welcome = LoginRegisterResponse::decode_from(&self.proxy.last(Write(1)).reply_body()[RESULT_SECTION..])?;
        self.proxy.record(step, Write(1), means::welcome(&welcome));
        Ok(())
    }

    pub async fn login(&self) -> Outcome {
        self.sdk.login_user("iggy", "iggy").await?;
        self.record_login("login")?;
        self.sdk.ping().await?;
        self.proxy.record("ping", Read(1), Null);
        Ok(())
    }

    pub async fn topology(&self) -> Outcome {
        let Self { sdk, proxy, stream, topic, .. } = self;
        let created = sdk.create_stream("orders", &StreamCreateOptions::default()).await?;
        proxy.record("create stream", Write(128), means::stream_details(&created));
        let taken = sdk.create_stream("orders", &StreamCreateOptions::default()).await.expect_err("the name is taken");
        proxy.record("create stream taken", Write(128), json!({"refusal": taken.as_code()}));
        let rename = StreamUpdateOptions { name: Some("zamówienia".into()), ..Default::default() };
        sdk.update_stream(&Identifier::numeric(0)?, &rename).await?;
        proxy.record("update stream", Write(150), Null);

        let options = TopicCreateOptions {
            partitions_count: Some(2),
            durability: Durability::Persisted,
            message_expiry: Some(IggyExpiry::ExpireDuration(HOUR.into())),
            ..Default::default()
        };
        let created = sdk.create_topic(stream, "draft", &options).await?;
        proxy.record("create topic", Write(132), means::topic_details(&created));
        let update = TopicUpdateOptions {
            name: Some("events".into()),
            message_expiry: Some(IggyExpiry::ExpireDuration((2 * HOUR).into())),
            max_topic_size: Some(MaxTopicSize::Custom((1u64 << 31).into())),
            ..Default::default()
        };
        sdk.update_topic(stream, &Identifier::named("draft")?, &update).await?;
        proxy.record("update topic", Write(150), Null);
        sdk.create_partitions(stream, topic, 4).await?;
        proxy.record("add partitions", Write(136), Null);
        sdk.delete_partitions(stream, topic, 1).await?;
        proxy.record("drop partitions", Write(137), Null);

        let seen = self.gateway.get("/streams/0/topics/events")?;
        let settings =
            json!([seen["durable"], seen["message_expiry"], seen["max_size_bytes"], seen["partitions_count"]]);
        assert_eq!(settings, json!([true, "2h", 1u64 << 31, 5]));
        self.gateway.post("/streams/0/topics", json!({"name": "keys", "partitions_count": 7, "durable": true}))?;
        let keys = sdk.get_topic(stream, &Identifier::named("keys")?).await?.ok_or("no topic")?;
        assert_eq!(keys.options[&"durability".parse::<HeaderKey>()?].value.as_str()?, "persisted");
        Ok(())
    }

    pub async fn listings(&self) -> Outcome {
        let Self { sdk, proxy, stream, topic, .. } = self;
        proxy.record("get streams", Read(201), list(&sdk.get_streams().await?, means::stream));
        proxy.record(
            "get stream",
            Read(200),
            means::stream_details(&sdk.get_stream(stream).await?.ok_or("no stream")?),
        );
        proxy.record("get topics", Read(301), list(&sdk.get_topics(stream).await?, means::topic));
        proxy.record(
            "get topic",
            Read(300),
            means::topic_details(&sdk.get_topic(stream, topic).await?.ok_or("no topic")?),
        );
        proxy.record("get stats", Read(10), means::stats(&sdk.get_stats().await?));
        proxy.record("get cluster", Read(12), means::cluster(&sdk.get_cluster_metadata().await?));
        proxy.record(
            "describe options",
            Read(13),
            list(&sdk.describe_options(OptionsScope::Topic).await?, means::option),
        );
        let clients = list(&sdk.get_clients().await?, |c| {
            json!({
                "id": c.client_id, "user_id": c.user_id.unwrap_or(u32::MAX), "address": c.address,
                "transport": means::transport(&c.transport), "groups_count": c.consumer_groups_count
            })
        });
        let member = clients.as_array().into_iter().flatten().find(|c| c["groups_count"] == 1).ok_or("no member")?;
        let c = sdk.get_client(serde_json::from_value(member["id"].clone())?).await?.ok_or("no client")?;
        proxy.record("get clients", Read(22), clients);
        let groups =
            list(&c.consumer_groups, |g| json!({"stream": g.stream_id, "topic": g.topic_id, "group": g.group_id}));
        let client = json!({
            "id": c.client_id, "user_id": c.user_id, "address": c.address,
            "transport": means::transport(&c.transport), "groups_count": c.consumer_groups_count, "groups": groups
        });
        proxy.record("get client", Read(21), client);
        Ok(())
    }

    pub async fn users(&self) -> Outcome {
        let Self { sdk, proxy, .. } = self;
        let topic = TopicPermissions { read_topic: true, send_messages: true, ..Default::default() };
        let stream = StreamPermissions {
            read_stream: true,
            poll_messages: true,
            topics: Some(BTreeMap::from([(3, topic)])),
            ..Default::default()
        };
        let permissions = Permissions {
            global: GlobalPermissions { read_servers: true, manage_topics: true, ..Default::default() },
            streams: Some(BTreeMap::from([(2, stream)])),
        };
        let created = sdk
            .create_user(
                "zoe",
                "secret-1",
                UserStatus::Active,
                Some(permissions.clone()),
                &UserCreateOptions::default(),
            )
            .await?;
        proxy.record("create user", Write(141), means::user(&created));
        let zoe = Identifier::named("zoe")?;
        sdk.update_permissions(&zoe, Some(permissions)).await?;
        proxy.record("set permissions", Write(145), Null);
        sdk.update_permissions(&zoe, None).await?;
        proxy.record("clear permissions", Write(145), Null);
        sdk.change_password(&zoe, "secret-1", "secret-2").await?;
        proxy.record("change password", Write(144), Null);
        let update = UserUpdateOptions {
            username: Some("joe".into()),
            status: Some(UserStatus::Inactive),
            ..Default::default()
        };
        sdk.update_user(&zoe, &update).await?;
        proxy.record("update user", Write(150), Null);
        assert_eq!(self.gateway.get("/users/joe")?["status"], "inactive");
        let joe = Identifier::numeric(1)?;
        proxy.record("get user", Read(31), means::user(&sdk.get_user(&joe).await?.ok_or("no user")?));
        let users = list(
            &sdk.get_users().await?,
            |u| json!({"id": u.id, "created_at": u.created_at.as_micros(), "status": u.status.as_code(), "name": u.username}),
        );
        proxy.record("get users", Read(32), users);
        sdk.delete_user(&joe).await?;
        proxy.record("delete user", Write(143), Null);
        Ok(())
    }

    pub async fn tokens(&self) -> Outcome {
        let Self { sdk, proxy, .. } = self;
        let token = sdk.create_personal_access_token("robot", IggyExpiry::ExpireDuration(HOUR.into())).await?.token;
        proxy.record("create token", Write(146), json!({"token": token}));
        let tokens = sdk.get_personal_access_tokens().await?;
        proxy.record(
            "get tokens",
            Read(41),
            list(&tokens, |t| json!({"name": t.name, "expires_at": t.expiry_at.map(|at| at.as_micros())})),
        );
        let robot = connect(proxy).await?;
        robot.login_with_personal_access_token(&token).await?;
        self.record_login("login with token")?;
        robot.logout_user().await?;
        sdk.delete_personal_access_token("robot").await?;
        proxy.record("delete token", Write(147), Null);
        Ok(())
    }

    pub async fn removal(&self) -> Outcome {
        let Self { sdk, proxy, stream, topic, .. } = self;
        let group = Identifier::named("workers")?;
        sdk.leave_consumer_group(stream, topic, &group).await?;
        proxy.record("leave group", Write(149), Null);
        sdk.delete_consumer_group(stream, topic, &group).await?;
        proxy.record("delete group", Write(140), Null);
        sdk.delete_segments(stream, topic, 1, 3).await?;
        proxy.record("drop segments", Write(138), Null);
        sdk.delete_topic(stream, topic).await?;
        proxy.record("delete topic", Write(134), Null);
        sdk.delete_stream(stream).await?;
        proxy.record("delete stream", Write(130), Null);
        sdk.logout_user().await?;
        proxy.record("logout", Write(3), Null);
        Ok(())
    }
}
