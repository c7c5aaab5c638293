import { call } from "../api.js";
import { bytes, count } from "../format.js";
import { poll } from "../poll.js";
import { fill, h } from "../ui/dom.js";
import { Panel, figures } from "../ui/parts.js";
import { groupsPanel } from "./groups.js";
import { bounds, retention } from "./list.js";
import { segmentsPanel } from "./segments.js";
import { tailPanel } from "./tail.js";
import { Timeline } from "./timeline.js";

/**
 * @param {AbortSignal} signal
 * @param {string} name
 */
export function topicPage(signal, name) {
  const summary = new Panel("summary", "");
  const timeline = new Timeline(signal);
  const segments = segmentsPanel();
  // The other panels appear once the topic is known to exist.
  const details = h("div", { class: "stack" });

  poll(signal, summary, () => call(signal, "log.v1.TopicService/DescribeTopic", { name }), (detail) => {
    const { topic = {} } = detail;
    if (!details.hasChildNodes()) {
      fill(details,
        timeline.panel.element,
        h("div", { class: "columns" },
          h("div", { class: "stack" }, groupsPanel(signal, name), segments.panel.element),
          tailPanel(signal, name, detail),
        ),
      );
    }
    fill(summary.body, figures([
      ["Topic", h("h1", {}, name)],
      ["Records", count(detail.records)],
      ["Stored, one copy", bytes(detail.bytes)],
      ["Ranges", [count(topic.ranges), h("small", {}, bounds(topic))]],
      ["Retention", retention(topic)],
      ["Vnode", String(detail.vnode ?? 0)],
    ]));
    timeline.show(detail);
    segments.show(detail);
  });
  return [summary.element, details];
}
