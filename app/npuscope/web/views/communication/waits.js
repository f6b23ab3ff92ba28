/** The heat map of ranks by step. */

import { fill, h } from "../../core/dom.js";
import { duration } from "../../core/format.js";
import { clamp, largest } from "../../core/numbers.js";
import { card, muted } from "../../ui/content.js";
import { segments } from "../../ui/controls.js";
import { axis, heatMap } from "./grid.js";

/** @typedef {"caused_wait_ns" | "wait_ns" | "transfer_ns"} Measure */

/** @type {[Measure, string][]} */
const MEASURES = [
  ["caused_wait_ns", "Made others wait"],
  ["wait_ns", "Waited"],
  ["transfer_ns", "Transferred"],
];

/** @param {{ rank: number | null, run: number | null, device_id?: number | null }} place */
export function rankName({ rank, run, device_id = null }) {
  if (rank !== null) return `Rank ${rank}`;
  return run === null ? "An unknown rank" : `Run ${run}${device_id === null ? "" : `, NPU ${device_id}`}`;
}

/** @param {Context} context @param {Api<"Wait">[]} waits */
export function waitCard({ address, signal, to }, waits) {
  const collator = new Intl.Collator("en", { numeric: true });
  const hasCaptures = waits.some(({ capture }) => capture !== waits[0].capture);
  /** @param {Api<"Wait">} wait */
  const stepName = ({ capture, step }) =>
    `${hasCaptures ? `${capture + 1}: ` : ""}${step === null ? "No step" : `Step ${step}`}`;
  const [ranks, steps] = [rankName, stepName].map((name) => axis(waits.map(name), collator.compare));
  const tags = new Map(
    waits.filter((wait) => wait.straggler).map((wait) => [ranks.at(rankName(wait)), rankName(wait)]),
  );
  const body = h("div");

  /** @param {Measure} measure */
  function show(measure) {
    const most = largest(waits.map((wait) => wait[measure])) || 1;
    const worst = largest(waits.map((wait) => (wait.straggler ? wait[measure] : 0)));
    const cells = waits.map((wait) => {
      const value = wait[measure];
      return {
        column: ranks.at(rankName(wait)),
        row: steps.at(stepName(wait)),
        heat: value === null ? null : value / most,
        marked: wait.straggler && measure === "caused_wait_ns" && (value ?? 0) > worst / 4,
        text: duration(value),
        lines: () => [
          `${rankName(wait)} · ${stepName(wait)}`,
          ...MEASURES.map(([key, title]) => `${title}: ${duration(wait[key])}`),
          wait.captured ? "" : "Its profile is not in this upload",
        ],
        href: wait.run === null ? undefined : to("timeline", { run: wait.run }),
      };
    });
    const columns = ranks.values.map((name) => (ranks.values.length > 16 ? name.replace("Rank ", "") : name));
    const grid = { columns, rows: steps.values, cells, tags, colour: "communication" };
    fill(body, heatMap("Ranks by step", grid, 24 + clamp(steps.values.length * 28, 36, 320), signal));
  }

  const known = MEASURES.filter(([key]) => waits.some((wait) => wait[key] !== null));
  if (!known.length) return null;
  const chosen = address.choice(
    "heat",
    known.map(([key]) => key),
  );
  show(chosen);
  const chooser = segments("Measure", known, chosen, (measure) => {
    address.update({ heat: measure });
    show(measure);
  });
  const note = "A column is a rank. Darker is longer, and red is a rank that delays the others.";
  return card("Ranks by step", chooser, body, h("footer", "", muted(note)));
}
