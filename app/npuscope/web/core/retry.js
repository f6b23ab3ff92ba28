/** Which failures pass by themselves, and how long to keep trying. */

import { messageOf, pause } from "./tasks.js";

export const UNREACHABLE = "The server did not answer. Check that it is still running, then try again.";
const PATIENCE_MS = 300_000;

/** The server was out of reach, or a proxy said so. @param {unknown} error */
export function isOutage(error) {
  return messageOf(error) === UNREACHABLE || [502, 503, 504].includes(statusOf(error));
}

/** The status of a refused request, or else NaN. @param {unknown} error */
export function statusOf(error) {
  return error instanceof Error ? Number(error.cause) : NaN;
}

/** For work that should outlast a restart of the server. It waits longer after each failure, and at last gives up. */
export class Patience {
  #since = 0;

  /** Throws the error unless another attempt is worth making. @param {unknown} error @param {AbortSignal} signal */
  async wait(error, signal, remedy = "") {
    // A server that is shutting down answers 500 to the requests that it cuts off.
    if (!isOutage(error) && ![409, 500].includes(statusOf(error))) throw error;
    this.#since ||= performance.now();
    const waited = performance.now() - this.#since;
    if (waited > PATIENCE_MS) throw new Error(`${messageOf(error)} ${remedy}`);
    await pause(Math.min(250 + waited / 2, 5000), signal);
  }
}
