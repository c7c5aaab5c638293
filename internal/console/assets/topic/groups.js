import { call } from "../api.js";
import { count, duration, preview } from "../format.js";
import { poll } from "../poll.js";
import { button, fill, h } from "../ui/dom.js";
import { Panel, badge, meter } from "../ui/parts.js";
import { Table } from "../ui/table.js";

/**
 * The topic's groups, the furthest behind first. A click shows what one waits on.
 * @param {AbortSignal} signal
 * @param {string} topic
 */
export function groupsPanel(signal, topic) {
  let longestLag = 1;
  let describing = new AbortController();
  /** @type {Table<pb.Group>} */
  const table = new Table([
    ["Group", ({ name = "" }) => button(name, () => describe(name), { class: "link" }), "wrap"],
    ["Members", ({ members = [] }) => count(members.length), "number"],
    ["Lag, records", ({ lagRecords }) => count(lagRecords), "number"],
    ["", standing, "wide"],
  ], { pageRows: 6, none: ["No groups. Start one with ", h("code", {}, `braid consume ${topic} --group NAME`)] });
  const chosen = h("div", { id: "group" });
  const panel = new Panel("groups", "Groups", table.element, chosen);

  /** @param {pb.Group} group */
  function standing(group) {
    if (group.expired) return badge("bad", "expired");
    return lagOf(group) > 0 ? meter(lagOf(group) / longestLag) : badge("good", "caught up");
  }

  /** @param {string} group */
  function describe(group) {
    describing.abort();
    describing = new AbortController();
    const wanted = AbortSignal.any([signal, describing.signal]);
    const inner = new Panel("group-detail", "");
    fill(chosen, inner.element);
    const load = () => call(wanted, "log.v1.GroupService/DescribeGroup", { topic, group });
    poll(wanted, inner, load, (detail) => fill(inner.body, explain(detail)));
  }

  poll(signal, panel, () => call(signal, "log.v1.GroupService/ListGroups", { topic }), ({ groups = [] }) => {
    const sorted = groups.toSorted((a, b) => lagOf(b) - lagOf(a));
    longestLag = lagOf(sorted[0] ?? {});
    table.show(sorted);
  });
  return panel.element;
}

/** @param {pb.Group} group */
function lagOf({ lagRecords }) {
  return Number(lagRecords ?? 0);
}

/** @param {pb.GroupDetail} detail */
function explain({ group, lag, stuck }) {
  const name = h("strong", {}, group?.name);
  if (group?.expired) return h("p", {}, name, " cannot go on until it is reset: retention has removed records that it had not read.");
  if (!stuck) return h("p", {}, name, " has committed every record.");
  return [
    h("p", {}, name, ` is ${duration(lag)} behind, at offset ${count(stuck.offset)} of range ${stuck.range ?? 0}.`),
    h("p", { class: "record" },
      h("span", { class: "record-key" }, preview(undefined, stuck.key)),
      h("span", {}, preview(undefined, stuck.value)),
    ),
    stuck.obstacle && h("p", {}, badge("warn", "stuck"), stuck.obstacle.cause),
  ];
}
