/** @import { Nodes } from "./nodes.js" */
/** @import { Cluster } from "./page.js" */
import { bytes, count, plural, word } from "../format.js";
import { h } from "../ui/dom.js";
import { Panel, badge } from "../ui/parts.js";
import { Table } from "../ui/table.js";

/** @typedef {{member: pb.Member, label: Node, storage?: NonNullable<pb.Status["nodes"]>[number]}} Row */

export function membersPanel() {
  /** @type {Table<Row>} */
  const table = new Table([
    ["Node", ({ member, label }) => [label, h("small", { title: `Version ${member.version}` }, member.clientAddress)]],
    ["Status", standing],
    ["Services", ({ member }) => [services(member), attributes(member)], "wrap"],
    ["Vnodes", ({ storage }) => storage && [count(storage.vnodeReplicas), h("small", {}, `leads ${count(storage.vnodesLed)}`)], "number"],
    ["Stored", disk, "number"],
  ], { pageRows: 10, none: "No member is known." });
  const panel = new Panel("members", "Members", table.element);

  /**
   * @param {Cluster} cluster
   * @param {Nodes} nodes
   */
  function show({ members, status }, nodes) {
    if (!members) return;
    const storage = new Map(status?.nodes?.map((node) => [node.id, node]));
    const alive = members.filter(isAlive).length;
    panel.note.textContent = `${plural(members.length, "member")}, ${count(alive)} alive`;
    // Those in trouble come first, so that they are on the first page.
    const rows = members.toSorted((a, b) => Number(isAlive(a)) - Number(isAlive(b)));
    table.show(rows.map((member) => ({ member, label: nodes.label(member.id), storage: storage.get(member.id) })));
  }
  return { panel, show };
}

/** @param {pb.Member} member */
function isAlive(member) {
  return member.status === "STATUS_ALIVE";
}

/** @param {Row} row */
function standing({ member, storage }) {
  const tone = isAlive(member) ? "good" : member.status === "STATUS_SUSPECT" ? "warn" : "bad";
  const leaving = storage && storage.state !== "NODE_STATE_ACTIVE";
  return [
    badge(tone, member.left ? "left" : word(member.status)),
    leaving && badge("plain", storage.drained ? "drained" : word(storage.state)),
    storage?.trouble && h("small", { class: "wrap" }, storage.trouble),
  ];
}

/** @param {Row} row */
function disk({ storage }) {
  return storage && [bytes(storage.bytes), storage.up && h("small", {}, `${bytes(storage.diskFreeBytes)} free`)];
}

/** @param {pb.Member} member */
function services({ services = [] }) {
  return services.length === 4 ? "all four" : services.map(word).join(", ");
}

/** @param {pb.Member} member */
function attributes({ attributes = {} }) {
  return h("small", {}, Object.entries(attributes).map(([key, value]) => `${key}=${value}`).join(" "));
}
