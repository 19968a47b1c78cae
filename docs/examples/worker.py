"""Work through a consumer group, and move messages that keep failing to a dead-letter topic.

GATEWAY_URL=http://127.0.0.1:8080 IGGY_TOKEN=<a personal access token> python3 worker.py \
    /streams/shop/topics/orders/consumer-groups/billing /streams/shop/topics/dead-orders
"""

import json
import os
import sys
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MAX_ATTEMPTS = 3


def handle(message: dict[str, Any]) -> None:
    """Your work goes here. It may get a message twice, so make it safe to repeat."""
    print("billed order", json.loads(message["payload_text"])["order"], flush=True)


def post(path: str, **body: object) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['IGGY_TOKEN']}"}
    request = Request(os.environ["GATEWAY_URL"] + path, json.dumps(body).encode(), headers)
    with urlopen(request, timeout=30) as reply:
        return json.load(reply)


def work_one_batch(group: str, dead_letters: str) -> None:
    # As text, a payload reaches the dead-letter topic byte for byte.
    batch = post(f"{group}/receive", wait="20s", lease="30s", format="text")
    done = None
    for message in batch["messages"]:
        try:
            handle(message)
        except Exception as error:
            print(f"offset {message['offset']} failed: {error!r}", file=sys.stderr)
            # attempt counts the deliveries of the batch's first message only.
            if done is not None or batch["attempt"] < MAX_ATTEMPTS:
                post(f"{group}/release", receipt=batch["receipt"], through_offset=done, delay="1s")
                return
            post(f"{dead_letters}/messages", messages=[message | {"partition_id": None}])
        done = message["offset"]
    if done is not None:
        post(f"{group}/ack", receipt=batch["receipt"])


def main(group: str, dead_letters: str) -> None:
    while True:
        try:
            work_one_batch(group, dead_letters)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code < 500 and error.code != 429:
                problem = json.load(error)
                if problem["code"] != "lease_lost":
                    sys.exit(f"{problem['code']}: {problem['detail']}")
            # Whatever was not acked is delivered again.
            print(f"carrying on after: {error}", file=sys.stderr)
            time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
