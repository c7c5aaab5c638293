import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";

import type { DescribeTopicResponseJson, SegmentJson } from "braid-sdk/log/v1/topic_pb";
import type { Page } from "playwright-core";

import { Cluster, answer, browse, see } from "./harness.ts";

async function withOrders(t: TestContext, visit: (page: Page, cluster: Cluster) => Promise<void>): Promise<void> {
  const cluster = new Cluster(t);
  await cluster.start("dev", "--nodes", "1");
  cluster.run("topic create orders");
  await browse(`http://${cluster.address}`, (page) => visit(page, cluster));
}

/** Moves the pointer to shares of the timeline's width and height. */
async function pointAt(page: Page, x: number, y: number): Promise<void> {
  const box = (await page.locator("canvas").boundingBox()) ?? assert.fail("the timeline is not on show");
  await page.mouse.move(box.x + x * box.width, box.y + y * box.height);
}

test("records arrive in the tail, and stay text", (t) =>
  withOrders(t, async (page, cluster) => {
    cluster.run("produce orders", "earlier\n");
    await page.goto("/#/topics/orders");
    await see(page, "#tail li", "earlier");

    const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;
    const records = [{ keyText: markup, valueText: markup, headers: [{ name: markup, valueText: markup }] }, { value: "/wD+" }];
    await cluster.call("LogService/Produce", { topic: "orders", records });
    await see(page, "#tail li", `${markup}${markup}${markup}=${markup}`);
    await see(page, "#tail li", "0xff00fe");
    assert.equal(await page.locator("#tail img, #tail script").count(), 0);

    await page.getByRole("button", { name: "Pause" }).click();
    cluster.run("produce orders", "while paused\n");
    await see(page, "#summary", "Records4");
    assert.equal(await page.locator("#tail li").count(), 3);
    await page.getByRole("button", { name: "Resume" }).click();
    await see(page, "#tail li:first-child", "while paused");

    await cluster.call("LogService/Produce", { topic: "orders", records: Array(5000).fill({ valueText: "flood" }) });
    await see(page, "#tail li", "Skipped to the end");
    assert.equal(await page.locator("#tail li").count(), 100);
  }));

test("a split and a group's lag are shown", (t) =>
  withOrders(t, async (page, cluster) => {
    await cluster.call("GroupService/ResetGroup", { topic: "orders", group: "billing", start: true });
    await page.goto("/#/topics/orders");
    await see(page, "#groups tr", /billing.*caught up/);

    cluster.run("produce orders", "<b>first</b>\nsecond\n");
    await cluster.call("TopicService/SplitRange", { topic: "orders" });
    // Otherwise the idle halves would be merged again.
    await cluster.call("TopicService/UpdateTopic", { name: "orders", settings: { minRanges: 2 } });
    await see(page, "#groups td", /^2$/);
    await page.getByRole("button", { name: "billing" }).click();
    await see(page, "#group-detail", /billing is .* behind.*<b>first<\/b>/);

    await see(page, "#summary", "Ranges2");
    await see(page, "#segments tr", /sealed2/);
    await pointAt(page, 0.995, 0.25);
    await see(page, "#tooltip", "0000000000000000–7fffffffffffffff");
    await pointAt(page, 0.995, 0.75);
    await see(page, "#tooltip", "8000000000000000–ffffffffffffffff");

    await page.goto("/#/topics/absent");
    await see(page, "#summary .notice", "absent");
  }));

test("topics are paged and filtered", (t) =>
  withOrders(t, async (page, cluster) => {
    await Promise.all(Array.from({ length: 60 }, (_, i) => cluster.call("TopicService/CreateTopic", { name: `many.${100 + i}` })));
    await page.goto("/#/topics");
    await see(page, "tbody tr:last-child", "many.149");
    await page.getByRole("button", { name: "Next" }).click();
    await see(page, "tbody tr:first-child", "many.150");
    await page.getByRole("button", { name: "Previous" }).click();
    await see(page, "tbody tr:first-child", "many.100");

    await page.getByLabel("Name prefix").fill("ord");
    await page.getByRole("link", { name: "orders" }).click();
    await see(page, "h1", "orders");
    await page.goBack();
    await see(page, "tbody tr:first-child", "orders");
  }));

test("ten thousand segments can be paged and zoomed into", (t) =>
  withOrders(t, async (page) => {
    const minute = (n: number): string => new Date(Date.now() + (n - 10_000) * 60_000).toISOString();
    const segments = Array.from({ length: 10_000 }, (_, i): SegmentJson => (
      { number: String(i + 1), range: "1", state: "SEGMENT_STATE_SEALED", openTime: minute(i), lastTime: minute(i + 1), bytes: "1000" }
    ));
    const detail: DescribeTopicResponseJson = { topic: { name: "orders" }, ranges: [{ id: "1", hi: String(2n ** 64n - 1n) }], segments };
    await answer(page, "log.v1.TopicService/DescribeTopic", detail);
    await page.goto("/#/topics/orders");
    await see(page, "#segments", "1–8 of 10,000");
    await page.locator("#segments").getByRole("button", { name: "Next" }).click();
    await see(page, "#segments tbody tr:first-child", /^9992/);

    await pointAt(page, 0.9, 0.5);
    await see(page, "#tooltip", /Segment 9\d{3} /);
    await pointAt(page, 0.18, 0.5);
    await page.mouse.down();
    await pointAt(page, 0.2, 0.5);
    await page.mouse.up();
    await pointAt(page, 0.9, 0.5);
    await see(page, "#tooltip", /Segment 1\d{3} /);
    await page.getByRole("button", { name: "Show all" }).click();
    await pointAt(page, 0.9, 0.5);
    await see(page, "#tooltip", /Segment 9\d{3} /);
  }));
