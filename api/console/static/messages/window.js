// The live tail's list: the newest messages, and a count of all that it has let go.

import { button, h, isBeingRead, say } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { link } from "../lib/layout.js";
import { messageRow } from "./rows.js";

/** @typedef {import("../lib/shapes.js").Message} Message */

const mostRows = 200;
const drawMillis = 100;

export class MessageWindow {
  #place;
  /** Those that have come since the last drawing, of which only the newest are kept. @type {Message[]} */
  #waiting = [];
  #undrawn = 0;
  #received = 0;

  #list = h("ol", { class: "messages tail", tabindex: 0, "aria-label": "Messages, newest first" });
  #held = button("", () => this.#show(), { class: "primary held", hidden: true });
  /** It has the button too, which would otherwise vanish as the pointer or the focus moves onto it. */
  #frame = h("div", {}, this.#held, this.#list);
  #tally = h("span");
  element;

  /**
   * @param {import("../pages/place.js").Place} place
   * @param {AbortSignal} signal
   */
  constructor(place, signal) {
    this.#place = place;
    this.element = h("div", { class: "window" }, this.#frame,
      h("p", { class: "note" }, this.#tally, "All are in ", link(place.path, "Messages"), ". Reading here moves no consumer."));
    // A busy topic is drawn a few times a second, not once a message.
    const timer = setInterval(() => this.#draw(), drawMillis);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  /** @param {Message} message */
  add(message) {
    this.#undrawn++;
    if (this.#waiting.push(message) > 2 * mostRows) this.#trimWaiting();
  }

  clear() {
    [this.#waiting, this.#undrawn, this.#received] = [[], 0, 0];
    this.#list.replaceChildren();
    this.#show();
  }

  #trimWaiting() {
    this.#waiting = this.#waiting.sort((a, b) => a.timestamp - b.timestamp).slice(-mostRows);
  }

  /** The list holds still while somebody reads it. */
  #draw() {
    if (this.#undrawn === 0) return;
    const mustHoldStill = this.#list.childElementCount > 0 && (this.#list.scrollTop > 0 || isBeingRead(this.#frame));
    if (!mustHoldStill) return this.#show();
    say(this.#held, `Show ${counted(this.#undrawn, "new message")}`);
    this.#held.hidden = false;
  }

  #show() {
    const list = this.#list;
    this.#trimWaiting();
    // Partitions arrive in batches of their own, so a message can be older than rows already shown.
    let below = list.firstElementChild;
    for (const message of this.#waiting.splice(0).reverse()) {
      while (below && Number(below.getAttribute("data-timestamp")) > message.timestamp) below = below.nextElementSibling;
      list.insertBefore(messageRow(this.#place, message), below);
    }
    while (list.childElementCount > mostRows) list.lastElementChild?.remove();
    list.scrollTop = 0;

    this.#received += this.#undrawn;
    this.#undrawn = 0;
    this.#held.hidden = true;
    const dropped = this.#received - list.childElementCount;
    say(this.#tally, dropped > 0 ? `These are the newest ${mostRows}. ${number(dropped)} earlier ones have left this list. ` : "");
  }
}
