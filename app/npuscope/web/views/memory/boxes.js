/** A window of a pool, fetched and made ready to draw. */

import { colourOf } from "./kinds.js";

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
  const { lifetime, name, kind, pinned } = plan.boxes;
  const boxes = rectangles(plan.boxes).map((sides, at) =>
    Object.assign(sides, { id: lifetime[at], name: name[at], pinned: pinned[at] }),
  );
  // Changing colour costs more than drawing a box.
  /** @type {Record<string, Box[]>} */
  const byColour = {};
  boxes.forEach((box, at) => (byColour[box.pinned ? "pinned" : colourOf(box.name, kind[at])] ??= []).push(box));
  const [across, up] = [
    { start: plan.start, end: plan.end + 1 },
    { start: plan.low, end: plan.high },
  ];
  return {
    boxes,
    byColour,
    kinds: [...new Set(kind)].filter((each) => each !== null).sort(),
    across,
    up,
    rest: rectangles(plan.rest),
    omitted: plan.omitted,
    bands: plan.bands,
    height: plan.height,
  };
}
