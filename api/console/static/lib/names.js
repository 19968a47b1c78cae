// Names, shown so that any two that differ look different.

import { h } from "./dom.js";
import { nameIn } from "./route.js";

/** Spaces at an end or in a row, and characters that draw nothing or look like a space. */
const unseen = /(^ +| +$| {2,}|(?! )[\p{C}\p{Z}\u3164])/u;

/** @param {string} characters */
function mark(characters) {
  const code = (characters.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return h("span", { class: "unseen" }, characters.startsWith(" ") ? "␣".repeat(characters.length) : `U+${code}`);
}

/** @param {string} name */
export const nameOf = (name) => h("bdi", {}, ...name.split(unseen).map((part, i) => (i % 2 === 1 ? mark(part) : part)));

/**
 * Shows a segment of a path, which may be an id.
 * @param {string} part
 * @param {string} kind
 */
export function labelOf(part, kind) {
  const name = nameIn(part);
  return name === undefined ? h("span", {}, `${kind} #${part}`) : nameOf(name);
}
