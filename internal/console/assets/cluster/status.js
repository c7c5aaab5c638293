/** @import { Cluster } from "./page.js" */
/** @import { Tone } from "../ui/parts.js" */
import { bytes, count, word } from "../format.js";
import { fill, h } from "../ui/dom.js";
import { Panel, badge, figures } from "../ui/parts.js";

const maxFindings = 8;

/**
 * @param {pb.Health | undefined} health
 * @returns {Tone}
 */
export function toneOf(health) {
  return health === "HEALTH_HEALTHY" ? "good" : health === "HEALTH_DEGRADED" ? "warn" : "bad";
}

export function statusPanel() {
  const panel = new Panel("status", "");
  /** @param {Cluster} cluster */
  function show({ status }) {
    if (!status) return;
    const { contents = {}, nodes = [], findings = [] } = status;
    const lines = findings.slice(0, maxFindings).map(({ health, message, command }) =>
      h("li", {},
        health === "HEALTH_HEALTHY" ? badge("plain", "note") : badge(toneOf(health), word(health)),
        h("span", {}, message),
        command && h("code", {}, command),
      ));
    if (findings.length > maxFindings) {
      lines.push(h("li", { class: "quiet" }, `${count(findings.length - maxFindings)} more in`, h("code", {}, "braid cluster status")));
    }
    fill(panel.body,
      figures([
        ["Cluster", h("span", { class: `health ${toneOf(status.health)}` }, word(status.health))],
        ["Storage nodes up", `${nodes.filter((node) => node.up).length} of ${nodes.length}`],
        ["Topics", count(contents.topics)],
        ["Segments", count(contents.segments)],
        ["Under-replicated", count(contents.underReplicatedSegments)],
        ["Stored, one copy", bytes(contents.bytes)],
        ["Lease holder", status.holder ?? "none"],
      ]),
      lines.length > 0 && h("ul", { class: "findings" }, lines),
    );
  }
  return { panel, show };
}
