// A topic as an address names it.

import { query } from "../lib/api.js";
import { link } from "../lib/layout.js";
import { labelOf } from "../lib/names.js";
import { nameIn, segment, streamPath, topicPath } from "../lib/route.js";

export class Place {
  /**
   * @param {string} stream a segment, which is an id for a user who may not read the name
   * @param {string} topic likewise
   */
  constructor(stream, topic) {
    this.stream = stream;
    this.topic = topic;
    this.path = topicPath(stream, topic);
  }

  get label() {
    return labelOf(this.topic, "Topic");
  }

  /** Links to the pages above the topic's. */
  get trail() {
    return [link("/streams", "Streams"), link(streamPath(this.stream), labelOf(this.stream, "Stream"))];
  }

  /** The path that lists the lag of the topic's groups and queues. */
  get lagPath() {
    return `/lag?stream=${this.stream}&topic=${this.topic}`;
  }

  /** What names a file that is saved from it. */
  get fileName() {
    return nameIn(this.topic) ?? `topic-${this.topic}`;
  }

  /** Another topic of the same stream. @param {string} name */
  beside(name) {
    return new Place(this.stream, segment(name));
  }

  /**
   * The page of one message. With its timestamp, the link cannot come to mean another that gets the offset after a purge.
   * @param {{partition_id: number, offset: number, timestamp?: number}} message
   */
  messagePath({ partition_id, offset, timestamp }) {
    return `${this.path}/partitions/${partition_id}/messages/${offset}${query({ at: timestamp })}`;
  }
}
