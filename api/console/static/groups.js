// A topic's consumer groups and their lag.

import { Problem, segment } from "./api.js";
import { barChart } from "./charts.js";
import { alertBox, button, card, h, note, update } from "./dom.js";
import { counted, number } from "./format.js";
import { field, input, openDialog } from "./forms.js";
import { keepFresh } from "./refresh.js";

/** @typedef {{group: import("./api.js").Group, offsets: import("./api.js").Offset[], failure?: string}} Progress */

/**
 * @param {Progress} progress
 * @param {number} worst the largest lag of any group, so that all share one scale
 */
function groupView({ group, offsets, failure }, worst) {
  const lag = offsets.reduce((sum, offset) => sum + offset.lag, 0);
  const partial = offsets.length < group.partitions_count;
  const summary = offsets.length === 0 ? "lag unknown" : `lag ${partial ? "at least " : ""}${number(lag)}`;
  return h("div", { class: "group", role: "group", "aria-label": group.name },
    h("div", { class: "bar" }, h("h3", {}, group.name), h("span", { class: "note" }, `${counted(group.members_count, "member")} · ${summary}`)),
    barChart(offsets.map((o) => ({ label: `Partition ${o.partition_id}`, value: o.lag, text: number(o.lag) })), worst),
    partial ? note(failure ?? "This server shows lag only for partitions that are being consumed through the gateway.") : "");
}

/**
 * @param {import("./api.js").Client} client
 * @param {AbortSignal} signal
 * @param {string} topicPath
 */
export function groupsCard(client, signal, topicPath) {
  const path = `${topicPath}/consumer-groups`;
  const alert = alertBox();
  const list = h("div");

  /**
   * @param {import("./api.js").Group} group
   * @returns {Promise<Progress>}
   */
  async function progressOf(group) {
    try {
      return { group, offsets: await client.get(`${path}/${segment(group.name)}/offsets`) };
    } catch (error) {
      if (error instanceof Problem) return { group, offsets: [], failure: error.message };
      throw error;
    }
  }

  const refresh = keepFresh(signal, alert, async () => {
    /** @type {import("./api.js").Group[]} */
    const groups = await client.get(path);
    const all = await Promise.all(groups.map(progressOf));
    const worst = all.flatMap(({ offsets }) => offsets).reduce((most, { lag }) => Math.max(most, lag), 0);
    update(list, ...(all.length > 0 ? all.map((progress) => groupView(progress, worst)) : [note("No consumer groups yet.")]));
  });

  function newGroup() {
    const name = input({ required: true });
    openDialog("New group", [field("Name", name)], "Create", async () => {
      await client.post(path, { name: name.value });
      refresh();
    });
  }

  return { element: card("Consumer groups", [button("New group", newGroup)], alert, list), refresh };
}
