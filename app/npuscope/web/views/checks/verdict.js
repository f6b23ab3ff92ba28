/** The checks of a profile in a few words. A plan is called sound only if no file is unread and no check unrun. */

import { count, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";

/** @import { Tone } from "../../ui/content.js" */

/** @type {Record<Api<"Check">["outcome"], { tone: Tone, label: string }>} In the order in which they matter. */
export const OUTCOMES = {
  failed: { tone: "error", label: "Failed" },
  not_run: { tone: "warning", label: "Not run" },
  passed: { tone: "good", label: "Passed" },
  not_applicable: { tone: "muted", label: "Not applicable" },
};

/**
 * @param {Api<"Check">[]} checks
 * @param {Api<"Finding">[]} gravest The first findings by severity.
 * @param {Api<"Profile">} profile
 * @returns {{ tone: Tone, title: string, tally: string }}
 */
export function verdictOf(checks, gravest, { complete }) {
  /** @param {string} outcome */
  const number = (outcome) => checks.filter((check) => check.outcome === outcome).length;
  const tally = Object.entries(OUTCOMES)
    .filter(([outcome]) => number(outcome) && outcome !== "not_applicable")
    .map(([outcome, { label }]) => `${count(number(outcome))} ${label.toLowerCase()}`)
    .join(", ");
  const findings = sum(checks.map((check) => check.finding_count));
  if (findings) return { tone: gravest[0]?.severity ?? "error", title: plural(findings, "finding"), tally };
  if (complete === false) return { tone: "warning", title: "Incomplete", tally };
  if (!number("passed")) return { tone: "muted", title: "Not checked", tally };
  return number("not_run") ? { tone: "info", title: "Partly checked", tally } : { tone: "good", title: "Sound", tally };
}
