// What the pages of a group and of a queue have in common.

import { confirmByName } from "../lib/dialogs.js";
import { button, h } from "../lib/dom.js";
import { number, secondsSince, span } from "../lib/format.js";
import { badge, link, masthead } from "../lib/layout.js";
import { labelOf, nameOf } from "../lib/names.js";
import { go, nameIn } from "../lib/route.js";

/** @typedef {import("./place.js").Place} Place */

/**
 * @param {Place} place
 * @param {"group" | "queue"} kind
 * @param {string} part its segment
 * @param {import("../lib/dom.js").Child[]} tools
 */
export const consumerMasthead = (place, kind, part, tools) =>
  masthead({ trail: [...place.trail, link(`${place.path}/consumers`, place.label)], title: labelOf(part, kind), beside: h("span", {}, badge(kind)), tools });

/**
 * @param {import("../lib/page.js").Page} page
 * @param {Place} place
 * @param {{kind: string, path: string, part: string, consequence: string}} target
 */
export function deleteButton({ client }, place, { kind, path, part, consequence }) {
  const name = nameIn(part) ?? part;
  async function submit() {
    await client.write("DELETE", path);
    return { said: ["Deleted ", nameOf(name), "."], next: () => go(`${place.path}/consumers`) };
  }
  return button("Delete", () => confirmByName({ title: `Delete ${kind}`, label: "Delete", name, consequence, submit }), { class: "risky" });
}

export const leaseHeadings = ["Worker", ">Attempt", ">Held for", ">Ends in"];

/** @param {import("../lib/shapes.js").Lease} lease */
export const leaseCells = ({ worker, attempt, leased_at, lease_expires_at }) => [
  worker ? nameOf(worker) : "–",
  attempt > 1 ? badge(number(attempt), "warn") : "1",
  span(secondsSince(leased_at)),
  span(-secondsSince(lease_expires_at)),
];
