// A page that opens with its user's current orders, and then follows their changes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { newPage, refuseSockets, sees } from "./support/browser.js";
import { serveExample } from "./support/example.js";
import { numbered, startBackend, startGateway } from "./support/gateway.js";

const options = { timeout: 180_000 };

/** @param {import("node:test").TestContext} t */
async function setUp(t) {
  const { origin, listen, address } = await serveExample(t);
  const flags = ["--backend", await startBackend(t), "--secret", "a secret that the replicas of this test share", "--cors-origin", origin];
  const other = await startGateway(t, flags);
  const stream = `state-${crypto.randomUUID()}`;
  const topic = `/streams/${stream}/topics/orders`;
  await other.call("POST", "/streams", { name: stream });
  await other.call("POST", `/streams/${stream}/topics`, { name: "orders" });
  const { token } = await other.call("POST", "/tokens", { stream, actions: ["read"], claims: { user: "alice" }, where: "headers.user == claims.user" });
  const page = await newPage(t);
  return {
    page, other, topic, token,
    startItsGateway: () => startGateway(t, flags, listen),
    open: () => page.goto(address({ stream, topic: "orders", token, latest_by: "order" })),
    /** Sends texts such as "7 paid" for alice, each followed by one for bob's order of that name. @param {string[]} texts */
    send: (...texts) => other.call("POST", `${topic}/messages`, {
      messages: texts.flatMap((text) => {
        const [order, status] = text.split(" ");
        return [{ payload_text: text, headers: { user: "alice", order, deleted: String(status === "gone") } }, { payload_text: "bob's", headers: { user: "bob", order } }];
      }),
    }),
    state: () => page.locator("#state td").allTextContents(),
    received: () => page.getByRole("listitem").allTextContents(),
  };
}

for (const signal of /** @type {const} */ (["SIGTERM", "SIGKILL"])) {
  test(`the example shows its user's orders, and every change through ${signal} and a restart`, options, async (t) => {
    const { page, open, send, startItsGateway, state, received } = await setUp(t);
    const gateway = await startItsGateway();
    await send("1 placed", "2 placed", "3 placed", "1 paid", "3 gone");
    await open();
    await sees(page, "Live");
    assert.deepEqual(await state(), ["2 placed", "1 paid"]);

    await send("2 paid");
    await sees(page, "2 paid");
    await gateway.stop(signal);
    await send("1 gone", "4 placed", "4 paid");
    await startItsGateway();
    await send("2 shipped");
    await sees(page, "2 shipped");
    assert.deepEqual(await state(), ["2 shipped", "4 paid"]);
    assert.deepEqual(await received(), ["2 placed", "1 paid", "2 paid", "1 gone", "4 placed", "4 paid", "2 shipped"]);
  });
}

test("a page whose connection breaks in the middle of the state says that it is loading, and gets the rest", options, async (t) => {
  const { page, open, send, startItsGateway, received } = await setUp(t);
  await startItsGateway();
  const orders = numbered("order", 9).map((order) => `${order} placed`);
  await send(...orders);
  // The first socket passes on only a position and four orders.
  /** @type {import("playwright-core").WebSocketRoute[]} */
  const cutShort = [];
  await page.routeWebSocket(/\/socket/, (socket) => {
    const server = socket.connectToServer();
    if (cutShort.length > 0) return;
    cutShort.push(socket);
    let passed = 0;
    server.onMessage((frame) => {
      if (frame.includes('"event"') && passed++ < 5) socket.send(frame);
    });
  });
  await open();
  await sees(page, orders[3]);
  assert.equal(await page.getByRole("status").textContent(), "Loading");
  await send("order-0 paid", "order-8 paid");
  await cutShort[0].close();
  await sees(page, "Live");
  assert.deepEqual(await received(), [...orders, "order-0 paid", "order-8 paid"]);
});

test("a page tells an empty state from one that is loading, and loads again after a purge", options, async (t) => {
  const { page, other, topic, open, send, startItsGateway, state } = await setUp(t);
  await open();
  await page.getByText("cannot be reached").waitFor();
  assert.ok(await page.getByText("Nothing yet.").isHidden());
  await startItsGateway();
  await sees(page, "Nothing yet.");
  await send("1 placed");
  await sees(page, "1 placed");
  await other.call("POST", `${topic}/purge`);
  await sees(page, "Nothing yet.");
  assert.deepEqual(await state(), []);
});

test("a feed that has to poll gets the state too, and one with last can load what is earlier", options, async (t) => {
  const { page, topic, token, open, send, startItsGateway, received } = await setUp(t);
  const gateway = await startItsGateway();
  await send("1 placed", "2 placed", "1 paid");
  await refuseSockets(page);
  await Promise.all([page.waitForRequest(/\/messages\?/), open()]);
  await sees(page, "Live");
  assert.deepEqual(await received(), ["2 placed", "1 paid"]);

  const earlier = await page.evaluate(async (given) => {
    const { follow } = await import(new URL("/client.js", given.url).href);
    /** @type {{firstCursor: string}} */
    const feed = await new Promise((resolve) => {
      const opened = follow(`${given.url}/events?last=1`, { token: given.token, onCaughtUp: () => resolve(opened) });
    });
    const reply = await fetch(`${given.url}/messages?before=${feed.firstCursor}&access_token=${given.token}`);
    return (await reply.json()).messages.map((/** @type {{payload_text: string}} */ message) => message.payload_text);
  }, { url: gateway.url + topic, token });
  assert.deepEqual(earlier, ["2 placed", "1 placed"]);
});
