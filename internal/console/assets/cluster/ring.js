// Draws the ring: an arc for each vnode, clockwise from the top, with a track
// for each of its replicas in the colour of the node that holds it.

/** @import { Nodes } from "./nodes.js" */
/** @import { Cluster } from "./page.js" */
import { count, fraction, hex, word } from "../format.js";
import { fill, h, svg } from "../ui/dom.js";
import { Panel, badge } from "../ui/parts.js";
import { hideTooltip, showTooltip } from "../ui/tooltip.js";
import { toneOf } from "./status.js";

const radius = { label: 192, pending: 178, outer: 172, inner: 100 };
/** Shares of a full turn. */
const arcGap = 0.004;
const leastLabelledArc = 0.015;

/**
 * @typedef {object} Arc
 * @property {number} id
 * @property {string} [token]
 * @property {number} from
 * @property {number} to
 * @property {string[]} replicas the leader first
 * @property {string[]} leaving the replicas that the plan moves away
 * @property {NonNullable<pb.Status["vnodes"]>[number]} [summary]
 */

export function ringPanel() {
  const panel = new Panel("ring", "Ring");
  panel.body.addEventListener("pointerleave", hideTooltip);

  /**
   * @param {Cluster} cluster
   * @param {Nodes} nodes
   */
  function show(cluster, nodes) {
    if (!cluster.topology) return;
    const { version, pending, settings } = cluster.topology;
    const arcs = arcsOf(cluster);
    const target = pending?.target;
    const splitAt = fraction(target?.token);
    const source = target && arcs.findLast((arc) => arc.from <= splitAt);
    const goal = settings?.targetVnodes ?? 0;
    panel.note.textContent = `version ${count(version)}`;
    fill(panel.body,
      svg("svg", { class: "ring", viewBox: "-215 -215 430 430", role: "img", "aria-label": `The ring's ${arcs.length} vnodes` },
        arcs.map((arc) => drawVnode(arc, nodes)),
        source && svg("path", { class: "pending", d: band(splitAt, source.to, radius.inner - 6, radius.pending) }),
        svg("text", { class: "total", y: -6 }, count(arcs.length)),
        svg("text", { y: 26 }, goal > arcs.length ? `of ${count(goal)} vnodes` : arcs.length === 1 ? "vnode" : "vnodes"),
      ),
      source && h("p", { class: "caption" },
        badge("warn", "splitting"),
        `Vnode ${source.id} gives the outlined part to vnode ${target.id ?? 0} on`,
        h("span", {}, target.nodes?.map((id) => nodes.label(id))),
      ),
      h("p", { class: "caption quiet" }, "A track per replica, the leader outermost. Hollow is planned to move, faint is dead."),
    );
  }
  return { panel, show };
}

/**
 * @param {Cluster} cluster
 * @returns {Arc[]}
 */
function arcsOf({ topology, status, plan }) {
  const summaries = new Map(status?.vnodes?.map((summary) => [summary.id ?? 0, summary]));
  const leaving = new Map(plan?.moves?.map((move) => [move.vnode ?? 0, move.remove]));
  return (topology?.vnodes ?? []).map(({ id = 0, token, nodes = [] }, i, all) => {
    const summary = summaries.get(id);
    return {
      id,
      token,
      from: fraction(token),
      to: i + 1 < all.length ? fraction(all[i + 1].token) : 1,
      replicas: nodes.toSorted((a, b) => Number(b === summary?.leader) - Number(a === summary?.leader)),
      leaving: leaving.get(id) ?? [],
      summary,
    };
  });
}

/**
 * @param {Arc} arc
 * @param {Nodes} nodes
 */
function drawVnode(arc, nodes) {
  const { id, from, to, replicas, summary } = arc;
  const gap = Math.min(arcGap, (to - from) / 8) / 2;
  const depth = (radius.outer - radius.inner) / replicas.length;
  const [x, y] = point((from + to) / 2, radius.label);
  const unwell = summary && summary.health !== "HEALTH_HEALTHY";
  const group = svg("g", { class: "vnode" },
    replicas.map((node, track) => svg("path", {
      class: `replica hued ${nodes.isDead(node) ? "dead" : ""} ${arc.leaving.includes(node) ? "leaving" : ""}`,
      "--hue": nodes.hue(node),
      d: band(from + gap, to - gap, radius.outer - (track + 1) * depth + 3, radius.outer - track * depth),
    })),
    unwell && svg("path", { class: `flag ${toneOf(summary.health)}`, d: band(from + gap, to - gap, radius.outer + 4, radius.outer + 7) }),
    to - from >= leastLabelledArc && svg("text", { x, y }, String(id)),
  );
  group.addEventListener("pointerleave", hideTooltip);
  group.addEventListener("pointermove", (event) => showTooltip(/** @type {PointerEvent} */ (event), `Vnode ${id}`, [
    ["Health", summary && word(summary.health)],
    ["Leader", summary?.leader && nodes.label(summary.leader)],
    ["Replicas", replicas.map((node) => nodes.label(node))],
    ["Topics", summary?.contents && count(summary.contents.topics)],
    ["Token", h("code", {}, hex(arc.token))],
  ]));
  return group;
}

/**
 * The outline of a piece of a ring. Each edge is drawn in halves, because one
 * SVG arc cannot go all the way round.
 * @param {number} from a share of a turn
 * @param {number} to
 * @param {number} inner a radius
 * @param {number} outer
 */
function band(from, to, inner, outer) {
  const middle = (from + to) / 2;
  /** @type {(turn: number, r: number, clockwise: number) => string} */
  const arcTo = (turn, r, clockwise) => `A${r},${r} 0 0 ${clockwise} ${point(turn, r).join()}`;
  return `M${point(from, outer).join()} ${arcTo(middle, outer, 1)} ${arcTo(to, outer, 1)} ` +
    `L${point(to, inner).join()} ${arcTo(middle, inner, 0)} ${arcTo(from, inner, 0)} Z`;
}

/**
 * @param {number} turn
 * @param {number} r
 */
function point(turn, r) {
  return [r * Math.sin(2 * Math.PI * turn), -r * Math.cos(2 * Math.PI * turn)].map((n) => n.toFixed(2));
}
