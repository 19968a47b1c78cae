"""Work through a consumer group, and move messages that keep failing to a dead-letter topic.

GATEWAY_URL=http://127.0.0.1:8080 IGGY_TOKEN=<a personal access token> python3 worker.py \
    /streams/shop/topics/orders/consumer-groups/billing /streams/shop/topics/dead-orders
"""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MAX_ATTEMPTS = 3
LEASE_SECONDS = 30.0


def handle(message: dict[str, Any]) -> None:
    """Your work goes here. It may get a message twice, so make it safe to repeat."""
    print("billed order", json.loads(message["payload_text"])["order"], flush=True)


def post(path: str, **body: object) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['IGGY_TOKEN']}"}
    data = json.dumps(body, ensure_ascii=False).encode()
    with urlopen(Request(os.environ["GATEWAY_URL"] + path, data, headers), timeout=30) as reply:
        return json.load(reply)


@contextmanager
def lease_kept(group: str, receipt: str) -> Iterator[None]:
    """Extends the lease for as long as the job takes. If the worker dies, the lease runs out."""
    finished = threading.Event()

    def extend() -> None:
        while not finished.wait(LEASE_SECONDS / 3):
            with suppress(OSError, HTTPException):  # if the lease is lost, the ack says so
                post(f"{group}/extend", receipt=receipt, lease=LEASE_SECONDS)

    threading.Thread(target=extend, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def work_one_message(group: str, dead_letters: str) -> None:
    # One at a time, so that a failure repeats no other job.
    # As text, a payload reaches the dead-letter topic byte for byte.
    batch = post(f"{group}/receive", count=1, wait="20s", lease=LEASE_SECONDS, format="text")
    for message in batch["messages"]:
        try:
            with lease_kept(group, batch["receipt"]):
                handle(message)
        except Exception as error:
            print(f"offset {message['offset']} failed: {error!r}", file=sys.stderr)
            if batch["attempt"] < MAX_ATTEMPTS:
                post(f"{group}/release", receipt=batch["receipt"], delay="1s")
                return
            post(f"{dead_letters}/messages", messages=[message | {"partition_id": None}])
        post(f"{group}/ack", receipt=batch["receipt"])


def main(group: str, dead_letters: str) -> None:
    while True:
        try:
            work_one_message(group, dead_letters)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code < 500 and error.code != 429:
                problem = json.load(error)
                if problem["code"] not in ("lease_lost", "foreign_receipt"):
                    sys.exit(f"{problem['code']}: {problem['detail']}")
            # Whatever was not acked is delivered again.
            print(f"carrying on after: {error}", file=sys.stderr)
            time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
