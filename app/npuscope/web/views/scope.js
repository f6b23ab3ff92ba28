/** The choosers of a rank and a step, which Operators and Flame share. */

import { h } from "../core/dom.js";
import { runName, words } from "../core/format.js";
import { select } from "../ui/controls.js";

/** @import { Changes } from "../core/address.js" */

const MOST_LISTED_STEPS = 200;

/** @param {Context} context @param {(changes: Changes) => unknown} change */
export async function scopeChoosers({ api, address, profile }, change) {
  const { step_count, buckets } = await api.get("/step-curve", { width: MOST_LISTED_STEPS });
  /** @param {string} name @param {string} label @param {string} all @param {[string, string][]} options */
  const chooser = (name, label, all, options) => {
    const chosen = String(address.integer(name) ?? "");
    // A link can name one that this profile lacks. It still filters, so it must be seen.
    if (chosen && !options.some(([value]) => value === chosen))
      options.push([chosen, `${words(name)} ${chosen} (not here)`]);
    return (
      (options.length > 1 || chosen) &&
      select(label, [["", all], ...options], chosen, (value) => change({ [name]: value }))
    );
  };
  /** @type {HTMLInputElement} */
  const typed = h("input", {
    type: "number",
    class: "short",
    min: 0,
    value: address.text("step"),
    placeholder: "All steps",
    "aria-label": "Step",
    onchange: () => change({ step: typed.value }),
  });
  const steps = [...new Set(buckets.map(({ first_step }) => String(first_step)))];
  return [
    chooser(
      "run",
      "Rank",
      "All ranks",
      profile.runs.map(({ id }) => [String(id), runName(profile, id)]),
    ),
    step_count > MOST_LISTED_STEPS
      ? typed
      : chooser(
          "step",
          "Step",
          "All steps",
          steps.map((step) => [step, `Step ${step}`]),
        ),
  ];
}
