import { bytes, count, date, hex, plural } from "../format.js";
import { button, fill, h } from "../ui/dom.js";
import { Panel } from "../ui/parts.js";
import { hideTooltip, showTooltip } from "../ui/tooltip.js";
import { layOut } from "./layout.js";
import { Plot } from "./plot.js";
import { recordsIn, replicasOf, stateOf } from "./segments.js";

const leastDragPixels = 6;
const leastSpanMs = 1000;
/** The present takes at most this share of the width, so an idle topic keeps its history legible. */
const idleShare = 0.25;

/** A topic's ranges and segments, key space against time. Dragging zooms in. */
export class Timeline {
  #canvas = h("canvas", { role: "img", "aria-label": "Ranges and segments, key space against time" });
  #selection = h("div", { class: "selection", hidden: "" });
  #reset = button("Show all", () => this.#zoomTo(undefined), { hidden: "" });
  panel = new Panel("timeline", "Ranges over time", h("div", { class: "timeline" }, this.#canvas, this.#selection));

  /** @type {pb.TopicDetail} */
  #detail = {};
  #layout = layOut({});
  /** @type {Plot | undefined} */
  #plot;
  /** @type {[begin: number, end: number] | undefined} */
  #zoom;
  /** @type {number | undefined} */
  #dragFrom;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const keys = Object.entries({ range: "range", sealed: "sealed, stronger if busier", open: "open", changing: "sealing or copying" });
    fill(this.panel.tools, this.#reset, keys.map(([key, label]) => h("span", { class: `key ${key}` }, label)));
    this.panel.report();

    const canvas = this.#canvas;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#dragFrom = event.offsetX;
      hideTooltip();
    });
    canvas.addEventListener("pointermove", (event) => {
      if (this.#dragFrom === undefined) this.#describe(event);
      else this.#select(this.#dragFrom, event.offsetX);
    });
    canvas.addEventListener("pointerup", (event) => this.#endDrag(event.offsetX));
    canvas.addEventListener("pointercancel", () => this.#endDrag(undefined));
    canvas.addEventListener("pointerleave", hideTooltip);

    const resizes = new ResizeObserver(() => this.#paint());
    resizes.observe(canvas);
    signal.addEventListener("abort", () => resizes.disconnect());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#paint(), { signal });
  }

  /** @param {pb.TopicDetail} detail */
  show(detail) {
    this.#detail = detail;
    this.#layout = layOut(detail);
    this.panel.note.textContent = `${plural(this.#layout.segments.length, "segment")} by key hash · drag to zoom`;
    this.#paint();
  }

  #paint() {
    const { begin, lastWrite } = this.#layout;
    const span = Math.max(lastWrite - begin, leastSpanMs);
    // The lower bound keeps open segments in view when this clock is behind the cluster's.
    const present = Math.min(Math.max(Date.now() - lastWrite, span / 50), span * idleShare);
    const [from, to] = this.#zoom ?? [begin, begin + span + present];
    this.#plot = new Plot(this.#canvas, from, to);
    this.#plot.paint(this.#layout);
  }

  /** @param {[begin: number, end: number] | undefined} zoom */
  #zoomTo(zoom) {
    this.#zoom = zoom;
    this.#reset.hidden = !zoom;
    this.#paint();
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #select(from, to) {
    this.#selection.hidden = false;
    Object.assign(this.#selection.style, { left: `${Math.min(from, to)}px`, width: `${Math.abs(to - from)}px` });
  }

  /** @param {number | undefined} to */
  #endDrag(to) {
    const from = this.#dragFrom;
    this.#dragFrom = undefined;
    this.#selection.hidden = true;
    if (!this.#plot || from === undefined || to === undefined || Math.abs(to - from) < leastDragPixels) return;
    const begin = this.#plot.timeAt(Math.min(from, to));
    this.#zoomTo([begin, Math.max(this.#plot.timeAt(Math.max(from, to)), begin + leastSpanMs)]);
  }

  /** @param {PointerEvent} event */
  #describe(event) {
    const segment = this.#plot?.find(this.#layout.segments, event.offsetX, event.offsetY)?.segment;
    const range = this.#plot?.find(this.#layout.ranges, event.offsetX, event.offsetY)?.range;
    if (segment) {
      showTooltip(event, `Segment ${segment.number ?? 0} of range ${segment.range ?? 0}`, [
        ["State", stateOf(segment)],
        ["Records", `${recordsIn(segment)} from offset ${count(segment.base)}`],
        ["Size", bytes(segment.bytes)],
        ["Replicas", replicasOf(segment, this.#detail)],
        ["Opened", date(segment.openTime)],
        ["Last write", date(segment.lastTime)],
      ]);
    } else if (range) {
      showTooltip(event, `Range ${range.id ?? 0}`, [
        ["State", range.closed ? "closed" : "takes writes"],
        ["Key hashes", h("code", {}, `${hex(range.lo)}–${hex(range.hi)}`)],
        ["Parents", range.parents?.join(", ")],
      ]);
    } else {
      hideTooltip();
    }
  }
}
