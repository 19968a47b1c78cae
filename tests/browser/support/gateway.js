// Starts gateways and sandboxes that last for one test, and calls their API.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

/** @typedef {import("node:test").TestContext} TestContext */

/**
 * Runs the command until the test ends, and waits for the log line that says where it listens.
 * @param {TestContext} t
 * @param {string[]} args
 * @param {string} key of the address in that line
 */
async function start(t, args, key) {
  assert.ok(process.env.GATEWAY, "GATEWAY must name the gateway's binary; tests/browser/run builds one");
  // An empty environment keeps a developer's own gateway settings out.
  const child = spawn(process.env.GATEWAY, args, { stdio: ["ignore", "ignore", "pipe"], env: {} });
  const closed = once(child, "close");
  /** @param {NodeJS.Signals} signal */
  async function stop(signal) {
    child.kill(signal);
    await closed;
  }
  t.after(() => stop("SIGKILL"));

  const pattern = new RegExp(`"${key}":"([^"]+:\\d+)"`);
  let log = "";
  /** @type {string} */
  const address = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log += `${line}\n`;
      const match = pattern.exec(line);
      if (match) resolve(match[1]);
    });
    closed.then(() => reject(new Error(`the gateway did not start:\n${log}`)), reject);
  });
  return { address, stop };
}

/**
 * Returns the address of a new in-memory server.
 * @param {TestContext} t
 * @param {string} dialect
 */
export async function startSandbox(t, dialect = "0.9") {
  return (await start(t, ["sandbox", "--listen", "127.0.0.1:0", "--dialect", dialect], "address")).address;
}

/** Returns the server that IGGY_TEST_BACKEND names, or else a new sandbox. @param {TestContext} t */
export const startBackend = async (t) => process.env.IGGY_TEST_BACKEND || startSandbox(t);

/**
 * @param {TestContext} t
 * @param {string[]} flags
 * @param {string} listen
 */
export async function startGateway(t, flags, listen = "127.0.0.1:0") {
  const { address: url, stop } = await start(t, ["--listen", listen, ...flags], "url");

  /**
   * Makes a request as the root user, which has to succeed.
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<any>}
   */
  async function call(method, path, body) {
    const response = await fetch(url + path, { method, body: JSON.stringify(body), headers: { authorization: `Basic ${btoa("iggy:iggy")}` } });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text ? JSON.parse(text) : null;
  }

  return {
    url,
    host: new URL(url).host,
    stop,
    call,
    /** Creates the stream shop and its topic orders. @param {number} partitions */
    async createOrders(partitions = 1) {
      await call("POST", "/streams", { name: "shop" });
      await call("POST", "/streams/shop/topics", { name: "orders", partitions_count: partitions });
    },
    /**
     * @param {string[]} texts
     * @param {number} [partition]
     */
    send: (texts, partition) =>
      call("POST", `${orders}/messages`, { messages: texts.map((text) => ({ payload_text: text, partition_id: partition })) }),
  };
}

export const orders = "/streams/shop/topics/orders";

/**
 * @param {string} prefix
 * @param {number} count
 */
export const numbered = (prefix, count) => Array.from({ length: count }, (_, i) => `${prefix}-${i}`);
