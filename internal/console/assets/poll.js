// Keeps a page current. It polls, because a browser has only six HTTP/1.1
// connections to a node for all its tabs, and streams would use them up.

const periodMs = 2000;
/** After a slow round, the node and the browser rest this many times as long. */
const restFactor = 4;
const maxRestMs = 15_000;

/**
 * Waits, and then goes on waiting while the tab is hidden.
 * @param {AbortSignal} signal
 * @param {number} ms
 */
export async function rest(signal, ms) {
  do {
    await new Promise((resolve) => setTimeout(resolve, ms));
  } while (document.hidden && !signal.aborted);
}

/**
 * Loads until signal aborts, and shows each answer that differs from the last.
 * @template T
 * @param {AbortSignal} signal
 * @param {{report(error?: unknown): void}} outlet is told of each failure, and of each success
 * @param {() => Promise<T>} load
 * @param {(answer: T) => void} show
 */
export async function poll(signal, outlet, load, show) {
  let shown = "";
  while (!signal.aborted) {
    const began = performance.now();
    try {
      const answer = await load();
      const text = JSON.stringify(answer);
      if (signal.aborted) return;
      if (text !== shown) show(answer);
      shown = text;
      outlet.report();
    } catch (error) {
      if (!signal.aborted) outlet.report(error);
    }
    await rest(signal, Math.min(maxRestMs, Math.max(periodMs, restFactor * (performance.now() - began))));
  }
}
