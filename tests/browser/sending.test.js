// Pages that send through /client.js, behind an nginx that passes WebSockets on and behind one that does not.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { newPage } from "./support/browser.js";
import { numbered, startBackend, startGateway } from "./support/gateway.js";
import { servePage, startNginx, startNginxOfTheManual, startRelay } from "./support/proxy.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {{feed: import("../../api/console/static/client.js").FeedHandle, seen: string[], outcomes: string[], live: boolean}} Chat */

const options = { timeout: 240_000 };

// It follows the URL in its address, and keeps what happens in the global chat.
const html = `<script type="module">
  const url = decodeURIComponent(location.hash.slice(1));
  const { follow } = await import(new URL("/client.js", url));
  const chat = { seen: [], outcomes: [], live: false };
  chat.feed = follow(url, {
    token: () => fetch("/my/token"),
    onMessage: (message) => chat.seen.push(message.payload_text),
    onStatus: ({ live }) => (chat.live = live),
  });
  globalThis.chat = chat;
</script>`;

/**
 * Calls send for each text without waiting. An outcome is the message's id, or why it was refused.
 * @param {Page} page
 * @param {string[]} texts
 * @param {string} topic
 */
const say = (page, texts, topic = "chat") => page.evaluate(([to, ...all]) => {
  const { feed, outcomes } = /** @type {Chat} */ (Reflect.get(globalThis, "chat"));
  for (const text of all) feed.send(to, { payload_text: text }).then(({ id }) => outcomes.push(id), (error) => outcomes.push(error.code ?? error.message));
}, [topic, ...texts]);

/**
 * Returns one of the page's lists once it is so long.
 * @param {Page} page
 * @param {"seen" | "outcomes"} list
 * @param {number} length
 * @returns {Promise<string[]>}
 */
async function awaitList(page, list, length) {
  await page.waitForFunction(`chat.${list}.length >= ${length}`, undefined, { polling: 20, timeout: 120_000 });
  return page.evaluate(`chat.${list}`);
}

/** @param {Page} page */
const awaitLive = (page) => page.waitForFunction("globalThis.chat?.live", undefined, { polling: 20 });

/**
 * @param {import("node:test").TestContext} t
 * @param {typeof startNginx} startProxy
 * @param {string[]} moreFlags
 */
async function setUp(t, startProxy, ...moreFlags) {
  const flags = ["--backend", await startBackend(t), "--secret", "a secret that the replicas of this test share"];
  const minter = await startGateway(t, flags);
  const stream = `sending-${crypto.randomUUID()}`;
  await minter.call("POST", "/streams", { name: stream });
  for (const name of ["chat", "other", "closed"]) await minter.call("POST", `/streams/${stream}/topics`, { name, partitions_count: 3 });
  const grant = { stream, topics: ["chat", "other"], actions: ["read", "send"], claims: { user: "alice" }, ttl: "3s" };
  const mint = async () => (await minter.call("POST", "/tokens", grant)).token;
  // Two ports of one host are two origins of one site, whose tabs share the browser's six connections to the gateway.
  const origins = [await servePage(t, html, mint), await servePage(t, html, mint)];
  flags.push("--cors-origin", origins.join(","), ...moreFlags);
  let gateway = await startGateway(t, flags);
  const relay = await startRelay(t, await startProxy(t, gateway.url));
  const context = (await newPage(t)).context();
  return {
    relay,
    /** @param {NodeJS.Signals} signal */
    async restart(signal) {
      await gateway.stop(signal);
      gateway = await startGateway(t, flags, gateway.host);
    },
    async openTab(origin = 0) {
      const page = await context.newPage();
      await page.goto(`${origins[origin]}/#${encodeURIComponent(`${relay.url}/streams/${stream}/events?topic=chat`)}`);
      await awaitLive(page);
      return page;
    },
    /** @returns {Promise<{id: string, payload_text: string, timestamp: number}[]>} */
    stored: async (topic = "chat") => (await minter.call("GET", `/streams/${stream}/topics/${topic}/messages?count=10000`)).messages,
    openSockets: async () => Number(/^iggy_gateway_open_streams\S* (\d+)/m.exec(await (await fetch(`${gateway.url}/metrics`)).text())?.[1]),
  };
}

