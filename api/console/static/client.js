// Follows an iggy-gateway feed from a page, and neither skips nor repeats a message. It also sends, in order and once each.
//
//   const feed = follow(`${gateway}/streams/shop/events?topic=orders&topic=payments`, {
//     token: () => fetch("/my/token"),
//     onMessage: (message) => console.log(message.topic, message.payload_json),
//   });
//   await feed.send("orders", { payload_json: { order: 1 } });
//
// It uses a WebSocket, and polls where that does not work. It is one file so that a page can import or copy it as it is.

/**
 * @typedef {object} Message It has exactly one of the payload fields.
 * @property {string} [topic] on a feed of several topics
 * @property {number} partition_id
 * @property {number} offset
 * @property {number} timestamp Unix microseconds
 * @property {string} id
 * @property {Record<string, string>} headers
 * @property {string} [raw_headers]
 * @property {unknown} [payload_json]
 * @property {string} [payload_text]
 * @property {string} [payload_base64]
 */
/**
 * @typedef {object} NewMessage It needs exactly one of the payload fields, and may have any other that the HTTP API takes.
 * @property {unknown} [payload_json]
 * @property {string} [payload_text]
 * @property {string} [payload_base64]
 * @property {Record<string, string>} [headers]
 * @property {string} [key]
 * @property {number} [partition_id]
 */
/** @typedef {{id: string, partition_id: number | null, offset: number | null}} SendResult Where a message was stored. */
/** @typedef {{topic?: string, partition_id: number, reason: string}} Gap Messages were deleted before they were read. */
/**
 * @typedef {object} Status
 * @property {boolean} live
 * @property {string} [reason] why not, in words
 * @property {string} [code] the gateway's error code, if it gave one
 * @property {number} [status] the HTTP status, or 0 if no answer came
 * @property {boolean} [stopped] true if the request itself is wrong, or its fixed token has expired, so that it is not tried again
 */
/** @typedef {() => string | Response | Promise<string | Response>} TokenSource Returns a token, or a response whose body is one. */
/**
 * @typedef {object} Options
 * @property {string | TokenSource} [token] A function is asked again shortly before its last token expires, and whenever that is refused.
 * @property {Record<string, string>} [headers] More request headers. A socket can carry only authorization, so with any other the feed polls.
 * @property {string} [cursor] where an earlier feed ended
 * @property {number} [heartbeat] Milliseconds between the gateway's signs of life, up to 15000. After two are missed, the feed reconnects.
 * @property {(message: Message) => void} [onMessage]
 * @property {() => void} [onCaughtUp] called once, when all the messages that there were at the start have been passed on
 * @property {(gap: Gap) => void} [onGap]
 * @property {(count: number) => void} [onUnjudged] called when messages were left out because they took the filter past its limits
 * @property {(status: Status) => void} [onStatus] called whenever the status changes
 */

/**
 * @typedef {object} FeedHandle
 * @property {string | undefined} cursor
 * @property {string | undefined} firstCursor
 * @property {(topic: string, message: NewMessage) => Promise<SendResult>} send stores a message in a topic of the feed's stream
 * @property {() => void} close
 */

/**
 * Follows a topic's or a stream's /events until the feed is closed.
 * @param {string | URL} url
 * @param {Options} options
 * @returns {Readonly<FeedHandle>}
 */
export function follow(url, options = {}) {
  const events = new URL(url, globalThis.location?.href);
  if (!events.pathname.endsWith("/events")) throw new TypeError("follow takes a URL whose path ends in /events, as in /streams/shop/topics/orders/events.");
  const feed = new Feed(events, options);
  void feed.run();
  return {
    get cursor() {
      return feed.cursor;
    },
    get firstCursor() {
      return feed.firstCursor;
    },
    send: (topic, message) => feed.send(topic, message),
    close: () => feed.close("The feed was closed."),
  };
}

