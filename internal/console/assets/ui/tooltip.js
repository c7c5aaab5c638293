import { byId, fill, h } from "./dom.js";

const gap = 14;

/**
 * Shows facts beside the pointer, on the side that has room.
 * @param {MouseEvent} event
 * @param {string} title
 * @param {[label: string, value: Child][]} facts those without a value are left out
 */
export function showTooltip({ clientX, clientY }, title, facts) {
  const tooltip = byId("tooltip");
  const lines = facts.filter(([, value]) => value).map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]);
  fill(tooltip, h("strong", {}, title), h("dl", {}, lines));
  tooltip.hidden = false;
  /** @type {(at: number, size: number, room: number) => number} */
  const beside = (at, size, room) => Math.max(0, at + 2 * gap + size > room ? at - gap - size : at + gap);
  tooltip.style.translate = `${beside(clientX, tooltip.offsetWidth, innerWidth)}px ${beside(clientY, tooltip.offsetHeight, innerHeight)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
