// The form that sends one message.

import { explain } from "./api.js";
import { card, h } from "./dom.js";
import { field, form, input, select } from "./forms.js";

/**
 * @param {string} format
 * @param {string} typed
 */
function payloadOf(format, typed) {
  if (format === "Base64") return { payload_base64: typed.replace(/\s/g, "") };
  if (format === "Text") return { payload_text: typed };
  try {
    JSON.parse(typed);
  } catch (error) {
    throw new Error(`The payload is not JSON: ${explain(error)}`, { cause: error });
  }
  // Iggy stores bytes either way. As text, no number passes through a float and no key is reordered.
  return { payload_text: typed.trim() };
}

/** @param {string} typed */
function headersOf(typed) {
  const headers = new Map();
  for (const line of typed.split("\n").filter((text) => text.trim())) {
    const colon = line.indexOf(":");
    const name = line.slice(0, Math.max(colon, 0)).trim();
    if (!name) throw new Error(`Write the header "${line}" as name: value.`);
    if (headers.has(name)) throw new Error(`The header "${name}" is given twice.`);
    headers.set(name, line.slice(colon + 1).trim());
  }
  return Object.fromEntries(headers);
}

/**
 * @param {import("./api.js").Client} client
 * @param {string} topicPath
 * @param {() => void} onSent
 */
export function sendCard(client, topicPath, onSent) {
  const payload = h("textarea", { required: true, rows: 3, spellcheck: "false" });
  const format = select("JSON", "Text", "Base64");
  const key = input({ placeholder: "none" });
  const partition = input({ type: "number", min: 0, placeholder: "any" });
  const headers = h("textarea", { rows: 1, spellcheck: "false", placeholder: "name: value, one to a line" });
  const outcome = h("span", { role: "status", class: "note" });

  async function send() {
    outcome.textContent = "";
    if (key.value && partition.value) throw new Error("Give a key or a partition, not both: the key picks the partition.");
    const message = {
      ...payloadOf(format.value, payload.value),
      key: key.value || null,
      partition_id: partition.value ? partition.valueAsNumber : null,
      headers: headersOf(headers.value),
    };
    const [{ partition_id, offset }] = (await client.post(`${topicPath}/messages`, { messages: [message] })).results;
    outcome.textContent = `Sent${partition_id === null ? "" : ` to partition ${partition_id}`}${offset === null ? "" : ` at offset ${offset}`}.`;
    onSent();
  }

  const options = h("div", { class: "row" }, field("Format", format), field("Key", key), field("Partition", partition), field("Headers", headers));
  const element = form([field("Payload", payload), options], "Send", send, outcome);
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      element.requestSubmit();
    }
  });
  return card("Send a message", [h("span", { class: "note" }, "Ctrl+Enter sends")], element);
}
