"""Runs the manual's queue worker as it is written, but for its times and its job."""

import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

from iggy_gateway import (
    ApiClient,
    CreateQueueRequest,
    CreateScopedTokenRequest,
    CreateTopicRequest,
    MessagesApi,
    NewMessage,
    QueuesApi,
    SendRequest,
    TokensApi,
    TopicsApi,
)

WORKER = Path(__file__).parents[3] / "docs/examples/queue_worker.py"


def test_slow_jobs_run_once_each_and_a_failing_one_is_dead_lettered(
    client: ApiClient, stream: str, tmp_path: Path
) -> None:
    text = WORKER.read_text()
    for original, changed in {
        'lease="30s"': 'lease="2s"',
        "timeout=10)": "timeout=0.2)",
        'print("billed"': 'assert order != [0], "no such order"; time.sleep(3); print("billed"',
    }.items():
        assert original in text
        text = text.replace(original, changed)
    script = tmp_path / "slow_worker.py"
    script.write_text(text)

    queues, messages = QueuesApi(client), MessagesApi(client)
    TopicsApi(client).create_topic(stream, CreateTopicRequest(name="orders"))
    queue = queues.create_queue(stream, "orders", CreateQueueRequest(name="billing", retry_delay="10ms"))
    messages.send_messages(
        stream, "orders", SendRequest(messages=[NewMessage(payload_json=[n]) for n in range(3)])
    )
    scope = CreateScopedTokenRequest(stream=stream, topic="orders", queue="billing", actions=["consume"])
    env = {
        "QUEUE": f"{os.environ['GATEWAY_URL']}/streams/{quote(stream, safe='')}/topics/orders/queues/billing",
        "TOKEN": TokensApi(client).create_scoped_token(scope).token,
    }

    # The third worker would get any job whose lease ran out.
    command = [sys.executable, str(script)]
    workers = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    try:
        give_up = time.monotonic() + 120
        while queues.get_queue(stream, "orders", "billing").backlog and time.monotonic() < give_up:
            time.sleep(0.1)
    finally:
        for worker in workers:
            worker.kill()
    output = sorted(line for worker in workers for line in worker.communicate()[0].splitlines())
    assert output == ["billed [1]", "billed [2]"]
    [letter] = messages.read_topic(stream, queue.dead_letter_topic).messages
    assert (letter.payload_json, letter.headers["dead-letter-attempts"]) == ([0], "5")
    assert "no such order" in letter.headers["dead-letter-error"]
