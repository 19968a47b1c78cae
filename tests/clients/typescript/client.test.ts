import assert from "node:assert/strict";
import { before, test } from "node:test";

import {
  Configuration,
  GroupsApi,
  MessagesApi,
  type NewMessage,
  ProblemFromJSON,
  QueuesApi,
  ResponseError,
  StreamsApi,
  TopicsApi,
} from "./generated";

const configuration = new Configuration({ basePath: process.env.GATEWAY_URL, username: "iggy", password: "iggy" });
const topics = new TopicsApi(configuration);
const messages = new MessagesApi(configuration);
const groups = new GroupsApi(configuration);
const queues = new QueuesApi(configuration);

// The name needs escaping in a path.
const stream = "typescript shop/é";
const payloads: NewMessage[] = [
  { payloadJson: { order_id: 1, tags: ["a", null], price: 2.5 } },
  { payloadJson: [1, "two", { three: 3 }] },
  { payloadJson: 0 },
  { payloadJson: false },
  { payloadJson: "a string" },
  { payloadText: "héllo ✓" },
  { payloadBase64: "AP/+" },
];

function payloadOf(message: NewMessage): unknown[] {
  return [message.payloadJson, message.payloadText, message.payloadBase64];
}

async function fill(topic: string): Promise<string[]> {
  await topics.createTopic({ stream, createTopicRequest: { name: topic } });
  const sendRequest = { messages: payloads.map((payload) => ({ ...payload, headers: { source_app: "web" } })) };
  const sent = await messages.sendMessages({ stream, topic, sendRequest });
  return sent.results.map((result) => result.id);
}

before(async () => {
  const created = await new StreamsApi(configuration).createStream({ createStreamRequest: { name: stream } });
  assert.equal(created.name, stream);
});

void test("every payload form is read back equal", async () => {
  const ids = await fill("forms");
  const read = await messages.readTopic({ stream, topic: "forms", format: "json" });
  assert.deepEqual(read.messages.map(payloadOf), payloads.map(payloadOf));
  assert.deepEqual(
    read.messages.map((message) => [message.id, message.offset, message.headers]),
    ids.map((id, offset) => [id, offset, { source_app: "web" }]),
  );
  assert.equal(read.caughtUp, true);
});

void test("files travel as bytes", async () => {
  const at = { stream, topic: "files" };
  await topics.createTopic({ stream, createTopicRequest: { name: at.topic } });
  await messages.sendRawMessage({ ...at, body: new Blob([Uint8Array.of(0, 255, 254)]) });
  assert.equal((await messages.uploadLines({ ...at, body: new Blob(["one\ntwo\n"]) })).count, 2);
  const exported = await messages.exportLines({ ...at, format: "base64" });
  const lines = (await exported.text()).trimEnd().split("\n");
  assert.deepEqual(
    lines.map((line) => (JSON.parse(line) as { payload_base64: string }).payload_base64),
    ["AP/+", btoa("one"), btoa("two")],
  );
});

void test("a group is worked through", async () => {
  const ids = await fill("work");
  const at = { stream, topic: "work", group: "billing" };
  await groups.createConsumerGroup({ ...at, createConsumerGroupRequest: { name: at.group } });
  const [untouched] = await groups.listGroupOffsets(at);
  assert.deepEqual([untouched.storedOffset, untouched.lag], [null, ids.length]);

  const delivery = await groups.receiveMessages({ ...at, receiveRequest: { wait: "20s" } });
  assert.deepEqual(
    delivery.messages.map((message) => message.id),
    ids,
  );
  assert.ok(delivery.receipt);
  const acked = await groups.ackMessages({ ...at, ackRequest: { receipt: delivery.receipt } });
  assert.deepEqual([acked.storedOffset, acked.lag], [ids.length - 1, 0]);
  assert.equal((await groups.receiveMessages(at)).reason, "caught_up");
});

void test("a queue is worked through", async () => {
  const ids = await fill("jobs");
  const at = { stream, topic: "jobs", queue: "billing" };
  await queues.createQueue({ ...at, createQueueRequest: { name: at.queue, maxAttempts: 1 } });
  const delivery = await queues.receiveFromQueue({ ...at, queueReceiveRequest: { count: 100 } });
  assert.deepEqual(
    delivery.messages.map((message) => message.id),
    ids,
  );
  const [first, ...others] = delivery.messages.map((message) => message.receipt);
  await queues.releaseInQueue({ ...at, queueReleaseRequest: { receipts: [first], error: "failed" } });
  assert.equal((await queues.receiveFromQueue({ ...at, queueReceiveRequest: { ack: others } })).reason, "caught_up");
  const status = await queues.getQueue(at);
  assert.deepEqual([status.backlog, status.dead, status.oldestTimestamp], [0, 1, null]);
});

void test("a failure is a Problem", async () => {
  const error = await topics.getTopic({ stream, topic: "missing" }).catch((thrown: unknown) => thrown);
  assert.ok(error instanceof ResponseError);
  const problem = ProblemFromJSON(await error.response.json());
  assert.deepEqual([error.response.status, problem.status, problem.code], [404, 404, "topic_not_found"]);
});
