// Produces the lines of standard input or consumes them, and prints how long that took.
// The bench program runs it.
import { readFileSync } from "node:fs";

import { connect } from "braid-sdk";

const callsInFlight = 4;
const callBytes = 512 << 10;

const [direction, address, topic, sizeText, countText] = process.argv.slice(2);
const [size, count] = [Number(sizeText), Number(countText)];
if (!["produce", "consume"].includes(direction) || !(size > 0 && size <= callBytes && count > 0)) {
  console.error("usage: throughput produce|consume HOST:PORT TOPIC VALUE_BYTES RECORDS");
  process.exit(2);
}
const lines = readFileSync(0);
const braid = connect(address);

async function produce(): Promise<void> {
  const perCall = Math.floor(callBytes / size);
  let sent = 0;
  async function sender(): Promise<void> {
    while (sent < count) {
      const records = Array.from({ length: Math.min(perCall, count - sent) }, () => {
        const start = sent++ * (size + 1);
        return { value: lines.subarray(start, start + size) };
      });
      await braid.log.produce({ topic, records });
    }
  }
  await Promise.all(Array.from({ length: callsInFlight }, sender));
}

async function consume(): Promise<void> {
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
}

const began = performance.now();
await (direction === "produce" ? produce() : consume());
console.log(`${(performance.now() - began).toFixed(3)}ms`);
