/** The ways to group kernels, which Operators and Compare share. */

import { segments } from "../../ui/controls.js";

/** @typedef {keyof typeof GROUPINGS} Grouping */

export const GROUPINGS = {
  type: { label: "By type", title: "Type" },
  name: { label: "By name", title: "Name" },
  shape: { label: "By shape", title: "Type and input shapes" },
  framework: { label: "By operator", title: "Framework operator" },
  module: { label: "By module", title: "Module" },
  source: { label: "By line", title: "Source line" },
  range: { label: "By range", title: "Range" },
};

const STACKS = "Profile with with_stack=True and with_modules=True, and upload the whole folder.";

/** The groupings in the user's own terms. @type {Map<string, { filter: string, none: string, remedy: string }>} */
export const ORIGINS = new Map([
  [
    "framework",
    {
      filter: "framework_operator",
      none: "Outside any operator",
      remedy: "No kernel has an operator. Profile with ProfilerActivity.CPU too. A replayed graph has none.",
    },
  ],
  ["module", { filter: "module", none: "Outside any module", remedy: `No kernel has a module. ${STACKS}` }],
  ["source", { filter: "source", none: "No line is known", remedy: `No kernel has a source line. ${STACKS}` }],
  [
    "range",
    {
      filter: "user_range",
      none: "Outside any range",
      remedy: "No kernel lies in a range. Mark your code with torch.profiler.record_function.",
    },
  ],
]);

/** @param {Grouping} chosen @param {(by: Grouping) => unknown} onchange */
export function groupingChooser(chosen, onchange) {
  const options = Object.entries(GROUPINGS).map(([by, { label }]) => /** @type {[Grouping, string]} */ ([by, label]));
  return segments("Group by", options, chosen, onchange);
}
