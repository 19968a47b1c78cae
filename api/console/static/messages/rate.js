// A topic's message rate, worked out from how its offsets move between refreshes.

import { Series } from "../lib/charts.js";
import { h, say, update } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card } from "../lib/layout.js";
import { refreshMillis } from "../lib/refresh.js";

/**
 * Offsets keep rising when retention shrinks the count. Offset 0 is both "empty" and "one message".
 * @param {import("../lib/shapes.js").Partition} partition
 */
const written = ({ current_offset, messages_count }) => (current_offset > 0 ? current_offset + 1 : messages_count);

/** @param {AbortSignal} signal */
export function rateCard(signal) {
  const current = h("span", { class: "rate" }, "Measuring…");
  const history = new Series();
  const chart = h("div", { class: "live" }, history.draw("/s"));
  /** @type {{at: number, total: number} | undefined} */
  let last;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let expiry;
  signal.addEventListener("abort", () => clearTimeout(expiry));

  /** @param {import("../lib/shapes.js").Partition[]} partitions */
  function sample(partitions) {
    const at = performance.now();
    const total = partitions.reduce((sum, partition) => sum + written(partition), 0);
    if (last && at - last.at < refreshMillis / 2) return; // an extra refresh would read as a spike
    if (last) {
      const value = Math.max(0, total - last.total) * 1000 / (at - last.at);
      history.add(value);
      say(current, `${number(value)}/s`);
      update(chart, history.draw("/s"));
    }
    last = { at, total };
    clearTimeout(expiry);
    expiry = setTimeout(() => say(current, "Unknown"), 3 * refreshMillis);
  }

  return { element: card("Message rate", [current], chart), sample };
}
