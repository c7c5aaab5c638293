// Creates a topic and writes three records to it.
import { Code, ConnectError, connect } from "braid-sdk";

const braid = connect(process.env.BRAID_ADDR);

try {
  await braid.topics.createTopic({ name: "orders" });
} catch (error) {
  if (ConnectError.from(error).code !== Code.AlreadyExists) throw error;
}

// This returns once a quorum has synced every record.
const { stored } = await braid.log.produce({
  topic: "orders",
  records: ["placed", "paid", "shipped"].map((event) => ({ keyText: "order-1", valueText: event })),
});
console.log(`stored ${stored} records`);
