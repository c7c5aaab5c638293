/** @import { Cluster } from "./page.js" */
import { h } from "../ui/dom.js";

/** Neighbours differ clearly. Further nodes take the hues between these. */
const hues = [275, 182, 72, 355, 135, 235, 315, 38];

/** Gives each node its name, and each storage node one colour for the whole page. */
export class Nodes {
  #names;
  #hues;
  #dead;

  /** @param {Cluster} cluster */
  constructor({ topology, members = [] }) {
    const storage = (topology?.nodes ?? []).toSorted((a, b) => (a.name ?? "").localeCompare(b.name ?? "", "en", { numeric: true }));
    this.#names = new Map([...storage, ...members].map((node) => [node.id, node.name]));
    this.#hues = new Map(storage.map((node, i) => [node.id, hues[i % hues.length] + 17 * Math.floor(i / hues.length)]));
    this.#dead = new Set(members.filter((member) => member.status === "STATUS_DEAD").map((member) => member.id));
  }

  /** @param {string | undefined} id */
  hue(id) {
    return this.#hues.get(id);
  }

  /** @param {string} id */
  isDead(id) {
    return this.#dead.has(id);
  }

  /**
   * The node's name, after a dot of its colour.
   * @param {string | undefined} id
   */
  label(id) {
    const hue = this.hue(id);
    return h("span", { class: hue === undefined ? "node" : "node hued", "--hue": hue, title: id }, this.#names.get(id) ?? id);
  }
}
