/** @import { Nodes } from "./nodes.js" */
/** @import { Cluster } from "./page.js" */
import { plural } from "../format.js";
import { fill } from "../ui/dom.js";
import { Panel, badge } from "../ui/parts.js";
import { Table } from "../ui/table.js";

/** @typedef {{vnode?: number, kind: Node, from: Node[], to: Node[], reason?: string}} Step */

export function planPanel() {
  /** @type {Table<Step>} */
  const table = new Table([
    ["Vnode", (step) => String(step.vnode ?? 0)],
    ["Step", (step) => step.kind],
    ["From", (step) => step.from],
    ["To", (step) => step.to],
    ["Why", (step) => step.reason, "wrap quiet"],
  ], { pageRows: 6, none: "Nothing to move: every vnode is where it belongs." });
  const panel = new Panel("plan", "Plan", table.element);

  /**
   * @param {Cluster} cluster
   * @param {Nodes} nodes
   */
  function show({ plan }, nodes) {
    if (!plan) return;
    const { moves = [], blocked = [], transfers = [] } = plan;
    /** @param {(string | undefined)[]} ids */
    const labels = (ids = []) => ids.map((id) => nodes.label(id));
    /** @type {(move: (typeof moves)[number], kind: Node) => Step} */
    const step = ({ vnode, remove, add, reason }, kind) => ({ vnode, kind, from: labels(remove), to: labels(add), reason });
    const steps = [
      ...blocked.map((move) => step(move, badge("warn", "blocked"))),
      ...moves.map((move) => step(move, badge("plain", "move"))),
      ...transfers.map(({ vnode, from, to }) =>
        ({ vnode, kind: badge("plain", "transfer"), from: labels([from]), to: labels([to]), reason: "evens out the leaders" })),
    ];
    panel.note.textContent = steps.length > 0 ? plural(steps.length, "step") : "";
    fill(panel.tools, plan.paused && badge("warn", "paused"));
    table.show(steps);
  }
  return { panel, show };
}
