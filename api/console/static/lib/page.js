// What every page is given.

import { allows } from "./rights.js";

export class Page {
  /**
   * @param {import("./api.js").Client} client
   * @param {import("./session.js").Session} session
   * @param {AbortSignal} signal ends the page's requests and timers when it is left
   * @param {URLSearchParams} parameters from its address
   */
  constructor(client, session, signal, parameters) {
    this.client = client;
    this.session = session;
    this.signal = signal;
    this.parameters = parameters;
  }

  /**
   * @param {Parameters<typeof allows>[1]} action
   * @param {string} [stream]
   * @param {string} [topic]
   */
  may(action, stream, topic) {
    return allows(this.session.me.permissions, action, stream, topic);
  }

  /** Brings the user's rights up to date. They go by name, so that a rename changes them too. */
  async reloadRights() {
    this.session.me = await this.client.get("/me");
  }

  /** What the server offers. The API refuses the rest too, but a form should not ask for it. */
  get offers() {
    const { dialect } = this.session;
    return { durability: dialect !== "0.0" && dialect !== "0.8", retention: dialect !== "0.0", queues: dialect !== "0.0", purge: dialect === "0.8" || dialect === "0.9" };
  }

  /** Returns the Page for a part that can end sooner. @param {AbortSignal} signal */
  until(signal) {
    return new Page(this.client, this.session, AbortSignal.any([this.signal, signal]), this.parameters);
  }
}
