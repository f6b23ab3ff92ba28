/** Findings, drawn on the plan where they happen. Hatching and a ring mark them as well as the red does. */

import { writeTag } from "../../chart/surface.js";
import { bytes, count, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { link } from "../../ui/controls.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @typedef {{ left: number, right: number, bottom: number, top: number }} Rectangle In the pool's own units. */
/** @typedef {Rectangle & { finding: Api<"Finding"> }} Fault */
/** @typedef {{ x: number, y: number, width: number, height: number }} Area In pixels. */

const SMALLEST_PX = 6;
const RINGED_BELOW_PX = 18;
const HATCH_PX = 7;
const MOST_LABELS = 6;
const LABEL_PX = { width: 150, height: 20 };

/**
 * The listed findings that lie in a pool, and how many more cannot be marked.
 * @param {Context} context
 * @param {Api<"Pool">} pool
 */
export async function faultsIn({ api, counts }, pool) {
  if (pool.kind !== "arena" || !counts.findings) return { faults: [], omitted: 0 };
  const [findings, checks] = await Promise.all([
    api.all("/findings", { pool: pool.id }),
    api.all("/checks", { pool: pool.id, outcome: "failed" }),
  ]);
  /** @type {Fault[]} */
  const faults = findings.flatMap((finding) => (finding.box?.pool === pool.id ? { ...finding.box, finding } : []));
  const unplaced = findings.filter((finding) => !finding.box).length;
  return { faults, omitted: unplaced + sum(checks.map((check) => check.omitted)) };
}

/** @param {Context} context @param {Fault[]} faults @param {number} omitted */
export function faultLink({ to }, faults, omitted) {
  const label = plural(faults.length + omitted, "finding") + (omitted ? `, ${count(faults.length)} marked` : "");
  return faults.length + omitted > 0 && link(label, to("checks", { finding: faults[0]?.finding.id }));
}

/** Grown, if need be, to a size that can be seen and clicked. @param {Area} area */
export function visible({ x, y, width, height }) {
  const [across, down] = [Math.max(width, SMALLEST_PX), Math.max(height, SMALLEST_PX)];
  return { x: x - (across - width) / 2, y: y - (down - height) / 2, width: across, height: down };
}

/** @param {Pen} pen @param {Area} area */
function drawMark(pen, area) {
  const { x, y, width, height } = visible(area);
  pen.fillStyle = pen.strokeStyle = themed("fault");
  pen.fillRect(x, y, width, height);
  if (Math.max(width, height) < RINGED_BELOW_PX) {
    pen.lineWidth = 1.5;
    pen.beginPath();
    pen.arc(x + width / 2, y + height / 2, RINGED_BELOW_PX * 0.8, 0, 2 * Math.PI);
    pen.stroke();
  }
  pen.save();
  pen.beginPath();
  pen.rect(x, y, width, height);
  pen.clip();
  pen.beginPath();
  for (let foot = x - height; foot < x + width; foot += HATCH_PX) {
    pen.moveTo(foot, y + height);
    pen.lineTo(foot + height, y);
  }
  pen.strokeStyle = themed("veil");
  pen.lineWidth = 1;
  pen.stroke();
  pen.restore();
}

/**
 * Marks them all, and labels the chosen one and a few others that have room.
 * @param {Pen} pen @param {{ fault: Fault, area: Area }[]} faults @param {Fault | null} chosen @param {number} width
 */
export function drawFaults(pen, faults, chosen, width) {
  for (const { area } of faults) drawMark(pen, area);
  /** @type {{ x: number, y: number }[]} */
  const labels = [];
  for (const { fault, area } of faults
    .toSorted((a, b) => +(b.fault === chosen) - +(a.fault === chosen))
    .slice(0, MOST_LABELS)) {
    const [x, middle] = [area.x + area.width / 2, area.y + area.height / 2];
    const clearance = Math.max(area.height / 2, RINGED_BELOW_PX * 0.8) + 13;
    const y = middle > clearance + 9 ? middle - clearance : middle + clearance;
    if (labels.some((other) => Math.abs(other.x - x) < LABEL_PX.width && Math.abs(other.y - y) < LABEL_PX.height))
      continue;
    labels.push({ x, y });
    const { code, blocks, off_by_bytes } = fault.finding;
    const size = blocks.length ? bytes(fault.top - fault.bottom) : off_by_bytes && `off by ${bytes(off_by_bytes)}`;
    writeTag(pen, size ? `${code} ${size}` : code, x, y, width, "fault");
  }
}
