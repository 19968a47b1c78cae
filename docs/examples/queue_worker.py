"""QUEUE=http://127.0.0.1:8080/streams/shop/topics/orders/queues/billing TOKEN=... python3 queue_worker.py"""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait

import requests


def handle(order: object) -> None:  # Your work. It may come twice, so make it safe to repeat.
    print("billed", order, flush=True)


def post(verb: str, **body: str | list[str]) -> requests.Response:
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    return requests.post(f"{os.environ['QUEUE']}/{verb}", json=body, headers=headers, timeout=60)


with ThreadPoolExecutor(1) as pool:
    while True:
        try:
            reply = post("receive", wait="20s", lease="30s")
            reply.raise_for_status()
            for message in reply.json()["messages"]:
                job, receipts = pool.submit(handle, message.get("payload_json")), [message["receipt"]]
                while wait([job], timeout=10).not_done:  # keep the lease for as long as the job takes
                    post("extend", receipts=receipts, lease="30s")
                if job.exception():
                    post("release", receipts=receipts, error=repr(job.exception()))
                else:
                    post("ack", receipts=receipts)
        except requests.RequestException as error:  # whatever was not acked comes again
            print("carrying on after:", error, flush=True)
            time.sleep(1)
