// Uses the gateway as each library's own manual would: client.js FUNCTION URL, with any body on stdin.

import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { EventSource } from "eventsource";

const login = { authorization: `Basic ${btoa("iggy:iggy")}` };

/** @param {string} message */
const show = (message) => console.log(JSON.stringify(JSON.parse(message).payload_text));

/** @type {Record<string, (url: string) => Promise<void> | void>} */
const functions = {
  async upload(url) {
    const headers = { ...login, "content-type": "text/plain" };
    const response = await fetch(url, { method: "POST", headers, body: Readable.from(process.stdin), duplex: "half", redirect: "error" });
    assert.ok(response.ok, await response.text());
  },
  async export(url) {
    const text = await (await fetch(url, { headers: login })).text();
    text.trimEnd().split("\n").forEach(show);
  },
  follow(url) {
    const source = new EventSource(url, { fetch: (to, init) => fetch(to, { ...init, headers: { ...init.headers, ...login } }) });
    source.onmessage = (event) => show(event.data);
  },
};

await functions[process.argv[2]](process.argv[3]);
