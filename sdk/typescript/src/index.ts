import type { Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";

import { type Braid, createClients } from "./clients.js";

export { Code, ConnectError } from "@connectrpc/connect";
export { type Braid, createClients, errorDetail } from "./clients.js";

/** How to reach a secured cluster. Either option turns TLS on, so a token is never sent in the clear. */
export interface ConnectOptions {
  /** From `braid token create`. */
  token?: string | undefined;
  /** The PEM certificate of the cluster's authority. By default, Node's authorities are trusted. */
  ca?: string | Buffer | undefined;
}

/**
 * Makes clients that share one HTTP/2 connection to any node, given as `host:port`. It opens with
 * the first call, opens again after a failure, and keeps the process alive only during calls.
 */
export function connect(address = "127.0.0.1:7400", { token, ca }: ConnectOptions = {}): Braid {
  if (address.includes("/") || address.includes(",")) {
    throw new TypeError(`the address ${JSON.stringify(address)} is not one host:port, such as 127.0.0.1:7400`);
  }
  return createClients(
    createConnectTransport({
      baseUrl: `${token || ca ? "https" : "http"}://${address}`,
      httpVersion: "2",
      nodeOptions: { ca },
      interceptors: token ? [bearer(token)] : [],
      // On a fast network, compressing costs more than it saves.
      acceptCompression: [],
      // Without pings, a stream from a node that has vanished would wait for ever.
      pingIntervalMs: 10_000,
    }),
  );
}

function bearer(token: string): Interceptor {
  return (next) => (request) => {
    request.header.set("Authorization", `Bearer ${token}`);
    return next(request);
  };
}
