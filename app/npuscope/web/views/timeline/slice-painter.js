/**
 * Draws lanes of slices. Each row is written as one line of pixels and then stretched, so a frame makes one canvas
 * call for each row, however many slices it holds.
 */

import { writeFitted } from "../../chart/surface.js";
import { firstAfter } from "../../core/numbers.js";
import { hueOf, HUES, themed } from "../../core/theme.js";
import { LANE_PADDING, ROW_PX } from "./layout.js";

/** @import { Span } from "../../chart/span.js" */
/** @import { Pen } from "../../chart/surface.js" */
/** @import { Lane } from "./layout.js" */
/** @import { Piece, Tile } from "./tiles.js" */
/** @typedef {{ lane: Lane, y: number, pieces: Piece[], matches: Piece[] }} DrawnLane */

const SHORTEST_LABEL_PX = 34;
const THINNEST_MATCH_PX = 3;
const UNMATCHED = HUES;

/** `#rrggbb` as the 32 bits of a pixel. @param {string} colour */
function pixelOf(colour) {
  const channels = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return new Uint32Array(new Uint8Array([...channels, 255]).buffer)[0];
}

export class SlicePainter {
  #lines = /** @type {Pen} */ (document.createElement("canvas").getContext("2d"));
  #image = new ImageData(1, 1);
  /** @type {WeakMap<Tile, Uint8Array>} */
  #hues = new WeakMap();
  #query = "";

  /** Slices whose names lack this text turn grey. @param {string} query */
  highlight(query) {
    this.#query = query.toLowerCase();
    this.#hues = new WeakMap();
  }

  /** @param {Pen} pen @param {DrawnLane[]} lanes @param {Span} span @param {number} width @param {number} height */
  draw(pen, lanes, span, width, height) {
    const rows = lanes.flatMap(({ lane: { track, rowHeight }, y, pieces, matches }) => {
      const first = Math.max(0, Math.floor(-(y + LANE_PADDING) / rowHeight));
      const stop = Math.min(track.depths, Math.ceil((height - y) / rowHeight));
      const depths = Array.from({ length: stop - first }, (_, position) => first + position);
      return depths.map((depth) => ({ depth, pieces, matches, rowHeight, y: y + LANE_PADDING + depth * rowHeight }));
    });
    if (!rows.length) return;
    const across = pen.canvas.width;
    const pixels = this.#blankLines(across, rows.length);
    const palette = Uint32Array.from({ length: HUES + 1 }, (_, hue) =>
      pixelOf(themed(hue === UNMATCHED ? "line" : `hue-${hue}`)),
    );
    const density = across / width;
    /** @type {{ name: string, left: number, right: number, y: number }[]} */
    const labels = [];
    rows.forEach(({ depth, pieces, matches, rowHeight, y }, position) => {
      const line = pixels.subarray(position * across, (position + 1) * across);
      const shortest = rowHeight === ROW_PX ? SHORTEST_LABEL_PX * density : Infinity;
      for (const piece of pieces) {
        this.#fillLine(line, piece, depth, span, palette, 1, {
          shortest,
          add: (name, left, right) => labels.push({ name, left, right, y }),
        });
      }
      for (const piece of matches)
        this.#fillLine(line, piece, depth, span, palette, Math.round(THINNEST_MATCH_PX * density));
    });
    this.#lines.putImageData(this.#image, 0, 0, 0, 0, across, rows.length);
    pen.imageSmoothingEnabled = false;
    rows.forEach(({ rowHeight, y }, position) => {
      pen.drawImage(
        this.#lines.canvas,
        0,
        position,
        across,
        1,
        0,
        y,
        width,
        rowHeight === ROW_PX ? ROW_PX - 1 : rowHeight,
      );
    });
    pen.fillStyle = themed("on-hue");
    for (const { name, left, right, y } of labels) {
      writeFitted(pen, name, left / density + 4, y + ROW_PX / 2, (right - left) / density - 7);
    }
  }

  /** @param {number} across @param {number} rows */
  #blankLines(across, rows) {
    if (this.#image.width !== across || this.#image.height < rows) {
      this.#image = new ImageData(across, rows);
      Object.assign(this.#lines.canvas, { width: across, height: rows });
    }
    return new Uint32Array(this.#image.data.buffer).fill(0, 0, across * rows);
  }

  /**
   * @param {Uint32Array} line
   * @param {Piece} piece
   * @param {number} depth
   * @param {Span} span
   * @param {Uint32Array} palette
   * @param {number} thinnest The fewest pixels that a slice is drawn with.
   * @param {{ shortest: number, add: (name: string, left: number, right: number) => unknown }} [labels]
   *   For slices of at least `shortest` pixels.
   */
  #fillLine(line, { tile, from, to }, depth, span, palette, thinnest, labels) {
    const { columns, rows, bucket } = tile;
    if (columns.kind !== "slices") return;
    const { start_ns: starts, duration_ns: durations, count, name, names } = columns;
    const hues = this.#huesOf(tile, names);
    const [scale, stop] = [line.length / span.length, rows[depth + 1]];
    // Buckets often end on exactly half a pixel, where neighbours could round apart and leave a gap.
    const origin = span.start - 0.01 / scale;
    for (let entry = Math.max(rows[depth], firstAfter(starts, from, rows[depth], stop) - 1); entry < stop; entry++) {
      let start = starts[entry];
      let end = start + durations[entry];
      if (count[entry] > 1 && !tile.complete) {
        // Its shorter neighbours lie somewhere in the same bucket.
        start = tile.bucketAt(start);
        end = Math.max(end, start + bucket);
      }
      if (start >= to) break;
      if (end < from) continue;
      const left = Math.min(Math.round((Math.max(start, from) - origin) * scale), line.length - 1);
      let right = Math.max(left + thinnest, Math.round((Math.min(end, to) - origin) * scale));
      if (right - left > 4 && end <= to) right--;
      const pixel = palette[hues[name[entry]]];
      for (let x = left; x < right; x++) line[x] = pixel;
      if (labels && Math.min(right - left, durations[entry] * scale) >= labels.shortest)
        labels.add(names[name[entry]], left, right);
    }
  }

  /** @param {Tile} tile @param {string[]} names */
  #huesOf(tile, names) {
    let hues = this.#hues.get(tile);
    if (!hues) {
      const query = this.#query;
      hues = new Uint8Array(
        names.map((name) => (query && !name.toLowerCase().includes(query) ? UNMATCHED : hueOf(name))),
      );
      this.#hues.set(tile, hues);
    }
    return hues;
  }
}
