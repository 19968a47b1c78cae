// Follows a topic, and picks up at its cursor after a pause or an outage.

import { Problem } from "./api.js";
import { alertBox, button, card, h, note, say } from "./dom.js";
import { readEvents } from "./events.js";
import { time } from "./format.js";
import { messageList, mostRows } from "./messages.js";

const historyPerPartition = 20;
const retryMillis = 1000;
const mostGaps = 3;

/**
 * @param {import("./api.js").Client} client
 * @param {AbortSignal} pageSignal
 * @param {string} topicPath
 */
export function tailCard(client, pageSignal, topicPath) {
  const list = messageList();
  const status = h("span", { role: "status", class: "state" });
  const alert = alertBox();
  const gaps = h("div", { role: "log", class: "gaps" });
  const toggle = button("Pause", () => (running ? stop("Paused") : start()));
  /** @type {AbortController | null} */
  let running = null;
  let cursor = "";

  /** @param {string} state */
  function show(state) {
    say(status, state);
    status.dataset.state = state;
  }

  /** @param {{partition_id: number, reason: string}} gap */
  function showGap({ partition_id, reason }) {
    gaps.prepend(h("p", {}, `${time(new Date())} Gap in partition ${partition_id} (${reason}): messages may have gone before they were read.`));
    gaps.children[mostGaps]?.remove();
  }

  /** Reads one connection to its end. @param {AbortSignal} signal */
  async function read(signal) {
    const from = cursor ? `cursor=${cursor}` : `last=${historyPerPartition}`;
    // As text, a JSON payload is shown as stored: JSON.parse would round its big numbers.
    const response = await client.open(`${topicPath}/events?format=text&${from}`, { signal });
    for await (const { event, id, data } of readEvents(response)) {
      if (signal.aborted) return;
      const value = JSON.parse(data);
      if (event === "end") throw new Problem(value);
      cursor = id ?? cursor;
      if (event === undefined) list.add(value);
      if (event === "gap") showGap(value);
      show("Live");
      say(alert, "");
    }
  }

  /** @param {AbortSignal} signal */
  async function follow(signal) {
    while (!signal.aborted) {
      const failure = await read(signal).catch((/** @type {unknown} */ error) => error);
      if (signal.aborted) return;
      say(alert, failure instanceof Problem ? failure.message : "The connection to the gateway was lost.");
      if (failure instanceof Problem && !failure.passing) return stop("Stopped");
      show("Reconnecting");
      await new Promise((resolve) => setTimeout(resolve, retryMillis));
    }
  }

  function start() {
    running = new AbortController();
    toggle.textContent = "Pause";
    show("Connecting");
    void follow(AbortSignal.any([pageSignal, running.signal]));
  }

  /** @param {string} state */
  function stop(state) {
    running?.abort();
    running = null;
    toggle.textContent = "Resume";
    show(state);
  }

  const clear = button("Clear", () => {
    list.clear();
    gaps.replaceChildren();
  });
  start();
  return card("Live tail", [status, toggle, clear], alert, gaps, list.element,
    note(`Shows up to ${mostRows} messages, newest first. Reading here moves no consumer's offset.`));
}
