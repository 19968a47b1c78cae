// Small charts. Each gives its numbers as text too.

import { h, svg } from "./dom.js";

/**
 * @param {{label: string, value: number, text: string}[]} rows
 * @param {number} full the value that fills a bar
 */
export function barChart(rows, full = Math.max(...rows.map((row) => row.value))) {
  return h("ul", { class: "bars" }, ...rows.map(({ label, value, text }) =>
    h("li", {}, h("span", {}, label), h("meter", { value, max: Math.max(full, 1), "aria-hidden": "true" }), h("span", {}, text))));
}

/**
 * Draws the newest value at the right edge.
 * @param {{at: number, value: number}[]} points oldest first
 * @param {number} span how much of `at` the width covers
 * @param {string} description
 */
export function lineChart(points, span, description) {
  const [width, height, margin] = [300, 70, 3];
  const chart = svg("svg", { class: "line", viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": description });
  const newest = points.at(-1);
  if (!newest) return chart;
  const peak = Math.max(...points.map((point) => point.value)) || 1;
  const x = (/** @type {number} */ at) => width * (1 - (newest.at - at) / span);
  const line = points.map(({ at, value }) => `${x(at)},${height - (height - margin) * value / peak}`).join(" ");
  chart.append(svg("polygon", { points: `${x(points[0].at)},${height} ${line} ${width},${height}` }), svg("polyline", { points: line }));
  return chart;
}
