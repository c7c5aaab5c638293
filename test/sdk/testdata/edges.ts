// On a secured cluster: the largest record there and back, an error's detail, and no token.
import { readFileSync } from "node:fs";

import { Code, ConnectError, connect, errorDetail } from "braid-sdk";
import { Reason } from "braid-sdk/log/v1/error_pb";

const [address, ca] = [process.env.BRAID_ADDR, readFileSync(process.env.BRAID_TLS_CA ?? "")];

const braid = connect(address, { token: process.env.BRAID_TOKEN, ca });
await braid.topics.createTopic({ name: "large" });
// The first record leaves a response just short of full, so the second joins it.
await braid.log.produce({ topic: "large", records: [(4 << 20) - 1024, 8 << 20].map((size) => ({ value: new Uint8Array(size) })) });
const { records } = await braid.log.fetch({ topic: "large", maxBytes: 4 << 20 });
console.log("fetched", records.map((record) => record.value.length).join(" "));
await braid.log.fetch({ topic: "absent" }).catch((error: unknown) => console.log("reason", Reason[errorDetail(error)?.reason ?? 0]));

await connect(address, { ca })
  .log.fetch({ topic: "large" })
  .catch((error: unknown) => console.log("code", Code[ConnectError.from(error).code].toLowerCase()));
