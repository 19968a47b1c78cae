// A page whose user signs in at an OIDC server that others wrote.

import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { OAuth2Server } from "oauth2-mock-server";
import { newPage, sees } from "./support/browser.js";
import { startBackend, startGateway } from "./support/gateway.js";
import { servePage } from "./support/proxy.js";

/** @typedef {import("node:test").TestContext} TestContext */

// It gets each token from the provider itself, and lists what it is told.
const html = `<ol></ol><ul></ul><script type="module">
  const { events, issuer, username } = Object.fromEntries(new URLSearchParams(location.search));
  const add = (list, textContent) => document.querySelector(list).append(Object.assign(document.createElement("li"), { textContent }));
  const body = new URLSearchParams({ grant_type: "password", username, password: "any", client_id: "shop" });
  const { follow } = await import(new URL("/client.js", events));
  follow(events, {
    token: async () => (await (await fetch(issuer + "/token", { method: "POST", body })).json()).id_token,
    onMessage: (message) => add("ol", message.payload_text),
    onStatus: ({ live, code, reason }) => add("ul", live ? "live" : code ?? reason),
  });
</script>`;

/**
 * @param {TestContext} t
 * @param {string} algorithm
 */
async function startProvider(t, algorithm) {
  const server = new OAuth2Server();
  await server.issuer.keys.generate(algorithm);
  await server.start(0, "127.0.0.1");
  t.after(() => server.stop());
  return Object.assign(server, { url: (server.issuer.url = `http://127.0.0.1:${server.address().port}`) });
}

/**
 * Starts a gateway that shows each of an issuer's users their own orders.
 * @param {TestContext} t
 * @param {string} issuer
 */
async function setUp(t, issuer) {
  const stream = `identity-${crypto.randomUUID()}`;
  const folder = await mkdtemp(join(tmpdir(), "identity"));
  t.after(() => rm(folder, { recursive: true }));
  const config = join(folder, "gateway.yaml");
  await writeFile(config, `
accounts: {web: {username: iggy, password: iggy}}
identity:
  - {issuer: "${issuer}", audience: shop, account: web, grants: [{stream: ${stream}, topic: orders, actions: [read], where: headers.user == claims.sub}]}`);
  const origin = await servePage(t, html);
  const gateway = await startGateway(t, ["--backend", await startBackend(t), "--cors-origin", origin, "--config", config]);
  await gateway.call("POST", "/streams", { name: stream });
  await gateway.call("POST", `/streams/${stream}/topics`, { name: "orders", partitions_count: 2 });
  const topic = `/streams/${stream}/topics/orders`;
  return {
    topicURL: gateway.url + topic,
    origin,
    /** Sends alice and bob a message each. @param {string} phase */
    send: (phase) =>
      gateway.call("POST", `${topic}/messages`, { messages: ["alice", "bob"].map((user) => ({ payload_text: `${user} ${phase}`, headers: { user } })) }),
  };
}

test("each page gets its user's feed, through expiries and a rotation of the keys", { timeout: 120_000 }, async (t) => {
  const provider = await startProvider(t, "RS256");
  const lives = new Map([["alice", 4], ["bob", 3600]]);
  provider.service.on("beforeTokenSigning", ({ payload }, { body }) =>
    Object.assign(payload, { sub: body.username, exp: payload.iat + Number(lives.get(body.username)) }));
  const { topicURL, origin, send } = await setUp(t, provider.url);

  /** @param {string} username */
  async function signIn(username) {
    const page = await newPage(t);
    await page.goto(`${origin}/?${new URLSearchParams({ events: `${topicURL}/events`, issuer: provider.url, username })}`);
    await sees(page, "live");
    return page;
  }
  const pages = { alice: await signIn("alice"), bob: await signIn("bob") };
  await send("before");

  const { kid } = await provider.issuer.keys.generate("ES256");
  const keys = provider.issuer.keys;
  const get = keys.get.bind(keys);
  keys.get = () => get(kid); // or it would sign with both in turn
  await send("during");
  for (let renewal = 0; renewal < 2; renewal++) await pages.alice.waitForResponse(`${provider.url}/token`);
  await send("after");

  for (const [user, page] of Object.entries(pages)) {
    const expected = ["after", "before", "during"].map((phase) => `${user} ${phase}`);
    for (const text of expected) await sees(page, text);
    assert.deepEqual((await page.locator("ol li").allTextContents()).sort(), expected);
  }
  assert.equal(await pages.bob.locator("ul li", { hasText: "live" }).count(), 1, "a stream that is open outlives the rotation");
});

test("a wrong issuer, audience, key or algorithm, and an expired token, let nobody in", async (t) => {
  const provider = await startProvider(t, "PS256");
  const stranger = await startProvider(t, "PS256");
  const { topicURL, send } = await setUp(t, provider.url);
  await send("secret");

  /**
   * @param {OAuth2Server} signer
   * @param {object} claims
   */
  const tokenOf = (signer, claims = {}) =>
    signer.issuer.buildToken({ scopesOrTransform: (_, payload) => Object.assign(payload, { sub: "alice", aud: "shop" }, claims) });
  /** @param {string} token */
  async function outcome(token) {
    const response = await fetch(`${topicURL}/messages?access_token=${token}`);
    const { code, messages } = await response.json();
    return `${response.status} ${code ?? messages.map((/** @type {{payload_text: string}} */ m) => m.payload_text)}`;
  }

  const good = await tokenOf(provider);
  assert.equal(await outcome(good), "200 alice secret");
  const [header, payload, signature] = good.split(".");
  const withAlgorithm = (/** @type {string} */ alg) =>
    Buffer.from(JSON.stringify({ ...JSON.parse(Buffer.from(header, "base64url").toString()), alg })).toString("base64url");
  for (const token of [
    await tokenOf(stranger),
    await tokenOf(provider, { iss: stranger.url }),
    await tokenOf(provider, { aud: "other" }),
    await tokenOf(stranger, { iss: provider.url }),
    `${withAlgorithm("none")}.${payload}.`,
    `${withAlgorithm("HS256")}.${payload}.${signature}`,
  ]) {
    assert.equal(await outcome(token), "401 invalid_token");
  }
  assert.equal(await outcome(await tokenOf(provider, { exp: Math.floor(Date.now() / 1000) - 1 })), "401 token_expired");
});
