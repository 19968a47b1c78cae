// One Chromium for a test file, and a fresh profile for each test.

import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";

assert.ok(process.env.CHROMIUM, "CHROMIUM must name the browser; tests/browser/run finds it");
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** @param {import("node:test").TestContext} t */
export async function newPage(t) {
  const context = await browser.newContext({ locale: "en-US", colorScheme: "light" });
  t.after(() => context.close());
  return context.newPage();
}

/**
 * Waits for an element within `scope` that has exactly this text.
 * @param {import("playwright-core").Page | import("playwright-core").Locator} scope
 * @param {string} text
 */
export const sees = (scope, text) => scope.getByText(text, { exact: true }).first().waitFor();

/** Makes every handshake of a page fail, as a proxy that refuses upgrades does. @param {import("playwright-core").Page} page */
export const refuseSockets = (page) => page.addInitScript(() => {
  globalThis.WebSocket = class extends WebSocket {
    /** @param {string | URL} url */
    constructor(url) {
      super(new URL("/healthz", url));
    }
  };
});
