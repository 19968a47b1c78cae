// A topic's page.

import { topicPath } from "./api.js";
import { barChart } from "./charts.js";
import { alertBox, card, h, heading, say, update } from "./dom.js";
import { bytes, counted, number } from "./format.js";
import { groupsCard } from "./groups.js";
import { rateCard } from "./rate.js";
import { keepFresh } from "./refresh.js";
import { sendCard } from "./send.js";
import { tailCard } from "./tail.js";

/** @param {import("./api.js").Topic} topic */
const summaryOf = (topic) => [
  counted(topic.messages_count, "message"),
  bytes(topic.size_bytes),
  counted(topic.partitions_count, "partition"),
  topic.message_expiry === "never" ? "no expiry" : `expires after ${topic.message_expiry}`,
  ...(topic.durable ? ["durable"] : []),
].join(" · ");

/**
 * Each card loads by itself, since a user may have the rights for only some of them.
 * @param {import("./api.js").Client} client
 * @param {AbortSignal} signal
 * @param {string} stream
 * @param {string} name
 */
export function topicPage(client, signal, stream, name) {
  const path = topicPath(stream, name);
  const summary = h("span", { class: "note" });
  const alert = alertBox();
  const sizes = h("div");
  const rate = rateCard();
  const groups = groupsCard(client, signal, path);
  const charts = [rate.element, card("Partition sizes", [], sizes)];
  for (const chart of charts) chart.hidden = true;

  const refresh = keepFresh(signal, alert, async () => {
    /** @type {import("./api.js").TopicDetails} */
    const topic = await client.get(path).catch((error) => {
      rate.interrupt();
      throw error;
    });
    say(summary, summaryOf(topic));
    rate.sample(topic.partitions);
    update(sizes, barChart(topic.partitions.map((p) =>
      ({ label: `Partition ${p.id}`, value: p.size_bytes, text: `${bytes(p.size_bytes)} · ${number(p.messages_count)} msg` }))));
    for (const chart of charts) chart.hidden = false;
  });
  const send = sendCard(client, path, () => {
    refresh();
    groups.refresh();
  });

  return h("div", {},
    h("div", { class: "bar" }, heading(name), summary),
    alert,
    h("div", { class: "columns" }, h("div", {}, tailCard(client, signal, path), send), h("div", {}, ...charts, groups.element)));
}
