/** Checks: the findings, and each check's outcome with how much it examined. */

import { h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { badge, card, muted } from "../../ui/content.js";
import { select, spacer, textButton } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { empty, Region } from "../../ui/states.js";
import { PagedTable, table } from "../../ui/table.js";
import { lossCard } from "../notes.js";
import { findingDetails } from "./finding.js";
import { OUTCOMES, verdictOf } from "./verdict.js";

const MOST_ROWS = 400;

/**
 * @param {Context} context
 * @param {{ graph: number | null, code: string }} filter
 * @param {Page<Api<"Finding">>} findings The gravest that the filter keeps.
 * @param {number} omitted How many more were counted but not listed.
 */
function findingBrowser(context, filter, findings, omitted) {
  const { api, address, signal, to } = context;
  const details = new Region(signal);
  /** @param {number} id */
  const open = (id) => {
    address.update({ finding: id });
    details.show((signal) =>
      findingDetails(context, id, signal).catch((error) => {
        if (error.cause !== 404) throw error;
        return empty("That finding is not in this profile", "The link may be old. Choose a finding from the list.");
      }),
    );
  };
  open(address.integer("finding") ?? findings.items[0].id);
  /** @type {PagedTable<Api<"Finding">>} */
  const list = new PagedTable(signal, {
    columns: [
      { title: "Finding", sort: "severity", cell: (finding) => badge(finding.severity, finding.code) },
      { title: "Node", kind: "name", sort: "node", cell: (finding) => finding.node },
    ],
    sort: "severity",
    load: (page, signal) => api.get("/findings", { ...filter, ...page }, signal),
    onpick: ({ id }) => open(id),
    picked: ({ id }) => id === address.integer("finding"),
    empty: () => empty("No findings"),
  });
  const widen = filter.code && textButton("Show all", () => (location.hash = to("checks", { graph: filter.graph })));
  const downloads = tableDownloads((format) => api.url("/findings.{format}", { ...filter, format }));
  return h(
    "div",
    "master-detail",
    card(
      "Findings",
      h("div", "row", widen, downloads),
      h("div", "capped", list.element),
      omitted > 0 && h("footer", "muted", `${count(findings.total)} of ${count(findings.total + omitted)} are listed.`),
    ),
    details.element,
  );
}

/**
 * @param {Context} context
 * @param {Api<"Check">[]} checks
 * @param {Api<"Graph">[] | null} graphs Null if all are of one graph.
 */
function outcomeCard({ to }, checks, graphs) {
  const order = Object.keys(OUTCOMES);
  const rows = checks.toSorted((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome)).slice(0, MOST_ROWS);
  /** @param {Api<"Check">} check */
  const findings = ({ finding_count, omitted, graph, code }) =>
    finding_count > 0 &&
    h(
      "a",
      { href: to("checks", { graph, code }), title: omitted > 0 && `${count(omitted)} are counted but not listed` },
      count(finding_count),
    );
  const list = table(
    [
      { title: "Outcome", cell: ({ outcome }) => badge(OUTCOMES[outcome].tone, OUTCOMES[outcome].label) },
      { title: "Check", cell: (check) => h("code", "", check.code) },
      { title: "Graph", kind: "prose", cell: (check) => graphs?.[check.graph].label, known: () => graphs },
      { title: "Examined", kind: "number", cell: (check) => count(check.examined) },
      { title: "Findings", kind: "number", cell: findings, known: (check) => check.finding_count || null },
      {
        title: "What it looks for",
        kind: "prose",
        cell: ({ summary, reason, outcome }) => [
          summary,
          reason && outcome !== "not_applicable" && h("div", "muted", `Why: ${reason}`),
        ],
      },
    ],
    rows,
  );
  const cut =
    checks.length > rows.length &&
    muted(`The first ${MOST_ROWS} of ${count(checks.length)}. Choose a graph for the rest.`);
  return card("Outcomes", cut, list);
}

/** @param {Context} context */
export async function view(context) {
  const { api, address, counts, profile, to } = context;
  if (!counts.graphs)
    return empty("No compiled graph", "Upload an .om file or a graph dump to have its memory plan checked.");
  const filter = { graph: address.integer("graph"), code: address.text("code") };
  const [losses, graphs, checks, gravest, findings] = await Promise.all([
    lossCard(context),
    api.all("/graphs", {}),
    api.all("/checks", { graph: filter.graph }),
    api.get("/findings", { graph: filter.graph, sort: "severity", limit: 1 }),
    api.get("/findings", { ...filter, sort: "severity", limit: 1 }),
  ]);
  const { tone, title, tally } = verdictOf(checks, gravest.items, profile);
  const options = graphs.map(({ id, label }) => /** @type {[number, string]} */ ([id, label]));
  const chooser =
    graphs.length > 1
      ? select(
          "Graph",
          [[-1, `All ${plural(graphs.length, "graph")}`], ...options],
          filter.graph ?? -1,
          (graph) => (location.hash = to("checks", { graph: graph < 0 ? null : graph })),
        )
      : muted(`${graphs[0].name}, ${plural(counts.nodes, "node")}`);
  const omitted = sum(checks.map((check) => ([check.code, ""].includes(filter.code) ? check.omitted : 0)));
  const estimated =
    graphs.some((graph) => graph.sizes_are_estimates) && badge("info", "Sizes are estimates: atc JSON records none");
  return h(
    "div",
    "page",
    losses,
    h(
      "div",
      "row wide verdict",
      h("h2", "", badge(tone, title)),
      muted(tally && `Checks: ${tally}`),
      estimated,
      spacer(),
      chooser,
    ),
    findings.total > 0 && findingBrowser(context, filter, findings, omitted),
    outcomeCard(context, checks, graphs.length > 1 && filter.graph === null ? graphs : null),
  );
}
