/** Compare: what changed between two profiles. */

import { href } from "../../core/address.js";
import { apiUrl, get } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { count, duration, words } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { badge, card, figure, muted } from "../../ui/content.js";
import { link, searchField } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { empty, Region } from "../../ui/states.js";
import { PagedTable, table } from "../../ui/table.js";
import { GROUPINGS, groupingChooser, ORIGINS } from "../operators/groupings.js";
import { amount, changeColumns, trend } from "./changes.js";
import { breakdownCard } from "./memory.js";
import { sideChoosers } from "./sides.js";

/** @import { Column } from "../../ui/table.js" */
/** @import { Grouping } from "../operators/groupings.js" */
/** @typedef {ReturnType<typeof sidesOf>} Sides */

const MOST_PROFILES = 1000;
const MOST_OPERATORS = 10_000;
const MOST_FIGURES = 4;
const ROWS_A_PAGE = 25;
const BASES = {
  step: "Times are for one step on one device.",
  repetition: "Times are for one device, and scaled to the base's number of repetitions.",
  capture: "Times are for the whole capture on one device.",
  memory: "Neither side has kernels, so only memory is compared.",
};

/** The two profiles, and what is taken from each. @param {Visit["address"]} address */
function sidesOf(address) {
  return {
    base: address.text("base"),
    candidate: address.text("candidate"),
    base_rank: address.integer("base_rank"),
    candidate_rank: address.integer("candidate_rank"),
    base_steps: address.text("base_steps"),
    candidate_steps: address.text("candidate_steps"),
    phase: /** @type {const} */ (["prefill", "decode", "mixed"]).find((phase) => phase === address.text("phase")),
  };
}

/** @param {Visit} visit @param {Sides} sides @param {Grouping} usual */
function operatorCard({ address, signal }, sides, usual) {
  const groupings = /** @type {Grouping[]} */ ([usual, ...Object.keys(GROUPINGS)]);
  const query = () => ({ ...sides, by: address.choice("by", groupings) });
  let most = 0;
  /** @returns {Column<Api<"OperatorChange"> & { name: string }>[]} */
  const columns = () => [
    ...changeColumns(GROUPINGS[query().by].title, () => most),
    {
      title: ORIGINS.has(query().by) ? "Kernels" : "Calls",
      kind: "number",
      sort: "candidate_count",
      cell: (row) => muted(`${count(row.base_count)} → ${count(row.candidate_count)}`),
    },
    {
      title: "Mean",
      kind: "number",
      sort: "mean_change_percent",
      cell: (row) => muted(`${duration(row.base_mean_ns)} → ${duration(row.candidate_mean_ns)}`),
      known: () => !ORIGINS.has(query().by) || null,
    },
  ];
  const list = new PagedTable(signal, {
    columns,
    sort: address.text("sort") || undefined,
    onsort: (sort) => address.update({ sort }),
    load: async (page, signal) => {
      const wanted = address.text("q").toLowerCase();
      const { operators } = await get(
        "/compare",
        { ...query(), ...page, limit: wanted ? MOST_OPERATORS : ROWS_A_PAGE },
        signal,
      );
      const named = operators.items.map((row) => ({ ...row, name: row.name ?? ORIGINS.get(query().by)?.none ?? "" }));
      const items = named.filter(({ name }) => name.toLowerCase().includes(wanted));
      most = largest([page.cursor ? most : 0, ...items.map(({ change }) => Math.abs(change ?? 0))]);
      return { ...operators, items };
    },
    empty: () => empty("No operator has that in its name"),
  });
  /** @param {Record<string, string>} changes */
  const change = (changes) => {
    address.update(changes);
    list.reload();
  };
  const controls = h(
    "div",
    "row",
    groupingChooser(query().by, (by) => change({ by })),
    searchField("Filter operators", address.text("q"), (q) => change({ q })),
    tableDownloads((format) => apiUrl("/compare.{format}", { ...query(), sort: list.sort, format })),
  );
  return card("Operators", controls, list.element);
}

/** @param {Visit} visit @param {Api<"Comparison">} reply */
function phaseChooser({ address }, { phase, totals }) {
  const others = totals.flatMap(({ name }) => /^Step time, (\w+)$/.exec(name)?.[1] ?? []);
  const links = others.map((other) =>
    link(`Compare ${other} steps`, href("/compare", { ...Object.fromEntries(address.params), phase: other })),
  );
  return h("p", "row", h("strong", "", `${words(phase ?? "")} steps`), links);
}

/** @param {Visit} visit @param {Sides} sides */
async function comparison(visit, sides) {
  const reply = await get("/compare", { ...sides, limit: 1 }, visit.signal);
  const { totals, steps, memory, memory_breakdowns, notes, basis, complete } = reply;
  const losses = notes.filter((note) => /^The \w+ is incomplete: /.test(note));
  const isMemoryAlone = basis === "memory";
  const figures = (isMemoryAlone ? memory.slice(0, MOST_FIGURES) : totals).map((total) =>
    figure(total.name, trend(total), `${amount(total, "base")} → ${amount(total, "candidate")}`),
  );
  /** @param {string} title @param {string} column @param {Api<"Change">[]} rows */
  const list = (title, column, rows) =>
    rows.length > 0 && card(title, null, h("div", "capped", table(changeColumns(column, null), rows)));
  return h(
    "div",
    "stack",
    !complete &&
      card(
        "A side is incomplete",
        null,
        h(
          "ul",
          "notes",
          losses.map((loss) => h("li", "", badge("warning", "Warning"), h("p", "", loss))),
        ),
      ),
    reply.grown_cause && h("p", "headline", reply.grown_cause.message),
    reply.phase && phaseChooser(visit, reply),
    h("div", "figures", figures),
    h("p", "muted", badge("info", BASES[basis]), " ", notes.slice(losses.length).join(" ")),
    !isMemoryAlone && operatorCard(visit, sides, reply.by ?? "type"),
    h("div", "cards", list("Steps", "Step", steps), list("Memory", "Pool or model", memory)),
    memory_breakdowns.map(breakdownCard),
  );
}

/** @param {Visit} visit */
export async function compareView(visit) {
  const { address, signal, place } = visit;
  const { items } = await get("/profiles", { status: "ready", limit: MOST_PROFILES }, signal);
  for (const id of [address.text("base"), address.text("candidate")]) {
    if (id && !items.some((profile) => profile.id === id))
      items.push(await get("/profiles/{profile_id}", { profile_id: id }, signal));
  }
  document.title = "Compare · npuscope";
  fill(place, h("h1", "", "Compare"));
  const advice = "Both need kernels, memory records or a compiled model. The base is the one that you measure against.";
  const result = new Region(signal);
  const compare = () =>
    result.show(async (signal) => {
      const sides = sidesOf(address);
      if (sides.base && sides.candidate) return comparison({ ...visit, signal }, sides);
      return empty("Choose two profiles", advice, link("Upload another", "#/"));
    });
  compare();
  return h("div", "page", sideChoosers(address, items, compare), result.element);
}