for (const [way, startProxy] of /** @type {const} */ ([["over sockets", startNginxOfTheManual], ["where the proxy refuses the upgrade", startNginx]])) {
  test(`twelve tabs on two origins stay live and can send ${way}`, options, async (t) => {
    const { openTab, openSockets } = await setUp(t, startProxy);
    const tabs = [];
    for (let n = 0; n < 12; n++) tabs.push(await openTab(n % 2));
    const texts = numbered("from tab", tabs.length);
    await Promise.all(tabs.map((tab, n) => say(tab, [texts[n]])));
    for (const tab of tabs) assert.deepEqual((await awaitList(tab, "seen", texts.length)).sort(), [...texts].sort());
    while ((await openSockets()) !== (startProxy === startNginx ? 0 : tabs.length)) await sleep(100);
  });

  test(`a page's 1,000 sends are stored once each and in order ${way}, through restarts, cuts and expiries`, options, async (t) => {
    const { relay, restart, openTab, stored } = await setUp(t, startProxy);
    const page = await openTab();
    const texts = numbered("line", 1000);
    async function letTokenExpire() {
      await page.route("**/my/token", (route) => route.abort());
      await page.waitForFunction("!chat.live", undefined, { polling: 20 });
      await page.unrouteAll();
    }
    const mishaps = [() => restart("SIGTERM"), () => restart("SIGKILL"), () => relay.cut(), letTokenExpire];
    for (const [round, mishap] of [...mishaps, ...mishaps].entries()) {
      // The page goes on typing through each mishap.
      const typing = (async () => {
        for (let n = 125 * round; n < 125 * (round + 1); n += 5) await say(page, texts.slice(n, n + 5));
      })();
      await awaitList(page, "outcomes", 125 * round + 10);
      await mishap();
      await typing;
    }
    const ids = await awaitList(page, "outcomes", texts.length);
    const messages = await stored();
    assert.deepEqual(messages.map((message) => message.payload_text), texts);
    assert.deepEqual(messages.map((message) => message.id), ids);
    assert.deepEqual(await awaitList(page, "seen", texts.length), texts);
  });

  test(`a refused message fails alone, and a rate limit only delays the others ${way}`, options, async (t) => {
    const { openTab, stored } = await setUp(t, startProxy, "--rate-limit", "50", "--max-body", "64KiB");
    const page = await openTab();
    const [first, second, third] = ["a", "b", "c"].map((prefix) => numbered(prefix, 50));
    await say(page, [...first, "", "x".repeat(70_000), ...second]);
    await say(page, ["not allowed"], "closed");
    await say(page, ["between"], "other");
    await say(page, third);
    const refusals = (await awaitList(page, "outcomes", 154)).filter((outcome) => outcome.includes("_"));
    assert.deepEqual(refusals, ["invalid_message", "body_too_large", "out_of_scope"]);
    const [messages, [between]] = [await stored(), await stored("other")];
    assert.deepEqual(messages.map((message) => message.payload_text), [...first, ...second, ...third]);
    assert.ok(messages[99].timestamp <= between.timestamp && between.timestamp <= messages[100].timestamp, "the order holds across topics");
  });
}

test("closing a feed rejects the sends that have no answer, and all later ones", options, async (t) => {
  const { relay, openTab } = await setUp(t, startNginxOfTheManual);
  const page = await openTab();
  relay.silence();
  await say(page, ["unanswered"]);
  await say(page, ["no topic"], "");
  await page.evaluate("chat.feed.close()");
  await say(page, ["late"]);
  assert.deepEqual(await awaitList(page, "outcomes", 3), [
    'send takes a topic and a message, as in send("chat", {payload_text: "Hello"}).',
    "The feed was closed. The message may or may not have been stored.",
    "The feed was closed. The message was not sent.",
  ]);
});

test("a message that a proxy refuses for its size fails alone, though the page cannot see the refusal", options, async (t) => {
  const { openTab, stored } = await setUp(t, startNginx);
  const page = await openTab();
  await say(page, ["before", "x".repeat(2_000_000), "after"]);
  assert.match((await awaitList(page, "outcomes", 3))[1], /A proxy may be refusing it for its size/);
  assert.deepEqual((await stored()).map((message) => message.payload_text), ["before", "after"]);
});

test("a feed whose fixed token has expired stops and rejects its sends, and a URL that is not of events is refused", options, async (t) => {
  const page = await (await setUp(t, startNginxOfTheManual)).openTab();
  const outcomes = await page.evaluate(async () => {
    const url = decodeURIComponent(location.hash.slice(1));
    /** @type {import("../../api/console/static/client.js")} */
    const { follow } = await import(new URL("/client.js", url).href);
    const token = await (await fetch("/my/token")).text();
    const feed = await new Promise((resolve) => {
      const expiring = follow(url, { token, onStatus: ({ stopped }) => stopped && resolve(expiring) });
    });
    const attempts = [() => feed.send("chat", { payload_text: "late" }), async () => follow(url.replace("/events", "/socket"), { token })];
    return Promise.all(attempts.map((attempt) => attempt().catch((/** @type {Error} */ error) => error.message)));
  });
  assert.match(outcomes[0], /expired.*not sent/);
  assert.match(outcomes[1], /ends in \/events/);
});
