// Numbers and times as people read them.

const numbers = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const toSeconds = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
const clock = new Intl.DateTimeFormat(undefined, toSeconds);
const fineClock = new Intl.DateTimeFormat(undefined, { ...toSeconds, fractionalSecondDigits: 3 });

/** @param {number} value */
export const number = (value) => numbers.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = size >= 1 ? Math.floor(Math.log2(size) / 10) : 0;
  return `${number(size / 1024 ** power)} ${units[power]}`;
}

/** A length of time, in its two largest units. @param {number} seconds */
export function span(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return `${Math.floor(whole / 86400)} d ${Math.floor(whole / 3600) % 24} h`;
}

/** @param {number} micros a time from the API */
export const secondsSince = (micros) => (Date.now() - micros / 1000) / 1000;

/** @param {Date} date */
export const clockTime = (date) => clock.format(date);

/** The time of day, after the date if that is not today. @param {number} micros */
export function time(micros) {
  const date = new Date(micros / 1000);
  const today = date.toDateString() === new Date().toDateString();
  return `${today ? "" : `${date.toLocaleDateString()} `}${fineClock.format(date)}`;
}

/** @param {number} micros */
export const dateAndTime = (micros) => new Date(micros / 1000).toLocaleString();
