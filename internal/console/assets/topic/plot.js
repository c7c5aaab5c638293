// Paints a layout on a canvas, which stays quick with ten thousand segments.

/** @import { Box, Layout } from "./layout.js" */
import { clock } from "../format.js";
import { stateOf } from "./segments.js";

const margin = { left: 44, right: 1, top: 8, bottom: 24 };
const leastPixels = 2;
const tickPixels = 110;
const tickSeconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10800, 21600, 43200];
const daySeconds = 86400;
const days = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** A stretch of time and the whole key space, mapped to a canvas's CSS pixels. */
export class Plot {
  #canvas;
  #begin;
  #end;
  #width;
  #height;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {number} begin
   * @param {number} end
   */
  constructor(canvas, begin, end) {
    this.#canvas = canvas;
    this.#begin = begin;
    this.#end = end;
    this.#width = canvas.clientWidth - margin.left - margin.right;
    this.#height = canvas.clientHeight - margin.top - margin.bottom;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.#begin + Math.min(1, Math.max(0, (x - margin.left) / this.#width)) * (this.#end - this.#begin);
  }

  /**
   * The topmost of the boxes that is drawn at a point.
   * @template {Box} B
   * @param {B[]} boxes
   * @param {number} x
   * @param {number} y
   */
  find(boxes, x, y) {
    return boxes.findLast((box) => {
      const r = this.#rectangle(box);
      return r && x >= r.x && x <= r.x + r.width && y >= r.y && y <= r.y + r.height;
    });
  }

  /** @param {Layout} layout */
  paint({ ranges, segments }) {
    const canvas = this.#canvas;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const [band, sealed, open, changing, quiet, text] =
      ["--range", "--accent", "--open", "--changing", "--quiet", "--text"].map((name) => style.getPropertyValue(name));
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    pen.textAlign = "center";

    pen.fillStyle = band;
    for (const box of ranges) this.#fill(pen, box, 1);
    for (const box of segments) {
      const state = stateOf(box.segment);
      pen.fillStyle = state === "sealed" ? sealed : state === "open" ? open : changing;
      pen.globalAlpha = state === "sealed" ? 0.2 + 0.5 * Math.sqrt(box.density) : 0.7;
      this.#fill(pen, box, 3);
    }
    pen.globalAlpha = 1;
    pen.fillStyle = text;
    for (const box of ranges) {
      const r = this.#rectangle(box);
      if (r && r.width > 72 && r.height > 18) pen.fillText(`range ${box.range.id ?? 0}`, r.x + r.width / 2, r.y + r.height / 2);
    }
    pen.fillStyle = quiet;
    this.#paintAxes(pen);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Box} box
   * @param {number} inset in pixels, as far as the box can spare them
   */
  #fill(pen, box, inset) {
    const r = this.#rectangle(box);
    if (!r) return;
    const [dx, dy] = [Math.min(1, r.width / 8), Math.min(inset, r.height / 6)];
    pen.beginPath();
    pen.roundRect(r.x + dx, r.y + dy, r.width - 2 * dx, r.height - 2 * dy, r.width > 8 && r.height > 8 ? 3 : 0);
    pen.fill();
  }

  /** @param {CanvasRenderingContext2D} pen */
  #paintAxes(pen) {
    pen.textAlign = "right";
    for (const [i, hash] of ["0000", "4000", "8000", "c000", "ffff"].entries()) {
      pen.fillText(hash, margin.left - 10, margin.top + (this.#height * i) / 4);
    }

    const least = ((this.#end - this.#begin) / 1000) * (tickPixels / this.#width);
    const seconds = tickSeconds.find((step) => step >= least) ?? Math.ceil(least / daySeconds) * daySeconds;
    const step = seconds * 1000;
    // Ticks fall on round local times.
    const zone = new Date(this.#begin).getTimezoneOffset() * 60_000;
    const bottom = margin.top + this.#height;
    pen.textAlign = "center";
    for (let time = Math.ceil((this.#begin - zone) / step) * step + zone; time < this.#end; time += step) {
      const x = this.#x(time);
      const label = clock(time) === "00:00:00" || seconds >= daySeconds ? days.format(time) : clock(time).slice(0, seconds < 60 ? 8 : 5);
      pen.fillRect(Math.round(x), bottom + 2, 1, 4);
      if (x < margin.left + this.#width - 24) pen.fillText(label, x, bottom + 16);
    }
  }

  /** @param {number} time */
  #x(time) {
    return margin.left + ((Math.min(this.#end, Math.max(this.#begin, time)) - this.#begin) / (this.#end - this.#begin)) * this.#width;
  }

  /** @param {Box} box */
  #rectangle({ lo, hi, begin, end }) {
    if (end < this.#begin || begin > this.#end) return undefined;
    const x = this.#x(begin);
    return { x, y: margin.top + lo * this.#height, width: Math.max(leastPixels, this.#x(end) - x), height: (hi - lo) * this.#height };
  }
}
