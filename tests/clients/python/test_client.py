import json

import pytest
from iggy_gateway import (
    AckRequest,
    ApiClient,
    ApiException,
    CreateConsumerGroupRequest,
    CreateQueueRequest,
    CreateTopicRequest,
    GroupsApi,
    Message,
    MessagesApi,
    NewMessage,
    Problem,
    QueueAckRequest,
    QueueReceiveRequest,
    QueueRejectRequest,
    QueuesApi,
    ReceiveRequest,
    SendRequest,
    TopicsApi,
)

MESSAGES = [
    NewMessage(payload_json={"order_id": 2**63 + 1, "tags": ["a", None], "note": None}),
    NewMessage(payload_json=[1, "two", {"three": 3.5}]),
    NewMessage(payload_json=0),
    NewMessage(payload_json=False),
    NewMessage(payload_json="a string"),
    NewMessage(payload_text="héllo ✓", headers={"source": "web"}),
    NewMessage(payload_base64="AP/+"),
]


def content(message: Message | NewMessage) -> str:
    """As JSON, because Python holds 0 equal to False."""
    payloads = [message.payload_json, message.payload_text, message.payload_base64]
    return json.dumps([*payloads, message.headers or {}])


@pytest.fixture
def ids(client: ApiClient, stream: str) -> list[str]:
    """Sends MESSAGES to a new topic, orders."""
    TopicsApi(client).create_topic(stream, CreateTopicRequest(name="orders"))
    sent = MessagesApi(client).send_messages(stream, "orders", SendRequest(messages=MESSAGES))
    return [result.id for result in sent.results]


def test_every_payload_form_is_read_back_equal(client: ApiClient, stream: str, ids: list[str]) -> None:
    read = MessagesApi(client).read_topic(stream, "orders", format="json")
    assert [content(m) for m in read.messages] == [content(m) for m in MESSAGES]
    assert [(m.offset, m.id) for m in read.messages] == list(enumerate(ids))
    assert read.caught_up


def test_files_travel_as_bytes(client: ApiClient, stream: str) -> None:
    TopicsApi(client).create_topic(stream, CreateTopicRequest(name="files"))
    messages = MessagesApi(client)
    messages.send_raw_message(stream, "files", b"\x00\xff\xfe")
    assert messages.upload_lines(stream, "files", b"one\ntwo\n").count == 2
    lines = messages.export_lines(stream, "files", format="base64").splitlines()
    assert [json.loads(line)["payload_base64"] for line in lines] == ["AP/+", "b25l", "dHdv"]


def test_a_group_is_worked_through(client: ApiClient, stream: str, ids: list[str]) -> None:
    groups, at = GroupsApi(client), (stream, "orders", "billing")
    groups.create_consumer_group(stream, "orders", CreateConsumerGroupRequest(name="billing"))
    assert [(o.stored_offset, o.lag) for o in groups.list_group_offsets(*at)] == [(None, len(ids))]

    delivery = groups.receive_messages(*at, ReceiveRequest(wait="20s"))
    assert [m.id for m in delivery.messages] == ids
    assert delivery.receipt
    acked = groups.ack_messages(*at, AckRequest(receipt=delivery.receipt))
    assert (acked.stored_offset, acked.lag) == (len(ids) - 1, 0)
    assert groups.receive_messages(*at).reason == "caught_up"


def test_a_queue_is_worked_through(client: ApiClient, stream: str, ids: list[str]) -> None:
    queues, at = QueuesApi(client), (stream, "orders", "billing")
    queues.create_queue(stream, "orders", CreateQueueRequest(name="billing"))
    delivery = queues.receive_from_queue(*at, QueueReceiveRequest(count=100))
    assert [(m.id, m.attempt) for m in delivery.messages] == [(each, 1) for each in ids]
    first, *others = [m.receipt for m in delivery.messages]
    assert queues.ack_in_queue(*at, QueueAckRequest(receipts=others)).count == len(others)

    with pytest.raises(ApiException) as raised:
        queues.reject_in_queue(*at, QueueRejectRequest(receipts=[others[0], first]))
    problem = raised.value.data
    assert isinstance(problem, Problem)
    assert [result.status for result in problem.results or []] == ["lease_lost", "ok"]
    status = queues.get_queue(*at)
    assert (status.backlog, status.dead, status.oldest_timestamp) == (0, 1, None)
    assert queues.redrive_queue(*at).count == 1


def test_a_failure_is_a_problem(client: ApiClient, stream: str) -> None:
    with pytest.raises(ApiException) as raised:
        TopicsApi(client).get_topic(stream, "missing")
    problem = raised.value.data
    assert isinstance(problem, Problem)
    assert (raised.value.status, problem.status, problem.code) == (404, 404, "topic_not_found")
