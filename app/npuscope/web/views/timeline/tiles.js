/** What has been fetched of each lane. A frame draws from this alone, and never waits. */

import { covers, Feed, isStale, withMargin } from "../../chart/feed.js";
import { firstAfter, largest } from "../../core/numbers.js";
import { ROW_PX } from "./layout.js";

/** @import { Lane } from "./layout.js" */
/** @import { Span } from "../../chart/span.js" */
/** @import { ProfileApi } from "../../core/api.js" */
/** @typedef {{ tile: Tile, from: number, to: number }} Piece */

const BUCKET_PX = 1.5;
const COARSEST_BUCKET_PX = 2.5;
const SQUEEZED_COARSENESS = 4;
const MOST_BUCKETS = 8000;
const MOST_LANES_KEPT = 200;

/** One lane in one window. */
export class Tile {
  /**
   * @param {Api<"SliceColumns"> | Api<"CounterColumns">} columns
   * @param {Api<"Timeline">} window
   * @param {number} depths
   */
  constructor(columns, { start_ns, end_ns, width }, depths) {
    this.columns = columns;
    this.start = start_ns;
    this.end = end_ns;
    this.bucket = (end_ns - start_ns) / width;
    /** With nothing merged, zooming in can show nothing new. */
    this.complete = largest(columns.count) <= 1 || this.bucket <= 1;
    const depthOfEntry = columns.kind === "slices" ? columns.depth : [];
    /** Where each depth's entries start, and where the last one's end. */
    this.rows = Array.from({ length: depths + 1 }, (_, depth) => firstAfter(depthOfEntry, depth - 1));
  }

  /** The start of the bucket that holds a time. @param {number} time */
  bucketAt(time) {
    return this.start + Math.max(0, Math.floor((time - this.start) / this.bucket)) * this.bucket;
  }
}

export class Tiles {
  /**
   * For each lane, the newest tile, and the widest for when the view outruns that.
   * @type {Map<number, [Tile, Tile]>}
   */
  #kept = new Map();

  /**
   * @param {ProfileApi} api @param {Span} span @param {() => unknown} redraw
   * @param {string} q Keeps only the slices with this in their name.
   */
  constructor(api, span, redraw, q = "") {
    this.q = q;
    this.api = api;
    this.span = span;
    this.feed = new Feed(api.signal, redraw);
  }

  /** The best tile for each part of the window. @param {number} track @returns {Piece[]} */
  pieces(track) {
    const [newest, widest] = this.#kept.get(track) ?? [];
    if (!newest || !widest) return [];
    const { start, end } = this.span;
    return [
      { tile: widest, from: Math.max(start, widest.start), to: Math.min(end, widest.end, newest.start) },
      { tile: newest, from: Math.max(start, newest.start), to: Math.min(end, newest.end) },
      { tile: widest, from: Math.max(start, widest.start, newest.end), to: Math.min(end, widest.end) },
    ].filter(({ from, to }) => from < to);
  }

  /**
   * Fetches what these lanes lack. Squeezed lanes put hundreds of rows on the screen, so they come last, and coarser.
   * @param {Lane[]} visible
   * @param {number} pixels
   */
  supply(visible, pixels) {
    const { span } = this;
    /** @param {Lane} lane */
    const grainOf = ({ rowHeight }) =>
      (span.length / Math.min(pixels, MOST_BUCKETS / 4)) * (rowHeight === ROW_PX ? 1 : SQUEEZED_COARSENESS);
    this.feed.supply(() => {
      const wanting = visible.filter((lane) => !this.#suffices(lane.track.id, grainOf(lane)));
      if (!wanting.length) return null;
      const perPixel = Math.min(...wanting.map(grainOf));
      const lacking = new Map(
        wanting.filter((lane) => grainOf(lane) === perPixel).map(({ track }) => [track.id, track]),
      );
      const range = withMargin(span);
      const width = Math.min(Math.ceil((range.end - range.start) / perPixel / BUCKET_PX), MOST_BUCKETS);
      const query = { track: [...lacking.keys()], start_ns: range.start, end_ns: range.end, width, q: this.q };
      /** @param {AbortSignal} signal */
      const load = async (signal) => {
        const reply = await this.api.get("/timeline", query, signal);
        for (const columns of reply.tracks) this.#keep(new Tile(columns, reply, lacking.get(columns.id)?.depths ?? 0));
        for (const id of [...this.#kept.keys()].slice(0, -MOST_LANES_KEPT - visible.length)) this.#kept.delete(id);
      };
      return { load, stale: () => isStale(range, span) };
    });
  }

  /** @param {number} track @param {number} perPixel */
  #suffices(track, perPixel) {
    const kept = this.#kept.get(track);
    const fit = kept?.find(
      (tile) => covers(tile, this.span) && (tile.complete || tile.bucket <= perPixel * COARSEST_BUCKET_PX),
    );
    if (kept && fit) kept[0] = fit;
    return fit !== undefined;
  }

  /** @param {Tile} tile */
  #keep(tile) {
    const { id } = tile.columns;
    const widest = this.#kept.get(id)?.[1] ?? tile;
    this.#kept.delete(id);
    this.#kept.set(id, [tile, widest.end - widest.start > tile.end - tile.start ? widest : tile]);
  }
}
