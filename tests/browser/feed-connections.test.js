// How a feed of /client.js gets its token and its first connection, and how it works when it has to poll.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { newPage, refuseSockets, sees } from "./support/browser.js";
import { startBackend, startGateway } from "./support/gateway.js";
import { servePage, startRelay } from "./support/proxy.js";

const options = { timeout: 120_000 };

// It follows a URL on a "follow" event, and lists what it is told.
const html = `<ol></ol><ul></ul><script>
  const add = (list, textContent) => document.querySelector(list).append(Object.assign(document.createElement("li"), { textContent }));
  const sources = { text: () => fetch("/my/token").then((response) => response.text()), response: () => fetch("/my/token") };
  addEventListener("follow", async ({ detail: { url, token, source, ...options } }) => {
    const { follow } = await import(new URL("/client.js", url));
    follow(url, {
      ...options,
      token: sources[source] ?? token,
      onMessage: (message) => add("ol", message.payload_text.slice(0, 40)),
      onStatus: ({ live, stopped, code, reason }) => add("ul", live ? "live" : stopped ? "stopped: " + code : reason),
    });
  });
</script>`;

/**
 * @param {import("playwright-core").Page | import("playwright-core").Frame} page
 * @param {{url: string, token?: string, source?: string, cursor?: string, heartbeat?: number, headers?: Record<string, string>}} detail
 */
const follow = (page, detail) => page.evaluate((given) => void dispatchEvent(new CustomEvent("follow", { detail: given })), detail);

/**
 * Sets up a stream with the topics a and b, and an open page.
 * @param {import("node:test").TestContext} t
 * @param {string} kind
 */
async function setUp(t, kind = "connected") {
  const gateway = await startGateway(t, ["--backend", await startBackend(t), "--cors-origin", "*"]);
  const stream = `feeds-${crypto.randomUUID()}`;
  const path = `/streams/${stream}`;
  await gateway.call("POST", "/streams", { name: stream });
  for (const name of ["a", "b"]) await gateway.call("POST", `${path}/topics`, { name });
  /** @type {{token: string}} */
  const { token } = await gateway.call("POST", "/tokens", { stream, actions: ["read"] });
  const page = await newPage(t);
  if (kind === "polling") await refuseSockets(page);
  const relay = await startRelay(t, gateway.url);
  await page.goto(await servePage(t, html, async () => token));
  return {
    gateway, relay, page, path, token,
    base: relay.url + path,
    /**
     * @param {string} topic
     * @param {string} text
     */
    send: (topic, text) => gateway.call("POST", `${path}/topics/${topic}/messages`, { messages: [{ payload_text: text }] }),
    messages: () => page.locator("ol li").allTextContents(),
  };
}

for (const kind of ["connected", "polling"]) {
  for (const [start, expected] of /** @type {const} */ ([["", []], ["&last=1", ["old b2"]]])) {
    test(`a ${kind} feed begins a topic that its cursor lacks at ${start || "the newest"}`, options, async (t) => {
      const { gateway, page, path, base, token, send, messages } = await setUp(t, kind);
      await send("b", "old b1");
      await send("b", "old b2");
      const { cursor } = await gateway.call("GET", `${path}/messages?topic=a`);
      await send("a", "missed a");
      await sleep(500); // a feed that starts late reaches back a little
      await follow(page, { url: `${base}/events?topic=a&topic=b${start}`, token, cursor });
      await sees(page, "missed a");
      await send("b", "new b");
      await sees(page, "new b");
      assert.deepEqual((await messages()).sort(), ["missed a", "new b", ...expected]);
    });
  }

  test(`a ${kind} feed takes lastEventId and other software's parameters, and refuses a misspelt one`, options, async (t) => {
    const { gateway, page, path, base, token, send, messages } = await setUp(t, kind);
    await send("a", "seen");
    const { cursor } = await gateway.call("GET", `${path}/topics/a/messages`);
    await send("a", "missed");
    await follow(page, { url: `${base}/topics/a/events?start=oldest&lastEventId=${cursor}&_=1`, token });
    await sees(page, "missed");
    await send("a", "new");
    await sees(page, "new");
    assert.deepEqual(await messages(), ["missed", "new"]);
    await follow(page, { url: `${base}/topics/a/events?wher=false`, token });
    await sees(page, "stopped: unknown_parameter");
  });

  test(`a ${kind} feed gets a large message over a slow link`, options, async (t) => {
    const { relay, page, base, token, send } = await setUp(t, kind);
    relay.limit(100_000);
    await follow(page, { url: `${base}/topics/a/events`, token, heartbeat: 1000 });
    await sees(page, "live");
    const noise = Array.from({ length: 20_000 }, () => crypto.randomUUID()).join(""); // which compression cannot shrink much
    await send("a", "large".padEnd(40, ".") + noise);
    await sees(page, "large".padEnd(40, "."));
  });

  for (const query of ["", "?start=newest", "?since=-0.1s"]) {
    test(`a ${kind} feed of /events${query} delivers what is sent before it first connects`, options, async (t) => {
      const { relay, page, base, token, send, messages } = await setUp(t, kind);
      await send("a", "before");
      await sleep(750); // a feed that starts late reaches back a little
      await page.clock.setSystemTime(new Date("2001-01-01"));
      await page.evaluate((url) => import(new URL("/client.js", url).href).then(() => {}), base);
      relay.refuse();
      await follow(page, { url: `${base}/topics/a/events${query}`, token });
      await sees(page, "The gateway cannot be reached.");
      await send("a", "meanwhile");
      await sleep(500); // so that the message is older than the feed would reach back anyway
      relay.mend();
      await sees(page, "live");
      await send("a", "after");
      await sees(page, "after");
      assert.deepEqual(await messages(), ["meanwhile", "after"]);
    });
  }
}

