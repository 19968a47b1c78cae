"""Consumes as a native member of a group for a while, then leaves it.

Prints `partition offset payload` for each message before committing it. Logs in as iggy with password iggy.
"""

import argparse
import asyncio
import sys
from datetime import timedelta

from apache_iggy import AutoCommit, IggyClient, PollingStrategy, ReceiveMessage


async def consume(server: str, stream: str, topic: str, group: str, seconds: float) -> None:
    client = IggyClient(server)
    await client.connect()
    await client.login_user("iggy", "iggy")
    consumer = await client.consumer_group(
        group,
        stream,
        topic,
        polling_strategy=PollingStrategy.Next(),
        batch_length=10,
        auto_commit=AutoCommit.Disabled(),
        create_consumer_group_if_not_exists=False,
        poll_interval=timedelta(milliseconds=10),
        # Without it the SDK hides a message that it has seen, even if the commit was refused.
        allow_replay=True,
    )

    async def handle(message: ReceiveMessage) -> None:
        print(message.partition_id(), message.offset(), message.payload().decode(errors="replace"), flush=True)
        try:
            await consumer.store_offset(message.offset(), message.partition_id())
        except RuntimeError as error:  # a rebalance can take the partition away; its new owner gets the message
            print(f"not committed: {error}", file=sys.stderr)

    over = asyncio.Event()
    asyncio.get_running_loop().call_later(seconds, over.set)
    await consumer.consume_messages(handle, over)
    await client.leave_consumer_group(stream, topic, group)
    await client.logout_user()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("server", "stream", "topic", "group"):
        parser.add_argument(name)
    parser.add_argument("seconds", type=float)
    asyncio.run(consume(**vars(parser.parse_args())))
