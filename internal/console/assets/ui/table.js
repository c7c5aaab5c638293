import { count } from "../format.js";
import { button, fill, h } from "./dom.js";
import { empty } from "./parts.js";

/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Child, style?: string]} Column
 */

/**
 * A table that draws one page of its rows, and stays on that page as they change.
 * @template Row
 */
export class Table {
  /** @type {Row[]} */
  #rows = [];
  #page = 0;
  #columns;
  #pageRows;
  #body = h("tbody");
  #place = h("span", { class: "quiet" });
  #previous = button("Previous", () => this.#turnTo(this.#page - 1));
  #next = button("Next", () => this.#turnTo(this.#page + 1));
  #pager = h("footer", { class: "pager", hidden: "" }, this.#place, this.#previous, this.#next);
  #grid;
  #none;

  /**
   * @param {Column<Row>[]} columns
   * @param {{pageRows: number, none: Child}} options none stands in for an empty table
   */
  constructor(columns, { pageRows, none }) {
    this.#columns = columns;
    this.#pageRows = pageRows;
    const headings = columns.map(([heading, , style]) => h("th", { class: style, scope: "col" }, heading));
    this.#grid = h("div", { class: "scroll", hidden: "" }, h("table", {}, h("thead", {}, h("tr", {}, headings)), this.#body));
    this.#none = empty(none);
    this.#none.hidden = true;
    this.element = h("div", {}, this.#grid, this.#none, this.#pager);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#rows = rows;
    this.#turnTo(this.#page);
  }

  /** @param {number} page */
  #turnTo(page) {
    const total = this.#rows.length;
    const last = Math.max(0, Math.ceil(total / this.#pageRows) - 1);
    this.#page = Math.min(page, last);
    const first = this.#page * this.#pageRows;
    const rows = this.#rows.slice(first, first + this.#pageRows);
    fill(this.#body, rows.map((row) => h("tr", {}, this.#columns.map(([, cell, style]) => h("td", { class: style }, cell(row))))));
    this.#grid.hidden = total === 0;
    this.#none.hidden = total > 0;
    this.#pager.hidden = last === 0;
    this.#place.textContent = `${count(first + 1)}–${count(first + rows.length)} of ${count(total)}`;
    this.#previous.disabled = this.#page === 0;
    this.#next.disabled = this.#page === last;
  }
}
