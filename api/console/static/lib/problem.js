// Failures, in the console's own words. The API's are for programs, and name its routes and fields.

/** @typedef {{status: number, detail: string, code?: string, count?: number, resume_from_line?: number, unknown_through_line?: number, partition_id?: number}} ProblemBody */

/** @type {Record<string, string>} */
const wordings = {
  stream_not_found: "This stream does not exist.",
  topic_not_found: "This topic does not exist.",
  consumer_group_not_found: "This group does not exist.",
  queue_not_found: "This queue does not exist.",
  user_not_found: "This user does not exist.",
  not_found: "This does not exist, or you may not see it.",
  invalid_credentials: "The username, password or token is wrong.",
  backend_unavailable: "Iggy cannot be reached.",
  group_active: "Other workers are attached, so nothing was moved. Native consumers have to be stopped first, and the gateway's can be forced.",
  wrong_replica: "Another gateway is working this. Open the console there.",
};

/** Puts field names into words, and leaves what is quoted as it is. @param {string} text */
const plainly = (text) => text.replace(/"[^"]*"|\bmessages\[0\]\.|\b[a-z]+(?:_[a-z\d]+)+\b/g, (match) => {
  if (match.startsWith('"')) return match;
  return match.startsWith("messages[") ? "" : match.replaceAll("_", " ");
});

/** @param {ProblemBody} problem */
function wordingOf({ code = "", detail }) {
  if (code in wordings) return wordings[code];
  if (code === "invalid_filter") return detail.replace(/^where/, "The condition");
  if (code === "schema_violation") return detail.replace("messages[0].", "");
  if (code === "forbidden") {
    const right = /\b(?:read|manage|poll|send)_[a-z]+/.exec(detail)?.[0];
    return right ? `This takes the right to ${plainly(right)}. An administrator can grant it.` : "You do not have the right to do this.";
  }
  if (/streams\[\d+\]\./.test(detail)) return detail.replace(/^\S+\.(stream|topic) is ("[^]*"), which/, "The $1 $2");
  const sentences = detail.split(/(?<=\.) /).filter((sentence) => !/\b(?:GET|POST|PUT|PATCH|DELETE)\b/.test(sentence));
  const text = plainly(sentences.join(" "));
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A refusal, or with status 0 the lack of an answer. */
export class Problem extends Error {
  /** @param {ProblemBody} body */
  constructor(body) {
    super(wordingOf(body));
    this.body = body;
    this.status = body.status;
    this.code = body.code;
  }

  /** Whether the same request may succeed later with nobody doing anything. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500 && this.status !== 501;
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Resolves to null if the server refuses for good, as for a right or a feature that is missing.
 * @template T
 * @param {Promise<T>} request
 */
export const ifOffered = (request) => request.catch((error) => {
  if (error instanceof Problem && !error.passing) return null;
  throw error;
});
