// A message as a row of a list.

import { h } from "../lib/dom.js";
import { number, time } from "../lib/format.js";
import { badge, link } from "../lib/layout.js";
import { bytesOf, hexOf, textOf } from "./payload.js";

/** @typedef {import("../lib/shapes.js").Message} Message */

const mostCharacters = 400;
const mostBytes = 48;
const mostHeaders = 6;

/**
 * @param {string} text
 * @param {number} most
 */
const cut = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** The beginning of a payload, which says if there is more. @param {Message} message */
export function previewOf(message) {
  const text = textOf(message);
  if (text === undefined) {
    const bytes = bytesOf(message, mostBytes + 1);
    return h("div", { class: "payload" }, badge("bytes"), h("pre", {}, hexOf(bytes.subarray(0, mostBytes)), bytes.length > mostBytes && " …"));
  }
  return h("div", { class: "payload" }, h("pre", {}, cut(text, mostCharacters)), text.length > mostCharacters && h("small", {}, `${number(text.length)} characters in all`));
}

/**
 * @param {import("../pages/place.js").Place} place
 * @param {Message} message
 */
export function messageRow(place, message) {
  const headers = Object.entries(message.headers);
  return h("li", { "data-timestamp": message.timestamp },
    h("div", { class: "meta" },
      link(place.messagePath(message), `partition ${message.partition_id} · offset ${message.offset}`),
      h("time", { datetime: new Date(message.timestamp / 1000).toISOString() }, time(message.timestamp)),
      ...headers.slice(0, mostHeaders).map(([name, value]) => h("bdi", { class: "tag" }, cut(`${name}: ${value}`, 80))),
      headers.length > mostHeaders && h("span", {}, `and ${headers.length - mostHeaders} more`),
      message.raw_headers && badge("raw headers")),
    previewOf(message));
}
