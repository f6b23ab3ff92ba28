/** The link matrix, and the links by bandwidth. */

import { h } from "../../core/dom.js";
import { bytes, duration, plural, UNKNOWN } from "../../core/format.js";
import { clamp, largest } from "../../core/numbers.js";
import { badge, card, muted } from "../../ui/content.js";
import { tableDownloads } from "../../ui/download.js";
import { table } from "../../ui/table.js";
import { axis, heatMap } from "./grid.js";

const LISTED = 100;
const LEAST_JUDGED_BYTES = 1e6;

/** @param {number | null} rate */
export const bandwidth = (rate) => (rate === null ? UNKNOWN : `${rate.toFixed(rate < 1 ? 2 : 1)} GB/s`);

/** @param {Api<"Link">} link */
export const linkName = ({ source_rank, target_rank }) => `Rank ${source_rank ?? "?"} to ${target_rank ?? "?"}`;

/** @param {Api<"Link">} link */
const slowness = ({ transfer_ns, usual_ns }) => (usual_ns ? transfer_ns / usual_ns : 0);

/** The slowest first. @param {Api<"Link">[]} links */
export const bySlowness = (links) =>
  links.toSorted((a, b) => Number(b.slow) - Number(a.slow) || slowness(b) - slowness(a));

/** @param {Context} context @param {Api<"Link">[]} links */
export function linkCard({ api, signal }, links) {
  const [sources, targets] = /** @type {const} */ (["source_rank", "target_rank"]).map((end) =>
    axis(
      links.map((link) => link[end] ?? -1),
      (a, b) => a - b,
    ),
  );
  const most = largest(links.map((link) => link.bandwidth)) || 1;
  const cells = links.map((link) => ({
    column: targets.at(link.target_rank ?? -1),
    row: sources.at(link.source_rank ?? -1),
    heat: link.bytes < LEAST_JUDGED_BYTES ? null : (link.bandwidth ?? 0) / most,
    marked: Boolean(link.slow),
    text: link.bytes < LEAST_JUDGED_BYTES ? "" : link.bandwidth?.toFixed(1),
    lines: () => [
      `${linkName(link)}, over ${link.transport ?? "an unknown link"}`,
      `${bytes(link.bytes)} in ${duration(link.transfer_ns)}: ${bandwidth(link.bandwidth)}`,
      link.slow ? `${slowness(link).toFixed(1)} times as long as links with similar traffic` : "",
    ],
  }));
  /** @param {number} rank */
  const label = (rank) => (rank < 0 ? "?" : String(rank));
  const rows = sources.values.map((rank) => `From ${label(rank)}`);
  const grid = { columns: targets.values.map(label), rows, cells, colour: "activity" };
  const list = table(
    [
      { title: "Link", cell: (link) => h("span", "row", linkName(link), link.slow && badge("error", "Slow")) },
      { title: "Over", cell: (link) => muted(link.transport ?? UNKNOWN) },
      { title: "Moved", kind: "number", cell: (link) => bytes(link.bytes) },
      { title: "Time", kind: "number", cell: (link) => duration(link.transfer_ns) },
      { title: "Usual", kind: "number", cell: (link) => duration(link.usual_ns), known: (link) => link.usual_ns },
      { title: "Bandwidth", cell: (link) => bandwidth(link.bandwidth), bar: (link) => link.bandwidth },
    ],
    bySlowness(links).slice(0, LISTED),
  );
  const shown = links.length > LISTED ? `The list has the slowest ${LISTED} of ${plural(links.length, "link")}. ` : "";
  const note = `${shown}The matrix shows GB/s, with slow links in red. A grey link moved under 1 MB, and is not judged.`;
  const matrix = heatMap("Link matrix", grid, 24 + clamp(rows.length * 44, 44, 384), signal);
  return card(
    "Links",
    tableDownloads((format) => api.url("/links.{format}", { format })),
    h("div", "link-matrix", matrix, h("div", "capped", list)),
    h("footer", "", muted(note)),
  );
}
