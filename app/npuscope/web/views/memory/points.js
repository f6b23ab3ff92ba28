/** How a pool and the points on its axis are named. */

import { count, instant, runName } from "../../core/format.js";

const KINDS = { arena: "Compiled arena", static_plan: "Static plan", allocator: "Allocator" };

/** @param {Api<"Profile">} profile @param {Api<"Pool">} pool */
export function poolName(profile, pool) {
  const run = pool.run !== null && profile.runs.length > 1 && runName(profile, pool.run);
  const kind = !pool.name.toLowerCase().includes(KINDS[pool.kind].toLowerCase()) && KINDS[pool.kind];
  return [kind, pool.name, run].filter(Boolean).join(" · ");
}

/** @param {Api<"Pool">} pool @param {number} point */
export function pointName(pool, point) {
  return pool.axis === "node" ? `node ${count(point)}` : instant(point);
}

/**
 * Where a point is drawn: a node takes a whole column.
 * @param {Api<"Pool">} pool
 * @param {number} point
 */
export function centreOf(pool, point) {
  return pool.axis === "node" ? point + 0.5 : point;
}

/** @param {Api<"Pool">} pool @param {Api<"Lifetime">} lifetime */
export function lifeOf(pool, { start, end }) {
  const write = pool.axis === "node" ? count : instant;
  const from = start === null ? "Before the capture" : `${pool.axis === "node" ? "Node " : ""}${write(start)}`;
  return end === null ? `${from}, ${pool.axis === "node" ? "to the end" : "never freed"}` : `${from} to ${write(end)}`;
}