for (const what of ["token", "handshake", "request"]) {
  test(`a feed delivers what is sent while its first ${what} is delayed`, options, async (t) => {
    const { relay, page, base, send, messages } = await setUp(t, what === "request" ? "polling" : "connected");
    const requests = new EventEmitter();
    const held = once(requests, "held");
    if (what === "handshake") relay.holdNext(/upgrade: websocket/i, (release) => requests.emit("held", { continue: release }));
    else await page.route(what === "token" ? "**/my/token" : "**/streams/**", (route) => requests.emit("held", route) || route.continue());
    await follow(page, { url: `${base}/topics/a/events`, source: "text" });
    const [route] = await held;
    await send("a", "meanwhile");
    await sleep(500);
    await route.continue();
    await sees(page, "live");
    await send("a", "after");
    await sees(page, "after");
    assert.deepEqual(await messages(), ["meanwhile", "after"]);
  });
}

for (const { source, status, body } of [
  { source: "text", status: 502, body: "<html>\n<h1>Bad Gateway</h1>\n</html>" },
  { source: "text", status: 401, body: "" },
  { source: "text", status: 401, body: "Unauthorized" },
  { source: "text", status: 401, body: '{"error":"signed_out"}' },
  { source: "response", status: 502, body: "e502" },
  { source: "response", status: 200, body: "<h1>Sign in</h1>" },
]) {
  test(`a feed says that it has no token, and recovers, when its ${source} is ${status} ${JSON.stringify(body)}`, options, async (t) => {
    const { page, base } = await setUp(t);
    await page.route("**/my/token", (route) => route.fulfill({ status, body }));
    await follow(page, { url: `${base}/topics/a/events`, source });
    assert.match(await page.locator("ul li").first().innerText(), /^The page could not get a token: /);
    await page.unrouteAll();
    await sees(page, "live");
  });
}

test("a feed says that it has no token when the token's route never answers", options, async (t) => {
  const { page, base } = await setUp(t);
  await page.route("**/my/token", () => {});
  await follow(page, { url: `${base}/topics/a/events`, source: "text", heartbeat: 200 });
  assert.equal(await page.locator("ul li").first().innerText(), "The page could not get a token: No answer came.");
});

test("eight feeds work in a sandboxed iframe", options, async (t) => {
  const { page, base, token, send } = await setUp(t);
  await page.setContent(`<iframe sandbox="allow-scripts" src="/frame"></iframe>`);
  const [, frame] = page.frames();
  for (let i = 0; i < 8; i++) await follow(frame, { url: `${base}/topics/a/events`, token });
  await frame.getByText("live").nth(7).waitFor();
  await send("a", "framed");
  await frame.getByText("framed").nth(7).waitFor();
});

test("a feed polls while a proxy leaves its handshake unanswered, and gets a socket once it can", options, async (t) => {
  const { relay, page, base, token, send, messages } = await setUp(t);
  relay.holdNext(/upgrade: websocket/i, () => {});
  const polled = page.waitForRequest(/\/messages\?/);
  await follow(page, { url: `${base}/topics/a/events`, token, heartbeat: 1000 });
  await send("a", "polled");
  await polled;
  const socket = await page.waitForEvent("websocket", (opened) => opened.url().includes("lastEventId"));
  const pushed = socket.waitForEvent("framereceived", ({ payload }) => payload.includes("pushed"));
  await socket.waitForEvent("framereceived");
  await send("a", "pushed");
  await pushed;
  await sees(page, "pushed");
  assert.deepEqual(await messages(), ["polled", "pushed"]);
});

test("a feed takes a password or a token in its URL on a socket, and polls to send a header of its own", options, async (t) => {
  const { page, base, token, send } = await setUp(t);
  /** @type {(string | undefined)[]} */
  const tenants = [];
  page.on("request", (request) => request.url().includes("/streams/") && tenants.push(request.headers()["x-tenant"]));
  await follow(page, { url: `${base}/topics/a/events`, headers: { authorization: `Basic ${btoa("iggy:iggy")}` } });
  await follow(page, { url: `${base}/topics/a/events?access_token=${token}` });
  await follow(page, { url: `${base}/topics/a/events`, token, headers: { "x-tenant": "7" } });
  await page.getByText("live").nth(2).waitFor();
  await send("a", "for all three");
  await page.getByText("for all three").nth(2).waitFor();
  assert.deepEqual([...new Set(tenants)], ["7"]);

  await follow(page, { url: `${base}/events`, token });
  await sees(page, "stopped: invalid_parameter");
});
