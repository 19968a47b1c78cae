// Pages live in the fragment, as #/STREAM/TOPIC, so they can be bookmarked.

/** @param {string[]} names */
export const linkTo = (...names) => `#/${names.map(encodeURIComponent).join("/")}`;

/** Returns no name, a stream's, or a stream's and a topic's. */
export function currentNames() {
  return location.hash.slice(1).split("/").filter(Boolean).slice(0, 2).map((part) => {
    try {
      return decodeURIComponent(part);
    } catch {
      return part; // typed with a bare percent sign
    }
  });
}

/** @param {string[]} names */
export function go(...names) {
  location.hash = linkTo(...names);
}
