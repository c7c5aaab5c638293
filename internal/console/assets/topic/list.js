import { call } from "../api.js";
import { bytes, count, date, duration } from "../format.js";
import { poll } from "../poll.js";
import { button, fill, h } from "../ui/dom.js";
import { Panel } from "../ui/parts.js";
import { Table } from "../ui/table.js";

const pageSize = 50;

/**
 * Lists topics a page at a time, as the server pages them.
 * @param {AbortSignal} signal
 * @param {string} prefix
 */
export function topicsPage(signal, prefix) {
  /** @type {Table<pb.Topic>} */
  const table = new Table([
    ["Name", ({ name }) => h("a", { href: `#/topics/${name}` }, name), "wrap"],
    ["Ranges", ({ ranges }) => count(ranges), "number"],
    ["Bounds", bounds, "number quiet"],
    ["Retention", retention],
    ["Created", ({ createTime }) => date(createTime), "quiet"],
  ], { pageRows: pageSize, none: ["No topics here. Make one with ", h("code", {}, "braid topic create NAME")] });

  /** The tokens that led to the page on show, its own last. */
  let trail = [""];
  let nextToken = "";
  let listing = new AbortController();
  const previous = button("Previous", () => list(trail.slice(0, -1)));
  const next = button("Next", () => list([...trail, nextToken]));
  const pager = h("footer", { class: "pager", hidden: "" }, previous, next);
  const filter = h("input", { type: "search", value: prefix, placeholder: "Name begins with…", "aria-label": "Name prefix" });
  const panel = new Panel("topics", "Topics", table.element, pager);
  fill(panel.tools, filter);

  /** @param {string[]} tokens */
  function list(tokens) {
    trail = tokens;
    listing.abort();
    listing = new AbortController();
    previous.disabled = next.disabled = true;
    const wanted = AbortSignal.any([signal, listing.signal]);
    const request = { prefix: filter.value.trim(), pageSize, pageToken: trail.at(-1) };
    poll(wanted, panel, () => call(wanted, "log.v1.TopicService/ListTopics", request), ({ topics = [], nextPageToken = "" }) => {
      nextToken = nextPageToken;
      previous.disabled = trail.length === 1;
      next.disabled = !nextToken;
      pager.hidden = previous.disabled && next.disabled;
      panel.note.textContent = pager.hidden ? "" : `page ${count(trail.length)}`;
      table.show(topics);
    });
  }
  filter.addEventListener("input", () => {
    // In the address, so that the way back from a topic keeps the filter.
    history.replaceState(null, "", `#/topics?${new URLSearchParams({ prefix: filter.value })}`);
    list([""]);
  });
  list(trail);
  return panel.element;
}

/** @param {pb.Topic} topic */
export function bounds({ settings: { minRanges, maxRanges } = {} }) {
  return minRanges === maxRanges ? "pinned" : `${count(minRanges)} to ${count(maxRanges)}`;
}

/** @param {pb.Topic} topic */
export function retention({ settings: { retentionAge = "0s", retentionBytes = "0" } = {} }) {
  const limits = [parseFloat(retentionAge) > 0 && duration(retentionAge), Number(retentionBytes) > 0 && bytes(retentionBytes)];
  return limits.filter(Boolean).join(", ") || "for ever";
}
