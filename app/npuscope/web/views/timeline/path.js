/** One device's critical path: a band of its causes under the ruler, and a line through the lanes. */

import { covers, Feed, isStale, withMargin } from "../../chart/feed.js";
import { onPointer, onWheel } from "../../chart/gestures.js";
import { Surface, writeFitted } from "../../chart/surface.js";
import { Tooltip } from "../../chart/tooltip.js";
import { CAUSES } from "../../core/causes.js";
import { h } from "../../core/dom.js";
import { duration, instant, runName } from "../../core/format.js";
import { clamp, firstAfter } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { select } from "../../ui/controls.js";
import { shiftOf } from "./alignment.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @import { Lanes } from "./lanes.js" */
/** @import { Selection } from "./selection.js" */
/** @typedef {{ run: number, device_id: number | null }} Device */
/**
 * Neighbours on the band that share a label. `own` is its pixels, less the slivers of other causes between them.
 * @typedef {{ left: number, right: number, cause: string, run: number, name: string | null, own: number }} Stretch
 */

const CAUSE = Object.fromEntries(CAUSES.map((cause) => [cause.label, cause]));
const COARSEST_BUCKET_PX = 2;
const LEAST_NAMED_PX = 40;
/** Joining shorter stretches would fill the lanes with lines. */
const LEAST_JOINED_PX = 3;
const FARTHEST_JOIN_PX = 60;
const LEAST_OWN_SHARE = 0.8;
const VEIL = 0.7;

/** Black or white, whichever reads better. @param {string} ground As #rrggbb. */
function inkOn(ground) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(ground.slice(at, at + 2), 16));
  return 0.3 * red + 0.6 * green + 0.1 * blue > 135 ? "black" : "white";
}

export class CriticalPath {
  /** @type {Device | undefined} */
  #device;
  /** @type {{ line: Api<"PathLine">, start: number, end: number, bucket: number, device: Device } | null} */
  #fetched = null;

