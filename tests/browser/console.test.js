import assert from "node:assert/strict";
import { test } from "node:test";
import { newPage, sees } from "./support/browser.js";
import { numbered, orders, startGateway, startSandbox } from "./support/gateway.js";
import { startRelay } from "./support/proxy.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {Awaited<ReturnType<typeof startGateway>>} Gateway */

/**
 * Runs a test with an empty server. It also fails if the page throws, logs an error, breaks its
 * Content-Security-Policy or asks another origin for anything.
 * @param {string} name
 * @param {(page: Page, gateway: Gateway, restart: () => Promise<Gateway>) => Promise<void>} body
 */
function consoleTest(name, body, dialect = "0.9") {
  test(name, { timeout: 120_000 }, async (t) => {
    const flags = ["--backend", await startSandbox(t, dialect)];
    const gateway = await startGateway(t, flags);
    const page = await newPage(t);
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => new URL(request.url()).origin === gateway.url || faults.push(request.url()));
    page.on("console", (message) => {
      // Chromium logs every API request that fails, and tests provoke those. A missing file of the console is a fault.
      const fromAPI = message.text().startsWith("Failed to load resource") && !message.location().url.includes("/console");
      if (message.type() === "error" && !fromAPI) faults.push(message.text());
    });
    await body(page, gateway, () => startGateway(t, flags, gateway.host));
    assert.deepEqual(faults, []);
  });
}

/** @type {(page: Page, name: string) => Promise<void>} */
const click = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const region = (page, name) => page.getByRole("region", { name });

/** @type {(page: Page, name: string) => Promise<void>} */
const arrives = (page, name) => page.getByRole("heading", { level: 1, name, exact: true }).waitFor();

/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
const warns = (page, text) => page.getByRole("alert").filter({ hasText: text }).first().waitFor();

/** @param {Page} page */
const tailed = (page) => region(page, "Live tail").locator("pre").allTextContents();

/** @type {(page: Page, values: Record<string, string>, submit: string) => Promise<void>} */
async function fill(page, values, submit) {
  for (const [label, value] of Object.entries(values)) await page.getByLabel(label, { exact: true }).fill(value);
  await click(page, submit);
}

/** @type {(page: Page, gateway: Gateway, route?: string, username?: string, password?: string) => Promise<void>} */
async function signIn(page, gateway, route = "", username = "iggy", password = "iggy") {
  await page.goto(`${gateway.url}/console#/${route}`);
  await fill(page, { Username: username, Password: password }, "Sign in");
}

/** @type {(page: Page, gateway: Gateway) => Promise<void>} */
async function openOrders(page, gateway) {
  await signIn(page, gateway, "shop/orders");
  await sees(page, "Live");
}

/** How full each bar is, from 0 to 1. @param {import("playwright-core").Locator} chart */
const bars = (chart) => chart.locator("meter").evaluateAll((/** @type {HTMLMeterElement[]} */ all) => all.map((bar) => bar.value / bar.max));

consoleTest("a wrong password is explained, and a session lasts until sign-out", async (page, gateway) => {
  const refusal = page.waitForResponse((response) => response.status() === 401);
  await signIn(page, gateway, "", "iggy", "wrong");
  await warns(page, (await (await refusal).json()).detail);
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);

  await fill(page, { Password: "iggy" }, "Sign in");
  await page.getByText("No streams yet").waitFor();
  await page.reload();
  await arrives(page, "Streams");
  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });

  await click(page, "Sign out");
  await arrives(page, "Sign in");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

consoleTest("a personal access token signs in, and deleting it signs out", async (page, gateway) => {
  const { token } = await gateway.call("POST", "/personal-access-tokens", { name: "console" });
  await page.goto(`${gateway.url}/console`);
  await page.getByText("Use a token instead").click();
  await fill(page, { "Personal access token": token }, "Sign in with token");
  await sees(page.getByRole("banner"), "iggy");
  await gateway.call("DELETE", "/personal-access-tokens/console");
  await warns(page, "You were signed out.");
});

for (const [dialect, first, sent, lag] of /** @type {const} */ ([
  ["0.9", 0, "Sent to partition 0 at offset 0.", "0 members · lag 1"],
  ["0.0", 1, "Sent to partition 1.", "0 members · lag unknown"],
])) {
  consoleTest(`create, send and tail on dialect ${dialect}`, async (page, gateway) => {
    await signIn(page, gateway);
    await click(page, "New stream");
    await fill(page, { Name: "2024" }, "Create");
    await warns(page, "cannot be all digits");
    await fill(page, { Name: "shop" }, "Create");
    await click(page, "New topic");
    await fill(page, { Name: "orders", Partitions: "2" }, "Create");
    await click(page, "New group");
    await fill(page, { Name: "billing" }, "Create");
    await page.getByRole("group", { name: "billing" }).waitFor();

    const payload = '{"z": 12345678901234567890123, "a": 1.10}';
    await fill(page, { Payload: payload, Partition: String(first), Headers: "source: web\nlink: a:b" }, "Send");
    await sees(page, sent);
    await sees(region(page, "Live tail"), payload);
    await sees(region(page, "Live tail"), "link: a:b");
    await sees(page, lag);
    await page.getByText(/^1 message /).waitFor();
    const labels = await region(page, "Partition sizes").getByText(/^Partition \d/).allTextContents();
    assert.deepEqual(labels, [`Partition ${first}`, `Partition ${first + 1}`]);
    const { messages } = await gateway.call("GET", `${orders}/partitions/${first}/messages?format=text`);
    assert.equal(messages.length, 1);
    assert.equal(messages[0].payload_text, payload);
    assert.deepEqual(messages[0].headers, { source: "web", link: "a:b" });
  }, dialect);
}

