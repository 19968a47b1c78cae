"""Sends lines in order, or works a queue, over a WebSocket. It is to be copied, and needs: pip install websockets

export TOKEN=...
python3 socket_client.py send ws://127.0.0.1:8080/streams/shop/socket orders <lines.txt
python3 socket_client.py work ws://127.0.0.1:8080/streams/shop/topics/orders/queues/billing/socket
"""

import json
import os
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import NoReturn, NotRequired, TypedDict

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

IN_FLIGHT = 256
WAIT_SECONDS = 20


class Message(TypedDict):
    receipt: str
    payload_text: NotRequired[str]


class Result(TypedDict):
    messages: NotRequired[list[Message]]


class TryAgainError(Exception):
    pass


def give_up_or_retry(status: int, detail: str) -> NoReturn:
    if status in (408, 429) or status >= 502:
        raise TryAgainError(detail)
    sys.exit(f"refused with {status}: {detail}")


class Gateway:
    def __init__(self, url: str) -> None:
        self.url = url
        self.socket: ClientConnection | None = None

    def ask(self, frames: Sequence[Mapping[str, object]]) -> list[Result]:
        """Returns the result of each frame. After a failure it connects again, and repeats those that have none."""
        results: dict[int, Result] = {}
        while len(results) < len(frames):
            try:
                self.try_once(frames, results)
            except (OSError, WebSocketException, TryAgainError) as error:
                print(f"connecting again: {error}", file=sys.stderr)
                self.close()
                time.sleep(0.2)
        return [results[ref] for ref in range(len(frames))]

    def try_once(self, frames: Sequence[Mapping[str, object]], results: dict[int, Result]) -> None:
        socket = self.socket = self.socket or self.open()
        for ref, frame in enumerate(frames):
            if ref not in results:
                socket.send(json.dumps({"ref": ref, **frame}))
        while len(results) < len(frames):
            answer = json.loads(socket.recv(timeout=WAIT_SECONDS + 15))
            problem = answer["data"] if answer.get("event") == "end" else answer.get("problem")
            if problem:
                give_up_or_retry(problem["status"], problem["detail"])
            results[answer["ref"]] = answer["result"]

    def open(self) -> ClientConnection:
        try:
            headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
            return connect(self.url, additional_headers=headers, max_size=None, max_queue=IN_FLIGHT + 1)
        except InvalidStatus as refusal:
            give_up_or_retry(refusal.response.status_code, refusal.response.body.decode(errors="replace"))

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket = None


def send(gateway: Gateway, topic: str) -> None:
    run = uuid.uuid4().hex
    lines = enumerate(line.rstrip("\r\n") for line in sys.stdin if line.strip())
    while batch := list(islice(lines, IN_FLIGHT)):
        # The idempotency key makes a repeat harmless. The message's key keeps one partition on every socket.
        sends = [
            {"topic": topic, "idempotency_key": f"{run}-{number}", "messages": [{"key": run, "payload_text": line}]}
            for number, line in batch
        ]
        gateway.ask([{"send": value} for value in sends])


def work(gateway: Gateway) -> None:
    done: list[str] = []
    while True:
        [delivery] = gateway.ask([{"receive": {"count": 10, "wait": WAIT_SECONDS, "format": "text", "ack": done}}])
        for message in delivery["messages"]:
            print(message.get("payload_text"), flush=True)  # your work goes here
        done = [message["receipt"] for message in delivery["messages"]]


match sys.argv[1:]:
    case ["send", url, topic]:
        with closing(Gateway(url)) as sender:
            send(sender, topic)
    case ["work", url]:
        with closing(Gateway(url)) as worker:
            work(worker)
    case _:
        sys.exit(__doc__)
