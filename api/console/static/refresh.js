// Keeps part of a page up to date.

import { Problem, explain } from "./api.js";
import { say } from "./dom.js";

export const refreshMillis = 2000;

/**
 * Loads now and then at intervals while the tab is visible, one load at a time. A failure shows in `alert`,
 * and one that waiting will not mend, such as a missing right, stops the timer.
 * @param {AbortSignal} signal
 * @param {Element} alert
 * @param {() => Promise<void>} load
 * @returns {() => void} asks for a load now
 */
export function keepFresh(signal, alert, load) {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  let loading = false;
  let wanted = false;

  async function run() {
    clearTimeout(timer);
    wanted = loading;
    if (loading || signal.aborted || document.hidden) return;
    loading = true;
    let again = true;
    try {
      await load();
      say(alert, "");
    } catch (error) {
      say(alert, explain(error));
      again = !(error instanceof Problem) || error.passing;
    }
    loading = false;
    if (wanted || again) timer = setTimeout(run, wanted ? 0 : refreshMillis);
  }

  document.addEventListener("visibilitychange", run, { signal });
  void run();
  return run;
}
