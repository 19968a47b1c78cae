// What the signed-in user may do. Iggy decides; this only keeps the console from offering what it would refuse.

import { nameIn } from "./route.js";

/** @typedef {import("./shapes.js").Permissions} Permissions */

const createTopic = ["manage_streams", "manage_stream", "manage_topics"];
const manageTopic = [...createTopic, "manage_topic"];
const listTopics = [...createTopic, "read_streams", "read_stream", "read_topics"];
const readTopic = [...listTopics, "manage_topic", "read_topic"];

/** Each action, with the rights of which any allows it, whether global, on a stream or on a topic. */
const allowedBy = {
  manageStream: ["manage_streams", "manage_stream"],
  listStreams: ["manage_streams", "read_streams"],
  createTopic, manageTopic, listTopics, readTopic,
  send: [...manageTopic, "send_messages"],
  poll: [...readTopic, "poll_messages"],
  manageUsers: ["manage_users"],
  readUsers: ["manage_users", "read_users"],
  readServer: ["manage_servers", "read_servers"],
};

/**
 * A grant whose name the user may not read could be the one that a name means.
 * @param {string} part of a path
 * @param {{id?: number, name?: string, gone?: boolean}} grant
 */
function mayMean(part, { id, name, gone }) {
  const wanted = nameIn(part);
  return wanted === undefined ? Number(part) === id : !gone && (name ?? wanted) === wanted;
}

/**
 * @param {Permissions} permissions
 * @param {keyof typeof allowedBy} action
 * @param {string} [stream] a segment
 * @param {string} [topic] a segment
 */
export function allows(permissions, action, stream, topic) {
  const onStream = permissions.streams.filter((g) => stream && mayMean(stream, { id: g.stream_id, name: g.stream, gone: g.gone }));
  const onTopic = onStream.flatMap((g) => g.topics).filter((g) => topic && mayMean(topic, { id: g.topic_id, name: g.topic, gone: g.gone }));
  return [permissions.global, ...onStream, ...onTopic].some((grant) => allowedBy[action].some((right) => grant[right] === true));
}

/** @param {Permissions} permissions */
const withoutNames = (permissions) => JSON.stringify(permissions, (key, value) => (["stream", "topic", "gone"].includes(key) ? undefined : value));

/** @param {Permissions} permissions */
const namesIn = (permissions) => permissions.streams.flatMap((g) => [g.stream, ...g.topics.map(({ topic }) => topic)]).filter((name) => name !== undefined);

/**
 * Tells whether a page that was drawn for some permissions may offer the wrong things under others. A name that
 * vanishes is no such change, as the page says for itself that its stream or topic is gone.
 * @param {Permissions} before
 * @param {Permissions} now
 */
export function differ(before, now) {
  const known = new Set(namesIn(before));
  return withoutNames(before) !== withoutNames(now) || namesIn(now).some((name) => !known.has(name));
}
