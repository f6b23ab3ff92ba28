/** A window of a pool, fetched and made ready to draw. */

import { hueOf, HUES } from "../../core/theme.js";

/** @import { ProfileApi } from "../../core/api.js" */
/** @import { Rectangle } from "./faults.js" */
/** @typedef {Rectangle & { id: number, name: string | null, pinned: boolean }} Box */

const MOST_BOXES = 3000;

/** @param {Api<"Rectangles">} columns @returns {Rectangle[]} */
function rectangles({ left, right, bottom, top }) {
  return left.map((_, at) => ({ left: left[at], right: right[at], bottom: bottom[at], top: top[at] }));
}

/**
 * @param {ProfileApi} api
 * @param {Omit<ProfileParams<"/memory/{pool}/plan">, "limit">} window
 * @param {AbortSignal} [signal]
 */
export async function fetchPlan(api, window, signal) {
  const plan = await api.get("/memory/{pool}/plan", { ...window, limit: MOST_BOXES }, signal);
  const { lifetime, name, pinned } = plan.boxes;
  const boxes = rectangles(plan.boxes).map((sides, at) =>
    Object.assign(sides, { id: lifetime[at], name: name[at], pinned: pinned[at] }),
  );
  /**
   * Grouped by colour, the last being for pinned blocks, since changing colour costs more than drawing a box.
   * @type {Box[][]}
   */
  const byHue = Array.from({ length: HUES + 1 }, () => []);
  for (const box of boxes) byHue[box.pinned ? HUES : hueOf(box.name ?? "")].push(box);
  const [across, up] = [
    { start: plan.start, end: plan.end + 1 },
    { start: plan.low, end: plan.high },
  ];
  return {
    boxes,
    byHue,
    across,
    up,
    rest: rectangles(plan.rest),
    omitted: plan.omitted,
    bands: plan.bands,
    height: plan.height,
  };
}
