// Takes things out of the browser.

import { h } from "./dom.js";
import { tell, warn } from "./notices.js";

/**
 * @param {string} name of the file
 * @param {BlobPart[]} content
 */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob(content, { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  const savingMillis = 60_000;
  setTimeout(() => URL.revokeObjectURL(href), savingMillis);
}

/** It goes by the copy event, since a page that is not served over HTTPS has no navigator.clipboard. @param {string} text */
export function copy(text) {
  /** @param {ClipboardEvent} event */
  function fill(event) {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  }
  document.addEventListener("copy", fill);
  if (document.execCommand("copy")) tell("Copied.");
  else warn("This browser does not let the console copy. Select the text instead.");
  document.removeEventListener("copy", fill);
}
