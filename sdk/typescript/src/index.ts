import type { Interceptor } from "@connectrpc/connect";
import { Http2SessionManager, createConnectTransport } from "@connectrpc/connect-node";

import { type Braid, createClients } from "./clients.js";

export { Code, ConnectError } from "@connectrpc/connect";
export { type Braid, createClients, errorDetail } from "./clients.js";

// Node's own windows let only 64 KiB of responses through in each round trip.
const streamWindowBytes = 4 << 20;
const connectionWindowBytes = 16 << 20;

/** Widens the connection's window, for which Node has no setting. */
class WideSession extends Http2SessionManager {
  override async request(...call: Parameters<Http2SessionManager["request"]>): ReturnType<Http2SessionManager["request"]> {
    const stream = await super.request(...call);
    stream.session?.setLocalWindowSize(connectionWindowBytes);
    return stream;
  }
}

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
  const baseUrl = `${token || ca ? "https" : "http"}://${address}`;
  // Without pings, a stream from a node that has vanished would wait for ever.
  const pings = { pingIntervalMs: 10_000 };
  const settings = { initialWindowSize: streamWindowBytes, maxFrameSize: 1 << 20 };
  return createClients(
    createConnectTransport({
      baseUrl,
      httpVersion: "2",
      sessionManager: new WideSession(baseUrl, pings, { ca, settings }),
      interceptors: token ? [bearer(token)] : [],
      // On a fast network, compressing costs more than it saves.
      acceptCompression: [],
    }),
  );
}

function bearer(token: string): Interceptor {
  return (next) => (request) => {
    request.header.set("Authorization", `Bearer ${token}`);
    return next(request);
  };
}
