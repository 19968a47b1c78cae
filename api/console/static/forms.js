// Labelled fields, forms that show their own failures, and dialogs.

import { explain } from "./api.js";
import { alertBox, button, h } from "./dom.js";

let lastId = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  const row = h("div", { class: "field" }, h("label", { for: control.id }, label), control);
  if (hint) {
    control.setAttribute("aria-describedby", `${control.id}-hint`);
    row.append(h("small", { id: `${control.id}-hint` }, hint));
  }
  return row;
}

/** @param {import("./dom.js").Attributes} attributes */
export const input = (attributes = {}) => h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string[]} options */
export const select = (...options) => h("select", {}, ...options.map((option) => h("option", {}, option)));

/**
 * @param {Node[]} fields
 * @param {string} label of the submit button
 * @param {() => Promise<void> | void} submit what it throws is shown in the form
 * @param {Node[]} extras shown beside the button
 */
export function form(fields, label, submit, ...extras) {
  const alert = alertBox();
  const confirm = h("button", { class: "primary" }, label);
  const element = h("form", {}, ...fields, alert, h("div", { class: "actions" }, confirm, ...extras));
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    // A button that is really disabled would drop the keyboard's focus.
    if (confirm.ariaDisabled) return;
    confirm.ariaDisabled = "true";
    alert.textContent = "";
    try {
      await submit();
    } catch (error) {
      alert.textContent = explain(error);
    }
    confirm.ariaDisabled = null;
  });
  return element;
}

/**
 * Opens a form in a modal dialog, which closes once `submit` succeeds and gives the focus back.
 * @param {string} title
 * @param {Node[]} fields
 * @param {string} label
 * @param {() => Promise<void> | void} submit
 */
export function openDialog(title, fields, label, submit) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title));
  const finish = async () => {
    await submit();
    dialog.close();
  };
  dialog.append(form(fields, label, finish, button("Cancel", () => dialog.close())));
  dialog.addEventListener("close", () => dialog.remove());
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
}
