import assert from "node:assert/strict";
import { test } from "node:test";

import type { TopologyJson } from "braid-sdk/topology/v1/topology_pb";

import { Cluster, answer, browse, kill, see } from "./harness.ts";

test("the cluster page follows nodes as they join and die", async (t) => {
  const cluster = new Cluster(t);
  const dev = await cluster.start("dev");
  cluster.run("cluster pause");
  await browse(`http://${cluster.address}`, async (page) => {
    await page.goto("/");
    await see(page, "#status", "healthy");
    await see(page, "#members", "3 members, 3 alive");
    await see(page, "#plan", "paused");
    await see(page, "#ring", "vnodes");
    assert.equal(await page.locator(".vnode .replica").count(), 8 * 3);
    await page.locator(".vnode text").first().hover();
    await see(page, "#tooltip", /Vnode \d+.*Replicas/);

    const joiner = await cluster.start("serve", "--name", "joiner", "--join", cluster.address, "--attr", "note=<b>new</b>");
    await see(page, "#members tr", /joiner.*alive.*note=<b>new<\/b>/);
    await see(page, "#plan tr", /move.*joiner/);
    await page.locator(".replica.leaving").first().waitFor();

    await kill(joiner);
    await see(page, "#members tbody tr:first-child", /joiner.*dead/);

    await kill(dev);
    await see(page, "#members", /The node does not answer.*joiner/);
  });
});

test("the largest ring is drawn with its pending split", async (t) => {
  const cluster = new Cluster(t);
  await cluster.start("dev", "--nodes", "1");
  const topology: TopologyJson = {
    nodes: ["a", "b", "c"].map((id) => ({ id, name: `node-${id}` })),
    vnodes: Array.from({ length: 1023 }, (_, id) => ({ id, token: String(BigInt(id) << 54n), nodes: ["a", "b", "c"] })),
    pending: { target: { id: 1023, token: String(1023n << 54n), nodes: ["b"] } },
    settings: { targetVnodes: 1024 },
  };
  await browse(`http://${cluster.address}`, async (page) => {
    await answer(page, "topology.v1.TopologyService/GetTopology", { topology });
    await page.goto("/");
    await see(page, "#ring", /1,023of 1,024 vnodes.*Vnode 1022 gives the outlined part to vnode 1023 onnode-b/);
    assert.equal(await page.locator(".replica").count(), 1023 * 3);
    assert.ok(await page.locator(".pending").isVisible());
  });
});

test("a secured cluster asks for a token, and shows what that covers", async (t) => {
  const cluster = new Cluster(t);
  cluster.run("certs 127.0.0.1");
  const admin = cluster.run("token create alice --admin *");
  const reader = cluster.run("token create bob --consume orders.");
  await cluster.start("serve", "--name", "n1", "--certs", "braid-certs/127.0.0.1");
  const secured = `--tls-ca braid-certs/ca.pem --token ${admin}`;

  await browse(`https://${cluster.address}`, async (page) => {
    const signIn = async (token: string): Promise<void> => {
      await page.getByLabel("Token").fill(token);
      await page.getByRole("button", { name: "Sign in" }).click();
    };
    await page.goto("/");
    await signIn("not-a-token");
    await see(page, "[role=alert]", "token");
    await signIn(admin);
    await see(page, "#status", "braid cluster init");
    cluster.run(`cluster init --replicas 1 ${secured}`);
    cluster.run(`topic create orders.eu ${secured}`);
    await page.reload();
    await see(page, "#status", "healthy");

    await page.getByRole("button", { name: "Sign out" }).click();
    await signIn(reader);
    await see(page, "#members", "n1");
    await see(page, "#status", "may not administer the cluster");
    await page.getByRole("link", { name: "Topics" }).click();
    await page.getByLabel("Name prefix").fill("orders.");
    await page.getByRole("link", { name: "orders.eu" }).click();
    cluster.run(`produce orders.eu ${secured}`, "hello\n");
    await see(page, "#tail", "hello");

    cluster.run(`token revoke ${reader} ${secured}`);
    await see(page, "[role=alert]", "revoked");
  });
});
