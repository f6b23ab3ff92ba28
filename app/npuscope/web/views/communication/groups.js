/** The groups, the pipeline's stages and the ranks' clocks. */

import { h } from "../../core/dom.js";
import { bytes, count, duration, percent, signed, UNKNOWN } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { badge, card, muted } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { empty } from "../../ui/states.js";
import { PagedTable, table } from "../../ui/table.js";
import { rankName } from "./waits.js";

/** @import { Column } from "../../ui/table.js" */

const MOST_RANGES = 6;
const MOST_CLOCKS = 100;

/** Such as `0–7, 16`. @param {(number | null)[]} ranks */
function ranges(ranks) {
  /** @type {[number, number][]} */
  const found = [];
  for (const rank of ranks.filter((rank) => rank !== null)) {
    const last = found.at(-1);
    if (last?.[1] === rank - 1) last[1] = rank;
    else found.push([rank, rank]);
  }
  const texts = found.map(([first, last]) => (first === last ? String(first) : `${first}–${last}`));
  return (texts.length > MOST_RANGES ? [...texts.slice(0, 3), "…", texts.at(-1)] : texts).join(", ");
}

/** @param {Context} context */
export function groupCard({ api, signal }) {
  /** @type {Column<Api<"Group">>[]} */
  const columns = [
    { title: "Group", sort: "group", cell: (row) => h("span", { title: row.name }, row.group ?? UNKNOWN) },
    { title: "Role", sort: "role", cell: (row) => row.role ?? UNKNOWN, known: (row) => row.role },
    { title: "Size", kind: "number", sort: "size", cell: (row) => count(row.size) },
    { title: "Ranks", kind: "name", cell: (row) => ranges(row.ranks) },
    { title: "Not uploaded", cell: (row) => muted(ranges(row.missing_ranks)), known: (row) => row.missing_ranks[0] },
    { title: "Collectives", kind: "number", sort: "collective_count", cell: (row) => count(row.collective_count) },
    { title: "Moved", kind: "number", sort: "bytes", cell: (row) => bytes(row.bytes), known: (row) => row.bytes },
    {
      title: "Transfer",
      kind: "number",
      sort: "transfer_ns",
      cell: (row) => duration(row.transfer_ns),
      known: (row) => row.transfer_ns,
    },
    { title: "Waited", sort: "wait_ns", cell: (row) => duration(row.wait_ns), bar: (row) => row.wait_ns },
  ];
  const list = new PagedTable(signal, {
    columns,
    sort: "-wait_ns",
    load: (page, signal) => api.get("/groups", page, signal),
    empty: () => empty("No groups"),
  });
  return card("Groups", muted("Summed over the uploaded ranks"), h("div", "capped", list.element));
}

/** @param {Api<"StageRank">[]} ranks In order of stage. */
export function pipelineCard(ranks) {
  const stages = [...new Set(ranks.map(({ stage }) => stage))].map((stage) => {
    const own = ranks.filter((rank) => rank.stage === stage);
    /** @param {"bubble_ns" | "duration_ns" | "caused_wait_ns"} key */
    const mean = (key) => sum(own.map((rank) => rank[key])) / sum(own.map((rank) => rank.step_count));
    return { stage, own, mean };
  });
  const list = table(
    [
      {
        title: "Stage",
        cell: ({ stage, own }) =>
          h("span", "row", stage ?? "Unknown", own[0].limiting && badge("warning", "The limit")),
      },
      { title: "Ranks", kind: "name", cell: ({ own }) => ranges(own.map(({ rank }) => rank)) },
      { title: "Bubble", cell: ({ mean }) => duration(mean("bubble_ns")), bar: ({ mean }) => mean("bubble_ns") },
      { title: "Of the step", kind: "number", cell: ({ mean }) => percent(mean("bubble_ns") / mean("duration_ns")) },
      { title: "Made others wait", kind: "number", cell: ({ mean }) => duration(mean("caused_wait_ns")) },
    ],
    stages,
  );
  return card("Pipeline", muted("A rank's mean step"), h("div", "capped", list));
}

/** @param {Context} context @param {Api<"Clock">[]} clocks */
export function clockCard({ to }, clocks) {
  const estimated = clocks.filter((clock) => clock.collective_count > 0);
  if (!estimated.length) return null;
  const list = table(
    [
      { title: "Rank", kind: "name", cell: rankName },
      { title: "Ahead by", kind: "number", cell: (clock) => signed(clock.offset_ns, duration) },
      { title: "Of", cell: (clock) => muted(rankName({ rank: clock.reference_rank, run: clock.reference_run })) },
      { title: "Collectives", kind: "number", cell: (clock) => count(clock.collective_count) },
      { title: "Largest deviation", kind: "number", cell: (clock) => duration(clock.deviation_ns) },
    ],
    estimated.toSorted((a, b) => Math.abs(b.offset_ns ?? 0) - Math.abs(a.offset_ns ?? 0)).slice(0, MOST_CLOCKS),
  );
  return card("Clocks", link("Timeline on one clock", to("timeline", { clocks: "aligned" })), h("div", "capped", list));
}
