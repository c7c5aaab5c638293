// Reads three records as a member of a group. The next run goes on after them.
import { connect } from "braid-sdk";

const braid = connect(process.env.BRAID_ADDR);
const [topic, group] = ["orders", "billing"];

// The membership lasts as long as the call, which only the signal ends.
const membership = new AbortController();
let handled = 0;
for await (const { records } of braid.log.consume({ topic, group, text: true }, { signal: membership.signal })) {
  const wanted = records.slice(0, 3 - handled);
  for (const record of wanted) {
    console.log(record.keyText ?? "", record.valueText);
  }
  // A receipt covers its record and all that came before it.
  const last = wanted.at(-1);
  if (last) await braid.groups.commit({ topic, group, receipt: last.receipt });
  handled += wanted.length;
  if (handled === 3) break;
}
membership.abort();
