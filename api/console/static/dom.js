// Builds elements. Strings only ever become text nodes, so no name or payload can turn into markup.

/** @typedef {Node | string} Child */
/** @typedef {Record<string, string | number | boolean>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 */
export function svg(tag, attributes) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, []);
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {Attributes} attributes
 */
export function button(label, action, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

/**
 * A titled region of a page.
 * @param {string} title
 * @param {Child[]} tools shown beside the title
 * @param {Child[]} content
 */
export function card(title, tools, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("div", { class: "bar" }, h("h2", {}, title), ...tools), ...content);
}

/** A page's heading, which takes the focus after navigation. @param {string} text */
export const heading = (text) => h("h1", { tabindex: -1 }, text);

/** @param {string} text */
export const note = (text) => h("p", { class: "note" }, text);

/** @param {string} text */
export const alertBox = (text = "") => h("p", { role: "alert" }, text);

/**
 * Screen readers announce every write to a live region, even of the same words.
 * @param {Element} element
 * @param {string} text
 */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Replaces an element's content if it differs, so that a refresh leaves selection and keyboard focus alone.
 * @param {Element} element
 * @param {Element[]} content
 */
export function update(element, ...content) {
  const present = element.children;
  if (present.length === content.length && content.every((child, i) => child.isEqualNode(present[i]))) return;
  const active = document.activeElement;
  const focused = element.contains(active) && active instanceof HTMLAnchorElement ? active.href : null;
  element.replaceChildren(...content);
  [...element.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

/**
 * @param {string[]} columns
 * @param {Child[][]} rows the first cell names the row
 */
export function table(columns, rows) {
  return h("table", {},
    h("thead", {}, h("tr", {}, ...columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, ...rows.map(([name, ...cells]) =>
      h("tr", {}, h("th", { scope: "row" }, name), ...cells.map((cell) => h("td", {}, cell))))));
}
