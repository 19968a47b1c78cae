// A long list of named things, with a filter.

import { input } from "../lib/forms.js";
import { card, empty, shortener } from "../lib/layout.js";
import { liveView } from "../lib/refresh.js";

/**
 * @template T
 * @param {import("../lib/page.js").Page} page
 * @param {{title: string, path: string, nameOf: (item: T) => string, draw: (items: T[]) => Node, whenEmpty: () => Node, tools?: import("../lib/dom.js").Child[]}} list
 */
export function listCard(page, { title, path, nameOf, draw, whenEmpty, tools = [] }) {
  const filter = input({ type: "search", placeholder: "Filter by name", "aria-label": "Filter by name" });
  const shortened = shortener(() => view.redraw());
  const view = liveView(page.signal, () => /** @type {Promise<T[]>} */ (page.client.get(path)), (items) => {
    const matching = items.filter((item) => nameOf(item).toLowerCase().includes(filter.value.toLowerCase()));
    if (items.length === 0) return whenEmpty();
    return matching.length === 0 ? empty("No name matches.") : shortened(matching, draw);
  });
  filter.addEventListener("input", view.redraw);
  return { element: card(title, [filter, ...tools], view.element), refresh: view.refresh };
}
