/** The panel for one slice: its times, and for a task its tensors, PMU counters, launch and call stack. */

import { h } from "../../core/dom.js";
import { count, duration, instant, percent, plural, shape, UNKNOWN } from "../../core/format.js";
import { attributes, bar, facts, muted, section } from "../../ui/content.js";
import { textButton } from "../../ui/controls.js";
import { table } from "../../ui/table.js";
import { flops } from "../operators/flops.js";

/** @import { Layout } from "./layout.js" */
/** @typedef {(slice: number) => unknown} Follow */

const MOST_LINKS = 50;
const CALL_STACK = "Call stack";

/** @param {string} title @param {Api<"Slice">[]} slices @param {Layout} layout @param {Follow} follow */
function sliceLinks(title, slices, layout, follow, total = slices.length) {
  if (!slices.length) return null;
  const items = slices.slice(0, MOST_LINKS).map(({ id, name, track, duration_ns }) => {
    const note = muted(`${layout.tracks.get(track)?.process} · ${duration(duration_ns)}`);
    return h(
      "li",
      { title: name },
      textButton(name, () => follow(id)),
      note,
    );
  });
  return section(
    title,
    h("ol", "chain", items),
    total > items.length && muted(`and ${count(total - items.length)} more`),
  );
}

/** @param {Api<"TaskDetails">} task */
function tensors(task) {
  const rows = /** @type {const} */ (["input", "output"]).flatMap((side) => {
    const [shapes, types, formats] = [task[`${side}_shapes`], task[`${side}_data_types`], task[`${side}_formats`]];
    return (shapes ?? types ?? []).map((_, port) => ({
      port: `${side === "input" ? "In" : "Out"} ${port}`,
      dims: shapes?.[port],
      type: types?.[port],
      format: formats?.[port],
    }));
  });
  if (!rows.length) return null;
  const list = table(
    [
      { title: "Port", cell: (row) => muted(row.port) },
      { title: "Shape", kind: "prose", cell: (row) => shape(row.dims) },
      { title: "Type", cell: (row) => row.type ?? UNKNOWN },
      { title: "Format", cell: (row) => row.format ?? UNKNOWN },
    ],
    rows,
  );
  return section("Tensors", list);
}

/** The ratios come first, as bars. @param {Api<"TaskDetails">} task */
function pmu(task) {
  const metrics = Object.entries(task.pmu);
  if (!metrics.length) return null;
  /** @param {[string, number]} metric */
  const isRatio = ([name]) => name.endsWith("_ratio");
  const ratios = metrics.filter((metric) => isRatio(metric) && metric[1] > 0).sort((a, b) => b[1] - a[1]);
  const bars = facts(
    ratios.map(([name, ratio]) => [name, h("span", "measure", h("span", "", percent(ratio)), bar(ratio))]),
  );
  const all = facts(metrics.map(([name, value]) => [name, count(value)]));
  return section(
    "PMU",
    ratios.length ? [bars, h("details", "", h("summary", "", `All ${plural(metrics.length, "counter")}`), all)] : all,
  );
}

/** @param {Api<"SliceDetails">} slice @param {Api<"TaskDetails"> | null} task @param {Layout} layout */
function summary(slice, task, layout) {
  const track = layout.tracks.get(slice.track);
  return facts([
    ["Start", instant(slice.start_ns)],
    ["Duration", instant(slice.duration_ns)],
    ["Waited", task?.wait_ns ? duration(task.wait_ns) : null],
    ["Lane", track && `${layout.within(track)} · ${track.name}`],
    ["Type", task ? (task.op_type ?? task.runtime_type) : null],
    ["Category", task ? null : slice.category],
    ["Core", task?.task_type],
    ["Blocks", task?.block_num ? `${task.block_num}${task.mix_block_dim ? ` + ${task.mix_block_dim}` : ""}` : null],
    ["Grid", task?.grid_dim && `${shape(task.grid_dim)} of ${shape(task.block_dim)}`],
    ["Operator", task?.framework_operator && `${task.framework_operator}${task.is_backward ? ", backward" : ""}`],
    ["Module", task?.module],
    ["Source", task?.source],
    ["Range", task?.user_range],
    ["FLOPs", task?.flops ? flops(task.flops) : null],
    ["Of the peak", task?.utilisation ? percent(task.utilisation) : null],
    ["Limited by", task?.limiting_pipe],
    ["Step", task?.step],
    ["Task id", task?.task_id],
    ["Attributes", task?.attr_info],
  ]);
}

/**
 * @param {Api<"SliceDetails">} slice
 * @param {Api<"TaskDetails"> | null} task
 * @param {{ host_calls: Api<"Slice">[], call_stack: string[] }} callers
 * @param {Layout} layout
 * @param {Follow} follow
 */
export function sliceSections(slice, task, callers, layout, follow) {
  const { [CALL_STACK]: recorded, ...args } = slice.args;
  const own = String(recorded ?? "")
    .split(/\s*[;\r\n]\s*/)
    .filter(Boolean);
  const stack = own.length && !task ? own : callers.call_stack;
  const called = new Set(callers.host_calls.map(({ id }) => id));
  const around = slice.parents.filter(({ id }) => !called.has(id));
  /** @param {Api<"Arrow">[]} arrows */
  const ends = (arrows) => arrows.map((arrow) => arrow.slice);
  return h(
    "div",
    "columns",
    section("Summary", summary(slice, task, layout)),
    task && h("div", "stack", tensors(task), pmu(task)),
    sliceLinks(task ? "Launched by" : "Called by", callers.host_calls, layout, follow),
    !task && sliceLinks("Comes from", ends(slice.incoming), layout, follow, slice.incoming_count),
    task?.forward && sliceLinks("Forward operator", [task.forward], layout, follow),
    sliceLinks("Leads to", ends(slice.outgoing), layout, follow, slice.outgoing_count),
    sliceLinks("Inside", around, layout, follow),
    stack.length > 0 &&
      section(
        CALL_STACK,
        h(
          "ol",
          "frames",
          stack.map((frame) => h("li", "", frame)),
        ),
      ),
    Object.keys(args).length > 0 && section("Arguments", attributes(args)),
  );
}
