// Lists the members, watches the ring and asks for a plan.
import { connect } from "braid-sdk";
import { Status } from "braid-sdk/membership/v1/membership_pb";

const braid = connect(process.env.BRAID_ADDR);

const { members } = await braid.membership.listMembers({});
for (const member of members) {
  console.log(`member ${member.name} is ${Status[member.status]}`);
}

// The ring comes at once, and again after each change. Only the signal ends the call.
const watching = new AbortController();
for await (const { topology } of braid.topology.watchTopology({}, { signal: watching.signal })) {
  console.log(`the ring has ${topology?.vnodes.length} vnodes`);
  break;
}
watching.abort();

const plan = await braid.rebalancer.plan({});
console.log(`the plan has ${plan.moves.length} moves`);
