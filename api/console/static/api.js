// The gateway's public API: paths, shapes and problems.

import { follow } from "./client.js";

/** @typedef {{name: string, size_bytes: number, messages_count: number, topics_count: number}} Stream */
/** @typedef {{id: number, current_offset: number, size_bytes: number, messages_count: number}} Partition */
/**
 * @typedef {{name: string, size_bytes: number, messages_count: number, partitions_count: number,
 *   message_expiry: string, durable: boolean}} Topic
 */
/** @typedef {Topic & {partitions: Partition[]}} TopicDetails */
/** @typedef {{name: string, partitions_count: number, members_count: number}} Group */
/** @typedef {{partition_id: number, lag: number}} Offset */
/** @typedef {{authorization: string, signal?: AbortSignal, onRefused?: (problem: Problem) => void}} Caller */

/** After so long without an answer, a connection is taken for dead. */
const patienceMillis = 8000;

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
    const { signal } = this.#caller;
    const timeout = AbortSignal.timeout(patienceMillis);
    return this.#request(path, { signal: signal ? AbortSignal.any([signal, timeout]) : timeout });
  }

  /**
   * @param {string} path
   * @param {object} body
   * @returns {Promise<any>}
   */
  async post(path, body) {
    // Leaving the page must not cut a write short.
    return this.#request(path, { method: "POST", body: JSON.stringify(body) });
  }

  /**
   * @param {string} path
   * @param {import("./client.js").Options} options
   * @param {(problem: Problem | null) => void} onStatus is given null when the feed is live
   */
  follow(path, options, onStatus) {
    return follow(path, {
      ...options,
      headers: { authorization: this.#caller.authorization },
      heartbeat: patienceMillis / 2,
      onStatus: ({ live, reason = "", code, status = 0 }) => onStatus(live ? null : this.#refusal({ status, code, detail: reason })),
    });
  }

  /**
   * Returns the body of a successful response, or throws a Problem.
   * @param {string} path
   * @param {RequestInit} options
   */
  async #request(path, options) {
    const unanswered = () => {
      const doubt = options.method ? " It may have carried out the request." : "";
      throw new Problem({ status: 0, detail: `The gateway did not answer.${doubt}` });
    };
    const response = await fetch(path, { headers: { authorization: this.#caller.authorization }, cache: "no-store", ...options }).catch(unanswered);
    if (response.ok) return response.json().catch(unanswered);
    // A proxy in front of the gateway may answer with anything.
    const body = await response.json().catch(() => null);
    const { status } = response;
    throw this.#refusal({ status, code: body?.code, detail: body?.detail ?? `The request failed with status ${status}.` });
  }

  /** @param {{status: number, detail: string, code?: string}} details */
  #refusal(details) {
    const problem = new Problem(details);
    if (problem.status === 401) this.#caller.onRefused?.(problem);
    return problem;
  }
}
