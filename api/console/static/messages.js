// The bounded list of messages in the live tail, newest first.

import { h } from "./dom.js";
import { counted, time } from "./format.js";

/** @typedef {import("./client.js").Message} Message */

export const mostRows = 200;
const mostCharacters = 4000;
const drawMillis = 100;

/** @param {Message} message */
function row(message) {
  const payload = message.payload_text ?? message.payload_base64 ?? "";
  const date = new Date(message.timestamp / 1000);
  const tags = Object.entries(message.headers).map(([name, value]) => `${name}: ${value}`);
  if (message.raw_headers) tags.push(`raw headers: ${message.raw_headers.slice(0, mostCharacters)}`);
  const hidden = payload.length - mostCharacters;
  return h("li", { "data-timestamp": message.timestamp },
    h("div", { class: "meta" },
      h("time", { datetime: date.toISOString() }, time(date)),
      h("span", { title: `Message ${message.id}` }, `partition ${message.partition_id} · offset ${message.offset}`),
      message.payload_base64 === undefined ? "" : h("b", {}, "base64"),
      ...tags.map((tag) => h("span", { class: "tag" }, tag))),
    h("pre", {}, payload.slice(0, mostCharacters)),
    hidden > 0 ? h("small", {}, `and ${counted(hidden, "more character")}`) : "");
}

export function messageList() {
  const element = h("ol", { class: "messages", tabindex: 0, "aria-label": "Messages, newest first" });
  /** @type {Message[]} */
  let waiting = [];

  function trimWaiting() {
    waiting = waiting.sort((a, b) => a.timestamp - b.timestamp).slice(-mostRows);
  }

  function draw() {
    trimWaiting();
    // Partitions arrive in batches of their own, so a message can be older than rows already shown.
    let below = element.firstElementChild;
    for (const message of waiting.splice(0).reverse()) {
      while (below && Number(below.getAttribute("data-timestamp")) > message.timestamp) below = below.nextElementSibling;
      element.insertBefore(row(message), below);
    }
    while (element.childElementCount > mostRows) element.lastElementChild?.remove();
  }

  return {
    element,
    /** A busy topic is drawn a few times a second, not once a message. @param {Message} message */
    add(message) {
      if (waiting.push(message) === 1) setTimeout(draw, drawMillis);
      if (waiting.length > 2 * mostRows) trimWaiting();
    },
    clear() {
      waiting = [];
      element.replaceChildren();
    },
  };
}
