/** Work that outlives a function call: timers, and requests that a newer one replaces. */

/** Hands out signals of which only the newest is live. */
export class Latest {
  #current = new AbortController();

  /** @param {AbortSignal} parent Ends them all. */
  constructor(parent) {
    this.parent = parent;
    parent.addEventListener("abort", () => this.cancel());
  }

  cancel() {
    this.#current.abort();
  }

  next() {
    this.cancel();
    this.#current = new AbortController();
    if (this.parent.aborted) this.cancel();
    return this.#current.signal;
  }
}

/** @param {unknown} error */
export function wasAborted(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Runs `action` once calls have paused.
 * @param {() => unknown} action
 * @param {number} ms
 */
export function debounced(action, ms) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  };
}

/**
 * For keys that repeat faster than the server answers. Steps that come while `move` runs are added up for its next run.
 * @param {(steps: number) => Promise<unknown>} move
 */
export function accumulated(move) {
  let [waiting, running] = [0, false];
  return async (/** @type {number} */ steps) => {
    waiting += steps;
    if (running) return;
    running = true;
    try {
      while (waiting) {
        [steps, waiting] = [waiting, 0];
        await move(steps);
      }
    } finally {
      [waiting, running] = [0, false];
    }
  };
}

/**
 * Waits, and throws if the signal ended meanwhile.
 * @param {number} ms
 * @param {AbortSignal} [signal]
 */
export async function pause(ms, signal) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  signal?.throwIfAborted();
}
