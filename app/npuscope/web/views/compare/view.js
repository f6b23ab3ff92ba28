/** Compare: what changed between two profiles. */

import { href, profileHref } from "../../core/address.js";
import { apiUrl, get } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { count, date, duration } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { badge, card, figure, muted } from "../../ui/content.js";
import { iconButton, link, searchField, segments, select } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { empty, fetched } from "../../ui/states.js";
import { PagedTable, table } from "../../ui/table.js";
import { amount, changeColumns, trend } from "./changes.js";
import { breakdownCard } from "./memory.js";

/** @import { Column } from "../../ui/table.js" */
/** @typedef {{ base: string, candidate: string }} Sides */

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

/** @param {Visit} visit @param {Sides} sides */
function operatorCard({ address, signal }, sides) {
  const query = () => ({ ...sides, by: address.choice("by", /** @type {const} */ (["type", "name"])) });
  let most = 0;
  /** @type {Column<Api<"OperatorChange">>[]} */
  const columns = [
    ...changeColumns("Operator", () => most),
    {
      title: "Calls",
      kind: "number",
      sort: "candidate_count",
      cell: (row) => muted(`${count(row.base_count)} → ${count(row.candidate_count)}`),
    },
    {
      title: "Mean",
      kind: "number",
      sort: "mean_change_percent",
      cell: (row) => muted(`${duration(row.base_mean_ns)} → ${duration(row.candidate_mean_ns)}`),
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
      const items = operators.items.filter(({ name }) => name.toLowerCase().includes(wanted));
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
    segments(
      "Group by",
      [
        ["type", "By type"],
        ["name", "By name"],
      ],
      query().by,
      (by) => change({ by }),
    ),
    searchField("Filter operators", address.text("q"), (q) => change({ q })),
    tableDownloads((format) => apiUrl("/compare.{format}", { ...query(), sort: list.sort, format })),
  );
  return card("Operators", controls, list.element);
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
    h("div", "figures", figures),
    h("p", "muted", badge("info", BASES[basis]), " ", notes.slice(losses.length).join(" ")),
    !isMemoryAlone && operatorCard(visit, sides),
    h("div", "cards", list("Steps", "Step", steps), list("Memory", "Pool or model", memory)),
    memory_breakdowns.map(breakdownCard),
  );
}

/** @param {Visit} visit */
export async function compareView(visit) {
  const { address, signal, place } = visit;
  const sides = { base: address.text("base"), candidate: address.text("candidate") };
  const { items } = await get("/profiles", { status: "ready", limit: MOST_PROFILES }, signal);
  for (const id of Object.values(sides)) {
    if (id && !items.some((profile) => profile.id === id))
      items.push(await get("/profiles/{profile_id}", { profile_id: id }, signal));
  }
  document.title = "Compare · npuscope";
  fill(place, h("h1", "", "Compare"));
  /** @param {Partial<Sides>} changes */
  const go = (changes) => (location.hash = href("/compare", { ...sides, ...changes }));
  /** @param {keyof Sides} side @param {string} label */
  const chooser = (side, label) => {
    const usable = items.filter(
      ({ id, counts }) => counts?.tasks || counts?.pools || counts?.graphs || id === sides[side],
    );
    const options = usable.map(
      ({ id, name, created_at }) => /** @type {[string, string]} */ ([id, `${name} · ${date(created_at)}`]),
    );
    const field = select(label, [["", "Choose a profile"], ...options], sides[side], (id) => go({ [side]: id }));
    return h("div", "side", h("strong", "", label), field, sides[side] && link("Open", profileHref(sides[side])));
  };
  const swap = iconButton("compare", "Swap the sides", () => go({ base: sides.candidate, candidate: sides.base }));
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
