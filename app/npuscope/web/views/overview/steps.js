/** Where each device's step went: computing, communication that nothing hid, and free time. */

import { fill, h } from "../../core/dom.js";
import { duration, percent, plural, runName } from "../../core/format.js";
import { largest, sum } from "../../core/numbers.js";
import { badge, card, legend, muted, stackedBar } from "../../ui/content.js";
import { link, searchField, segments } from "../../ui/controls.js";
import { Region } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { stepTimes } from "./step-chart.js";

/** @import { Column } from "../../ui/table.js" */
/** @typedef {{ label: string, steps: Api<"Step">[], slowest: boolean }} Line */
/** @typedef {"computing_ns" | "overlap_ns" | "exposed_communication_ns"} Part */

const MOST_LINES = 500;
const MOST_STEPS_LISTED_FIRST = 50;
const PERIOD = "A step runs from the end of the step before it to the end of its own work.";
const NO_LEAD_IN = " The time before the first step's first kernel is unknown.";
const KEYS = [
  { label: "Computing", colour: "accent" },
  { label: "Computing while communicating", colour: "overlapped" },
  { label: "Exposed communication", colour: "communication" },
  { label: "Free", colour: "line" },
];

/** @param {Api<"Step">[]} steps @param {Part} part */
export function mean(steps, part) {
  return sum(steps.map((step) => step[part])) / steps.length;
}

/**
 * A step with no lead-in is too short by an unknown time, so it counts only if there is no other.
 * @param {Api<"Step">[]} steps
 */
export function timedSteps(steps) {
  return steps.some((step) => step.has_lead_in) ? steps.filter((step) => step.has_lead_in) : steps;
}

/** @param {Api<"Step">[]} steps */
export function stepTime(steps) {
  return sum(steps.map((step) => step.period_ns ?? step.duration_ns)) / steps.length;
}

/**
 * The part of the step time with no computing or communication. It includes stalls between steps.
 * @param {Api<"Step">[]} steps
 */
export function idle(steps) {
  return Math.max(0, stepTime(steps) - mean(steps, "computing_ns") - mean(steps, "exposed_communication_ns"));
}

/** @param {Api<"Profile">} profile @param {{ run: number, device_id: number | null }} place */
export function deviceName(profile, { run, device_id }) {
  const device = `NPU ${device_id ?? ""}`.trim();
  if (profile.runs.length === 1 && profile.runs[0].rank === null) return device;
  return profile.devices.filter((each) => each.run === run).length > 1
    ? `${runName(profile, run)} · ${device}`
    : runName(profile, run);
}

/** @param {Api<"Profile">} profile @param {Api<"Step">[]} steps @returns {Line[]} */
function byDevice(profile, steps) {
  /** @type {Map<string, Api<"Step">[]>} */
  const devices = new Map();
  for (const step of steps) {
    const key = `${step.run} ${step.device_id}`;
    devices.get(key)?.push(step) ?? devices.set(key, [step]);
  }
  /** @param {Api<"Step">[]} its */
  const timesSlowest = (its) => its.filter((step) => step.slowest).length;
  const most = largest([...devices.values()].map(timesSlowest));
  return [...devices.values()].map((its) => ({
    label: deviceName(profile, its[0]),
    steps: timedSteps(its),
    slowest: most > 0 && timesSlowest(its) === most,
  }));
}