const firstRetryMillis = 250;
const longestRetryMillis = 5000;
const pollMillis = 1000;
/** A proxy may leave a handshake unanswered. */
const handshakeMillis = 5000;
/** A feed that polls tries for a socket at longer and longer intervals. */
const firstProbeMillis = 1000;
const longestProbeMillis = 60_000;
/** The gateway may search this long for the start of `last` or `latest_by`, and says nothing meanwhile. */
const searchMillis = 30_000;
/** The time that a request is allowed for reaching the gateway. */
const travelMillis = 250;
const startParameters = ["start", "since", "last", "latest_by"];
/** /messages refuses the other parameters that /events accepts. */
const pollParameters = ["topic", "format", "where", "count", "max_bytes", "access_token"];
const loginRef = "login";

/** @typedef {{status: number, detail: string, code?: string, errors?: {field: string, message: string}[]}} Problem */
/** @typedef {{ref: number | string | null, result?: {results?: SendResult[], expires_in?: number | null}, problem?: Problem, retry_after?: number}} Answer */
/**
 * @typedef {{cursor: string} & ({event: "message", data: Message} | {event: "gap", data: Gap} | {event: "unjudged", data: {count: number}}
 *   | {event: "position" | "caught_up"} | {event: "end", data: Problem})} FeedEvent
 */

class Failure extends Error {
  /** @param {Problem} problem */
  constructor({ status, detail, code, errors }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.errors = errors;
  }
}

/** @param {string} why */
const noToken = (why) => new Failure({ status: 0, detail: `The page could not get a token: ${why}` });

class Feed {
  /** Where the feed began. A read with this as `before` gives the earlier messages. @type {string | undefined} */
  firstCursor;
  #closing = new AbortController();
  /** Ends the pause between two polls. @type {AbortController | undefined} */
  #pause;
  #outbox = new Outbox();
  /** True while sockets are known not to work. */
  #polling = false;
  #probeMillis = firstProbeMillis;
  /** Failures since the feed was last live. */
  #failures = 0;
  #lastStatus = "";
  /** True once the gateway has given a cursor, which covers every topic of the URL. */
  #started = false;
  #caughtUp = false;
  #createdAt = Date.now();
  #repeatedStart = false;
  /** @type {string | undefined} */
  #token;
  #url;
  #options;
  #heartbeat;

  /**
   * @param {URL} url
   * @param {Options} options
   */
  constructor(url, options) {
    this.#url = url;
    this.#options = options;
    this.#heartbeat = Math.min(options.heartbeat ?? 10_000, 15_000);
    this.cursor = options.cursor;
  }

