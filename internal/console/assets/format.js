// Turns the API's values into text.

/** @typedef {string | number | undefined} Amount a 64-bit number comes as a string, and zero as nothing */

const numbers = new Intl.NumberFormat("en");
const clocks = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dates = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });
const previewChars = 400;

/** @param {Amount} amount */
export function count(amount) {
  return numbers.format(BigInt(amount ?? 0));
}

/**
 * @param {Amount} amount
 * @param {string} noun
 */
export function plural(amount, noun) {
  return `${count(amount)} ${noun}${Number(amount) === 1 ? "" : "s"}`;
}

/** @param {Amount} amount */
export function bytes(amount) {
  const size = Number(amount ?? 0);
  const power = Math.floor(Math.log2(Math.max(size, 1)) / 10);
  const scaled = size / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

/** @param {string | undefined} text such as "90.5s" */
export function duration(text) {
  const seconds = parseFloat(text ?? "0");
  const [size, unit] = /** @type {const} */ ([[86400, "d"], [3600, "h"], [60, "min"]]).find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}

/** @param {string | number} time */
export function clock(time) {
  return clocks.format(new Date(time));
}

/** @param {string | number | undefined} time */
export function date(time) {
  return time ? dates.format(new Date(time)) : "";
}

/** @param {Amount} hash */
export function hex(hash) {
  return BigInt(hash ?? 0).toString(16).padStart(16, "0");
}

/**
 * Where a hash lies in the key space, from 0 to 1.
 * @param {Amount} hash
 */
export function fraction(hash) {
  return Number(hash ?? 0) / 2 ** 64;
}

/**
 * The last word of an enum value, such as "alive" for STATUS_ALIVE.
 * @param {string | undefined} value
 */
export function word(value) {
  return value?.split("_").at(-1)?.toLowerCase() ?? "unknown";
}

/**
 * The beginning of a key or value: as text if it is UTF-8, or else in hex.
 * @param {string | undefined} text
 * @param {string | undefined} base64 used if there is no text
 */
export function preview(text, base64) {
  if (text === undefined) {
    const head = Uint8Array.from(atob(base64?.slice(0, 4 * previewChars) ?? ""), (char) => char.charCodeAt(0));
    try {
      // As a stream, because the last character may have been cut.
      text = new TextDecoder("utf-8", { fatal: true }).decode(head, { stream: head.length >= 256 });
    } catch {
      text = `0x${Array.from(head, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
    }
  }
  return text.length > previewChars ? `${text.slice(0, previewChars)}…` : text;
}
