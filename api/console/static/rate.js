// A topic's message rate, worked out from how its offsets move between refreshes.

import { lineChart } from "./charts.js";
import { card, h, note, update } from "./dom.js";
import { number } from "./format.js";
import { refreshMillis } from "./refresh.js";

const spanMillis = 60_000;

/**
 * Offsets keep rising when retention shrinks the count. Offset 0 is both "empty" and "one message".
 * @param {import("./api.js").Partition} partition
 */
const written = ({ current_offset, messages_count }) => (current_offset > 0 ? current_offset + 1 : messages_count);

export function rateCard() {
  const current = h("span", { class: "figure" }, "Measuring…");
  const body = h("div");
  /** @type {{at: number, value: number}[]} */
  let points = [];
  /** @type {{at: number, total: number} | undefined} */
  let last;

  function draw() {
    const peak = `Peak ${number(Math.max(0, ...points.map((point) => point.value)))}/s in the last minute`;
    update(body, lineChart(points, spanMillis, peak), note(peak));
  }

  /** @param {import("./api.js").Partition[]} partitions */
  function sample(partitions) {
    const at = performance.now();
    const total = partitions.reduce((sum, partition) => sum + written(partition), 0);
    if (last) {
      // The extra refresh after a send comes so soon that it would read as a spike.
      if (at - last.at < refreshMillis / 2) return;
      const value = Math.max(0, total - last.total) * 1000 / (at - last.at);
      points = [...points.filter((point) => at - point.at <= spanMillis), { at, value }];
      current.textContent = `${number(value)}/s`;
      draw();
    }
    last = { at, total };
  }

  /** Withdraws the figure while the topic cannot be read. */
  function interrupt() {
    current.textContent = "Unknown";
  }

  draw();
  return { element: card("Message rate", [current], body), sample, interrupt };
}
