import { call } from "../api.js";
import { poll } from "../poll.js";
import { h } from "../ui/dom.js";
import { membersPanel } from "./members.js";
import { Nodes } from "./nodes.js";
import { planPanel } from "./plan.js";
import { ringPanel } from "./ring.js";
import { statusPanel } from "./status.js";

/**
 * What has been learnt of the cluster. Each part comes from another service, and
 * is missing while that is down or the token does not cover it.
 * @typedef {{status?: pb.Status, topology?: pb.Topology, members?: pb.Member[], plan?: pb.Plan}} Cluster
 */

/** @param {AbortSignal} signal */
export function clusterPage(signal) {
  const [status, ring, members, plan] = [statusPanel(), ringPanel(), membersPanel(), planPanel()];
  /** @type {Cluster} */
  const cluster = {};
  /** @param {Cluster} news */
  const learn = (news) => {
    Object.assign(cluster, news);
    const nodes = new Nodes(cluster);
    for (const view of [status, ring, members, plan]) view.show(cluster, nodes);
  };
  poll(signal, status.panel, () => call(signal, "rebalancer.v1.StatusService/GetStatus", {}), (status) => learn({ status }));
  poll(signal, ring.panel, () => call(signal, "topology.v1.TopologyService/GetTopology", {}), learn);
  poll(signal, members.panel, () => call(signal, "membership.v1.MembershipService/ListMembers", {}), learn);
  poll(signal, plan.panel, () => call(signal, "rebalancer.v1.RebalancerService/Plan", {}), (plan) => learn({ plan }));
  return [
    status.panel.element,
    h("div", { class: "columns ring-first" }, ring.panel.element, h("div", { class: "stack" }, members.panel.element, plan.panel.element)),
  ];
}
