// Reads Server-Sent Events from a fetch. Unlike EventSource, that can carry an Authorization header and show why it was refused.

/** @typedef {{event?: string, id?: string, data: string}} ServerEvent */

/**
 * Yields each whole event in the gateway's framing, which has one line for each field.
 * @param {Response} response
 * @returns {AsyncGenerator<ServerEvent>}
 */
export async function* readEvents(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  /** @type {ServerEvent} */
  let event = { data: "" };
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const name = line.slice(0, line.indexOf(": "));
      if (name === "event" || name === "id" || name === "data") {
        event[name] = line.slice(name.length + 2);
      } else if (line === "") {
        if (event.data) yield event;
        event = { data: "" };
      }
    }
  }
}
