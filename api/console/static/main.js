// Shows the page that the session and the address call for.

import { Client } from "./api.js";
import { streamsPage, topicsPage } from "./browse.js";
import { button, h } from "./dom.js";
import { currentNames, linkTo } from "./route.js";
import { currentSession, setSession } from "./session.js";
import { signInPage } from "./signin.js";
import { topicPage } from "./topic.js";

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** Aborting it ends the requests and timers of the page on show. */
let page = new AbortController();

/**
 * @param {import("./session.js").Session | null} session
 * @param {string} [reason]
 */
function changeSession(session, reason) {
  setSession(session);
  render(reason);
}

/** @param {string[]} names */
function breadcrumbs(names) {
  return h("nav", { "aria-label": "Breadcrumb" }, h("ol", {}, ...["Streams", ...names].map((name, depth) =>
    h("li", {}, h("a", { href: linkTo(...names.slice(0, depth)), "aria-current": depth === names.length && "page" }, name)))));
}

/** @param {string} reason why the user has to sign in again */
function render(reason = "") {
  page.abort();
  page = new AbortController();
  const { signal } = page;
  const session = currentSession();
  const brand = h("span", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "", width: 24, height: 24 }), "Iggy console");
  const docs = h("a", { href: "/docs", class: "docs" }, "API docs");

  if (!session) {
    document.title = "Sign in · Iggy console";
    header.replaceChildren(brand, docs);
    main.replaceChildren(signInPage(reason, changeSession));
    main.querySelector("input")?.focus();
    return;
  }

  const client = new Client({
    authorization: session.authorization,
    signal,
    onRefused: (problem) => {
      if (currentSession() === session) changeSession(null, `You were signed out. ${problem.message}`);
    },
  });
  const names = currentNames();
  const [stream, topic] = names;
  document.title = `${names.join(" / ") || "Streams"} · Iggy console`;
  header.replaceChildren(brand, breadcrumbs(names), docs, h("span", { class: "user" }, session.username), button("Sign out", () => changeSession(null)));
  if (topic) main.replaceChildren(topicPage(client, signal, stream, topic));
  else if (stream) main.replaceChildren(topicsPage(client, signal, stream));
  else main.replaceChildren(streamsPage(client, signal));
  main.querySelector("h1")?.focus();
}

window.addEventListener("hashchange", () => render());
render();
