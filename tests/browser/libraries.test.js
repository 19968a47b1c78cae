// What pages use in place of /client.js, directly and behind nginx.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { newPage, sees } from "./support/browser.js";
import { orders, startGateway, startSandbox } from "./support/gateway.js";
import { servePage, startNginx, startRelay } from "./support/proxy.js";

const options = { timeout: 120_000 };

for (const [way, front] of /** @type {const} */ ([["directly", null], ["behind nginx", startNginx]])) {
  test(`event-source-polyfill resumes after a lost connection, ${way}`, options, async (t) => {
    const origin = await servePage(t, "<ul></ul>");
    const gateway = await startGateway(t, ["--backend", await startSandbox(t), "--cors-origin", origin]);
    await gateway.createOrders();
    const { token } = await gateway.call("POST", "/tokens", { stream: "shop", actions: ["read"] });
    const relay = await startRelay(t, front ? await front(t, gateway.url) : gateway.url);
    const page = await newPage(t);
    await page.goto(origin);
    await page.addScriptTag({ path: "node_modules/event-source-polyfill/src/eventsource.js" });
    await page.addScriptTag({ content: `
      new EventSourcePolyfill("${relay.url}${orders}/events?start=oldest", { headers: { authorization: "Bearer ${token}" } }).onmessage = (event) => {
        document.querySelector("ul").appendChild(document.createElement("li")).textContent = JSON.parse(event.data).payload_text;
      };` });
    const sent = ["café ✅", "while cut off", "and again"];
    for (const text of sent) {
      await gateway.send([text]);
      await sees(page, text);
      relay.cut();
    }
    assert.deepEqual(await page.getByRole("listitem").allTextContents(), sent);
  });

  for (const anyOrigin of [false, true]) {
    test(`a beacon and a request with credentials are stored from ${anyOrigin ? "any" : "a named"} origin, ${way}`, options, async (t) => {
      const origin = await servePage(t, "<p>page");
      const gateway = await startGateway(t, ["--sandbox", "--cors-origin", anyOrigin ? "*" : origin]);
      await gateway.createOrders();
      const { token } = await gateway.call("POST", "/tokens", { stream: "shop", actions: ["send"] });
      const url = `${front ? await front(t, gateway.url) : gateway.url}${orders}/messages/raw?access_token=${token}`;
      const page = await newPage(t);
      await page.goto(origin);
      const status = await page.evaluate(async (to) => {
        const body = new Blob(['{"left":true}'], { type: "application/json" });
        navigator.sendBeacon(to, body);
        return (await fetch(to, { method: "POST", credentials: "include", body })).status;
      }, url);
      assert.equal(status, 201);
      while ((await gateway.call("GET", orders)).messages_count < 2) await sleep(20, null, { signal: t.signal });
    });
  }
}
