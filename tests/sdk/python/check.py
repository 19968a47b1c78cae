"""Runs the official Python SDK against a 0.9 server and a gateway in front of it, and records its bytes.

The server must have no stream named orders or zamówienia. On a pre-release, which refuses the SDK's durability
keys and does not deduplicate, the gateway creates the topic and those two checks are left out.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Awaitable
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote

from apache_iggy import (
    Consumer,
    Durability,
    HeaderKey,
    HeaderValue,
    IggyClient,
    Partitioning,
    PollingStrategy,
    ReceiveMessage,
    SendMessage,
)

import means
from proxy import Proxy

STREAM, TOPIC, GROUP = "zamówienia", "events", "workers"
TOPICS = f"/streams/{quote(STREAM)}/topics"
EVENTS = f"{TOPICS}/{TOPIC}"
HEADERS = {
    HeaderKey.String("count"): HeaderValue.Int32(-7),
    HeaderKey.String("ratio"): HeaderValue.Float64(1.5),
    HeaderKey.String("source"): HeaderValue.String("sklep ż"),
}
HTTP_HEADERS = {
    "headers": {"count": "-7", "ratio": "1.5", "source": "sklep ż"},
    "header_kinds": {"count": "int32", "ratio": "float64"},
}


async def refused(call: Awaitable[object], wording: str) -> None:
    """The SDK gives no error's number, only the sentence that it has for that number."""
    try:
        await call
    except RuntimeError as error:
        assert wording in str(error), error
    else:
        raise AssertionError(f"no error that says {wording!r}")


