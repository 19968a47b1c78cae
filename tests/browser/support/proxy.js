// What stands between a page and its gateway: the page's own server, nginx, and a network that can go silent.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer as createHTTPServer } from "node:http";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Transform } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {import("node:test").TestContext} TestContext */

/** Returns the port. @param {import("node:net").Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

export async function freePort() {
  const probe = createServer();
  const port = await listen(probe);
  await once(probe.close(), "close");
  return port;
}

/**
 * Serves a page on an origin of its own, and returns that origin.
 * @param {TestContext} t
 * @param {Buffer | string} html
 * @param {() => Promise<string>} [mint] answers /my/token
 */
export async function servePage(t, html, mint) {
  const server = createHTTPServer((request, response) => {
    if (!mint || request.url !== "/my/token") response.writeHead(200, { "content-type": "text/html" }).end(html);
    else mint().then((token) => response.end(token), () => response.writeHead(500).end("<h1>Sorry\n</h1>"));
  });
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(server)}`;
}

const manual = await readFile(new URL("../../../docs/operations.md", import.meta.url), "utf8");
const manualLocation = /```nginx\n(.*?)```/s.exec(manual)?.[1] ?? assert.fail("the manual has no configuration for nginx");

/**
 * Starts nginx with nothing but its defaults in front of a URL, and returns its own. It passes no upgrade on.
 * @param {TestContext} t
 * @param {string} upstream
 */
export const startNginx = (t, upstream) => runNginx(t, `location / { proxy_pass ${upstream}; }`);

/**
 * @param {TestContext} t
 * @param {string} upstream
 */
export const startNginxOfTheManual = (t, upstream) => runNginx(t, manualLocation.replace("http://127.0.0.1:8080", upstream));

/**
 * @param {TestContext} t
 * @param {string} location
 */
async function runNginx(t, location) {
  assert.ok(process.env.NGINX, "NGINX must name its binary; tests/browser/run finds it");
  const port = await freePort();
  const folder = await mkdtemp(join(tmpdir(), "nginx"));
  const temporaries = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`).join(" ");
  await writeFile(join(folder, "nginx.conf"), `daemon off; master_process off; pid pid; events {}
    http { access_log off; ${temporaries} server { listen 127.0.0.1:${port}; ${location} } }`);
  const child = spawn(process.env.NGINX, ["-p", folder, "-c", "nginx.conf", "-e", "error.log"], { stdio: "inherit", env: {} });
  const closed = once(child, "close");
  t.after(async () => {
    child.kill("SIGKILL");
    await closed;
    await rm(folder, { recursive: true });
  });
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/healthz`).catch(() => null))) {
    assert.equal(child.exitCode, null, "nginx did not start");
    await sleep(20);
  }
  return url;
}

/**
 * Relays connections to a URL.
 * @param {TestContext} t
 * @param {string} upstream
 */
export async function startRelay(t, upstream) {
  /** @type {Set<import("node:net").Socket>} */
  const sockets = new Set();
  /** @type {"relaying" | "silent" | "refusing"} */
  let state = "relaying";
  let bytesPerSecond = Infinity;
  /** @type {{pattern: RegExp, onHeld: (release: () => void) => void} | undefined} */
  let hold;
  /** @param {import("node:net").Socket} socket */
  function keep(socket) {
    sockets.add(socket.on("error", () => socket.end()));
    return socket;
  }
  const fromClient = () => new Transform({
    transform(chunk, _, pass) {
      if (!hold?.pattern.test(chunk.toString("latin1"))) return pass(null, chunk);
      hold.onHeld(() => pass(null, chunk));
      hold = undefined;
    },
  });
  const toClient = () => new Transform({
    transform: (chunk, _, pass) => void setTimeout(pass, 1000 * chunk.length / bytesPerSecond, null, chunk),
  });
  const server = createServer((front) => {
    keep(front);
    if (state === "refusing") front.destroy();
    if (state === "relaying") front.pipe(fromClient()).pipe(keep(connect(Number(new URL(upstream).port), "127.0.0.1"))).pipe(toClient()).pipe(front);
  });
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return {
    url: `http://127.0.0.1:${await listen(server)}`,
    /** No connection passes another byte, ever, and none is closed. */
    silence() {
      state = "silent";
      for (const socket of sockets) socket.unpipe();
    },
    /** Closes every connection. */
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    /** New connections work again. */
    mend() {
      state = "relaying";
    },
    /** Closes every connection, and each new one. */
    refuse() {
      state = "refusing";
      this.cut();
    },
    /** Slows down what clients receive. @param {number} rate in bytes a second */
    limit(rate) {
      bytesPerSecond = rate;
    },
    /**
     * Keeps the next request that matches a pattern from going on, until it is released.
     * @param {RegExp} pattern
     * @param {(release: () => void) => void} onHeld
     */
    holdNext(pattern, onHeld) {
      hold = { pattern, onHeld };
    },
  };
}