  /** @param {Context} context @param {Lanes} lanes @param {Selection} selection @param {Api<"Track">[]} streams */
  constructor(context, lanes, selection, streams) {
    const { address, profile, signal } = context;
    this.context = context;
    this.lanes = lanes;
    this.deviceOfStream = new Map(streams.map(({ id, device_id }) => [id, device_id]));
    const devices = [
      ...new Map(streams.map(({ run, device_id }) => [`${run},${device_id}`, { run, device_id }])).values(),
    ];
    const [run, id] = address.integers("path");
    this.#device = devices.find((one) => one.run === run && (id === undefined || one.device_id === id));

    /** @param {Device} device */
    const title = ({ run, device_id }) => {
      const own = profile.runs.length < devices.length ? [`device ${device_id}`] : [];
      const names = profile.runs.length > 1 ? [runName(profile, run), ...own] : own;
      return names.length ? `Critical path: ${names.join(", ")}` : "Critical path";
    };
    /** @type {[number, string][]} */
    const options = devices.map((device, position) => [position, title(device)]);
    const chosen = this.#device ? devices.indexOf(this.#device) : -1;
    this.control =
      devices.length > 0 &&
      select("Critical path", [[-1, "No critical path"], ...options], chosen, (at) => this.#show(devices[at]));

    this.surface = new Surface(
      "Causes along the critical path",
      (pen, ...size) => this.#drawBand(pen, ...size),
      signal,
    );
    this.feed = new Feed(signal, () => this.#redraw());
    const tooltip = new Tooltip();
    const parts = [h("span", "", "Critical path"), this.surface.element, this.feed.element, tooltip.element];
    this.band = h("div", { class: "band path", hidden: !this.#device }, parts);
    this.feed.element.ariaBusy = String(Boolean(this.#device));
    onPointer(this.surface, {
      drag: () => ({ move: (now, before) => lanes.span.pan((before.x - now.x) / this.surface.width) }),
      click: ({ x }) => {
        const slice = this.#line?.slice[this.#entryAt(x)];
        if (typeof slice === "number") selection.slice(slice, "reveal");
      },
      hover: (point, event) => tooltip.show(event, point && this.#described(this.#entryAt(point.x))),
    });
    onWheel(this.surface, lanes.span, () => true);
    lanes.span.listeners.push(this.surface.invalidate, tooltip.hide);
    lanes.overlay = (pen, top, bottom) => this.#drawLine(pen, top, bottom);
  }

  get #line() {
    return this.#fetched?.device === this.#device ? this.#fetched?.line : undefined;
  }

  /** @param {Device | undefined} device */
  #show(device) {
    this.#device = device;
    this.band.hidden = !device;
    this.context.address.update({ path: device && [device.run, device.device_id ?? []].flat() });
    this.#redraw();
  }

  #redraw() {
    this.surface.invalidate();
    this.lanes.redraw();
  }

  /** @param {number} width */
  #supply(width) {
    const [{ span }, device, fetched] = [this.lanes, this.#device, this.#fetched];
    const perPixel = span.length / width;
    this.feed.supply(() => {
      const suffices = fetched && covers(fetched, span) && fetched.bucket <= perPixel * COARSEST_BUCKET_PX;
      if (!device || (suffices && fetched.device === device)) return null;
      const range = withMargin(span);
      const buckets = Math.ceil((range.end - range.start) / perPixel);
      const { api } = this.context;
      const shift = shiftOf(api, device.run, device.device_id);
      const query = { ...device, start_ns: range.start + shift, end_ns: range.end + shift, width: buckets };
      /** @param {AbortSignal} signal */
      const load = async (signal) => {
        const line = await api.get("/critical-path/line", query, signal);
        for (const key of /** @type {const} */ (["start_ns", "until_ns"]))
          line[key] = line[key].map((at) => at - shift);
        line.own_start_ns = line.own_start_ns.map((at, entry) => {
          const run = line.run[entry];
          const own = this.deviceOfStream.get(line.track[entry] ?? -1);
          return at - shiftOf(api, run, own ?? (run === device.run ? device.device_id : null));
        });
        this.#fetched = { line, ...range, bucket: perPixel, device };
      };
      return { load, stale: () => device !== this.#device || isStale(range, span) };
    });
  }

  /** The entry at a place on the band, or -1. @param {number} x */
  #entryAt(x) {
    const [line, time] = [this.#line, this.lanes.span.at(x / this.surface.width)];
    const entry = line ? firstAfter(line.start_ns, time) - 1 : -1;
    return line && time < line.until_ns[entry] ? entry : -1;
  }

  /** @param {number} entry */
  #described(entry) {
    const line = this.#line;
    if (!line || entry < 0) return null;
    const { profile } = this.context;
    return [
      CAUSE[line.cause[entry]].title,
      line.name[entry],
      `${duration(line.duration_ns[entry])}, from ${instant(line.start_ns[entry])}`,
      line.run[entry] !== this.#device?.run && `On ${runName(profile, line.run[entry])}, which came late`,
    ];
  }

  /** @param {number} time */
  #xOf(time) {
    const { span, surface } = this.lanes;
    return Math.round(clamp(span.fraction(time) * surface.width, -5, surface.width + 5));
  }

  /** @param {Pen} pen @param {number} width @param {number} height */
  #drawBand(pen, width, height) {
    this.#supply(width);
    const line = this.#line;
    if (!line) return;
    /** @type {Stretch[]} */
    const stretches = [];
    line.cause.forEach((cause, entry) => {
      const [left, right] = [this.#xOf(line.start_ns[entry]), this.#xOf(line.until_ns[entry])];
      pen.fillStyle = themed(CAUSE[cause].colour);
      pen.fillRect(left, 3, right - left, height - 6);
      const [run, name] = [line.run[entry], line.name[entry]];
      const same = stretches.slice(-2).find((one) => one.cause === cause && one.run === run && left - one.right <= 1);
      if (same) Object.assign(same, { right, name: same.name === name ? name : null, own: same.own + right - left });
      else if (right > left) stretches.push({ left, right, cause, run, name, own: right - left });
    });
    for (const { left, right, cause, run, name, own } of stretches) {
      const [from, room] = [Math.max(left, 0) + 4, Math.min(right, width) - Math.max(left, 0) - 8];
      if (room < LEAST_NAMED_PX || own < (right - left) * LEAST_OWN_SHARE) continue;
      const place = run === this.#device?.run ? "" : ` on ${runName(this.context.profile, run)}`;
      const label = `${CAUSE[cause].title}${place}${name ? `: ${name.split("/").at(-1)}` : ""}`;
      pen.fillStyle = inkOn(themed(CAUSE[cause].colour));
      writeFitted(pen, label, from, height / 2, room);
    }
  }

  /** Veils all that is not on the path, and underlines the rest. @param {Pen} pen @param {number} top @param {number} bottom */
  #drawLine(pen, top, bottom) {
    const line = this.#line;
    if (!line?.cause.length) return;
    const [veil, stroke] = [new Path2D(), new Path2D()];
    veil.rect(0, top, this.lanes.surface.width, bottom - top);
    let before = { right: -Infinity, isWide: false };
    line.track.forEach((track, entry) => {
      const [start_ns, duration_ns] = [line.own_start_ns[entry], line.until_ns[entry] - line.start_ns[entry]];
      const box = track !== null && this.lanes.boxOf({ track, depth: line.depth[entry] ?? 0, start_ns, duration_ns });
      const [left, right] = [this.#xOf(start_ns), this.#xOf(start_ns + duration_ns)];
      if (!box) return;
      const [y, isWide] = [box.top + box.height - 1, right - left >= LEAST_JOINED_PX];
      veil.rect(left, box.top, right - left, box.height);
      // Another rank's clock can put the next stretch anywhere.
      const follows = Math.abs(left - before.right) <= FARTHEST_JOIN_PX;
      if (follows && (isWide || before.isWide)) stroke.lineTo(left, y);
      else stroke.moveTo(left, y);
      stroke.lineTo(right, y);
      before = { right, isWide };
    });
    pen.globalAlpha = VEIL;
    pen.fillStyle = themed("veil");
    pen.fill(veil, "evenodd");
    pen.globalAlpha = 1;
    pen.strokeStyle = themed("accent");
    pen.lineWidth = 2;
    pen.stroke(stroke);
  }
}
