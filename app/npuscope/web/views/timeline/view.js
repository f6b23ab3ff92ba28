/** The timeline. */

import { drawGrid, drawTickLabels, ticksOf } from "../../chart/axis.js";
import { onHeldKeys } from "../../chart/gestures.js";
import { chartControls } from "../../chart/shortcuts.js";
import { Span } from "../../chart/span.js";
import { Surface, writeTag } from "../../chart/surface.js";
import { h } from "../../core/dom.js";
import { duration } from "../../core/format.js";
import { spacer, toolbar } from "../../ui/controls.js";
import { toast } from "../../ui/dialogs.js";
import { downloadButton } from "../../ui/download.js";
import { resizer } from "../../ui/resizer.js";
import { explainedEmpty } from "../notes.js";
import { withChosenClock } from "./alignment.js";
import { Lanes } from "./lanes.js";
import { Layout } from "./layout.js";
import { drawBand } from "./marks.js";
import { CriticalPath } from "./path.js";
import { bindPointer } from "./pointer.js";
import { sliceSearch } from "./search.js";
import { Selection } from "./selection.js";
import { overviewStrip } from "./strip.js";

const SHORTEST_WINDOW_NS = 20;

/** @type {[string, string][]} */
const HELP = [
  ["Ctrl + wheel", "Zoom. On the ruler and the strip, the wheel alone does"],
  ["Shift + drag", "Pan. So does Shift with the wheel"],
  ["Drag", "Select a range of some lanes, or on the ruler of all"],
  ["Double click", "Zoom to a slice"],
  ["[  ]", "Follow an arrow back or forward. Without one, [ goes to the caller"],
  ["Comma  Period", "The previous or next slice in the row"],
  ["/", "Search. Enter and Shift+Enter step through the matches"],
];

/** @param {Lanes} lanes @param {HTMLElement} windowLength @param {AbortSignal} signal */
function timeRuler(lanes, windowLength, signal) {
  const { span } = lanes;
  const ruler = new Surface(
    "Time ruler",
    (pen, width, height) => {
      const ticks = ticksOf(span, width, "time");
      drawGrid(pen, ticks, 0, height);
      drawTickLabels(pen, ticks, height / 2, width);
      windowLength.textContent = `${duration(span.length)} in view`;
      if (!lanes.range) return;
      const { start, end } = lanes.range;
      const [left, right] = [start, end].map((time) => span.fraction(time) * width);
      drawBand(pen, { left, right, top: 0, height }, width);
      const middle = (Math.max(left, 0) + Math.min(right, width)) / 2;
      if (right > 0 && left < width) writeTag(pen, duration(end - start), middle, height / 2, width, "accent");
    },
    signal,
  );
  span.listeners.push(ruler.invalidate);
  lanes.ondraw = ruler.invalidate;
  return ruler;
}

/** @param {Context} given */
export async function view(given) {
  const tracks = await given.api.all("/tracks", {});
  const { context, control: clocks } = await withChosenClock(given, tracks);
  const { api, address, profile, signal } = context;
  if (!tracks.length) {
    return explainedEmpty(
      context,
      "No timeline",
      "Upload a profiler's capture or trace to see what ran when.",
      /^no-(kernels|device-data|host)/,
    );
  }
  const span = new Span(0, (profile.duration_ns ?? 0) + 1, SHORTEST_WINDOW_NS);
  const windowGiven = span.keepIn(address, "window");
  const lanes = new Lanes(api, new Layout(profile, tracks, address), span);
  const selection = new Selection(context, lanes);
  const windowLength = h("span", "muted");
  const ruler = timeRuler(lanes, windowLength, signal);
  const devices = tracks.filter((track) => track.holds_tasks);
  const strip = overviewStrip(api, devices.length ? devices : tracks.filter((track) => track.kind === "slices"), span);
  const search = sliceSearch(context, lanes, selection, strip.mark);
  const path = new CriticalPath(context, lanes, selection, devices);
  const keys = {
    f: () => selection.zoom(),
    Escape: () => selection.clear(),
    "[": () => selection.followArrow("incoming"),
    "]": () => selection.followArrow("outgoing"),
    ",": () => selection.moveAlong(-1),
    ".": () => selection.moveAlong(1),
    "/": () => search.input.select(),
  };
  onHeldKeys(span, lanes.surface, signal);
  const run = address.integer("run");
  const ofRun = (devices.some((track) => track.run === run) ? devices : tracks)
    .filter((track) => track.run === run)
    .reverse();
  if (ofRun.length && !address.params.has("y")) lanes.reveal(ofRun.map(({ id }) => ({ track: id, depth: 0 })));
  selection.restore(windowGiven).catch(toast);
  const trace = downloadButton("Trace of this window", () =>
    api.url("/trace.json", { start_ns: Math.floor(span.start), end_ns: Math.ceil(span.end) }),
  );
  return h(
    "div",
    "workspace timeline",
    toolbar(
      search.element,
      path.control,
      clocks,
      spacer(),
      windowLength,
      trace,
      chartControls([span], keys, HELP, signal),
    ),
    h("div", "band strip", h("span", "", devices.length ? "Device activity" : "Activity"), strip.element),
    h("div", "band ruler", lanes.headings, ruler.element),
    path.band,
    lanes.element,
    resizer(selection.panel, "height"),
    selection.panel,
    bindPointer(lanes, ruler, selection),
  );
}
