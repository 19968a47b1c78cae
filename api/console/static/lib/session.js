// Who is signed in. sessionStorage survives a reload and goes with the tab.

/** @typedef {{authorization: string, me: import("./shapes.js").UserDetails, dialect: string}} Session */

const key = "iggy-console-session-2";

/** @type {Session | null} */
let current = null;
try {
  current = JSON.parse(sessionStorage.getItem(key) ?? "null");
} catch {
  // A browser that blocks storage gets a session that lasts until the next reload.
}

export const currentSession = () => current;

/** @param {Session | null} session */
export function setSession(session) {
  current = session;
  try {
    if (session) sessionStorage.setItem(key, JSON.stringify(session));
    else sessionStorage.removeItem(key);
  } catch {
    // As above.
  }
}
