import { bytes, count, word } from "../format.js";
import { Panel, badge } from "../ui/parts.js";
import { Table } from "../ui/table.js";

/**
 * "open", "sealing", "sealed", or "copying" while a replica of a sealed segment is incomplete.
 * @param {pb.Segment} segment
 */
export function stateOf({ state, replicas = [] }) {
  return state === "SEGMENT_STATE_SEALED" && replicas.some((replica) => !replica.complete) ? "copying" : word(state);
}

/** @param {pb.Segment} segment */
export function recordsIn({ base = "0", end = base }) {
  return count(String(BigInt(end) - BigInt(base)));
}

/**
 * @param {pb.Segment} segment
 * @param {pb.TopicDetail} detail
 */
export function replicasOf({ replicas = [] }, { nodeNames = {} }) {
  return replicas.map(({ node = "" }) => nodeNames[node] || node).join(", ");
}

export function segmentsPanel() {
  /** @type {pb.TopicDetail} */
  let shown = {};
  /** @type {Table<pb.Segment>} */
  const table = new Table([
    ["Segment", (segment) => segment.number ?? "0"],
    ["Range", (segment) => segment.range ?? "0"],
    ["State", (segment) => stateBadge(stateOf(segment))],
    ["Records", recordsIn, "number"],
    ["Size", (segment) => bytes(segment.bytes), "number"],
    ["Replicas", (segment) => replicasOf(segment, shown), "wrap quiet"],
  ], { pageRows: 8, none: "The first record opens a segment." });
  const panel = new Panel("segments", "Segments", table.element);
  panel.note.textContent = "newest first";
  panel.report();

  /** @param {pb.TopicDetail} detail */
  function show(detail) {
    shown = detail;
    table.show(detail.segments?.toReversed() ?? []);
  }
  return { panel, show };
}

/** @param {string} state */
function stateBadge(state) {
  return badge(state === "open" ? "good" : state === "sealed" ? "plain" : "warn", state);
}