@dataclass
class Check:
    sdk: IggyClient
    proxy: Proxy
    gateway: str
    released: bool

    def http(self, path: str, body: object = None) -> dict[str, Any]:
        connection = HTTPConnection(self.gateway, timeout=30)
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, data, {"Authorization": "Basic aWdneTppZ2d5"})
        reply = connection.getresponse()
        answer: dict[str, Any] = json.load(reply)
        connection.close()
        assert reply.status < 300, answer
        return answer

    async def poll(self, offset: int) -> list[ReceiveMessage]:
        return await self.sdk.poll_messages(
            STREAM,
            TOPIC,
            consumer=Consumer.Single("reader"),
            polling_strategy=PollingStrategy.Offset(offset),
            count=10,
            auto_commit=False,
            partition_id=1,
        )

    async def topology(self) -> None:
        sdk, proxy = self.sdk, self.proxy
        await sdk.create_stream("orders")
        await refused(sdk.create_stream("orders"), "already exists")
        proxy.write("create stream taken", 128, {"refusal": 1012})
        await sdk.update_stream("orders", STREAM)
        proxy.write("rename stream", 129)
        if self.released:
            await sdk.create_topic(STREAM, TOPIC, 2, durability=Durability.PERSISTED)
            created = await sdk.get_topic(STREAM, TOPIC)
            assert created is not None
            proxy.read("get topic", 300, means.topic(created))
            await refused(sdk.create_topic(STREAM, "old", 1, options={"enforce_fsync": "true"}), "option key")
            proxy.write("create topic with a retired key", 132, {"refusal": 4041})
        else:
            self.http(TOPICS, {"name": TOPIC, "partitions_count": 2, "durable": True})
        assert self.http(EVENTS)["durable"] is True
        self.http(TOPICS, {"name": "keys", "partitions_count": 7, "durable": True})
        keys = await sdk.get_topic(STREAM, "keys")
        assert keys is not None
        key, value = ("durability", "persisted") if self.released else ("enforce_fsync", True)
        assert keys.options.to_scalar_dict()[key] == value
        await sdk.create_partitions(STREAM, TOPIC, 4)
        proxy.write("add partitions", 136)
        await sdk.delete_partitions(STREAM, TOPIC, 1)
        proxy.write("drop partitions", 137)

    async def messages(self) -> None:
        sent = await self.sdk.send_messages(
            STREAM, TOPIC, 1, [SendMessage("żółć", HEADERS, 1), SendMessage("two", None, 2)]
        )
        self.proxy.write("send", 160, means.sent(sent))
        first = self.http(f"{EVENTS}/partitions/1/messages")["messages"][0]
        wanted = {"id": "00000000-0000-0000-0000-000000000001", "payload_text": "żółć", **HTTP_HEADERS}
        assert {key: first[key] for key in wanted} == wanted, first
        third = {"id": "3", "partition_id": 1, "payload_text": "three", **HTTP_HEADERS}
        self.http(f"{EVENTS}/messages", {"messages": [third, {"partition_id": 1, "payload_text": "four"}]})
        polled = await self.poll(0)
        assert (polled[2].id(), polled[2].payload(), polled[2].user_headers()) == (3, b"three", HEADERS)
        self.proxy.read("poll", 100, means.polled(polled))

    async def repeat(self) -> None:
        self.proxy.repeated_operation = 160
        sent = await self.sdk.send_messages(STREAM, TOPIC, 1, [SendMessage("once", None, 5)])
        assert sent.confirmations == []
        self.proxy.write("repeated send", 160, means.sent(sent))
        assert [m.payload() for m in await self.poll(4)] == [b"once"]

    async def keys(self) -> None:
        for key in (f"klucz-{'ż' * i}{i}" for i in range(40)):
            native = await self.sdk.send_messages(STREAM, "keys", Partitioning.messages_key(key), [SendMessage("x")])
            http = self.http(f"{TOPICS}/keys/messages", {"messages": [{"key": key, "payload_text": "x"}]})
            assert http["results"][0]["partition_id"] == native.confirmations[0].partition_id, key

    async def groups(self) -> None:
        sdk, proxy = self.sdk, self.proxy
        self.http(f"{EVENTS}/consumer-groups", {"name": GROUP})
        member = await asyncio.create_subprocess_exec(
            sys.executable,
            Path(__file__).with_name("member.py"),
            proxy.server,
            STREAM,
            TOPIC,
            GROUP,
            "2",
            stdout=asyncio.subprocess.PIPE,
        )
        lines = (await member.communicate())[0].decode().splitlines()
        assert member.returncode == 0
        assert lines == [f"1 {m.offset()} {m.payload().decode()}" for m in await self.poll(0)], lines
        assert self.http(f"{EVENTS}/consumer-groups/{GROUP}/offsets/1")["stored_offset"] == len(lines) - 1
        assert self.http(f"{EVENTS}/consumer-groups/{GROUP}")["members_count"] == 0

        consumer = await sdk.consumer_group(GROUP, STREAM, TOPIC)
        proxy.write("join group", 148)
        group = await sdk.get_consumer_group(STREAM, TOPIC, GROUP)
        assert group is not None
        proxy.read("get group", 600, means.group(group))
        await consumer.store_offset(3, 1)
        proxy.write("store group offset", 161)
        await sdk.leave_consumer_group(STREAM, TOPIC, GROUP)
        proxy.write("leave group", 149)
        if self.released:
            await refused(consumer.delete_offset(1), "not own")
            proxy.write("delete offset not owned", 162, {"refusal": 5009})
        await sdk.delete_consumer_group(STREAM, TOPIC, GROUP)
        proxy.write("delete group", 140)
        if self.released:
            await refused(consumer.delete_offset(1), "Consumer group with name")
            proxy.write("delete offset of no group", 162, {"refusal": 5003})

    async def removal(self) -> None:
        await self.sdk.purge_topic(STREAM, TOPIC)
        self.proxy.write("purge topic", 135)
        await self.sdk.delete_topic(STREAM, TOPIC)
        self.proxy.write("delete topic", 134)
        await self.sdk.delete_stream(STREAM)
        self.proxy.write("delete stream", 130)
        await self.sdk.logout_user()
        self.proxy.write("logout", 3)


async def main(server: str, gateway: str, recording: Path) -> None:
    proxy = Proxy(server)
    sdk = IggyClient(await proxy.start())
    await sdk.connect()
    await sdk.login_user("iggy", "iggy")
    proxy.write("login", 1)
    check = Check(sdk, proxy, gateway, any(o.key == "durability" for o in await sdk.describe_options("topic")))
    await check.topology()
    await check.messages()
    if check.released:
        await check.repeat()
    await check.keys()
    await check.groups()
    await check.removal()
    recording.write_text("".join(proxy.lines), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server")
    parser.add_argument("gateway")
    parser.add_argument("recording", type=Path)
    asyncio.run(main(**vars(parser.parse_args())))
