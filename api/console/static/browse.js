// The list of streams, and a stream's list of topics.

import { streamPath } from "./api.js";
import { alertBox, button, h, heading, note, table, update } from "./dom.js";
import { bytes, number } from "./format.js";
import { field, input, openDialog } from "./forms.js";
import { keepFresh } from "./refresh.js";
import { go, linkTo } from "./route.js";

/** @typedef {import("./api.js").Client} Client */

/**
 * @param {AbortSignal} signal
 * @param {Node[]} top the heading and buttons
 * @param {() => Promise<Element>} load
 */
function listPage(signal, top, load) {
  const alert = alertBox();
  const list = h("div", { class: "card list" });
  keepFresh(signal, alert, async () => update(list, await load()));
  return h("div", {}, h("div", { class: "bar" }, ...top), alert, list);
}

/** Users can have rights to a topic without the right to list it. @param {string} inStream */
function openByName(inStream) {
  const stream = input({ required: true, value: inStream });
  const topic = input();
  openDialog("Open by name", [field("Stream", stream), field("Topic", topic, "Leave it empty to open the stream.")], "Open",
    () => go(...[stream.value, topic.value].filter(Boolean)));
}

/** @param {Client} client */
function newStream(client) {
  const name = input({ required: true });
  openDialog("New stream", [field("Name", name)], "Create", async () => {
    go((await client.post("/streams", { name: name.value })).name);
  });
}

/**
 * @param {Client} client
 * @param {string} stream
 */
function newTopic(client, stream) {
  const name = input({ required: true });
  const partitions = input({ required: true, type: "number", min: 1, max: 1000, value: 1 });
  const expiry = input({ placeholder: "never" });
  const durable = input({ type: "checkbox" });
  const fields = [
    field("Name", name),
    field("Partitions", partitions),
    field("Message expiry", expiry, "Such as 12h or 7d."),
    field("Durable", durable, "Sends are on disk before they are answered. Needs Iggy 0.9 or later."),
  ];
  openDialog("New topic", fields, "Create", async () => {
    const topic = await client.post(`${streamPath(stream)}/topics`, {
      name: name.value,
      partitions_count: partitions.valueAsNumber,
      message_expiry: expiry.value.trim() || null,
      durable: durable.checked || null,
    });
    go(stream, topic.name);
  });
}

/**
 * @param {Client} client
 * @param {AbortSignal} signal
 */
export function streamsPage(client, signal) {
  const create = button("New stream", () => newStream(client), { class: "primary" });
  return listPage(signal, [heading("Streams"), button("Open by name", () => openByName("")), create], async () => {
    /** @type {import("./api.js").Stream[]} */
    const streams = await client.get("/streams");
    if (streams.length === 0) return note("No streams yet. A stream holds topics: create one to begin.");
    return table(["Stream", "Topics", "Messages", "Size"], streams.map((s) =>
      [h("a", { href: linkTo(s.name) }, s.name), number(s.topics_count), number(s.messages_count), bytes(s.size_bytes)]));
  });
}

/**
 * @param {Client} client
 * @param {AbortSignal} signal
 * @param {string} stream
 */
export function topicsPage(client, signal, stream) {
  const create = button("New topic", () => newTopic(client, stream), { class: "primary" });
  return listPage(signal, [heading(stream), button("Open by name", () => openByName(stream)), create], async () => {
    /** @type {import("./api.js").Topic[]} */
    const topics = await client.get(`${streamPath(stream)}/topics`);
    if (topics.length === 0) return note("No topics yet. Create one to send and read messages.");
    return table(["Topic", "Partitions", "Messages", "Size"], topics.map((t) =>
      [h("a", { href: linkTo(stream, t.name) }, t.name), number(t.partitions_count), number(t.messages_count), bytes(t.size_bytes)]));
  });
}
