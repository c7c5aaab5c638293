// Shows the page that the address names.

import { onRefusedToken, setToken, token } from "./api.js";
import { clusterPage } from "./cluster/page.js";
import { signInPage } from "./signin.js";
import { topicsPage } from "./topic/list.js";
import { topicPage } from "./topic/page.js";
import { byId, fill } from "./ui/dom.js";
import { hideTooltip } from "./ui/tooltip.js";

/** Ends the calls of the page on show. */
let visit = new AbortController();

/**
 * @param {string} title
 * @param {(signal: AbortSignal) => Child} page
 */
function show(title, page) {
  visit.abort();
  visit = new AbortController();
  hideTooltip();
  document.title = `${title} · Braid`;
  byId("sign-out").hidden = !token();
  fill(byId("page"), page(visit.signal));
}

function route() {
  const [path, query] = location.hash.split("?");
  const [, section, topic] = path.split("/");
  const onTopics = section === "topics";
  byId("to-cluster").ariaCurrent = onTopics ? null : "page";
  byId("to-topics").ariaCurrent = onTopics ? "page" : null;
  if (!onTopics) {
    show("Cluster", clusterPage);
  } else if (topic) {
    show(topic, (signal) => topicPage(signal, topic));
  } else {
    show("Topics", (signal) => topicsPage(signal, new URLSearchParams(query).get("prefix") ?? ""));
  }
}

onRefusedToken((reason) => {
  const refusal = token() ? reason : "";
  setToken("");
  show("Sign in", () => signInPage(refusal, route));
});
byId("sign-out").addEventListener("click", () => {
  setToken("");
  route();
});
addEventListener("hashchange", route);
route();
