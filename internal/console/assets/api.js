// Calls Braid's public API as Connect JSON. A field at its default is absent,
// and a 64-bit number is a string.

const tokenKey = "braid.token";
const timeoutMs = 30_000;
const refusals = new EventTarget();

/** The token lasts as long as the tab, and no other tab sees it. */
export function token() {
  return sessionStorage.getItem(tokenKey) ?? "";
}

/** @param {string} text */
export function setToken(text) {
  sessionStorage.setItem(tokenKey, text);
}

/** @param {(reason: string) => void} listener hears when the cluster wants a token, or another one */
export function onRefusedToken(listener) {
  refusals.addEventListener("refused", (event) => listener(/** @type {CustomEvent<string>} */ (event).detail));
}

/**
 * Throws an Error whose message is meant for the visitor.
 * @template {keyof pb.Procedures} P
 * @param {AbortSignal} signal
 * @param {P} procedure
 * @param {pb.Procedures[P][0]} request
 * @returns {Promise<pb.Procedures[P][1]>}
 */
export async function call(signal, procedure, request) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (token()) headers.set("Authorization", `Bearer ${token()}`);
  let response, body;
  try {
    response = await fetch(`./braid.${procedure}`, {
      method: "POST",
      headers,
      body: JSON.stringify(request),
      signal: AbortSignal.any([signal, AbortSignal.timeout(timeoutMs)]),
    });
    body = await response.json();
  } catch (cause) {
    throw new Error("The node does not answer. Trying again…", { cause });
  }
  if (response.ok) return body;
  const reason = String(body.message ?? body.code);
  if (body.code === "unauthenticated") refusals.dispatchEvent(new CustomEvent("refused", { detail: reason }));
  throw new Error(reason);
}
