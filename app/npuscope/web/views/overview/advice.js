/** What to fix. Each item links to its largest case, and unfolds to the rest of its evidence. */

import { h } from "../../core/dom.js";
import { bytes, count, duration, percent, plural, runName, words } from "../../core/format.js";
import { badge, card, facts, muted } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { table } from "../../ui/table.js";

/** @import { Child } from "../../core/dom.js" */

const SHOWN = 5;
const UNITS = { _ns: duration, _bytes: bytes, _share: percent };

/** Text in which code is between backticks. @param {string} text */
export function withCode(text) {
  return text.split("`").map((piece, at) => (at % 2 ? h("code", "", piece) : piece));
}

/** @param {Context} context @param {Api<"Case">} one */
function placeOf({ to }, { slice, task, pool, lifetime, at, graph, node }) {
  if (slice !== null || task !== null) return to("timeline", slice === null ? { task } : { slice });
  if (pool !== null) return to("memory", { pool, buffer: lifetime, at });
  return graph === null ? null : to("graph", { graph, node });
}

/** @param {string} name @param {string | number | null} value @returns {[string, Child]} */
function figureOf(name, value) {
  const [ending, write] = Object.entries(UNITS).find(([each]) => name.endsWith(each)) ?? ["", count];
  const label = name.startsWith("npu_") ? name : words(name.slice(0, name.length - ending.length));
  return [label, typeof value === "number" ? write(value) : value];
}

/** @param {Context} context @param {Api<"Evidence">} evidence */
function evidenceOf(context, { cases, figures }) {
  const { profile } = context;
  /** @param {Api<"Case">} one */
  const name = (one) => {
    const place = placeOf(context, one);
    return place ? link(one.name, place) : one.name;
  };
  const list = table(
    [
      { title: "Case", kind: "prose", cell: name },
      { title: "Time", kind: "number", cell: (one) => duration(one.duration_ns), known: (one) => one.duration_ns },
      { title: "Size", kind: "number", cell: (one) => bytes(one.bytes), known: (one) => one.bytes },
      { title: "Count", kind: "number", cell: (one) => count(one.count), known: (one) => one.count },
      {
        title: "Largest on",
        cell: (one) => one.run !== null && muted(runName(profile, one.run)),
        known: (one) => (profile.runs.length > 1 ? one.run : null),
      },
      { title: "Detail", kind: "prose", cell: (one) => muted(one.detail), known: (one) => one.detail },
      { title: "Module", kind: "prose", cell: (one) => one.module, known: (one) => one.module },
      {
        title: "Source",
        kind: "prose",
        cell: (one) => h("code", { title: one.call_stack.join("\n") }, one.source),
        known: (one) => one.source,
      },
    ],
    cases,
  );
  const numbers = Object.entries(figures).map(([key, value]) => figureOf(key, value));
  const body = [cases.length > 0 && list, numbers.length > 0 && facts(numbers)].filter(Boolean);
  return body.length > 0 && h("details", "", h("summary", "", "Evidence"), ...body);
}

/** @param {Api<"RankedAdvice">} advice */
function saving({ saving_ns, shared_saving_ns, saving_bytes, saving_basis, is_failure, needs_every_rank }) {
  if (needs_every_rank)
    return [muted("Saves at most"), h("strong", "", duration(shared_saving_ns)), muted("if all ranks gain")];
  if (is_failure && !saving_bytes) return badge("error", "Failure");
  if (saving_ns === null && saving_bytes === null) return muted("Saving unknown");
  const amount = saving_ns === null ? bytes(saving_bytes) : duration(saving_ns);
  return [muted(saving_basis === "upper_bound" ? "Saves at most" : "Saves about"), h("strong", "", amount)];
}

/** @param {Context} context @param {Api<"RankedAdvice">} advice */
function item(context, advice) {
  const { title, code, message, remedy, source, topic, evidence } = advice;
  const largest = evidence.cases.map((one) => placeOf(context, one)).find(Boolean);
  const place = topic === "communication" ? context.to("communication") : largest;
  return h(
    "li",
    "",
    h("div", "saving", saving(advice)),
    h(
      "div",
      "finding",
      h("h3", "", place ? link(title, place) : title, " ", muted(code)),
      h("p", "", withCode(message), source && [" The largest case is at ", h("code", "", source), "."]),
      h("p", "", h("strong", "", "Fix: "), withCode(remedy)),
      evidenceOf(context, evidence),
    ),
  );
}

/** @param {Api<"MissingInput">} missing */
function missingInput({ codes, reason, switch: remedy }) {
  return h("li", "", h("p", "", h("strong", "", codes.join(", ")), ". ", withCode(`${reason} ${remedy ?? ""}`)));
}

/** @param {Context} context @param {Api<"Diagnosis">} diagnosis */
export function adviceCard(context, { advice, not_run, passed, limits }) {
  if (!advice.length && !not_run.length && !passed.length) return null;
  /** @param {Api<"RankedAdvice">[]} some */
  const list = (some) =>
    h(
      "ol",
      "advice",
      some.map((one) => item(context, one)),
    );
  /** @param {number} amount @param {string} summary @param {() => Child} body */
  const folded = (amount, summary, body) => amount > 0 && h("details", "folded", h("summary", "", summary), body());
  const [major, minor] = [advice.filter((one) => !one.is_minor), advice.filter((one) => one.is_minor)];
  const [more, skipped] = [major.slice(SHOWN), not_run.flatMap(({ codes }) => codes).length];
  return card(
    "What to fix",
    passed.length > 0 &&
      h("span", { class: "muted", title: passed.join(", ") }, `${plural(passed.length, "rule")} found nothing`),
    major.length > 0 && list(major.slice(0, SHOWN)),
    folded(more.length, `${count(more.length)} more`, () => list(more)),
    folded(minor.length, `${plural(minor.length, "finding")} that would save under 1% now`, () => list(minor)),
    folded(skipped, `${plural(skipped, "rule")} not run`, () => h("ul", "notes", not_run.map(missingInput))),
    limits.length > 0 && h("footer", "muted", limits.join(" ")),
  );
}
