/** How far each step of the history was scrolled and its tables were extended, so that Back finds the same place. */

/** @typedef {{ scrolled: number[], rows: Map<string, number> }} Bookmark */

/** @type {Map<number, Bookmark>} */
const bookmarks = new Map();

/** The bookmark of the present step. @returns {Bookmark} */
export function bookmark() {
  if (history.state === null) history.replaceState(Math.random(), "");
  const found = bookmarks.get(history.state) ?? { scrolled: [], rows: new Map() };
  bookmarks.set(history.state, found);
  return found;
}

/**
 * Scrolls a view to where it was left, as its parts arrive, and notes that again when the visit ends.
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 */
export function keepScrolling(main, signal) {
  const mark = bookmark();
  const scrollers = () => [main, ...main.querySelectorAll(".scrolls, .capped")];
  const restore = () => {
    scrollers().forEach((scroller, position) => {
      if (mark.scrolled[position]) scroller.scrollTop = mark.scrolled[position];
    });
    if (!main.querySelector(".region[aria-busy=true]")) arrivals.disconnect();
  };
  const arrivals = new MutationObserver(restore);
  arrivals.observe(main, { childList: true, subtree: true });
  restore();
  signal.addEventListener("abort", () => {
    arrivals.disconnect();
    mark.scrolled = scrollers().map((scroller) => scroller.scrollTop);
  });
}
