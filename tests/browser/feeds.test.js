// The module at /client.js, as a page uses it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { newPage, sees } from "./support/browser.js";
import { numbered, startBackend, startGateway } from "./support/gateway.js";
import { servePage, startNginx, startNginxOfTheManual, startRelay } from "./support/proxy.js";

const options = { timeout: 180_000 };
const secret = "a secret that the replicas of this test share";
const topics = numbered("topic", 8);

// It follows each URL in its address, and lists what it is told.
const html = `<ol></ol><ul></ul><script type="module">
  const urls = JSON.parse(decodeURIComponent(location.hash.slice(1)));
  const add = (list, textContent) => document.querySelector(list).append(Object.assign(document.createElement("li"), { textContent }));
  const { follow } = await import(new URL("/client.js", urls[0]));
  for (const url of urls) follow(url, {
    heartbeat: 1000,
    token: () => fetch("/my/token").then((response) => response.text()),
    onMessage: (message) => add("ol", message.payload_text),
    onGap: (gap) => add("ol", JSON.stringify(gap)),
    onStatus: ({ live, stopped, code, reason }) => add("ul", live ? "live" : stopped ? "stopped" : code ?? reason),
  });
</script>`;

/**
 * Sets up eight topics, and a page whose server mints short tokens for alice.
 * @param {import("node:test").TestContext} t
 * @param {string} ttl
 */
async function setUp(t, ttl) {
  const flags = ["--backend", await startBackend(t), "--secret", secret];
  const minter = await startGateway(t, flags);
  const stream = `feeds-${crypto.randomUUID()}`;
  await minter.call("POST", "/streams", { name: stream });
  for (const name of topics) await minter.call("POST", `/streams/${stream}/topics`, { name, partitions_count: 2 });
  const grant = { stream, topics, actions: ["read", "send"], claims: { user: "alice" }, where: "headers.user == claims.user", headers: { user: "alice" } };
  const origin = await servePage(t, html, async () => (await minter.call("POST", "/tokens", { ...grant, ttl })).token);
  flags.push("--cors-origin", origin);
  const page = await newPage(t);

  /** @type {string[]} */
  const expected = [];
  return {
    flags, page, expected,
    path: `/streams/${stream}`,
    /** @param {string[]} urls */
    open: (urls) => page.goto(`${origin}/#${encodeURIComponent(JSON.stringify(urls))}`),
    /** Sends every topic a message for alice, between two for others. @param {string} phase */
    async send(phase) {
      for (const topic of topics) {
        const messages = ["bob", "alice", "carol"].map((user) => ({ payload_text: `${user} ${topic} ${phase}`, headers: { user } }));
        await minter.call("POST", `/streams/${stream}/topics/${topic}/messages`, { messages });
        expected.push(`alice ${topic} ${phase}`);
      }
    },
    async seesExactlyItsOwn() {
      for (const text of expected) await sees(page, text);
      assert.deepEqual((await page.locator("ol li").allTextContents()).sort(), [...expected].sort());
    },
    /** Waits until the page has had a status so often. @param {string} status */
    hadStatus: (status, times = 1) => page.locator("ul li", { hasText: status }).nth(times - 1).waitFor(),
    hasStatus: (/** @type {string} */ status) => page.locator("ul li:last-child", { hasText: status }).waitFor(),
  };
}

