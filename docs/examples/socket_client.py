"""Sends lines in order, or works a queue, over a WebSocket. It is to be copied.

pip install websockets
export TOKEN=...
python3 socket_client.py send ws://127.0.0.1:8080/streams/shop/socket orders <lines.txt
python3 socket_client.py work ws://127.0.0.1:8080/streams/shop/topics/orders/queues/billing/socket
"""

import json
import os
import queue
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import count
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
        self.closer = ExitStack()

    def ask(self, frames: Sequence[Mapping[str, object]]) -> list[Result]:
        """Returns each frame's result. After a failure it connects again, and repeats those without one."""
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
            if "result" in answer:  # and not an event of a topic that the socket follows
                results[answer["ref"]] = answer["result"]

    def open(self) -> ClientConnection:
        try:
            headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
            opening = connect(self.url, additional_headers=headers, max_size=None, max_queue=IN_FLIGHT + 1)
            return self.closer.enter_context(opening)
        except InvalidStatus as refusal:
            give_up_or_retry(refusal.response.status_code, refusal.response.body.decode(errors="replace"))

    def close(self) -> None:
        self.closer.close()
        self.socket = None


def batches_of_input() -> Iterator[list[str]]:
    """Yields the lines that have arrived since the last batch, so that no line waits for a later one."""
    arrived: queue.Queue[bytes] = queue.Queue(IN_FLIGHT)

    def read_input() -> None:
        with open(sys.stdin.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                arrived.put(line)
        arrived.put(b"")  # the end

    threading.Thread(target=read_input, daemon=True).start()
    while True:
        batch = [arrived.get()]
        while len(batch) < IN_FLIGHT and not arrived.empty():
            batch.append(arrived.get())
        yield [line.decode("utf-8-sig").rstrip("\r\n") for line in batch if line.strip()]
        if batch[-1] == b"":
            return


def send(gateway: Gateway, topic: str) -> None:
    run, numbers = uuid.uuid4().hex, count()

    def frame_of(line: str) -> Mapping[str, object]:
        # The idempotency key makes a repeat harmless. The message's key keeps one partition on every socket.
        message = {"key": run, "payload_text": line}
        return {"send": {"topic": topic, "idempotency_key": f"{run}-{next(numbers)}", "messages": [message]}}

    for lines in batches_of_input():
        gateway.ask([frame_of(line) for line in lines])


def work(gateway: Gateway) -> None:
    done: list[str] = []
    while True:
        receive = {"count": 10, "wait": WAIT_SECONDS, "format": "text", "ack": done}
        [delivery] = gateway.ask([{"receive": receive}])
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
