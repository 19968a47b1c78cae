// A consumer group: its lag, members and leases, and moving it.

import { Series, bar } from "../lib/charts.js";
import { openDialog } from "../lib/dialogs.js";
import { button, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, columns, empty, link, note, shortener, stack, table, tiles } from "../lib/layout.js";
import { nameOf } from "../lib/names.js";
import { liveView } from "../lib/refresh.js";
import { previewOf } from "../messages/rows.js";
import { consumerMasthead, deleteButton, leaseCells, leaseHeadings } from "./consumer.js";
import { waitingFor } from "./lag.js";
import { forceChoice, openSeek } from "./seek.js";

/** @typedef {import("../lib/page.js").Page} Page */
/** @typedef {import("./place.js").Place} Place */
/** @typedef {import("../lib/shapes.js").Offset} Offset */
/** @typedef {{group: import("../lib/shapes.js").Group, offsets: Offset[], leases: import("../lib/shapes.js").GroupLease[], lag?: import("../lib/shapes.js").Lag}} Loaded */

/** @param {Offset} offset */
const nextOf = ({ stored_offset }) => (stored_offset === null ? 0 : stored_offset + 1);

/**
 * Passes over the message that a partition is at, which it first shows.
 * @param {Page} page
 * @param {Place} place
 * @param {{path: string, offset: Offset, offerForce: boolean, onMoved: () => void}} target
 */
function openSkip({ client }, place, { path, offset, offerForce, onMoved }) {
  const { partition_id } = offset;
  const shown = h("div", { class: "preview" }, note("Loading…"));
  const force = forceChoice();
  /** @type {Promise<import("../lib/shapes.js").PartitionRead>} */
  const reading = client.get(`${place.path}/partitions/${partition_id}/messages?offset=${nextOf(offset)}&count=1&format=text`);
  reading.then(({ messages: [message] }) => shown.replaceChildren(message ? previewOf(message) : note("It is gone.")), () => shown.replaceChildren(note("It cannot be read.")));

  async function submit() {
    const [message] = (await reading).messages;
    /** @type {Offset} */
    const now = await client.get(`${path}/offsets/${partition_id}`);
    if (!message || now.stored_offset !== offset.stored_offset) throw new Error("The group has moved on meanwhile, so nothing was skipped.");
    await client.write("PUT", `${path}/offsets/${partition_id}`, { stored_offset: message.offset, force: force.box.checked });
    onMoved();
    return { said: ["Skipped ", link(place.messagePath(message), `offset ${message.offset} of partition ${partition_id}`), "."] };
  }

  const fields = [h("p", {}, `The group will count this message of partition ${partition_id} as done. It stays in the topic.`), shown, offerForce && force.element];
  openDialog({ title: "Skip a message", fields, label: "Skip", wide: true, submit });
}

/**
 * @param {Place} place
 * @param {Loaded["leases"]} leases
 */
const leaseTable = (place, leases) => table("Leases", ["Partition", "Offsets", "User", ...leaseHeadings], leases.map((lease) => [
  `Partition ${lease.partition_id}`,
  link(place.messagePath({ partition_id: lease.partition_id, offset: lease.first_offset }), `${lease.first_offset} to ${lease.last_offset}`),
  nameOf(lease.user),
  ...leaseCells(lease),
]));

/** @param {Loaded["group"]} group */
const membersCard = ({ members }) => card("Members", [], members.length === 0 ? empty("No member is attached.")
  : table("Members", ["Member", "Partitions"], members.map(({ id, partitions }) => [`Member ${id}`, partitions.join(", ") || "none"])));

/**
 * @param {Page} page
 * @param {Place} place
 * @param {string} part the group's segment
 */
export function groupPage(page, place, part) {
  const { client } = page;
  const path = `${place.path}/consumer-groups/${part}`;
  const moving = { path, offerForce: page.may("manageTopic", place.stream, place.topic), onMoved: () => view.refresh() };
  const history = new Series();
  const shortenedOffsets = shortener(() => view.redraw());
  const shortenedLeases = shortener(() => view.redraw());

  /** @returns {Promise<Loaded>} */
  async function load() {
    /** @type {[Loaded["group"], Offset[], Loaded["leases"], import("../lib/shapes.js").Lag[]]} */
    const [group, offsets, leases, lags] = await Promise.all([client.get(path), client.get(`${path}/offsets`), client.get(`${path}/leases`), client.get(place.lagPath)]);
    const lag = lags.find(({ kind, name }) => kind === "group" && name === group.name);
    if (typeof lag?.lag === "number") history.add(lag.lag);
    return { group, offsets, leases, lag };
  }

  /** @param {Offset[]} offsets */
  function offsetTable(offsets) {
    const worst = Math.max(...offsets.map(({ lag }) => lag));
    return table("Offsets", ["Partition", ">Behind", ">Done through", ">Next message"], offsets.map((offset) => [
      `Partition ${offset.partition_id}`,
      h("span", { class: "measured lag" }, bar(offset.lag, worst), number(offset.lag)),
      String(offset.stored_offset ?? "–"),
      offset.lag === 0 ? "–" : h("span", { class: "tools" },
        link(`${place.path}?from=offset&partition=${offset.partition_id}&offset=${nextOf(offset)}`, "Read"),
        button("Skip", () => openSkip(page, place, { ...moving, offset }), { "aria-label": `Skip in partition ${offset.partition_id}` })),
    ]));
  }

  const view = liveView(page.signal, load, ({ group, offsets, leases, lag }) => stack(
    tiles(
      ["Behind", typeof lag?.lag === "number" ? number(lag.lag) : "unknown"], ["Oldest unfinished", lag?.lag === 0 ? "–" : waitingFor(lag?.lag_seconds)],
      ["Members", number(group.members.length)], ["Leases", number(leases.length)]),
    columns(
      stack(
        card("Partitions", [], offsets.length > 0 && shortenedOffsets(offsets, offsetTable),
          offsets.length < group.partitions_count && note("This server tells offsets only for partitions that you are consuming through the gateway.")),
        card("Leases", [], leases.length === 0 ? empty("No worker has a batch from the gateway.") : shortenedLeases(leases, (shown) => leaseTable(place, shown)))),
      stack(card("Lag over time", [], history.draw("")), membersCard(group)))));

  const remove = deleteButton(page, place, { kind: "group", path, part, consequence: "Deleting forgets how far the group has come." });
  return stack(consumerMasthead(place, "group", part, [button("Seek", () => openSeek(page, moving), { class: "primary" }), remove]), view.element);
}