for (const [way, startProxy] of /** @type {const} */ ([["over a socket", startNginxOfTheManual], ["by polling", startNginx]])) {
  test(`behind nginx, a page gets its own messages of eight topics once each ${way}, whatever happens`, options, async (t) => {
    const { flags, page, path, expected, open, send, seesExactlyItsOwn, hadStatus, hasStatus } = await setUp(t, "3s");
    let gateway = await startGateway(t, flags);
    const relay = await startRelay(t, await startProxy(t, gateway.url));
    await open([`${relay.url}${path}/events?${topics.map((topic) => `topic=${topic}`).join("&")}`]);
    await hasStatus("live");

    /** The page sends, and claims to be bob. @param {string} text */
    async function sendFromPage(text) {
      const status = await page.evaluate(async ([url, body]) => {
        const token = await (await fetch("/my/token")).text();
        return (await fetch(url, { method: "POST", headers: { authorization: `Bearer ${token}` }, body })).status;
      }, [`${relay.url}${path}/topics/${topics[0]}/messages`, JSON.stringify({ messages: [{ payload_text: text, headers: { user: "bob" } }] })]);
      assert.equal(status, 201);
      expected.push(text);
    }

    // Messages keep coming through all of it, so that some fall into every break.
    let sending = true;
    t.after(() => (sending = false));
    const background = (async () => {
      for (let round = 0; sending; round++) {
        await send(`round ${round}`);
        await sleep(200);
      }
    })();

    await sendFromPage("from the page");
    await page.route("**/my/token", (route) => route.abort());
    await hadStatus("token_expired");
    await page.unrouteAll();
    for (const signal of /** @type {const} */ (["SIGTERM", "SIGKILL"])) {
      await hasStatus("live");
      await gateway.stop(signal);
      await hasStatus("cannot be reached"); // nginx's 502 lacks the CORS headers that would let the page see it
      gateway = await startGateway(t, flags, gateway.host);
      await hasStatus("live");
      await sendFromPage(`from the page after ${signal}`);
    }
    relay.silence();
    await hasStatus("gone silent");
    relay.mend();
    await hasStatus("live");
    sending = false;
    await background;
    await send("last");
    await seesExactlyItsOwn();
  });
}

test("eight feeds on one page renew their tokens without a break, and leave it room for other requests", options, async (t) => {
  const { flags, page, path, open, send, seesExactlyItsOwn, hadStatus } = await setUp(t, "8s");
  const gateway = await startGateway(t, flags);
  let [sockets, tokens] = [0, 0];
  page.on("websocket", () => sockets++);
  page.on("request", (request) => request.url().endsWith("/my/token") && tokens++);
  await send("before the page opened");
  await open(topics.map((topic) => `${gateway.url}${path}/topics/${topic}/events?start=oldest`));
  await hadStatus("live", topics.length);
  await send("first");
  while (tokens < 3 * topics.length) await sleep(100); // by when the first tokens have expired
  await send("second");
  await seesExactlyItsOwn();
  assert.equal(await page.locator("ul li", { hasText: "token_expired" }).count(), 0);
  assert.ok(sockets >= topics.length);
  assert.equal(await page.evaluate(async (url) => (await fetch(url)).status, `${gateway.url}/healthz`), 200);
});

test("a feed that is wrong in itself stops", options, async (t) => {
  const { flags, path, open, hasStatus } = await setUp(t, "1h");
  const gateway = await startGateway(t, flags);
  await open([`${gateway.url}${path}/events?topic=${topics[0]}&where=nonsense`]);
  await hasStatus("stopped");
});

test("the cursor of a thousand partitions passes nginx, in a URL and in a header", options, async (t) => {
  const gateway = await startGateway(t, ["--sandbox"]);
  await gateway.createOrders(1000);
  const messages = Array.from({ length: 1000 }, (_, partition) => ({ payload_text: "x", partition_id: partition }));
  await gateway.call("POST", "/streams/shop/topics/orders/messages", { messages });
  const { cursor } = await gateway.call("GET", "/streams/shop/topics/orders/messages?start=newest");
  const { token } = await gateway.call("POST", "/tokens", { stream: "shop", actions: ["read"] });
  await gateway.send(["next"], 999);

  const orders = `${await startNginx(t, gateway.url)}/streams/shop/topics/orders`;
  assert.match(await (await fetch(`${orders}/messages?cursor=${cursor}&access_token=${token}`)).text(), /"payload_text":"next"/);
  const events = await fetch(`${orders}/events?access_token=${token}`, { headers: { "last-event-id": cursor } });
  assert.equal(events.status, 200);
  await events.body?.cancel();
});