  async run() {
    while (!this.#closing.signal.aborted) {
      // A start that takes long, such as a search for a time in many partitions, gets longer with each attempt.
      const attempt = new Attempt(this.#closing.signal, this.#patience() * Math.min(1 + this.#failures, 3));
      const pause = await this.#connect(attempt).catch((/** @type {unknown} */ error) => this.#fail(attempt.explain(error)));
      attempt.end();
      this.#pause = new AbortController();
      if (pause > 0 && !this.#closing.signal.aborted) await sleep(pause, this.#pause.signal);
    }
  }

  /**
   * @param {string} topic
   * @param {NewMessage} message
   */
  send(topic, message) {
    const stored = this.#outbox.add(topic, message);
    if (this.#failures === 0) this.#pause?.abort();
    return stored;
  }

  /** @param {string} reason */
  close(reason) {
    this.#closing.abort();
    this.#pause?.abort();
    this.#outbox.close(reason);
  }

  /** Reads for as long as one socket or one poll lasts, and returns the pause before the next. @param {Attempt} attempt */
  async #connect(attempt) {
    const headers = new Headers(this.#options.headers);
    this.#token ??= await this.#newToken(attempt);
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    const triesSocket = !this.#polling && fitsSocket(this.#url, headers);
    if (triesSocket && (await this.#useSocket(attempt, headers))) return 0;

    const pause = await this.#useRequests(attempt, headers);
    // Only now is it clear that the handshake has not failed because the gateway is down.
    if (triesSocket) void this.#pollUntilSocketsWork();
    return pause;
  }

  /** @param {Attempt} attempt */
  async #newToken(attempt) {
    try {
      return await attempt.within(readToken(this.#options.token));
    } catch (error) {
      if (attempt.signal.aborted) throw noToken("No answer came.");
      throw noToken(error instanceof Error ? error.message : String(error));
    }
  }

  /** Returns how many milliseconds of silence mean that the connection is dead. */
  #patience() {
    const query = this.#url.searchParams;
    const maySearch = !this.#caughtUp && (query.has("latest_by") || query.has("last"));
    return 2 * this.#heartbeat + (maySearch ? searchMillis : 0);
  }

  /**
   * Returns the URL with which to begin or resume the feed on a route. When its first event has come, `mustRepeat` says whether it was too late.
   *
   * The gateway counts "newest" and "-10m" from when a request arrives, but the page means from when it called follow.
   * So a late start asks for the time in between as well. It asks for a duration, because the page's clock may be wrong.
   * @param {"socket" | "events"} route
   * @param {Headers} headers
   */
  #startOn(route, headers) {
    const url = new URL(route + this.#url.search, this.#url);
    url.searchParams.set("wait", `${this.#heartbeat}ms`);
    if (this.cursor) url.searchParams.set("lastEventId", this.cursor);
    const ago = this.#started ? null : relativeStart(url.searchParams, headers);
    if (ago === null) return { url, mustRepeat: () => false };

    const sentAt = Date.now();
    const waited = Math.max(sentAt - this.#createdAt, 0);
    const late = this.#failures > 0 || waited > travelMillis;
    if (late) {
      url.searchParams.delete("start");
      url.searchParams.set("since", `-${ago}${waited + travelMillis}ms`);
    }
    // A slow answer may mean that the request arrived late. It is repeated only once, since the link may always be slow.
    const mustRepeat = () => {
      const slow = Date.now() - (late ? sentAt : this.#createdAt) > travelMillis;
      if (!slow || this.#repeatedStart) return false;
      this.#repeatedStart = true;
      return true;
    };
    return { url, mustRepeat };
  }

  /**
   * Reads and sends over one socket until it fails. Returns false if it does not open, and true if the start has to be repeated.
   * @param {Attempt} attempt
   * @param {Headers} headers
   */
  async #useSocket(attempt, headers) {
    const { url, mustRepeat } = this.#startOn("socket", headers);
    const hasLogin = this.#options.token !== undefined || headers.has("authorization");
    const logsIn = hasLogin && !url.searchParams.has("access_token");
    // An empty token says that the login follows. Otherwise a password that the browser remembers for the site would count instead.
    if (logsIn) url.searchParams.set("access_token", "");
    const socket = await openSocket(url, attempt.signal, Math.min(handshakeMillis, this.#heartbeat));
    attempt.heard(this.#patience());
    if (!socket) return false;

    try {
      if (logsIn) socket.send(JSON.stringify({ ref: loginRef, authorization: headers.get("authorization") ?? "" }));
      await this.#readSocket(socket, attempt, mustRepeat);
      return true;
    } finally {
      this.#outbox.disconnect();
      // A socket shows nothing of a message until all of it has come. On a slow link that looks like silence, and a poll does better.
      if (attempt.silent) void this.#pollUntilSocketsWork();
    }
  }

  /**
   * @param {WebSocket} socket
   * @param {Attempt} attempt
   * @param {() => boolean} mustRepeat
   */
  #readSocket(socket, attempt, mustRepeat) {
    let hadEvent = false;
    return attempt.within(new Promise((resolve, reject) => {
      socket.onclose = () => reject(new Failure({ status: 0, detail: "The connection was closed." }));
      socket.onmessage = ({ data }) => {
        /** @type {FeedEvent | Answer} */
        const frame = JSON.parse(data);
        if (!("event" in frame)) return frame.ref === loginRef ? void this.#renewInTime(socket, attempt, frame) : this.#outbox.takeAnswer(frame);
        if (frame.event === "end") return reject(new Failure(frame.data));
        if (!hadEvent && mustRepeat()) return resolve(undefined);
        // Nothing is sent before the feed has begun, so that a page sees its own messages.
        if (!hadEvent) this.#outbox.connect((text) => socket.send(text));
        hadEvent = true;
        this.#probeMillis = firstProbeMillis;
        this.#takeEvent(frame);
        attempt.heard(this.#patience()); // only now, since the event may have ended the search
      };
    }));
  }

  /** @param {FeedEvent} frame */
  #takeEvent(frame) {
    // The cursor moves first, so that a handler which keeps it, or closes the feed, does not get this event again.
    this.#moveTo(frame.cursor);
    if (frame.event === "message") notify(this.#options.onMessage, frame.data);
    if (frame.event === "gap") notify(this.#options.onGap, frame.data);
    if (frame.event === "unjudged") notify(this.#options.onUnjudged, frame.data.count);
    if (frame.event === "caught_up") this.#catchUp();
    this.#succeed();
  }

  /** @param {string} cursor */
  #moveTo(cursor) {
    this.cursor = cursor;
    this.firstCursor ??= cursor;
    this.#started = true;
  }

  /**
   * Gives a socket a new token before its last one expires. If that fails, the socket ends at the expiry and the feed connects again.
   * @param {WebSocket} socket
   * @param {Attempt} attempt
   * @param {Answer} login
   */
  async #renewInTime(socket, attempt, { result }) {
    const millisLeft = (result?.expires_in ?? 0) * 1000;
    if (typeof this.#options.token !== "function" || millisLeft < 1000) return;
    const longestTimer = 2 ** 31 - 1;
    await sleep(Math.min(millisLeft - Math.min(millisLeft / 4, 60_000), longestTimer), attempt.signal);
    if (attempt.signal.aborted) return;
    const token = await readToken(this.#options.token).catch(() => undefined);
    if (!token || attempt.signal.aborted) return;
    this.#token = token;
    socket.send(JSON.stringify({ ref: loginRef, token }));
  }

  /** Has the feed poll, and meanwhile tries now and then whether a socket opens. */
  async #pollUntilSocketsWork() {
    this.#polling = true;
    while (this.#polling && !this.#closing.signal.aborted) {
      await sleep(this.#probeMillis, this.#closing.signal);
      this.#probeMillis = Math.min(2 * this.#probeMillis, longestProbeMillis);
      if (this.#closing.signal.aborted) return;
      const probe = new Attempt(this.#closing.signal, 2 * handshakeMillis);
      this.#polling = !(await openSocket(new URL("socket?access_token=", this.#url), probe.signal, handshakeMillis));
      probe.end();
    }
  }

  /**
   * Does one round of what a socket would, with requests that never wait: a browser opens only six connections to a host, for all its tabs.
   * Returns the pause before the next round.
   * @param {Attempt} attempt
   * @param {Headers} headers
   */
  async #useRequests(attempt, headers) {
    while (!this.#started) await this.#findStart(attempt, headers);
    const sendsFail = !(await this.#outbox.postSome((send) => this.#post(send, attempt, headers)));
    const caughtUp = await this.#poll(attempt, headers);
    this.#outbox.noteGatewayAnswers();
    return caughtUp && (sendsFail || this.#outbox.isEmpty()) ? pollMillis : 0;
  }

  /**
   * Takes the first cursor from /events, so that the URL is checked and understood as a socket's is.
   * @param {Attempt} attempt
   * @param {Headers} headers
   */
  async #findStart(attempt, headers) {
    const { url, mustRepeat } = this.#startOn("events", headers);
    const response = await request(url, { headers, signal: attempt.signal });
    let text = "";
    for await (const part of this.#read(response, attempt)) {
      text += part;
      if (text.includes("\n\n")) break;
    }
    const [firstEvent] = text.split("\n\n");
    const cursor = firstEvent.match(/^id: (.*)\n/m)?.[1];
    if (!cursor) throw new Failure(JSON.parse(firstEvent.split("\ndata: ")[1])); // it is an end event
    if (!mustRepeat()) this.#moveTo(cursor);
  }

  /**
   * @param {Send} send
   * @param {Attempt} attempt
   * @param {Headers} headers
   * @returns {Promise<SendResult>}
   */
  async #post({ segment, key, body }, attempt, headers) {
    const url = new URL(this.#url.pathname.replace(/(\/streams\/[^/]+)(\/topics\/[^/]+)?\/events$/, "$1/topics/"), this.#url);
    url.pathname += `${segment}/messages`;
    const tokenInURL = this.#url.searchParams.get("access_token");
    if (tokenInURL) url.searchParams.set("access_token", tokenInURL);
    const withKey = new Headers(headers);
    withKey.set("idempotency-key", key);
    attempt.heard(this.#patience());
    const response = await request(url, { method: "POST", headers: withKey, body, signal: attempt.signal });
    return (await response.json()).results[0];
  }

  /**
   * Yields a body's text as it arrives. Each part shows that the connection is alive.
   * @param {Response} response
   * @param {Attempt} attempt
   */
  async *#read(response, attempt) {
    if (!response.body) return;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    try {
      for (let part = await reader.read(); !part.done; part = await reader.read()) {
        attempt.heard(this.#patience());
        yield part.value;
      }
    } finally {
      reader.cancel().catch(() => {}); // which fails only if the body already has
    }
  }

  /**
   * Reads what is new, and returns whether that has caught up.
   * @param {Attempt} attempt
   * @param {Headers} headers
   */
  async #poll(attempt, headers) {
    const response = await request(pollURL(this.#url, this.cursor ?? ""), { headers, signal: attempt.signal });
    let body = "";
    for await (const text of this.#read(response, attempt)) body += text;
    /** @type {{messages: Message[], gaps: Gap[], cursor: string, caught_up: boolean, unjudged?: number}} */
    const reply = JSON.parse(body);
    // One cursor stands for the whole reply, so all of it is passed on even if a handler closes the feed.
    this.cursor = reply.cursor;
    for (const gap of reply.gaps) notify(this.#options.onGap, gap);
    for (const message of reply.messages) notify(this.#options.onMessage, message);
    if (reply.unjudged) notify(this.#options.onUnjudged, reply.unjudged);
    if (reply.caught_up) this.#catchUp();
    this.#succeed();
    return reply.caught_up || reply.messages.length === 0;
  }

  /** The gateway says so on every connection, and the page needs to hear it only once. */
  #catchUp() {
    if (this.#caughtUp) return;
    this.#caughtUp = true;
    notify(this.#options.onCaughtUp, undefined);
  }

  #succeed() {
    this.#failures = 0;
    this.#report({ live: true });
  }

  /** Returns the pause before the next attempt. @param {Failure} failure */
  #fail(failure) {
    const { message, code, status } = this.#refusedNonToken(failure) ? noToken(notAToken) : failure;
    // A proxy's own 400 has no code, and may pass.
    const isInvalid = code !== undefined && (status === 400 || status === 422);
    const stopped = isInvalid || code === "token_expired" && typeof this.#options.token === "string";
    // A proxy's refusal of the token may lack the CORS headers that would let the page see it.
    const unexplained = code === undefined && this.#failures > 0;
    if (failure.status === 401 || failure.status === 403 || unexplained) this.#token = undefined;
    this.#report({ live: false, reason: message, code, status, stopped });
    if (stopped) this.close(message);
    return retryPause(this.#failures++);
  }

  /**
   * An error page may be empty, or one word such as "Unauthorized". Only a refusal shows that this was no token.
   * @param {Failure} failure
   */
  #refusedNonToken({ status }) {
    return status === 401 && typeof this.#options.token === "function" && /^[a-z_.-]{0,32}$/i.test(this.#token ?? "");
  }

  /** @param {Status} status */
  #report(status) {
    const text = JSON.stringify(status);
    if (text === this.#lastStatus || this.#closing.signal.aborted) return;
    this.#lastStatus = text;
    notify(this.#options.onStatus, status);
  }
}

/** @param {number} failures how many there have been in a row before this one */
function retryPause(failures) {
  const longest = Math.min(firstRetryMillis * 2 ** failures, longestRetryMillis);
  return longest * (1 + Math.random()) / 2; // so that pages do not all come back at once
}

/**
 * @typedef {object} Send
 * @property {number} ref
 * @property {string} topic
 * @property {string} segment the topic in a path
 * @property {string} key Its idempotency key. That and its body are the same at every try, on a socket and in a request.
 * @property {string} body
 * @property {number} unanswered how many of its requests in a row got no answer, although the poll after each did
 * @property {(result: SendResult) => void} resolve
 * @property {(error: Error) => void} reject
 */

const mostSendsInFlight = 256;
const mostUnansweredPosts = 10;

/** Keeps each send until it is stored or refused, and repeats it for as long as that takes. */
class Outbox {
  #id = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
  #refs = 0;
  /** The sends that are not on their way, in order. @type {Send[]} */
  #waiting = [];
  /** Those that the socket has, all for one topic. @type {Map<Answer["ref"], Send>} */
  #inFlight = new Map();
  #topicInFlight = "";
  /** Those that go again once all in flight are answered. Until then no other may be sent. @type {Send[]} */
  #failed = [];
  /** True if the last request that sent has failed with no answer that the page can read. */
  #postUnanswered = false;
  #failuresInARow = 0;
  #retryAfterMillis = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retryTimer;
  /** @type {((frame: string) => void) | undefined} */
  #write;
  /** @type {string | undefined} */
  #closedBecause;

  /**
   * @param {string} topic
   * @param {NewMessage} message
   * @returns {Promise<SendResult>}
   */
  add(topic, message) {
    return new Promise((resolve, reject) => {
      if (this.#closedBecause) throw new Failure({ status: 0, detail: `${this.#closedBecause} The message was not sent.` });
      if (typeof topic !== "string" || !topic || typeof message !== "object" || !message) {
        throw new TypeError('send takes a topic and a message, as in send("chat", {payload_text: "Hello"}).');
      }
      // Order holds only within a partition, and each new socket would pick another.
      const picksPartition = (message.key ?? message.partition_id ?? null) !== null;
      const body = JSON.stringify({ messages: [picksPartition ? message : { ...message, key: this.#id }] });
      const ref = this.#refs++;
      this.#waiting.push({ ref, topic, segment: encodeURIComponent(topic), key: `${this.#id}-${ref}`, body, unanswered: 0, resolve, reject });
      this.#writeWaiting();
    });
  }

  isEmpty() {
    return this.#waiting.length === 0;
  }

  /** @param {(frame: string) => void} write */
  connect(write) {
    this.#write = write;
    this.#writeWaiting();
  }

  /** What has no answer may or may not be stored. It goes again, and its key keeps it from being stored twice. */
  disconnect() {
    this.#write = undefined;
    this.#failed.push(...this.#inFlight.values());
    this.#inFlight.clear();
    this.#retry();
  }

  /** @param {string} reason */
  close(reason) {
    this.#closedBecause ??= reason;
    this.disconnect();
    for (const { reject } of this.#waiting.splice(0)) reject(new Failure({ status: 0, detail: `${reason} The message may or may not have been stored.` }));
  }

  #writeWaiting() {
    while (this.#write && this.#waiting.length > 0 && this.#failed.length === 0 && this.#inFlight.size < mostSendsInFlight) {
      const [send] = this.#waiting;
      // The gateway keeps the order within a topic. So another topic waits until these are stored.
      if (this.#inFlight.size > 0 && send.topic !== this.#topicInFlight) return;
      this.#waiting.shift();
      this.#inFlight.set(send.ref, send);
      this.#topicInFlight = send.topic;
      this.#write(`{"ref":${send.ref},"send":{"topic":${JSON.stringify(send.topic)},"idempotency_key":"${send.key}",${send.body.slice(1)}}`);
    }
  }

  /** @param {Answer} answer */
  takeAnswer({ ref, result, problem, retry_after: retryAfter = 0 }) {
    const send = this.#inFlight.get(ref);
    if (!send) return;
    this.#inFlight.delete(ref);
    if (problem && maySucceedLater(problem)) {
      this.#failed.push(send);
      this.#retryAfterMillis = Math.max(this.#retryAfterMillis, retryAfter * 1000);
    } else {
      this.#failuresInARow = 0;
      if (problem) send.reject(new Failure(problem));
      if (result?.results) send.resolve(result.results[0]);
    }
    if (this.#failed.length > 0 && this.#inFlight.size === 0) {
      this.#retryTimer = setTimeout(() => this.#retry(), Math.max(retryPause(this.#failuresInARow++), this.#retryAfterMillis));
    }
    this.#writeWaiting();
  }

  #retry() {
    clearTimeout(this.#retryTimer);
    this.#retryAfterMillis = 0;
    this.#waiting = [...this.#failed.splice(0).sort((a, b) => a.ref - b.ref), ...this.#waiting];
    this.#writeWaiting();
  }

  /**
   * Sends for about as long as lies between two polls, one request at a time. Returns false if a send has to be tried again later.
   * @param {(send: Send) => Promise<SendResult>} post
   */
  async postSome(post) {
    this.#postUnanswered = false;
    for (const until = performance.now() + pollMillis; this.#waiting.length > 0 && performance.now() < until;) {
      const [send] = this.#waiting;
      try {
        send.resolve(await post(send));
      } catch (error) {
        this.#postUnanswered = !(error instanceof Failure);
        if (!this.#postUnanswered) send.unanswered = 0;
        if (!(error instanceof Failure) || maySucceedLater(error)) return false;
        send.reject(error);
      }
      this.#waiting.shift();
    }
    return true;
  }

  /**
   * Is called when a poll has succeeded. A proxy's refusal of a send has no CORS headers, so to a page it looks like a broken connection.
   * A send that keeps failing in that way while polls succeed is given up, or it would hold up all the later ones for ever.
   */
  noteGatewayAnswers() {
    const [send] = this.#waiting;
    if (!send || !this.#postUnanswered || ++send.unanswered < mostUnansweredPosts) return;
    this.#waiting.shift();
    const cause = "The gateway can be reached, but this send gets no answer. A proxy may be refusing it for its size.";
    send.reject(new Failure({ status: 0, detail: `${cause} The message may or may not have been stored.` }));
  }
}

/** @param {{status: number, code?: string}} problem */
function maySucceedLater({ status, code }) {
  if (code === undefined) return status !== 413; // it is a proxy's
  return [401, 408, 424, 429].includes(status) || status >= 502;
}

/** One socket or one round of requests, which is given up when the feed is closed or nothing is heard for too long. */
class Attempt {
  #ending = new AbortController();
  silent = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  signal = this.#ending.signal;

  /**
   * @param {AbortSignal} closing
   * @param {number} patience in milliseconds
   */
  constructor(closing, patience) {
    closing.addEventListener("abort", () => this.end(), { signal: this.signal });
    this.heard(patience);
  }

  /** @param {number} patience */
  heard(patience) {
    clearTimeout(this.#timer);
    if (this.signal.aborted) return;
    this.#timer = setTimeout(() => {
      this.silent = true;
      this.end();
    }, patience);
  }

  end() {
    clearTimeout(this.#timer);
    this.#ending.abort();
  }

  /**
   * @template T
   * @param {Promise<T>} work
   * @returns {Promise<T>}
   */
  within(work) {
    return new Promise((resolve, reject) => {
      this.signal.throwIfAborted();
      this.signal.addEventListener("abort", reject);
      work.then(resolve, reject);
    });
  }

  /** @param {unknown} error */
  explain(error) {
    if (error instanceof Failure) return error;
    return new Failure({ status: 0, detail: this.silent ? "The connection has gone silent." : "The gateway cannot be reached." });
  }
}

const notAToken = "The answer is not a token.";

/** @param {Options["token"]} source */
async function readToken(source) {
  const answer = typeof source === "function" ? await source() : source;
  if (answer instanceof Response && !answer.ok) throw new Error(`The request failed with status ${answer.status}.`);
  const token = (answer instanceof Response ? await answer.text() : answer)?.trim();
  // Sentences, HTML and JSON come from error pages, and are not sent on.
  if (token && /[^!-~]|["<{]/.test(token)) throw new Error(notAToken);
  return token;
}

/**
 * Returns how long ago a request starts: a duration, "" for now, or null if its start does not depend on when it is made.
 * @param {URLSearchParams} query
 * @param {Headers} headers
 */
function relativeStart(query, headers) {
  const resumes = headers.has("last-event-id") || query.has("cursor") || Boolean(query.get("lastEventId"));
  // With several topics, the start still applies to those that the cursor lacks.
  if (resumes && !query.has("topic")) return null;
  const given = startParameters.filter((name) => query.has(name));
  if (given.length === 0) return "";
  if (given.length > 1) return null;
  if (query.get("start") === "newest") return "";
  return query.get("since")?.match(/^-(.+[smhd])$/)?.[1] ?? null;
}

/**
 * Returns the URL of /messages that goes on where a URL of /events has left off.
 * @param {URL} events
 * @param {string} cursor
 */
function pollURL(events, cursor) {
  const url = new URL("messages", events);
  for (const [name, value] of events.searchParams) {
    if (pollParameters.includes(name)) url.searchParams.append(name, value);
  }
  url.searchParams.set("cursor", cursor);
  return url;
}

/**
 * Returns a successful response with its body unread.
 * @param {URL} url
 * @param {RequestInit} options
 */
async function request(url, options) {
  const response = await fetch(url, { ...options, cache: "no-store" });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null); // a proxy may answer with anything
  const { status } = response;
  throw new Failure({ status, code: problem?.code, detail: problem?.detail ?? `The request failed with status ${status}.`, errors: problem?.errors });
}

/**
 * Says whether a socket can do what a request with these headers would.
 * @param {URL} url
 * @param {Headers} headers
 */
function fitsSocket(url, headers) {
  let hasOtherHeader = false;
  headers.forEach((_, name) => (hasOtherHeader ||= name !== "authorization"));
  // A socket takes the lack of a topic for a wish only to send. A request reports it.
  const hasTopic = url.searchParams.has("topic") || /\/topics\/[^/]+\/events$/.test(url.pathname);
  return typeof WebSocket !== "undefined" && !hasOtherHeader && hasTopic;
}

/**
 * Returns an open socket, which is closed when the signal says so, or null if none opens in time.
 * @param {URL} url with http or https
 * @param {AbortSignal} signal
 * @param {number} patience in milliseconds
 * @returns {Promise<WebSocket | null>}
 */
async function openSocket(url, signal, patience) {
  /** @type {WebSocket} */
  let socket;
  try {
    signal.throwIfAborted();
    socket = new WebSocket(url.href.replace(/^http/, "ws"));
  } catch { // some browsers throw if the page's security policy forbids it
    return null;
  }
  return new Promise((resolve) => {
    const timer = setTimeout(giveUp, patience);
    signal.addEventListener("abort", giveUp);
    socket.onerror = socket.onclose = giveUp;
    socket.onopen = () => {
      clearTimeout(timer);
      socket.onerror = null;
      resolve(socket);
    };
    function giveUp() {
      clearTimeout(timer);
      socket.onmessage = socket.onerror = socket.onclose = null;
      socket.close();
      resolve(null);
    }
  });
}

/**
 * A handler's own failure is the page's to see, and does not disturb the feed.
 * @template T
 * @param {((value: T) => void) | undefined} handler
 * @param {T} value
 */
function notify(handler, value) {
  try {
    handler?.(value);
  } catch (error) {
    (globalThis.reportError ?? console.error)(error);
  }
}

/**
 * @param {number} millis
 * @param {AbortSignal} signal ends the sleep early
 * @returns {Promise<void>}
 */
function sleep(millis, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, signal.aborted ? 0 : millis);
    signal.addEventListener("abort", wake);
    function wake() {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    }
  });
}
