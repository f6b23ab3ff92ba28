/** How a pool and the points on its axis are named. */

import { count, instant, runName, words } from "../../core/format.js";

const KINDS = { arena: "Compiled arena", static_plan: "Static plan", allocator: "Allocator" };

/** @param {Api<"Profile">} profile @param {Api<"Pool">} pool */
export function poolName(profile, pool) {
  const run = pool.run !== null && profile.runs.length > 1 && runName(profile, pool.run);
  const kind = !pool.name.toLowerCase().includes(KINDS[pool.kind].toLowerCase()) && KINDS[pool.kind];
  const isOneOfSeveral = profile.devices.filter((each) => each.run === pool.run).length > 1;
  const device = isOneOfSeveral && pool.device_id !== null && `device ${pool.device_id}`;
  return [kind, pool.name, run, device].filter(Boolean).join(" · ");
}

/** A point as a bare figure. @param {Api<"Pool">} pool @param {number} point */
export function pointText(pool, point) {
  return pool.axis === "time" ? instant(point) : count(point);
}

/** @param {Api<"Pool">} pool @param {number} point */
export function pointName(pool, point) {
  return { node: "node ", event: "entry ", time: "" }[pool.axis] + pointText(pool, point);
}

/**
 * Where a point is drawn: a node or an entry takes a whole column.
 * @param {Api<"Pool">} pool
 * @param {number} point
 */
export function centreOf(pool, point) {
  return pool.axis === "time" ? point : point + 0.5;
}

/** @param {Api<"Pool">} pool @param {Api<"Lifetime">} lifetime */
export function lifeOf(pool, { start, end }) {
  const from = start === null ? "Before the capture" : words(pointName(pool, start));
  if (end !== null) return `${from} to ${pointText(pool, end)}`;
  return `${from}, ${pool.axis === "node" ? "to the end" : "never freed"}`;
}
