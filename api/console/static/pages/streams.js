// The list of streams.

import { openDialog } from "../lib/dialogs.js";
import { button } from "../lib/dom.js";
import { bytes, number } from "../lib/format.js";
import { field, input } from "../lib/forms.js";
import { empty, link, masthead, stack, table } from "../lib/layout.js";
import { nameOf } from "../lib/names.js";
import { go, segment, streamPath } from "../lib/route.js";
import { listCard } from "./listing.js";
import { ownPlacesCard } from "./own.js";

/** @typedef {import("../lib/page.js").Page} Page */
/** @typedef {import("../lib/shapes.js").Stream} Stream */

/** @param {Page} page */
function newStream({ client }) {
  const typed = input({ required: true });
  async function submit() {
    const name = typed.value;
    await client.write("POST", "/streams", { name });
    return { said: ["Created the stream ", nameOf(name), "."], next: () => go(streamPath(segment(name))) };
  }
  openDialog({ title: "New stream", fields: [field("Name", typed)], label: "Create", submit });
}

/** @param {Stream[]} streams */
const draw = (streams) => table("Streams", ["Stream", ">Topics", ">Messages", ">Size"], streams.map((s) =>
  [link(streamPath(segment(s.name)), nameOf(s.name)), number(s.topics_count), number(s.messages_count), bytes(s.size_bytes)]));

/** @param {Page} page */
export function streamsPage(page) {
  const create = page.may("manageStream") && button("New stream", () => newStream(page), { class: "primary" });
  const whenEmpty = () => empty("No streams yet.", "A stream holds topics. Create one to begin.");
  const list = page.may("listStreams") ? listCard(page, { title: "All streams", path: "/streams", nameOf: (s) => s.name, draw, whenEmpty }).element : ownPlacesCard(page);
  return stack(masthead({ title: "Streams", tools: [create] }), list);
}
