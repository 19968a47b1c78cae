// Sends lines in order, or works a queue, over a WebSocket. It is to be copied, and needs Node 20 or later and: npm install ws
//
// export TOKEN=...
// node socket_client.mjs send ws://127.0.0.1:8080/streams/shop/socket orders <lines.txt
// node socket_client.mjs work ws://127.0.0.1:8080/streams/shop/topics/orders/queues/billing/socket

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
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

/** Logs in with a frame, so that a refusal comes as an end event like any other. */
async function open() {
  socket = new WebSocket(url, { handshakeTimeout: 10_000 });
  socket.on("error", () => {}); // a close event follows
  await once(socket, "open");
  socket.send(JSON.stringify({ token: process.env.TOKEN }));
  return socket;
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
      if (problem) {
        const mayPass = [408, 429].includes(problem.status) || problem.status >= 502;
        return reject(mayPass ? new Error(problem.detail) : new Refusal(problem.detail));
      }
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
  /** @type {object[]} */
  const frames = [];
  for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    if (!line.trim()) continue;
    // The idempotency key makes a repeat harmless. The message's key keeps one partition on every socket.
    frames.push({ send: { topic, idempotency_key: `${run}-${number++}`, messages: [{ key: run, payload_text: line }] } });
    if (frames.length === IN_FLIGHT) await ask(frames.splice(0));
  }
  await ask(frames);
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
