// Sends lines in order, or works a queue, over a WebSocket. It is to be copied, and needs Node 20 or later and: npm install ws
//
// export TOKEN=...
// node socket_client.mjs send ws://127.0.0.1:8080/streams/shop/socket orders <lines.txt
// node socket_client.mjs work ws://127.0.0.1:8080/streams/shop/topics/orders/queues/billing/socket

import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";

const [command, url, topic] = process.argv.slice(2);
const IN_FLIGHT = 256;
const WAIT_SECONDS = 20;

/** @typedef {{messages?: {receipt: string, payload_text?: string}[]}} Result */

/** @type {WebSocket | undefined} */
let socket;

/** A refusal that no retry would change. */
class Refusal extends Error {}

/**
 * @param {number} status
 * @param {string} detail
 */
function errorOf(status, detail) {
  const mayPass = [408, 429].includes(status) || status >= 502;
  return mayPass ? new Error(detail) : new Refusal(`refused with ${status}: ${detail}`);
}

/**
 * Returns the result of each frame. After a failure it connects again, and repeats those that have none.
 * @param {object[]} frames
 */
async function ask(frames) {
  /** @type {Map<number, Result>} */
  const results = new Map();
  while (results.size < frames.length) {
    try {
      await tryOnce(socket?.readyState === WebSocket.OPEN ? socket : await open(), frames, results);
    } catch (error) {
      socket?.terminate();
      if (error instanceof Refusal) throw error;
      console.error(`connecting again: ${error}`);
      await sleep(200);
    }
  }
  return frames.map((_, ref) => results.get(ref) ?? {});
}

/** @returns {Promise<WebSocket>} */
function open() {
  const opening = new WebSocket(url, { headers: { authorization: `Bearer ${process.env.TOKEN}` }, handshakeTimeout: 10_000 });
  socket = opening;
  return new Promise((resolve, reject) => {
    opening.on("open", () => resolve(opening));
    opening.on("error", reject); // once it is open, a close event follows
    opening.on("unexpected-response", (_, response) => {
      text(response).then((body) => reject(errorOf(response.statusCode ?? 0, body)), reject);
    });
  });
}

/**
 * @param {WebSocket} current
 * @param {object[]} frames
 * @param {Map<number, Result>} results
 * @returns {Promise<void>}
 */
function tryOnce(current, frames, results) {
  const silence = setTimeout(() => current.terminate(), (WAIT_SECONDS + 15) * 1000);
  return new Promise((resolve, reject) => {
    current.onclose = () => reject(new Error("the socket was closed"));
    current.onmessage = ({ data }) => {
      const answer = JSON.parse(String(data));
      const problem = answer.event === "end" ? answer.data : answer.problem;
      if (problem) return reject(errorOf(problem.status, problem.detail));
      if (answer.event) return; // of a topic that the socket follows
      results.set(answer.ref, answer.result);
      if (results.size === frames.length) resolve(undefined);
    };
    for (const [ref, frame] of frames.entries()) {
      if (!results.has(ref)) current.send(JSON.stringify({ ref, ...frame }));
    }
  }).finally(() => {
    clearTimeout(silence);
    current.onmessage = current.onclose = null;
  });
}

async function send() {
  const run = randomUUID();
  let number = 0;
  // Each batch has the lines that have arrived since the last, so that no line waits for a later one.
  const lines = Readable.from(createInterface({ input: process.stdin, crlfDelay: Infinity }), { highWaterMark: IN_FLIGHT });
  for await (const first of lines) {
    /** @type {string[]} */
    const batch = [first];
    while (batch.length < IN_FLIGHT && lines.readableLength > 0) batch.push(lines.read());
    // The idempotency key makes a repeat harmless. The message's key keeps one partition on every socket.
    await ask(batch.filter((line) => line.trim()).map((line) => (
      { send: { topic, idempotency_key: `${run}-${number++}`, messages: [{ key: run, payload_text: line }] } }
    )));
  }
  socket?.close();
}

async function work() {
  /** @type {string[]} */
  let done = [];
  for (;;) {
    const [{ messages = [] }] = await ask([{ receive: { count: 10, wait: WAIT_SECONDS, format: "text", ack: done } }]);
    for (const message of messages) console.log(message.payload_text); // your work goes here
    done = messages.map((message) => message.receipt);
  }
}

if (!process.env.TOKEN || !url || !(command === "work" || command === "send" && topic)) throw new Error("See the first lines of this file for its use.");
await (command === "send" ? send() : work());
