/** The roofline: each group's FLOPs per byte against its FLOPs per second, under the limits of the chip. */

import { Surface } from "../../chart/surface.js";
import { Tooltip } from "../../chart/tooltip.js";
import { h } from "../../core/dom.js";
import { count, duration, percent, shape } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { hueOf, themed } from "../../core/theme.js";
import { muted } from "../../ui/content.js";
import { select } from "../../ui/controls.js";
import { empty } from "../../ui/states.js";
import { flopRate } from "./flops.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @typedef {Api<"Operator"> & { flops_per_byte: number, flops_per_second: number }} Point */

const [LEFT, TOP, RIGHT, BOTTOM] = [96, 16, 24, 40];
/** @type {[string, string][]} In GB/s. */
const BANDWIDTHS = [
  ["1600", "1.6 TB/s, a 64 GB card"],
  ["800", "0.8 TB/s, a 32 GB card"],
];

/**
 * A logarithmic scale that holds the values, with its powers of ten.
 * @param {number[]} values @param {number} from @param {number} to In pixels.
 */
function scale(values, from, to) {
  const logs = values.map(Math.log10);
  const [low, high] = [Math.floor(Math.min(...logs) - 0.1), Math.max(...logs) + 0.3];
  return {
    at: (/** @type {number} */ value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from),
    ticks: Array.from({ length: Math.floor(high) - low + 1 }, (_, power) => 10 ** (low + power)),
  };
}

/** @param {Point} row */
function title({ name, input_shapes }) {
  return [name ?? "No group", ...(input_shapes ?? []).filter((dims) => dims.length).map(shape)].join(" ");
}

/** @param {Context} context @param {Api<"Operator">[]} rows */
export function roofline({ address, signal, to }, rows) {
  const points = /** @type {Point[]} */ (rows.filter((row) => row.flops_per_byte && row.flops_per_second));
  if (!points.length)
    return empty("No kernel has both FLOPs and bytes", "They come from an NPU's shapes. Profile at Level1 or above.");
  const peaks = [...new Set(points.flatMap((point) => Number(point.peak_flops_per_second?.toPrecision(3)) || []))];
  // A group that mixes data types has a peak between theirs. Theirs differ by factors of two.
  const roofs = peaks.filter((peak) => Math.abs(((Math.log2(largest(peaks) / peak) + 0.5) % 1) - 0.5) < 0.02);
  const bandwidth = () => address.choice("bandwidth", ["1600", "800"]);
  const longest = largest(points.map((point) => point.counted_ns));
  /** @type {{ point: Point, x: number, y: number, radius: number }[]} */
  let dots = [];

  /** @param {Pen} pen @param {number} width @param {number} height */
  const draw = (pen, width, height) => {
    const [bytesPerSecond, floor] = [Number(bandwidth()) * 1e9, height - BOTTOM];
    const ridges = roofs.map((peak) => peak / bytesPerSecond);
    const x = scale([...points.map((point) => point.flops_per_byte), ...ridges], LEFT, width - RIGHT);
    const y = scale([...points.map((point) => point.flops_per_second), ...roofs], floor, TOP);
    pen.fillStyle = themed("grid");
    for (const tick of x.ticks) pen.fillRect(Math.round(x.at(tick)), TOP, 1, floor - TOP);
    for (const tick of y.ticks) pen.fillRect(LEFT, Math.round(y.at(tick)), width - LEFT - RIGHT, 1);
    pen.fillStyle = themed("muted");
    pen.textAlign = "center";
    for (const tick of x.ticks) pen.fillText(count(tick), x.at(tick), floor + 12);
    pen.fillText("FLOPs per byte of inputs and outputs", (LEFT + width) / 2, floor + 29);
    pen.textAlign = "right";
    for (const tick of y.ticks) pen.fillText(flopRate(tick), LEFT - 8, y.at(tick));
    pen.strokeStyle = themed("muted");
    for (const peak of roofs) {
      const first = Math.max(x.ticks[0], y.ticks[0] / bytesPerSecond);
      pen.beginPath();
      pen.moveTo(x.at(first), y.at(first * bytesPerSecond));
      pen.lineTo(x.at(peak / bytesPerSecond), y.at(peak));
      pen.lineTo(width - RIGHT, y.at(peak));
      pen.stroke();
      pen.fillText(`Peak ${flopRate(peak)}`, width - RIGHT, y.at(peak) - 9);
    }
    dots = points.map((point) => ({
      point,
      x: x.at(point.flops_per_byte),
      y: y.at(point.flops_per_second),
      radius: 3 + 9 * Math.sqrt(point.counted_ns / longest),
    }));
    for (const dot of dots) {
      pen.fillStyle = themed(`hue-${hueOf(dot.point.name ?? "")}`);
      pen.beginPath();
      pen.arc(dot.x, dot.y, dot.radius, 0, 2 * Math.PI);
      pen.fill();
      pen.stroke();
    }
  };
  const [surface, tooltip] = [new Surface("Roofline", draw, signal), new Tooltip()];
  /** @param {MouseEvent} event */
  const pointAt = (event) => {
    const { x, y } = surface.locate(event);
    return dots.filter((dot) => Math.hypot(dot.x - x, dot.y - y) <= dot.radius + 2).at(-1)?.point;
  };
  surface.canvas.addEventListener("pointermove", (event) => {
    const point = pointAt(event);
    surface.canvas.style.cursor = point ? "pointer" : "";
    const share = point?.utilisation ? `, ${percent(point.utilisation)} of the peak` : "";
    const lines = point && [
      title(point),
      `${flopRate(point.flops_per_second)}${share}`,
      `${count(Math.round(point.flops_per_byte * 10) / 10)} FLOPs per byte · ${duration(point.counted_ns)}`,
    ];
    tooltip.show(event, lines ?? null);
  });
  surface.canvas.addEventListener("pointerleave", tooltip.hide);
  surface.canvas.addEventListener("click", (event) => {
    const point = pointAt(event);
    if (point) location.hash = to("timeline", { task: point.longest_task });
  });
  const chooser = select("Memory bandwidth", BANDWIDTHS, bandwidth(), (value) => {
    address.update({ bandwidth: value });
    surface.invalidate();
  });
  const note = roofs.length
    ? [muted("No capture records the memory bandwidth, and data in L2 can beat it. The slope assumes"), chooser]
    : muted("This chip's peak is unknown, so no roof is drawn.");
  const footer = h("footer", "row", muted("A dot is a row, sized by its time."), note);
  return h("div", "roofline", surface.element, tooltip.element, footer);
}
