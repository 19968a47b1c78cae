// The gateway's public API: paths, shapes and problems.

/** @typedef {{name: string, size_bytes: number, messages_count: number, topics_count: number}} Stream */
/** @typedef {{id: number, current_offset: number, size_bytes: number, messages_count: number}} Partition */
/**
 * @typedef {{name: string, size_bytes: number, messages_count: number, partitions_count: number,
 *   message_expiry: string, durable: boolean}} Topic
 */
/** @typedef {Topic & {partitions: Partition[]}} TopicDetails */
/** @typedef {{name: string, partitions_count: number, members_count: number}} Group */
/** @typedef {{partition_id: number, lag: number}} Offset */
/**
 * @typedef {{partition_id: number, offset: number, timestamp: number, id: string, headers: Record<string, string>,
 *   raw_headers?: string, payload_text?: string, payload_base64?: string}} Message
 */
/** @typedef {{authorization: string, signal?: AbortSignal, onRefused?: (problem: Problem) => void}} Caller */

/** A failure, worded for the user. The status is 0 if no answer came. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, code?: string}} problem */
  constructor({ status, detail, code }) {
    super(detail);
    this.status = status;
    this.code = code;
  }

  /** Whether the same request may succeed later with nobody doing anything. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/** The prefix keeps a name such as "2024" or ".." from being read as an id or a path step. @param {string} name */
export const segment = (name) => `name:${encodeURIComponent(name)}`;

/** @param {string} stream */
export const streamPath = (stream) => `/streams/${segment(stream)}`;

/**
 * @param {string} stream
 * @param {string} topic
 */
export const topicPath = (stream, topic) => `${streamPath(stream)}/topics/${segment(topic)}`;

/** Makes requests as one caller, until the caller's signal aborts. */
export class Client {
  #caller;

  /** @param {Caller} caller */
  constructor(caller) {
    this.#caller = caller;
  }

  /**
   * @param {string} path
   * @returns {Promise<any>}
   */
  async get(path) {
    return (await this.open(path)).json();
  }

  /**
   * @param {string} path
   * @param {object} body
   * @returns {Promise<any>}
   */
  async post(path, body) {
    // Leaving the page must not cut a write short.
    return (await this.open(path, { method: "POST", body: JSON.stringify(body), signal: null })).json();
  }

  /**
   * Returns a successful response with its body unread, or throws a Problem.
   * @param {string} path
   * @param {RequestInit} options
   */
  async open(path, options = {}) {
    const { authorization, signal, onRefused } = this.#caller;
    const response = await fetch(path, { headers: { authorization }, cache: "no-store", signal, ...options }).catch(() => {
      const doubt = options.method ? " It may have carried out the request." : "";
      throw new Problem({ status: 0, detail: `The gateway did not answer.${doubt}` });
    });
    if (response.ok) return response;
    // A proxy in front of the gateway may answer with anything.
    const body = await response.json().catch(() => null);
    const { status } = response;
    const problem = new Problem({ status, code: body?.code, detail: body?.detail ?? `The request failed with status ${status}.` });
    if (status === 401) onRefused?.(problem);
    throw problem;
  }
}
