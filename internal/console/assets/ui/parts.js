// The small parts that pages are made of.

import { h } from "./dom.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** A titled box, which dims what it holds while its source fails. */
export class Panel {
  /** Beside the title. */
  note = h("span", { class: "quiet note" });
  tools = h("div", { class: "tools" });
  #notice = h("p", { class: "notice", role: "status", hidden: "" });

  /**
   * @param {string} id
   * @param {string} title empty for a panel without a heading
   * @param {Child[]} children
   */
  constructor(id, title, ...children) {
    this.body = h("div", { class: "body" }, children);
    const heading = title && h("header", {}, h("h2", {}, title), this.note, this.tools);
    this.element = h("section", { id, class: "panel", "aria-busy": "true" }, heading, this.#notice, this.body);
  }

  /** @param {unknown} [error] none says that all is well again */
  report(error) {
    this.element.ariaBusy = null;
    this.element.classList.toggle("stale", Boolean(error));
    this.#notice.hidden = !error;
    this.#notice.textContent = error instanceof Error ? error.message : "";
  }
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {[label: string, value: Child][]} pairs */
export function figures(pairs) {
  return h("dl", { class: "figures" }, pairs.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))));
}

/** @param {number} share from 0 to 1 */
export function meter(share) {
  return h("span", { class: "meter", "--share": share });
}

/** @param {Child[]} children */
export function empty(...children) {
  return h("p", { class: "empty" }, children);
}
