// Follows a topic's newest records. When they come faster than anyone could read
// them it skips to the end, so that an open tab costs the cluster little.

import { call } from "../api.js";
import { clock, count, preview } from "../format.js";
import { rest } from "../poll.js";
import { button, fill, h } from "../ui/dom.js";
import { Panel, empty } from "../ui/parts.js";
import { layOut } from "./layout.js";

const keptRecords = 100;
const maxRecords = 1000;
const maxBytes = 1 << 20;
const maxHeaders = 8;
const paceMs = 300;
const retryMs = 2000;

/**
 * @param {AbortSignal} signal
 * @param {string} topic
 * @param {pb.TopicDetail} detail
 */
export function tailPanel(signal, topic, detail) {
  const list = h("ol", { class: "tail", tabindex: 0 });
  const panel = new Panel("tail", "Live tail", list, empty("Waiting for records…"));
  let following = new AbortController();
  let from = beginning(detail);
  let cursor = "";

  const toggle = button("Pause", () => {
    const paused = following.signal.aborted;
    toggle.textContent = paused ? "Pause" : "Resume";
    if (paused) follow();
    else following.abort();
  });
  panel.note.textContent = "newest first";
  fill(panel.tools, toggle);

  /** @param {string} why */
  function skipToEnd(why) {
    [from, cursor] = ["end", ""];
    list.prepend(h("li", { class: "gap" }, why));
  }

  async function follow() {
    following = new AbortController();
    const wanted = AbortSignal.any([signal, following.signal]);
    while (!wanted.aborted) {
      try {
        // The first call does not wait, so that the cursor is fixed at once.
        const request = { topic, cursor, from, text: true, maxRecords, maxBytes, wait: cursor ? "20s" : "0s" };
        const { records = [], cursor: next = "" } = await call(wanted, "log.v1.LogService/Fetch", request);
        cursor = next;
        // Ranges are read side by side, so a response is not in order of time.
        records.sort((a, b) => Date.parse(a.appendTime ?? "") - Date.parse(b.appendTime ?? ""));
        list.prepend(...records.slice(-keptRecords).map(line).reverse());
        if (isFull(records)) skipToEnd("Skipped to the end to keep up");
        while (list.childElementCount > keptRecords) list.lastElementChild?.remove();
        panel.report();
        await rest(wanted, paceMs);
      } catch (error) {
        if (wanted.aborted) return;
        // The cursor may be what failed: it can expire, and the topic can be replaced.
        if (cursor) skipToEnd("Interrupted: records may be missing here");
        panel.report(error);
        await rest(wanted, retryMs);
      }
    }
  }
  follow();
  return panel.element;
}

/**
 * Where to begin, so that an idle topic shows its last records too.
 * @param {pb.TopicDetail} detail
 */
function beginning(detail) {
  return Number(detail.records ?? 0) <= maxRecords / 2 ? "start" : new Date(layOut(detail).lastWrite - 1000).toISOString();
}

/**
 * Whether a response may have stopped at a limit. Lengths only estimate its size,
 * hence the margin.
 * @param {pb.Record[]} records
 */
function isFull(records) {
  const size = records.reduce((sum, r) => sum + (r.keyText ?? r.key ?? "").length + (r.valueText ?? r.value ?? "").length, 0);
  return records.length >= maxRecords || size >= maxBytes / 2;
}

/** @param {pb.Record} record */
function line({ appendTime = "", range, offset, key, keyText, value, valueText, headers = [] }) {
  const pairs = headers.slice(0, maxHeaders).map((header) => `${preview(header.name, "")}=${preview(header.valueText, header.value)}`);
  return h("li", { class: "record" },
    h("time", { datetime: appendTime, title: `Offset ${count(offset)} of range ${range ?? 0}` }, clock(appendTime)),
    h("span", { class: "record-key" }, preview(keyText, key)),
    h("span", {}, preview(valueText, value), pairs.length > 0 && h("small", {}, pairs.join("  "), headers.length > maxHeaders && " …")),
  );
}
