/** The collectives with the longest waits, and one of them across its ranks. */

import { h } from "../../core/dom.js";
import { bytes, count, duration, plural, UNKNOWN } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { badge, card, legend, muted, stackedBar } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { empty, Region } from "../../ui/states.js";
import { PagedTable, table } from "../../ui/table.js";
import { bandwidth } from "./links.js";
import { rankName } from "./waits.js";

/** @import { Column } from "../../ui/table.js" */
/** @typedef {{ name: string, last: boolean, length: number | null, call?: Api<"Call"> }} Member */

const MOST_MEMBERS = 64;
const KEYS = [
  { label: "Waiting", colour: "cause-peer-wait" },
  { label: "Transfer", colour: "cause-transfer" },
  { label: "Other or unknown", colour: "line" },
];

/** @type {Column<Api<"Collective">>[]} */
const COLUMNS = [
  { title: "Collective", kind: "name", sort: "name", cell: (row) => row.name },
  { title: "Step", kind: "number", sort: "step", cell: (row) => count(row.step), known: (row) => row.step },
  { title: "Group", sort: "group", cell: (row) => muted(row.role ?? row.group ?? UNKNOWN), known: (row) => row.group },
  {
    title: "Last",
    sort: "last_rank",
    cell: (row) =>
      row.last_captured === null ? muted("Unknown") : rankName({ rank: row.last_rank, run: row.last_run }),
  },
  { title: "Waited", kind: "number", sort: "wait_ns", cell: (row) => duration(row.wait_ns) },
  {
    title: "Bus bandwidth",
    kind: "number",
    sort: "bus_bandwidth",
    cell: (row) => bandwidth(row.bus_bandwidth),
    known: (row) => row.bus_bandwidth,
  },
];

/** The latest first. @param {Api<"CollectiveDetails">} collective @returns {Member[]} */
function membersOf({ ranks, absent, last_rank, last_run, last_device_id, last_captured }) {
  const captured = ranks.map((call) => {
    const last = call.run === last_run && call.device_id === last_device_id;
    return { name: rankName(call), last, length: call.duration_ns, call };
  });
  const others = absent.map(({ position, rank, remaining_ns }) => ({
    name: rank === null ? `Position ${position}` : `Rank ${rank}`,
    last: last_captured !== null && rank !== null && rank === last_rank,
    length: remaining_ns,
  }));
  /** @param {Member} member */
  const length = (member) => member.length ?? Number.MAX_SAFE_INTEGER;
  return [...captured, ...others].sort((a, b) => length(a) - length(b));
}

/** @param {Context} context @param {Api<"CollectiveDetails">} collective */
function acrossRanks({ to }, collective) {
  const members = membersOf(collective);
  const longest = largest(members.map(({ length }) => length));
  /** @param {Member} member */
  function bar({ call, length }) {
    if (length === null) return muted("Nobody waited for it");
    const wait = call?.wait_ns ?? 0;
    const transfer = Math.min(call?.transfer_ns ?? 0, length - wait);
    const values = [wait, transfer, length - wait - transfer];
    const element = stackedBar(
      KEYS.map((key, at) => ({ ...key, value: values[at], text: duration(values[at]) })),
      longest,
    );
    element.classList.add("from-the-end");
    return element;
  }
  /** @param {Member} member */
  const title = ({ name, last, call }) =>
    h(
      "span",
      "row",
      call ? link(name, to("timeline", { slice: call.slice })) : [name, muted("not uploaded")],
      last && badge("warning", "Last"),
      call?.retry && badge("error", "Retried"),
      call?.relay && badge("info", "Relayed"),
    );
  const list = table(
    [
      { title: "Rank", cell: title },
      { title: "From its arrival to the end", kind: "wide", cell: bar },
      { title: "Time", kind: "number", cell: ({ length }) => duration(length) },
      { title: "Moved", kind: "number", cell: ({ call }) => bytes(call?.bytes), known: ({ call }) => call?.bytes },
    ],
    members.slice(0, MOST_MEMBERS),
  );
  const { name, size, seen_count, algorithm } = collective;
  const seen =
    size === null ? `${plural(seen_count, "rank")} seen` : `${count(seen_count)} of ${plural(size, "rank")} seen`;
  const cut = members.length > MOST_MEMBERS && `the ${MOST_MEMBERS} latest are shown`;
  const note = `${[seen, cut, algorithm].filter(Boolean).join(", ")}. A rank's name leads to its call on the timeline.`;
  return card(name, legend(KEYS), h("div", "capped", list), h("footer", "", muted(note)));
}

/** @param {Context} context @param {number | undefined} first The one to show until another is picked. */
export function collectiveCards(context, first) {
  const { api, address, signal } = context;
  const chosen = new Region(signal);
  /** @param {number} collective */
  const show = (collective) =>
    chosen.show(async (signal) =>
      acrossRanks(context, await api.get("/collectives/{collective}", { collective }, signal)),
    );
  const picked = () => address.integer("collective") ?? first;
  const list = new PagedTable(signal, {
    columns: COLUMNS,
    sort: "-wait_ns",
    load: (page, signal) => api.get("/collectives", { ...page, with_ranks: false }, signal),
    picked: (row) => row.id === picked(),
    onpick: ({ id }) => {
      address.update({ collective: id });
      show(id);
    },
    empty: () => empty("No collective could be matched", "The ranks recorded different numbers of calls."),
  });
  const initial = picked();
  if (initial !== undefined) {
    const isLinked = address.params.has("collective");
    show(initial).then(() => isLinked && chosen.element.scrollIntoView({ block: "nearest" }));
  }
  return h("div", "cards", card("Collectives", null, h("div", "capped", list.element)), chosen.element);
}
