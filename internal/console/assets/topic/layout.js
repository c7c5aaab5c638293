// Places a topic's ranges and segments in key space and time. Nothing here draws.

import { fraction } from "../format.js";

/**
 * From lo to hi as shares of the key space, and from begin to end in Unix
 * milliseconds. What still takes writes ends at Infinity.
 * @typedef {{lo: number, hi: number, begin: number, end: number}} Box
 * @typedef {Box & {range: pb.Range, lastWrite: number}} RangeBox
 * @typedef {Box & {segment: pb.Segment, density: number}} SegmentBox density is from 0 to 1, the busiest segment's
 * @typedef {{ranges: RangeBox[], segments: SegmentBox[], begin: number, lastWrite: number}} Layout
 */

/**
 * @param {pb.TopicDetail} detail
 * @returns {Layout}
 */
export function layOut({ topic, ranges = [], segments = [] }) {
  const begin = Date.parse(segments[0]?.openTime ?? topic?.createTime ?? "");
  const rangeBoxes = ranges.map((range) => {
    // hi is included, so the edge that it shares with its neighbour is one further.
    const [lo, hi] = [fraction(range.lo), fraction(String(BigInt(range.hi ?? 0) + 1n))];
    return { range, lo, hi, begin, end: Infinity, lastWrite: begin };
  });
  const byId = new Map(rangeBoxes.map((box) => [box.range.id, box]));

  const segmentBoxes = segments.flatMap((segment) => {
    const within = byId.get(segment.range);
    if (!within) return [];
    const opened = Date.parse(segment.openTime ?? "");
    const lastWrite = Math.max(opened, Date.parse(segment.lastTime ?? "") || 0);
    within.lastWrite = Math.max(within.lastWrite, lastWrite);
    const sealed = segment.state === "SEGMENT_STATE_SEALED";
    const density = sealed ? Number(segment.bytes ?? 0) / Math.max(lastWrite - opened, 1000) : 0;
    return [{ segment, lo: within.lo, hi: within.hi, begin: opened, end: sealed ? lastWrite : Infinity, density }];
  });
  const busiest = segmentBoxes.reduce((most, box) => Math.max(most, box.density), Number.MIN_VALUE);
  for (const box of segmentBoxes) box.density /= busiest;

  chain(rangeBoxes);
  const lastWrite = rangeBoxes.reduce((last, box) => Math.max(last, box.lastWrite), begin);
  return { ranges: rangeBoxes, segments: segmentBoxes, begin, lastWrite };
}

/**
 * Ranges carry no times, so each begins at the last write of those that had its
 * keys before. Those need not be its parents, which are not listed if empty.
 * @param {RangeBox[]} boxes oldest first
 */
function chain(boxes) {
  const edges = [...new Set(boxes.flatMap((box) => [box.lo, box.hi]))].sort((a, b) => a - b);
  const indexOf = new Map(edges.map((edge, i) => [edge, i]));
  /** @type {(RangeBox | undefined)[]} the latest range after each edge */
  const latest = edges.map(() => undefined);
  for (const box of boxes) {
    const [first, last] = [indexOf.get(box.lo), indexOf.get(box.hi)];
    const before = latest.slice(first, last).filter((earlier) => earlier !== undefined);
    box.begin = before.reduce((time, earlier) => Math.max(time, earlier.lastWrite), box.begin);
    box.lastWrite = Math.max(box.lastWrite, box.begin);
    for (const earlier of before) earlier.end = Math.min(earlier.end, box.begin);
    latest.fill(box, first, last);
  }
}
