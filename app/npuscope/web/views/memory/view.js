/** Memory: one pool's curve and plan, and what is live at a point. */

import { onHeldKeys } from "../../chart/gestures.js";
import { chartControls } from "../../chart/shortcuts.js";
import { h } from "../../core/dom.js";
import { bytes, count, exactBytes } from "../../core/format.js";
import { legend, muted } from "../../ui/content.js";
import { link, select, spacer, toolbar } from "../../ui/controls.js";
import { resizer } from "../../ui/resizer.js";
import { empty } from "../../ui/states.js";
import { explainedEmpty } from "../notes.js";
import { fetchPlan } from "./boxes.js";
import { CurveChart, fetchCurve } from "./curve.js";
import { faultLink, faultsIn } from "./faults.js";
import { Frame } from "./frame.js";
import { Inspector } from "./inspector.js";
import { kindColour, kindName } from "./kinds.js";
import { Panes } from "./panes.js";
import { PlanChart } from "./plan.js";
import { bindPointer } from "./pointer.js";
import { poolName } from "./points.js";

const MOST_FAILURES = 200;

/** @type {[string, string][]} */
const HELP = [
  ["Wheel", "Zoom across. With Alt, or over the scale, zoom the addresses; with Ctrl, both"],
  ["Drag", "Pan"],
  ["Click", "List what is live there, and select the buffer"],
  ["Q  E", "Zoom the addresses out and in"],
  ["Comma  Period", "Move the cursor back and forward"],
  ["P", "Go to the peak"],
];

/** @param {Context} context @param {Api<"Pool">} pool @param {Api<"Pool">[]} pools */
function figures({ to }, pool, pools) {
  const sum = pools.find(({ id }) => id === pool.counted_in);
  /** @param {string} label @param {number | null} size */
  const one = (label, size, note = exactBytes(size)) =>
    size !== null && h("span", { title: note }, muted(label), " ", h("strong", "", bytes(size)));
  return h(
    "div",
    "row wide",
    one("Peak", pool.peak_bytes),
    one("Reserved", pool.peak_reserved_bytes),
    one("Declared", pool.declared_bytes),
    one("Before reuse", pool.total_bytes),
    one("Possible headroom", pool.possible_headroom_bytes, "What re-planning might save. Untested on a device."),
    !pool.is_sum && h("span", "", muted("Buffers"), " ", h("strong", "", count(pool.lifetime_count))),
    pool.graph !== null && link("Whole model", to("model", { graph: pool.graph })),
    sum && link(`${sum.name}: ${bytes(sum.peak_bytes)}`, to("memory", { pool: sum.id })),
  );
}

/** @param {Context} context @param {Api<"Pool">} pool @param {Api<"Pool">[]} pools */
function withoutLifetimes({ to }, pool, pools) {
  if (!pool.is_sum) return empty("No lifetimes", "Only totals were uploaded. operator_memory.csv lists the blocks.");
  const members = pools.filter((each) => each.counted_in === pool.id);
  return h(
    "div",
    "caption",
    h("h2", "", "Lifetimes"),
    muted("This pool is a sum. Its buffers are under"),
    members.map((each) => link(each.name, to("memory", { pool: each.id }))),
  );
}

/** @param {Context} context @param {PlanChart} plan @param {number} unmarked */
function planPane(context, { whole, faults, omitted, frame, element }, unmarked) {
  const across = frame.pool.axis === "node" ? "Node order" : "Time";
  const up = whole.bands ? "stacked by size: this pool records no offsets" : "address up";
  const keys = [
    ...(whole.boxes.some((box) => box.pinned) ? [{ label: "Pinned", colour: "pinned" }] : []),
    ...whole.kinds.map((kind) => ({ label: kindName(kind), colour: kindColour(kind) })),
    ...(faults.length ? [{ label: "Finding", colour: "fault" }] : []),
  ];
  const caption = [
    frame.pool.axis !== "event" && muted(`${across} across, ${up}`),
    spacer(),
    omitted,
    faultLink(context, faults, unmarked),
    legend(keys),
  ];
  return { title: whole.bands || frame.pool.kind === "allocator" ? "Lifetimes" : "Plan", caption, element };
}