consoleTest("bad input sends nothing, and keys, text and base64 arrive", async (page, gateway) => {
  await gateway.createOrders(16);
  await openOrders(page, gateway);
  await fill(page, { Payload: "{broken" }, "Send");
  await warns(page, "not JSON");
  await fill(page, { Payload: "{}", Headers: "no colon" }, "Send");
  await warns(page, "as name: value");
  await fill(page, { Headers: "", Key: "user-7", Partition: "1" }, "Send");
  await warns(page, "not both");
  assert.equal((await gateway.call("GET", orders)).messages_count, 0);

  const { results } = await gateway.call("POST", `${orders}/messages`, { messages: [{ payload_text: "first", key: "user-7" }] });
  await page.getByLabel("Format").selectOption("Text");
  await fill(page, { Payload: "{broken", Partition: "" }, "Send");
  await sees(page, `Sent to partition ${results[0].partition_id} at offset 1.`);
  await page.getByLabel("Format").selectOption("Base64");
  await fill(page, { Payload: "//4A" }, "Send");
  await sees(region(page, "Live tail"), "base64");
  assert.deepEqual(await tailed(page), ["//4A", "{broken", "first"]);
});

consoleTest("the charts follow sizes, rate and lag", async (page, gateway) => {
  await gateway.createOrders(2);
  await gateway.call("POST", `${orders}/consumer-groups`, { name: "billing" });
  await openOrders(page, gateway);
  await sees(region(page, "Message rate"), "0/s");

  await gateway.send(numbered("a", 8), 0);
  await gateway.send(numbered("b", 2), 1);
  await page.getByRole("img", { name: /^Peak (?!0\/s)/ }).waitFor();
  await page.getByText(/^10 messages/).waitFor();
  const { partitions } = await gateway.call("GET", orders);
  assert.deepEqual(await bars(region(page, "Partition sizes")), [1, partitions[1].size_bytes / partitions[0].size_bytes]);

  const billing = page.getByRole("group", { name: "billing" });
  await billing.getByText(/lag 10$/).waitFor();
  assert.deepEqual(await bars(billing), [1, 0.25]);
  await gateway.call("PUT", `${orders}/consumer-groups/billing/offsets/0`, { stored_offset: 6 });
  await billing.getByText(/lag 3$/).waitFor();
  assert.deepEqual(await bars(billing), [0.5, 1]);
});

consoleTest("the tail loses nothing in a pause or an outage, shows gaps and stays bounded", async (page, gateway, restart) => {
  await gateway.createOrders();
  await gateway.send(["earlier"]);
  await openOrders(page, gateway);
  await sees(page, "earlier");

  await click(page, "Pause");
  const missed = numbered("paused", 30); // more than a fresh tail looks back
  await gateway.send(missed);
  await page.getByText(/^31 messages/).waitFor();
  assert.deepEqual(await tailed(page), ["earlier"]);
  await click(page, "Resume");
  await sees(page, "paused-29");

  await gateway.stop("SIGKILL");
  await sees(page, "Reconnecting");
  const again = await restart();
  await again.send(["back"]);
  await sees(page, "back");
  assert.deepEqual(await tailed(page), ["earlier", ...missed, "back"].reverse());

  await again.call("POST", `${orders}/purge`);
  const flood = numbered("flood", 500);
  await again.send(flood);
  await page.getByText("Gap in partition 0 (purged)").waitFor();
  await sees(page, "flood-499");
  assert.deepEqual(await tailed(page), flood.slice(-200).reverse());

  await again.call("DELETE", orders);
  await sees(page, "Stopped");
  await region(page, "Live tail").getByRole("alert").filter({ hasText: "orders" }).waitFor();
});