/** @param {Context} context @param {Line[]} lines */
function splitTable({ to }, lines) {
  const longest = largest(lines.map(({ steps }) => stepTime(steps)));
  /** @param {Line} line */
  const split = ({ steps }) => {
    const overlap = mean(steps, "overlap_ns");
    const values = [
      mean(steps, "computing_ns") - overlap,
      overlap,
      mean(steps, "exposed_communication_ns"),
      idle(steps),
    ];
    return stackedBar(
      KEYS.map((key, at) => ({ ...key, value: values[at], text: duration(values[at]) })),
      longest,
    );
  };
  /** @param {Line} line */
  const place = ({ label, steps, slowest }) => {
    const { start_ns, end_ns, run, device_id } = steps[steps.length >> 1];
    return h(
      "span",
      "row",
      link(label, to("timeline", { window: [start_ns ?? 0, end_ns ?? 0], run, device: device_id })),
      slowest && badge("warning", "Slowest"),
    );
  };
  /** @param {string} title @param {(steps: Api<"Step">[]) => number} part @returns {Column<Line>} */
  const column = (title, part) => ({
    title,
    kind: "number",
    cell: ({ steps }) => [duration(part(steps)), h("span", "share", percent(part(steps) / stepTime(steps) || 0))],
  });
  return table(
    [
      { title: "Where", cell: place },
      { title: "Split", kind: "wide", cell: split },
      column("Computing", (steps) => mean(steps, "computing_ns")),
      column("Exposed communication", (steps) => mean(steps, "exposed_communication_ns")),
      column("Free", idle),
      { title: "Total", kind: "number", cell: ({ steps }) => h("strong", "", duration(stepTime(steps))) },
    ],
    lines,
  );
}

/** @param {Context} context @param {Api<"Step">[]} steps Either all marked, or one for each device's whole capture. */
export function stepCard(context, steps) {
  const { profile, address } = context;
  const devices = byDevice(profile, steps);
  const stepCount = new Set(steps.map(({ step }) => step)).size;
  const each = steps.slice(0, MOST_LINES).map((one) => ({
    label: [
      one.step !== null && `Step ${one.step}`,
      (devices.length > 1 || one.step === null) && deviceName(profile, one),
    ]
      .filter(Boolean)
      .join(" · "),
    steps: [one],
    slowest: one.slowest ?? false,
  }));
  const [body, note] = [h("div", "capped"), muted("")];
  /** @param {string} by */
  const show = (by) => {
    fill(body, splitTable(context, by === "rank" ? devices : each));
    const cut = by === "step" && steps.length > each.length ? `The first ${MOST_LINES} rows. ` : "";
    const slowest = steps.some((step) => step.slowest) ? " The slowest rank is the one that delays the others." : "";
    const timedCount = new Set(timedSteps(steps).map(({ step }) => step)).size;
    const basis =
      steps[0].step === null
        ? "No steps are marked, so the time runs from a device's first work to its last."
        : `${by === "rank" && timedCount > 1 ? `The mean of ${plural(timedCount, "step")}. ` : ""}${PERIOD}`;
    const early = steps.some((step) => step.step !== null && !step.has_lead_in) ? NO_LEAD_IN : "";
    note.textContent = `${cut}${basis}${early}${slowest}`;
  };
  const choices = devices.length > 1 || stepCount > MOST_STEPS_LISTED_FIRST ? ["rank", "step"] : ["step"];
  show(address.choice("steps", choices));
  const chooser =
    choices.length > 1 &&
    stepCount > 1 &&
    segments(
      "Rows",
      [
        ["rank", devices.length > 1 ? "By rank" : "Mean"],
        ["step", "By step"],
      ],
      address.choice("steps", choices),
      (by) => {
        address.update({ steps: by });
        show(by);
      },
    );
  const keys = KEYS.filter(({ colour }) => colour !== "overlapped" || steps.some((step) => step.overlap_ns));
  const split = card("Step time", h("div", "row wide", legend(keys), chooser), body, h("footer", "", note));
  return [split, context.counts.tasks > 0 && courseCard(context)];
}

/** @param {Context} context */
function courseCard(context) {
  const { address, signal } = context;
  const region = new Region(signal);
  const advice = "No steps are marked, and none was found. Name the host slice that begins each step.";
  const show = () =>
    region.show(
      async (signal) =>
        (await stepTimes(context, address.text("marker"), signal)) ?? h("p", "muted step-source", advice),
    );
  const field = searchField("Begin a step at each slice…", address.text("marker"), (marker) => {
    address.update({ marker });
    show();
  });
  show();
  return card("From step to step", field, region.element);
}
