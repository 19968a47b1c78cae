// Follows a topic, and picks up at its cursor after a pause or an outage.

import { alertBox, button, card, h, note, say } from "./dom.js";
import { time } from "./format.js";
import { messageList, mostRows } from "./messages.js";

const historyPerPartition = 20;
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
  const toggle = button("Pause", () => (feed ? stop("Paused") : start()));
  /** @type {ReturnType<typeof client.follow> | null} */
  let feed = null;
  /** @type {string | undefined} */
  let cursor;

  /** @param {string} state */
  function show(state) {
    say(status, state);
    status.dataset.state = state;
  }

  /** @param {import("./client.js").Gap} gap */
  function showGap({ partition_id, reason }) {
    gaps.prepend(h("p", {}, `${time(new Date())} Gap in partition ${partition_id} (${reason}): messages may have gone before they were read.`));
    gaps.children[mostGaps]?.remove();
  }

  /** @param {import("./api.js").Problem | null} problem */
  function showStatus(problem) {
    say(alert, problem?.message ?? "");
    if (!problem) show("Live");
    else if (problem.passing) show("Reconnecting");
    else stop("Stopped");
  }

  function start() {
    toggle.textContent = "Pause";
    show("Connecting");
    // As text, a JSON payload is shown as stored: JSON.parse would round its big numbers.
    feed = client.follow(`${topicPath}/events?format=text&last=${historyPerPartition}`, { cursor, onMessage: list.add, onGap: showGap }, showStatus);
  }

  /** @param {string} state */
  function stop(state) {
    feed?.close();
    cursor = feed?.cursor;
    feed = null;
    toggle.textContent = "Resume";
    show(state);
  }

  pageSignal.addEventListener("abort", () => feed?.close());
  const clear = button("Clear", () => {
    list.clear();
    gaps.replaceChildren();
  });
  start();
  return card("Live tail", [status, toggle, clear], alert, gaps, list.element,
    note(`Shows up to ${mostRows} messages, newest first. Reading here moves no consumer's offset.`));
}