consoleTest("the keyboard alone gets from signing in to a tailed message", async (page, gateway) => {
  const { keyboard } = page;
  const focused = () => page.evaluate(() => {
    const element = /** @type {HTMLInputElement} */ (document.activeElement);
    return (element.labels?.[0] ?? element).textContent;
  });
  /** @param {string} name */
  async function tabTo(name) {
    for (let presses = 0; await focused() !== name; presses++) {
      assert.ok(presses < 25, `Tab does not reach ${name}`);
      await keyboard.press("Tab");
    }
    assert.equal(await page.locator(":focus").evaluate((element) => getComputedStyle(element).outlineStyle), "solid");
  }

  await page.goto(`${gateway.url}/console`);
  await keyboard.type("iggy");
  await keyboard.press("Tab");
  await keyboard.type("iggy\n");
  await arrives(page, "Streams");
  await tabTo("New stream");
  await keyboard.press("Enter");
  assert.equal(await focused(), "Name");
  await keyboard.press("Escape");
  assert.equal(await focused(), "New stream");
  await keyboard.type("\nshop\n");
  await arrives(page, "shop");
  assert.equal(await focused(), "shop");
  await tabTo("New topic");
  await keyboard.type("\norders\n");
  await arrives(page, "orders");
  await tabTo("Payload");
  await keyboard.type("[1]");
  await keyboard.press("Control+Enter");
  await sees(region(page, "Live tail"), "[1]");

  // A refresh redraws the list under the focus.
  await page.goBack();
  await page.getByRole("table").waitFor();
  await tabTo("orders");
  await gateway.send(numbered("more", 6));
  await page.getByRole("cell", { name: "7", exact: true }).waitFor();
  await keyboard.press("Enter");
  await arrives(page, "orders");
});

consoleTest("markup in names, headers and payloads stays text", async (page, gateway) => {
  const markup = '<img src=x onerror="alert(1)"> a/b?c#d%2F é';
  const name = encodeURIComponent(markup);
  const topic = `/streams/${name}/topics/${name}`;
  await gateway.call("POST", "/streams", { name: markup });
  await gateway.call("POST", `/streams/${name}/topics`, { name: markup });
  await gateway.call("POST", `${topic}/consumer-groups`, { name: markup });
  await gateway.call("POST", `${topic}/messages`, { messages: [{ payload_text: markup, headers: { note: markup } }] });

  await signIn(page, gateway);
  for (const list of ["Stream", "Topic"]) {
    await page.getByRole("columnheader", { name: list, exact: true }).waitFor();
    await page.getByRole("table").getByRole("link", { name: markup }).click();
  }
  await sees(page, `note: ${markup}`);
  await page.getByRole("group", { name: markup }).getByText("lag 1").waitFor();
  assert.deepEqual(await tailed(page), [markup]);
  assert.equal(await page.locator("main img, nav img").count(), 0);
});

consoleTest("a name of digits is not taken for an id", async (page, gateway) => {
  await gateway.createOrders();
  const { id } = await gateway.call("GET", "/streams/shop");
  const answer = page.waitForResponse(/\/topics$/);
  await signIn(page, gateway, String(id));
  assert.equal((await (await answer).json()).code, "stream_not_found");
  await warns(page, `"${id}"`);
});

consoleTest("a user who may only send is told why, and can send", async (page, gateway) => {
  await gateway.createOrders();
  const password = "pässwörd: ✓";
  await gateway.call("POST", "/users", { username: "sender", password, permissions: { global: { send_messages: true } } });
  const refusal = page.waitForResponse(/\/streams$/);
  await signIn(page, gateway, "", "sender", password);
  const problem = await (await refusal).json();
  assert.equal(problem.status, 403);
  await warns(page, problem.detail);

  await click(page, "Open by name");
  await fill(page, { Stream: "shop", Topic: "orders" }, "Open");
  await sees(page, "Stopped");
  await fill(page, { Payload: "[1]" }, "Send");
  await page.getByText(/^Sent/).waitFor();
  assert.equal((await gateway.call("GET", orders)).messages_count, 1);
});

consoleTest("it follows the dark preference and fits a narrow screen", async (page, gateway) => {
  await gateway.createOrders();
  await gateway.send(["x".repeat(500)]);
  await openOrders(page, gateway);
  await region(page, "Live tail").locator("pre").waitFor();
  const darkOnLight = () => page.evaluate(() => {
    const { color, backgroundColor } = getComputedStyle(document.body);
    const [ink, paper] = [color, backgroundColor].map((rgb) => Number(rgb.split(",")[1]));
    return Math.abs(ink - paper) > 128 ? ink < paper : "too little contrast";
  });
  assert.equal(await darkOnLight(), true);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await darkOnLight(), false);

  await page.setViewportSize({ width: 340, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth), 0);
});

consoleTest("eight tabs all follow a topic, and can still send", async (first, gateway) => {
  await gateway.createOrders();
  const pages = [first];
  while (pages.length < 8) pages.push(await first.context().newPage());
  for (const page of pages) await openOrders(page, gateway);
  await fill(pages[7], { Payload: "[8]" }, "Send");
  for (const page of pages) await sees(region(page, "Live tail"), "[8]");
});

test("the console says when its connection has gone silent, and misses nothing", { timeout: 120_000 }, async (t) => {
  const gateway = await startGateway(t, ["--sandbox"]);
  await gateway.createOrders();
  const relay = await startRelay(t, gateway.url);
  const page = await newPage(t);
  await openOrders(page, { ...gateway, url: relay.url });
  relay.silence();
  await gateway.send(["unheard"]);
  await warns(page, "gone silent");
  await sees(page, "Reconnecting");
  await sees(region(page, "Message rate"), "Unknown");
  relay.mend();
  page.setDefaultTimeout(90_000);
  await sees(page, "unheard");
  await sees(page, "Live");
});
