// Drives the console as a person would.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { newPage, sees } from "./browser.js";
import { orders, startGateway } from "./gateway.js";
import { startServer } from "./server.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */
/** @typedef {Awaited<ReturnType<typeof startGateway>>} Gateway */
/** @typedef {{t: import("node:test").TestContext, server: Awaited<ReturnType<typeof startServer>>, restart: () => Promise<Gateway>}} Extras */

/**
 * Runs a test with an empty server. It also fails if the page throws, logs an error, breaks its
 * Content-Security-Policy or asks another origin for anything.
 * @param {string} name
 * @param {(page: Page, gateway: Gateway, extras: Extras) => Promise<void>} body
 */
export function consoleTest(name, body, dialect = "0.9") {
  test(name, { timeout: 300_000 }, async (t) => {
    const server = await startServer(t, dialect);
    const flags = ["--backend", server.address];
    const gateway = await startGateway(t, flags);
    await until(async () => (await gateway.call("GET", "/me").catch(() => null)) !== null);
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
    try {
      await body(page, gateway, { t, server, restart: () => startGateway(t, flags, gateway.host) });
    } catch (error) {
      t.diagnostic(`${faults} The page shows: ${(await page.locator("body").innerText()).slice(0, 1500)}`);
      throw error;
    }
    assert.deepEqual(faults, []);
  });
}

/** Its bound only keeps a broken test from hanging. @param {() => Promise<boolean>} holds */
export async function until(holds) {
  for (const giveUp = Date.now() + 30_000; !(await holds()); await sleep(50)) assert.ok(Date.now() < giveUp, `waited in vain until ${holds}`);
}

/** Where the user can act: the dialog, if one is open. @param {Page} page */
const front = async (page) => ((await page.getByRole("dialog").count()) > 0 ? page.getByRole("dialog").last() : page);

/** @type {(page: Page, name: string) => Promise<void>} */
export const click = async (page, name) => (await front(page)).getByRole("button", { name, exact: true }).click();

/** @type {(page: Page, name: string) => Promise<void>} */
export const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();

/** @type {(page: Page, name: string) => Locator} */
export const region = (page, name) => page.getByRole("region", { name, exact: true });

/** @type {(page: Page, name: string) => Promise<void>} */
export const arrives = (page, name) => page.getByRole("heading", { level: 1, name, exact: true }).waitFor();

/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
export const warns = (page, text) => page.getByRole("alert").filter({ hasText: text }).first().waitFor();

/** Waits for a notice, and dismisses it. @type {(page: Page, text: string | RegExp) => Promise<void>} */
export const tells = (page, text) => page.locator("#news > div").filter({ hasText: text }).first().getByRole("button").click();

/** @type {(page: Page, label: string, value: string) => Promise<void>} */
export const showsFigure = (page, label, value) =>
  sees(page.locator(".tiles > div").filter({ has: page.getByText(label, { exact: true }) }), value);

/** Returns the payloads in a list of messages. @param {Locator} scope */
export const payloads = (scope) => scope.locator("li pre").allTextContents();

/** Returns a table's rows, each with its cells joined by bars. @type {(page: Page, name: string) => Promise<string[]>} */
export const rows = (page, name) => page.getByRole("group", { name, exact: true }).locator("tbody tr")
  .evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent?.trim()).join(" | ")));

/** @type {(page: Page, name: string, expected: RegExp[]) => Promise<void>} */
export const showsRows = (page, name, expected) => until(async () => {
  const shown = await rows(page, name);
  return shown.length === expected.length && shown.every((row, i) => expected[i].test(row));
});

/**
 * Fills fields by their labels, and then presses a button if one is named.
 * @param {Page} page
 * @param {Record<string, string | boolean>} values
 * @param {string} [submit]
 */
export async function fill(page, values, submit) {
  for (const [label, value] of Object.entries(values)) {
    const scope = await front(page);
    if (typeof value === "boolean") {
      await scope.getByRole("checkbox", { name: label }).last().setChecked(value);
      continue;
    }
    const control = scope.getByLabel(label, { exact: true }).and(page.locator("input, select, textarea"));
    if (await control.evaluate((element) => element instanceof HTMLSelectElement)) await control.selectOption({ label: value });
    else await control.fill(value);
  }
  if (submit) await click(page, submit);
}

/** @type {(page: Page, gateway: {url: string}, path?: string, username?: string, password?: string) => Promise<void>} */
export async function signIn(page, gateway, path = "/", username = "iggy", password = "iggy") {
  await page.goto(`${gateway.url}/console#${path}`);
  await fill(page, { Username: username, Password: password }, "Sign in");
  await page.mouse.move(0, 0); // a list holds still under the pointer
}

/** @type {(page: Page, gateway: {url: string}) => Promise<void>} */
export async function openTail(page, gateway) {
  await signIn(page, gateway, `${orders}/live`);
  await isLive(page);
}

/** @param {Page} page */
export const isLive = (page) => sees(region(page, "Live tail"), "Live");

/** Who signs in: root, or a user with all rights on the topic orders and no other. */
export const people = {
  root: async () => "iggy",
  /** @param {Gateway} gateway */
  async "a user with rights on one topic"(gateway) {
    const topics = [{ topic: "orders", read_topic: true, manage_topic: true, poll_messages: true, send_messages: true }];
    await gateway.call("POST", "/users", { username: "clerk", password: "iggy", permissions: { streams: [{ stream: "shop", topics }] } });
    return "clerk";
  },
};

/**
 * Runs a test for each of the people, who begins at the overview and has to find the topic orders.
 * @param {string} name
 * @param {number} partitions
 * @param {(page: Page, gateway: Gateway, extras: Extras & {username: string}) => Promise<void>} body
 */
export function asEverybody(name, partitions, body) {
  for (const [who, create] of Object.entries(people)) {
    consoleTest(`${name}, as ${who}`, async (page, gateway, extras) => {
      await gateway.createOrders(partitions);
      const username = await create(gateway);
      await signIn(page, gateway, "/", username);
      await sees(page, "No groups or queues yet.");
      assert.equal((await page.getByRole("alert").allTextContents()).join(""), "");
      await follow(page, "Streams");
      if (username === "iggy") await follow(page, "shop");
      await page.getByRole("link", { name: /orders$/ }).click();
      await sees(page, "No messages here.");
      await body(page, gateway, { ...extras, username });
    });
  }
}
