/** Compare: what changed between two profiles. */

import { href, profileHref } from "../../core/address.js";
import { apiUrl, get } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { count, date, duration, words } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { badge, card, figure, muted } from "../../ui/content.js";
import { iconButton, link, searchField, select } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { empty, fetched } from "../../ui/states.js";
import { PagedTable, table } from "../../ui/table.js";
import { GROUPINGS, groupingChooser, ORIGINS } from "../operators/groupings.js";
import { amount, changeColumns, trend } from "./changes.js";
import { breakdownCard } from "./memory.js";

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

/** @param {Sides} sides @param {Api<"Comparison">} reply */
function phaseChooser(sides, { phase, totals }) {
  const others = totals.flatMap(({ name }) => /^Step time, (\w+)$/.exec(name)?.[1] ?? []);
  const links = others.map((other) => link(`Compare ${other} steps`, href("/compare", { ...sides, phase: other })));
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
    reply.phase && phaseChooser(sides, reply),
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
  const sides = sidesOf(address);
  const { items } = await get("/profiles", { status: "ready", limit: MOST_PROFILES }, signal);
  for (const id of [sides.base, sides.candidate]) {
    if (id && !items.some((profile) => profile.id === id))
      items.push(await get("/profiles/{profile_id}", { profile_id: id }, signal));
  }
  document.title = "Compare · npuscope";
  fill(place, h("h1", "", "Compare"));
  /** @param {Record<string, string | number | null>} changes */
  const go = (changes) => (location.hash = href("/compare", { ...sides, by: address.text("by"), ...changes }));
  /** @param {"base" | "candidate"} side @param {string} label */
  const scope = (side, label) => {
    const { ranks = [], counts } = items.find(({ id }) => id === sides[side]) ?? {};
    /** @type {[string, string][]} */
    const options = (ranks ?? []).map((rank) => [String(rank), `Rank ${rank}`]);
    /** @type {HTMLInputElement} */
    const steps = h("input", {
      class: "short scope",
      value: sides[`${side}_steps`],
      placeholder: "Steps, as 2-5",
      pattern: "[0-9]+(-[0-9]*)?",
      "aria-label": `Steps of the ${label} side`,
      onchange: () => steps.reportValidity() && go({ [`${side}_steps`]: steps.value }),
    });
    const rank = select(
      `Rank of the ${label} side`,
      [["", "All ranks"], ...options],
      address.text(`${side}_rank`),
      (value) => go({ [`${side}_rank`]: value }),
    );
    rank.classList.add("scope");
    return counts?.tasks ? [options.length > 1 && rank, steps] : null;
  };
  /** @param {"base" | "candidate"} side @param {string} label */
  const chooser = (side, label) => {
    const usable = items.filter(
      ({ id, counts }) => counts?.tasks || counts?.pools || counts?.graphs || id === sides[side],
    );
    const options = usable.map(
      ({ id, name, created_at }) => /** @type {[string, string]} */ ([id, `${name} · ${date(created_at)}`]),
    );
    const field = select(label, [["", "Choose a profile"], ...options], sides[side], (id) =>
      go({ [side]: id, [`${side}_rank`]: null, [`${side}_steps`]: null, phase: null, by: null }),
    );
    return h(
      "div",
      "side",
      h("strong", "", label),
      field,
      scope(side, side === "base" ? "first" : "second"),
      sides[side] && link("Open", profileHref(sides[side])),
    );
  };
  const swap = iconButton("compare", "Swap the sides", () =>
    go({
      base: sides.candidate,
      candidate: sides.base,
      base_rank: sides.candidate_rank,
      candidate_rank: sides.base_rank,
      base_steps: sides.candidate_steps,
      candidate_steps: sides.base_steps,
    }),
  );
  const advice = "Both need kernels, memory records or a compiled model. The base is the one that you measure against.";
  return h(
    "div",
    "page",
    h("div", "card sides", chooser("base", "Base"), swap, chooser("candidate", "Candidate")),
    sides.base && sides.candidate
      ? fetched(signal, () => comparison(visit, sides))
      : empty("Choose two profiles", advice, link("Upload another", "#/")),
  );
}
