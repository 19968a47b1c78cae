// Small charts. Each gives its numbers as text too.

import { h, svg } from "./dom.js";
import { clockTime, number } from "./format.js";
import { note } from "./layout.js";

/**
 * @param {number} value
 * @param {number} full the value that fills it
 */
export const bar = (value, full) => h("meter", { value, max: Math.max(full, 1), "aria-hidden": "true" });

/** @typedef {{at: number, value: number}} Point */

const [width, height, margin] = [600, 90, 3];
const shortestSpanMillis = 20_000;
const longestSpanMillis = 15 * 60_000;
/** The line is broken where nothing was measured for so long. */
const breakMillis = 15_000;

/** A figure over the time for which its page has been open. */
export class Series {
  /** @type {Point[]} */
  #points = [];

  /** @param {number} value */
  add(value) {
    const at = Date.now();
    this.#points = [...this.#points.filter((point) => at - point.at <= longestSpanMillis), { at, value }];
  }

  /** @param {string} unit follows each number */
  draw(unit) {
    const points = this.#points;
    const peak = Math.max(0, ...points.map((point) => point.value));
    const caption = points.length === 0 ? "Nothing is measured yet" : `Peak ${number(peak)}${unit} since ${clockTime(new Date(points[0].at))}`;
    const chart = svg("svg", { class: "line", viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": caption });
    for (const run of this.#unbrokenRuns()) {
      const line = run.map((point) => `${this.#x(point)},${height - (height - margin) * point.value / (peak || 1)}`).join(" ");
      const base = `${this.#x(run[run.length - 1])},${height} ${this.#x(run[0])},${height}`;
      chart.append(svg("polygon", { points: `${line} ${base}` }), svg("polyline", { points: run.length > 1 ? line : `${line} ${line}` }));
    }
    return h("div", {}, chart, note(caption));
  }

  /** @param {Point} point */
  #x({ at }) {
    const first = this.#points[0].at;
    return width * (at - first) / Math.max(this.#points[this.#points.length - 1].at - first, shortestSpanMillis);
  }

  #unbrokenRuns() {
    /** @type {Point[][]} */
    const runs = [];
    this.#points.forEach((point, i) => {
      if (i === 0 || point.at - this.#points[i - 1].at > breakMillis) runs.push([]);
      runs[runs.length - 1].push(point);
    });
    return runs;
  }
}
