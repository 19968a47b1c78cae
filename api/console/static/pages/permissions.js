// A user's rights, as a list to read and as a form.

import { button, h } from "../lib/dom.js";
import { checkbox, field, input, row } from "../lib/forms.js";
import { badge, empty, note, table } from "../lib/layout.js";
import { labelOf } from "../lib/names.js";
import { segmentOf } from "./own.js";

/** @typedef {import("../lib/shapes.js").Permissions} Permissions */
/** @typedef {import("../lib/shapes.js").StreamGrant} StreamGrant */
/** @typedef {import("../lib/shapes.js").TopicGrant} TopicGrant */
/** @typedef {{stream: StreamGrant, topic?: TopicGrant}} Target A whole stream, or one of its topics. */

const onMessages = ["poll_messages", "send_messages"];
const onTopic = ["read_topic", "manage_topic", ...onMessages];
const onStream = ["read_stream", "manage_stream", "read_topics", "manage_topics", ...onMessages];
const everywhere = ["read_streams", "manage_streams", "read_topics", "manage_topics", ...onMessages, "read_users", "manage_users", "read_servers", "manage_servers"];

/** @param {string} right */
const wordsFor = (right) => right.charAt(0).toUpperCase() + right.slice(1).replace("_", " ");

/** @param {Target} target */
const rightsAt = ({ topic }) => (topic ? onTopic : onStream);

/** @param {Target} target */
const grantAt = ({ stream, topic }) => topic ?? stream;

/**
 * Leaves out a stream's grant that only holds those of its topics.
 * @param {Permissions} permissions
 * @returns {Target[]}
 */
const targetsOf = ({ streams }) => streams.flatMap((stream) => [
  ...(onStream.some((right) => stream[right]) ? [{ stream }] : []), ...stream.topics.map((topic) => ({ stream, topic })),
]);

/** @param {Target} target */
const describe = ({ stream, topic }) => h("span", {},
  labelOf(segmentOf(stream.stream, stream.stream_id), "Stream"), " / ", topic ? labelOf(segmentOf(topic.topic, topic.topic_id), "Topic") : h("i", {}, "all topics"), " ",
  (stream.gone || topic?.gone) && badge("deleted: the next with its id gets these rights", "warn"));

/** @param {Permissions} permissions */
export function rightsTable(permissions) {
  /**
   * @param {Record<string, unknown>} grant
   * @param {string[]} rights
   */
  const granted = (grant, rights) => h("span", { class: "tools" }, ...rights.filter((right) => grant[right]).map((right) => badge(wordsFor(right))));
  const rows = targetsOf(permissions).map((target) => [describe(target), granted(grantAt(target), rightsAt(target))]);
  if (everywhere.some((right) => permissions.global[right])) rows.unshift([h("span", {}, "Everywhere"), granted(permissions.global, everywhere)]);
  return rows.length === 0 ? empty("No rights.") : table("Rights", ["Where", "What"], rows);
}

/**
 * Boxes that write straight into a grant.
 * @param {Node | string} legend
 * @param {Record<string, unknown>} grant
 * @param {string[]} rights
 */
function boxes(legend, grant, rights) {
  return h("fieldset", {}, h("legend", {}, legend), ...rights.map((right) => {
    const { box, element } = checkbox(wordsFor(right), grant[right] === true);
    box.addEventListener("change", () => (grant[right] = box.checked));
    return element;
  }));
}

/** @param {Permissions} present */
export function rightsEditor(present = { global: {}, streams: [] }) {
  const draft = structuredClone(present);
  const list = h("div", {}, boxes("Everywhere", draft.global, everywhere));
  /** @type {Set<object>} */
  const listed = new Set();

  /** @param {Target} target */
  function show(target) {
    if (!listed.has(grantAt(target))) list.append(boxes(describe(target), grantAt(target), rightsAt(target)));
    listed.add(grantAt(target));
  }
  targetsOf(draft).forEach(show);

  const streamName = input();
  const topicName = input({ placeholder: "all topics" });
  function add() {
    if (!streamName.value) return streamName.focus();
    const stream = findOrAdd(draft.streams, ({ stream: name }) => name === streamName.value, { stream: streamName.value, topics: [] });
    const topic = topicName.value ? findOrAdd(stream.topics, ({ topic: name }) => name === topicName.value, { topic: topicName.value }) : undefined;
    show({ stream, topic });
    [streamName.value, topicName.value] = ["", ""];
  }

  return {
    element: h("div", {}, list, h("div", { class: "toolbar" }, row(field("Stream", streamName), field("Topic", topicName)), button("Add", add)), note("A place with no box ticked is removed.")),
    /** @returns {Permissions} */
    read() {
      if (streamName.value) throw new Error("Press Add for the stream that you have typed, or clear it.");
      const streams = draft.streams.map((stream) => ({ ...stream, topics: stream.topics.filter((topic) => onTopic.some((right) => topic[right])) }));
      return { global: draft.global, streams: streams.filter((stream) => stream.topics.length > 0 || onStream.some((right) => /** @type {StreamGrant} */ (stream)[right])) };
    },
  };
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} matches
 * @param {T} fresh
 */
function findOrAdd(items, matches, fresh) {
  if (!items.some(matches)) items.push(fresh);
  return items.find(matches) ?? fresh;
}
