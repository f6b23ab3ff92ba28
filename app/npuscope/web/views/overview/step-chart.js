/** The step time from step to step, and its percentiles by phase. It reads the same at 10 steps and at a million. */

import { multiples } from "../../chart/axis.js";
import { Surface } from "../../chart/surface.js";
import { Tooltip } from "../../chart/tooltip.js";
import { h } from "../../core/dom.js";
import { count, duration, percent, plural, words } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { swatch } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { table } from "../../ui/table.js";
import { flops } from "../operators/flops.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @import { Column } from "../../ui/table.js" */
/** @typedef {{ phase: string | null, is_regular: boolean | null }} Kind */

const BUCKETS = 300;
const [LEFT, TOP, RIGHT, BOTTOM] = [72, 10, 16, 22];
const LOGARITHMIC_FROM = 4;
const SOURCES = {
  capture: () => "",
  marker: (/** @type {string | null} */ name) => `A step begins at each host slice named “${name}…”.`,
  repetition: () => "No steps are marked. These were found from the repetition of kernel names.",
};

/** @param {Kind} kind */
function colourOf({ phase, is_regular }) {
  return phase === "prefill" || is_regular === false ? "communication" : phase === "mixed" ? "overlapped" : "accent";
}

/** @param {Kind} kind */
function nameOf({ phase, is_regular }) {
  return phase ? words(phase) : is_regular === null ? "All" : is_regular ? "Regular" : "Irregular";
}

/** @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** A prefill can take a hundred times as long as a decode. The scale is then logarithmic. @param {Api<"Bucket">[]} all */
function timeScale(all) {
  const [low, high] = [Math.max(1, Math.min(...all.map((one) => one.min_ns))), largest(all.map((one) => one.max_ns))];
  if (high < LOGARITHMIC_FROM * low)
    return { ticks: multiples(0, high * 1.1, roundStep(high / 4)), share: (ns = 0) => ns / (high * 1.1 || 1) };
  const [first, last] = [Math.log10(low / 1.5), Math.log10(high * 1.3)];
  const factors = last - first > 2.5 ? [1] : [1, 2, 5];
  const ticks = multiples(Math.floor(first), last, 1).flatMap((power) => factors.map((one) => one * 10 ** power));
  const share = (ns = 0) => (Math.log10(Math.max(ns, 1)) - first) / (last - first);
  return { ticks: ticks.filter((tick) => share(tick) >= 0 && share(tick) <= 1), share };
}

/** A bucket shows its median, and a line from its fastest step to its slowest. @param {Context} context */
function chart({ signal, to }, /** @type {Api<"Bucket">[]} */ buckets) {
  const [first, last] = [buckets[0].first_step, largest(buckets.map((one) => one.last_step))];
  const { ticks, share } = timeScale(buckets);
  /** @param {number} step */
  const across = (step) => LEFT + ((step - first + 0.5) / (last - first + 1)) * (surface.width - LEFT - RIGHT);
  /** @param {number} ns */
  const down = (ns) => surface.height - BOTTOM - share(ns) * (surface.height - TOP - BOTTOM);
  /** @param {Api<"Bucket">} bucket */
  const middle = (bucket) => across((bucket.first_step + bucket.last_step) / 2);
  /** @param {Pen} pen @param {number} width @param {number} height */
  const draw = (pen, width, height) => {
    pen.textAlign = "right";
    for (const tick of ticks) {
      pen.fillStyle = themed("grid");
      pen.fillRect(LEFT, Math.round(down(tick)), width - LEFT - RIGHT, 1);
      pen.fillStyle = themed("muted");
      pen.fillText(duration(tick).replace(/\.0+ /, " "), LEFT - 8, down(tick));
    }
    pen.textAlign = "center";
    for (const step of multiples(first, last, roundStep(((last - first + 1) * 90) / width)))
      pen.fillText(count(step), across(step), height - 9);
    for (const bucket of buckets) {
      const [x, top] = [middle(bucket), down(bucket.max_ns)];
      pen.fillStyle = themed(colourOf(bucket));
      pen.globalAlpha = 0.45;
      pen.fillRect(x - 1, top, 2, down(bucket.min_ns) - top);
      pen.globalAlpha = 1;
      pen.beginPath();
      pen.arc(x, down(bucket.p50_ns), buckets.length > 100 ? 1.8 : 3.5, 0, 2 * Math.PI);
      pen.fill();
    }
  };
  const [surface, tooltip] = [new Surface("Step time by step", draw, signal), new Tooltip()];
  /** @param {MouseEvent} event */
  const nearest = (event) => {
    const { x, y } = surface.locate(event);
    /** @param {Api<"Bucket">} one */
    const distance = (one) => Math.hypot(middle(one) - x, Math.max(down(one.max_ns) - y, y - down(one.min_ns), 0));
    return buckets.reduce((best, one) => (distance(one) < distance(best) ? one : best));
  };
  surface.canvas.addEventListener("pointermove", (event) => {
    const one = nearest(event);
    const longest = `Step ${one.longest_step}: ${duration(one.max_ns)}`;
    const others = `The slowest of ${plural(one.count, "step")}, whose median is ${duration(one.p50_ns)}`;
    tooltip.show(event, [longest, nameOf(one) !== "All" && nameOf(one), one.count > 1 && others]);
  });
  surface.canvas.addEventListener("pointerleave", tooltip.hide);
  surface.canvas.addEventListener("click", (event) => {
    const { start_ns, end_ns, run, device_id } = nearest(event);
    location.hash = to("timeline", { window: [start_ns, end_ns], run, device: device_id });
  });
  return h("div", "step-chart", surface.element, tooltip.element);
}

/** @param {Context} context @returns {Column<Api<"StepTimes">>[]} */
function columns({ to }, isOwn = true) {
  /** @param {string} title @param {"p50_ns" | "p90_ns" | "p99_ns"} field @returns {Column<Api<"StepTimes">>} */
  const time = (title, field) => ({ title, kind: "number", cell: (row) => duration(row[field]) });
  /** @param {Api<"StepTimes">} row */
  const longest = ({ max_ns, longest_step: step }) =>
    isOwn ? link(duration(max_ns), to("operators", { step })) : duration(max_ns);
  return [
    { title: "Steps", kind: "wide", cell: (row) => h("span", "row", swatch(colourOf(row)), nameOf(row)) },
    { title: "Count", kind: "number", cell: (row) => count(row.count) },
    time("Median", "p50_ns"),
    time("p90", "p90_ns"),
    time("p99", "p99_ns"),
    { title: "Longest", kind: "number", cell: longest },
    { title: "Counted FLOPs", kind: "number", cell: (row) => flops(row.flops), known: (row) => row.flops },
    { title: "Of the peak", kind: "number", cell: (row) => percent(row.utilisation), known: (row) => row.utilisation },
  ];
}

/** @param {Context} context @param {string} marker Empty for the profile's own steps. @param {AbortSignal} signal */
export async function stepTimes(context, marker, signal) {
  const [{ items }, { step_count, buckets }] = await Promise.all([
    context.api.get("/step-times", { marker }, signal),
    context.api.get("/step-curve", { marker, width: BUCKETS }, signal),
  ]);
  if (!items.length) return null;
  const sources = [...new Set(items.map((row) => SOURCES[row.found_by](row.marker)))].join(" ").trim();
  return [
    sources && h("p", "muted step-source", sources),
    step_count > 2 && chart(context, buckets),
    table(columns(context, !marker), items),
  ];
}