/** The last of a pool's failed requests, oldest first. @param {Context} context @param {Api<"Pool">} pool */
async function failuresIn({ api }, { id: pool, failure_count }) {
  if (!failure_count) return [];
  return (await api.get("/memory/{pool}/failures", { pool, sort: "-at", limit: MOST_FAILURES })).items.toReversed();
}

/** @param {Context} context */
export async function view(context) {
  const { api, address, profile, signal, to } = context;
  const pools = await api.all("/memory", {});
  if (!pools.length) {
    return explainedEmpty(
      context,
      "No memory records",
      "Capture with profile_memory=True, or upload an allocator snapshot or a static compiled graph.",
      /memory|dynamic/,
    );
  }
  const pool =
    pools.find(({ id }) => id === address.integer("pool")) ??
    pools.find((each) => each.failure_count) ??
    pools.find(({ kind }) => kind === "arena") ??
    pools[0];
  const [wholeCurve, wholePlan, { faults, omitted }, failures] = await Promise.all([
    fetchCurve(api, pool.id, {}),
    fetchPlan(api, { pool: pool.id }),
    faultsIn(context, pool),
    failuresIn(context, pool),
  ]);
  address.update({ pool: pool.id });
  const frame = new Frame(pool, failures);
  const curve = new CurveChart(api, frame, wholeCurve);
  const plan = new PlanChart(api, frame, wholePlan, faults);
  const windowGiven = frame.span.keepIn(address, "window");
  plan.addresses.keepIn(address, "addresses");
  const fault = faults.find(({ finding }) => finding.id === address.integer("finding"));
  if (fault && address.integer("at") === null) address.update({ at: fault.left });
  const inspector = new Inspector(context, frame, plan, () => {
    for (const { surface } of [curve, plan]) surface.invalidate();
    panes.follow();
  });
  /** @type {Panes} */
  const panes = new Panes(context, frame, inspector, planPane(context, plan, omitted));
  const buffer = address.integer("buffer");
  if (buffer !== null) inspector.chooseBuffer(buffer);
  if (fault) inspector.chooseFault(fault);
  if (fault && !windowGiven) inspector.zoom();

  /** @param {-1 | 1} direction */
  const nudge = (direction) =>
    inspector.moveCursor(frame.cursor + direction * (pool.axis === "node" ? 1 : Math.ceil(frame.span.length / 200)));
  const keys = {
    f: inspector.zoom,
    Escape: inspector.clear,
    p: inspector.toPeak,
    q: () => plan.addresses.zoom(1.5, 0.5),
    e: () => plan.addresses.zoom(1 / 1.5, 0.5),
    ",": () => nudge(-1),
    ".": () => nudge(1),
  };
  onHeldKeys(frame.span, curve.surface, signal);
  const chooser = select(
    "Memory pool",
    pools.map((each) => [each.id, poolName(profile, each)]),
    pool.id,
    (id) => (location.hash = to("memory", { pool: id })),
  );
  const charts = h(
    "div",
    "charts",
    h(
      "div",
      "caption",
      h("h2", "", "Memory in use"),
      muted("Click to list what is live"),
      spacer(),
      curve.series.length > 1 && legend(curve.series.toReversed()),
    ),
    curve.element,
    pool.lifetime_count ? panes.element : withoutLifetimes(context, pool, pools),
  );
  return h(
    "div",
    "workspace memory",
    toolbar(
      chooser,
      figures(context, pool, pools),
      spacer(),
      chartControls([frame.span, plan.addresses], keys, HELP, signal),
    ),
    h("div", "split", charts, resizer(inspector.panel, "width"), inspector.panel),
    bindPointer(curve, plan, inspector),
  );
}
