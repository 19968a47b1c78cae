"""Runs the manual's worker as it is written."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest
import urllib3
from iggy_gateway import (
    ApiClient,
    CreateConsumerGroupRequest,
    CreatePersonalAccessTokenRequest,
    CreateTopicRequest,
    GroupsApi,
    MessagesApi,
    NewMessage,
    ReleaseRequest,
    SendRequest,
    TokensApi,
    TopicsApi,
)

WORKER = Path(__file__).parents[3] / "docs/examples/worker.py"
GATEWAY = os.environ["GATEWAY_URL"]


class Shop:
    """A topic with a group, and a dead-letter topic."""

    def __init__(self, client: ApiClient, stream: str, token: str) -> None:
        self.stream, self.token = stream, token
        self.groups, self.messages = GroupsApi(client), MessagesApi(client)
        self.group = (stream, "orders", "billing")
        TopicsApi(client).create_topic(stream, CreateTopicRequest(name="orders", partitions_count=2))
        TopicsApi(client).create_topic(stream, CreateTopicRequest(name="dead"))
        self.groups.create_consumer_group(stream, "orders", CreateConsumerGroupRequest(name="billing"))

    def send(self, *texts: str) -> list[str]:
        """Sends to a partition that the dead-letter topic lacks."""
        batch = [NewMessage(payload_text=t, partition_id=1, headers={"source": "web"}) for t in texts]
        sent = self.messages.send_messages(self.stream, "orders", SendRequest(messages=batch))
        return [result.id for result in sent.results]

    def work(self, url: str = GATEWAY, script: Path = WORKER) -> tuple[list[str], str]:
        """Runs the worker until it exits or the group has no lag. Returns its output's lines and its log."""
        topics = f"/streams/{quote(self.stream, safe='')}/topics"
        with subprocess.Popen(
            [
                sys.executable,
                "-I",
                "-S",
                script,
                f"{topics}/orders/consumer-groups/billing",
                f"{topics}/dead",
            ],
            env={"GATEWAY_URL": url, "IGGY_TOKEN": self.token},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as worker:
            try:
                give_up = time.monotonic() + 120
                while worker.poll() is None and self.lag() and time.monotonic() < give_up:
                    time.sleep(0.1)
            finally:
                worker.kill()
            output, log = worker.communicate()
        return output.splitlines(), log

    def lag(self) -> int:
        return sum(offset.lag for offset in self.groups.list_group_offsets(*self.group))


@pytest.fixture
def shop(client: ApiClient, stream: str) -> Iterator[Shop]:
    tokens = TokensApi(client)
    created = tokens.create_personal_access_token(CreatePersonalAccessTokenRequest(name="worker"))
    yield Shop(client, stream, created.token)
    tokens.delete_personal_access_token("worker")


def test_a_poison_message_goes_to_the_dead_letter_topic(shop: Shop) -> None:
    poison = '{"price":  1.10}'
    ids = shop.send('{"order": 1}', poison, '{"order": 2}')
    output, log = shop.work()

    assert shop.lag() == 0, log
    assert output == ["billed order 1", "billed order 2"]
    assert log.count("offset 1 failed") == 3
    dead = shop.messages.read_topic(shop.stream, "dead", format="text").messages
    assert [(m.id, m.payload_text, m.headers) for m in dead] == [(ids[1], poison, {"source": "web"})]


def test_jobs_that_outlast_their_lease_run_once_each(shop: Shop, tmp_path: Path) -> None:
    text = WORKER.read_text()
    for original, slow in {
        "LEASE_SECONDS = 30.0": "LEASE_SECONDS = 1.5",
        '    print("billed order"': '    time.sleep(2)\n    print("billed order"',
    }.items():
        assert original in text
        text = text.replace(original, slow)
    script = tmp_path / "worker.py"
    script.write_text(text)
    shop.send(*(json.dumps({"order": n}) for n in range(3)))

    # A second worker would get any job whose lease ran out.
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: shop.work(script=script), range(2)))
    assert sorted(line for output, _ in runs for line in output) == [f"billed order {n}" for n in range(3)]
    assert [log for _, log in runs] == ["", ""]


def test_passing_failures_are_survived(shop: Shop) -> None:
    faults = ["hang up", "bad gateway", None, "lose the lease"]

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            match faults.pop(0) if faults else None:
                case "hang up":
                    return
                case "bad gateway":
                    self.send_error(502)
                    return
                case "lose the lease":
                    shop.groups.release_messages(*shop.group, ReleaseRequest(**json.loads(body)))
                    rival = shop.groups.receive_messages(*shop.group)
                    assert rival.receipt
                    shop.groups.release_messages(*shop.group, ReleaseRequest(receipt=rival.receipt))
            headers = {"Authorization": self.headers["Authorization"]}
            reply = urllib3.request("POST", GATEWAY + self.path, body=body, headers=headers, timeout=60)
            self.send_response(reply.status)
            self.end_headers()
            self.wfile.write(reply.data)

    shop.send('{"order": 1}')
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        output, log = shop.work(f"http://127.0.0.1:{proxy.server_port}")
        proxy.shutdown()

    assert shop.lag() == 0, log
    assert output == ["billed order 1"] * 2
    assert log.count("carrying on") == 3
    assert "Error 409" in log


def test_a_lasting_failure_ends_the_worker(shop: Shop) -> None:
    shop.send('{"order": 1}')
    shop.token = "not-a-token"
    output, log = shop.work()
    assert output == []
    assert log.startswith("invalid_")
