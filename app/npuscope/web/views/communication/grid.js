/** A heat map on a canvas. A marked cell stays visible and within reach, however many columns there are. */

import { Surface, writeTag } from "../../chart/surface.js";
import { Tooltip } from "../../chart/tooltip.js";
import { h } from "../../core/dom.js";
import { themed } from "../../core/theme.js";

/** @import { Pen } from "../../chart/surface.js" */
/**
 * @typedef {object} Cell
 * @property {number} column
 * @property {number} row
 * @property {number | null} heat From 0 to 1.
 * @property {boolean} [marked] A fault.
 * @property {string} [text] Written in it, if there is room.
 * @property {() => string[]} lines Its tooltip.
 * @property {string} [href]
 */
/** @typedef {{ columns: string[], rows: string[], cells: Cell[], colour: string, tags?: Map<number, string> }} Grid */

const [LEFT_PX, TOP_PX] = [60, 24];
const WIDEST_PX = 120;
const [LEAST_PX, LEAST_MARKED_PX] = [2, 6];
const REACH_PX = 4;
const FAINTEST = 0.1;
const MOST_TAGS = 8;

/** Every nth position, with n a power of two that leaves room. @param {number} count @param {number} share */
function labelled(count, share) {
  const stride = 2 ** Math.max(0, Math.ceil(Math.log2(1 / share)));
  return Array.from({ length: Math.ceil(count / stride) }, (_, position) => position * stride);
}

/** @param {string} label @param {Grid} grid @param {number} height @param {AbortSignal} signal */
export function heatMap(label, { columns, rows, cells, colour, tags = new Map() }, height, signal) {
  const ordered = cells.toSorted((a, b) => Number(!!a.marked) - Number(!!b.marked) || (a.heat ?? 0) - (b.heat ?? 0));
  const across = () => Math.min((surface.width - LEFT_PX) / columns.length, WIDEST_PX);
  const down = (height - TOP_PX) / rows.length;

  /** @param {Cell} cell */
  function boxOf({ column, row, marked }) {
    const least = marked ? LEAST_MARKED_PX : LEAST_PX;
    const [wide, high] = [across(), down].map((size) => Math.max(size > 8 ? size - 1 : size, least));
    return { x: LEFT_PX + (column + 0.5) * across() - wide / 2, y: TOP_PX + (row + 0.5) * down - high / 2, wide, high };
  }

  /** @param {Pen} pen @param {number} width */
  function draw(pen, width) {
    pen.fillStyle = themed("raised");
    pen.fillRect(LEFT_PX, TOP_PX, across() * columns.length, height - TOP_PX);
    pen.textAlign = "center";
    for (const cell of ordered) {
      const { x, y, wide, high } = boxOf(cell);
      pen.fillStyle = themed(cell.marked ? "fault" : cell.heat === null ? "line" : colour);
      pen.globalAlpha = cell.marked || cell.heat === null ? 1 : FAINTEST + (0.8 - FAINTEST) * cell.heat;
      pen.fillRect(x, y, wide, high);
      pen.globalAlpha = 1;
      pen.fillStyle = themed(cell.marked ? "surface" : "text");
      if (cell.text && high > 13 && wide > cell.text.length * 6.5) pen.fillText(cell.text, x + wide / 2, y + high / 2);
    }
    pen.fillStyle = themed("muted");
    const room = 7 * (columns.at(-1)?.length ?? 0) + 12;
    for (const column of labelled(columns.length, across() / room)) {
      pen.fillText(columns[column], LEFT_PX + (column + 0.5) * across(), TOP_PX / 2);
    }
    pen.textAlign = "right";
    for (const row of labelled(rows.length, down / 16)) {
      pen.fillText(rows[row], LEFT_PX - 8, TOP_PX + Math.max((row + 0.5) * down, 6), LEFT_PX - 8);
    }
    pen.textAlign = "left";
    for (const [column, text] of [...tags].slice(0, MOST_TAGS).reverse()) {
      writeTag(pen, text, LEFT_PX + (column + 0.5) * across(), TOP_PX / 2 - 1, width, "fault");
    }
  }

  /** The cell under the pointer, or a marked one close to it. @param {MouseEvent} event */
  function cellAt(event) {
    const point = surface.locate(event);
    return ordered.findLast((cell) => {
      const { x, y, wide, high } = boxOf(cell);
      const reach = cell.marked && wide <= LEAST_MARKED_PX ? REACH_PX : 0;
      return point.x >= x - reach && point.x < x + wide + reach && point.y >= y - reach && point.y < y + high + reach;
    });
  }

  const [surface, tooltip] = [new Surface(label, draw, signal), new Tooltip()];
  surface.canvas.addEventListener("pointermove", (event) => {
    const cell = cellAt(event);
    tooltip.show(event, cell?.lines() ?? null);
    surface.canvas.style.cursor = cell?.href ? "pointer" : "";
  });
  surface.canvas.addEventListener("pointerleave", tooltip.hide);
  surface.canvas.addEventListener("click", (event) => {
    const href = cellAt(event)?.href;
    if (href) location.hash = href;
  });
  return h("div", { class: "rank-grid", style: { height: `${height}px` } }, surface.element, tooltip.element);
}

/**
 * The different values in order, and each one's place.
 * @template Value
 * @param {Value[]} values
 * @param {(a: Value, b: Value) => number} compare
 */
export function axis(values, compare) {
  const sorted = [...new Set(values)].sort(compare);
  const places = new Map(sorted.map((value, place) => [value, place]));
  return { values: sorted, at: (/** @type {Value} */ value) => places.get(value) ?? 0 };
}
