// Shows the page that the session and the address call for.

import { Client } from "./lib/api.js";
import { button, h, replace } from "./lib/dom.js";
import { link, tabs } from "./lib/layout.js";
import { nameOf } from "./lib/names.js";
import { clearNews } from "./lib/notices.js";
import { Page } from "./lib/page.js";
import { keepFresh } from "./lib/refresh.js";
import { differ } from "./lib/rights.js";
import { currentRoute } from "./lib/route.js";
import { currentSession, setSession } from "./lib/session.js";
import { signInPage } from "./pages/signin.js";
import { pageAt, sections } from "./routes.js";

/** @typedef {import("./lib/session.js").Session} Session */

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** Aborting it ends the requests and timers of the page on show. */
let shown = new AbortController();

/**
 * @param {Session | null} session
 * @param {string} [reason]
 */
function changeSession(session, reason) {
  setSession(session);
  clearNews();
  render(reason);
}

const brand = () => h("span", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "", width: 24, height: 24 }), h("span", {}, "Iggy console"));

/** Draws the page again when the user's rights change, so that it offers what they now allow. @param {Page} page */
function followRights(page) {
  const { session } = page;
  const drawnFor = session.me.permissions;
  keepFresh(page.signal, async () => {
    await page.reloadRights();
    if (currentSession() !== session) return;
    setSession(session);
    if (differ(drawnFor, session.me.permissions) && !main.querySelector("dialog")) render();
  }, () => {});
}

/** @param {string} reason why the user has to sign in again */
function render(reason = "") {
  shown.abort();
  shown = new AbortController();
  const { signal } = shown;
  const session = currentSession();
  if (!session) {
    document.title = "Sign in · Iggy console";
    replace(header, brand());
    replace(main, signInPage(reason, signal, changeSession));
    main.querySelector("input")?.focus();
    return;
  }

  const onRefused = () => currentSession() === session && changeSession(null, "You were signed out, as your password or token is no longer valid.");
  const { parts, parameters } = currentRoute();
  const page = new Page(new Client({ authorization: session.authorization, signal, onRefused }), session, signal, parameters);
  replace(header,
    brand(),
    tabs("Sections", sections.map(({ name, part }) => ({ name, path: `/${part}`, current: part === (parts[0] ?? "") }))),
    h("div", { class: "account" }, h("a", { href: "/docs" }, "API docs"), link("/access", nameOf(session.me.username)), button("Sign out", () => changeSession(null))));
  replace(main, pageAt(page, parts));
  followRights(page);

  const heading = main.querySelector("h1");
  document.title = `${heading?.textContent} · Iggy console`;
  heading?.focus();
}

// The sign-in page is the same at every address. Drawing it again would drop what is typed, and a sign-in that is under way.
window.addEventListener("hashchange", () => {
  if (currentSession()) render();
});
render();
