// The sign-in page.

import { Client, Problem } from "./api.js";
import { alertBox, h, note } from "./dom.js";
import { field, form, input } from "./forms.js";

/**
 * btoa alone would send Latin-1, or throw.
 * @param {string} username
 * @param {string} password
 */
const basic = (username, password) => `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${username}:${password}`)))}`;

/**
 * @param {string} authorization
 * @param {string} fallback the name to show for a user who may not read their own record
 * @returns {Promise<import("./session.js").Session>}
 */
async function check(authorization, fallback) {
  try {
    return { authorization, username: (await new Client({ authorization }).get("/me")).username };
  } catch (error) {
    if (error instanceof Problem && error.code === "forbidden") return { authorization, username: fallback };
    throw error;
  }
}

/**
 * @param {string} reason why the last session ended, if not by choice
 * @param {(session: import("./session.js").Session) => void} done
 */
export function signInPage(reason, done) {
  const username = input({ required: true, autocomplete: "username" });
  const password = input({ required: true, type: "password", autocomplete: "current-password" });
  const token = input({ required: true, type: "password", pattern: " *[!-~]+ *", title: "The token exactly as it was issued" });
  return h("div", { class: "card sign-in" },
    h("h1", {}, "Sign in"),
    note("Use your Iggy credentials. They are kept in this tab until you sign out or close it."),
    alertBox(reason),
    form([field("Username", username), field("Password", password)], "Sign in",
      async () => done(await check(basic(username.value, password.value), username.value))),
    h("details", {},
      h("summary", {}, "Use a token instead"),
      form([field("Personal access token", token)], "Sign in with token",
        async () => done(await check(`Bearer ${token.value.trim()}`, "Token")))));
}
