// Measures how fast the TypeScript SDK produces and consumes, on a topic that it then deletes.
import { randomBytes, randomUUID } from "node:crypto";

import { connect } from "braid-sdk";

const callsInFlight = 4;
const callRecords = 1000;
const callBytes = 1 << 20;
const totalBytes = 256 << 20;

const [address, sizeText, countText] = process.argv.slice(2);
const size = Number(sizeText);
const count = Number(countText ?? Math.max(1, Math.min(1_000_000, Math.floor(totalBytes / size))));
if (![size, count].every((n) => Number.isInteger(n) && n > 0)) {
  console.error("usage: throughput HOST:PORT VALUE_BYTES [RECORDS, by default 1,000,000 or 256 MiB if less]");
  process.exit(2);
}
const braid = connect(address);
const topic = `bench-${randomUUID()}`;

async function produce(): Promise<number> {
  const perCall = Math.max(1, Math.min(callRecords, Math.floor(callBytes / size)));
  const values = Array.from({ length: perCall }, () => randomBytes(size));
  let [sent, stored] = [0, 0];
  async function sender(): Promise<void> {
    while (sent < count) {
      const records = values.slice(0, count - sent).map((value) => ({ key: Buffer.from(String(sent++)), value }));
      const response = await braid.log.produce({ topic, records });
      stored += response.stored;
    }
  }
  await Promise.all(Array.from({ length: callsInFlight }, sender));
  return stored;
}

async function consume(): Promise<number> {
  const reading = new AbortController();
  let read = 0;
  for await (const { records } of braid.log.subscribe({ topic }, { signal: reading.signal })) {
    for (const { value } of records) {
      if (value.length !== size) throw new Error(`read a value of ${value.length} bytes`);
    }
    read += records.length;
    if (read >= count) break;
  }
  reading.abort();
  return read;
}

await braid.topics.createTopic({ name: topic });
try {
  for (const phase of [produce, consume]) {
    const began = performance.now();
    const done = await phase();
    const rate = done / ((performance.now() - began) / 1000);
    console.log(`${phase.name}: ${done} records of ${size} B, ${Math.round(rate)} records/s`);
  }
} finally {
  await braid.topics.deleteTopic({ name: topic });
}
