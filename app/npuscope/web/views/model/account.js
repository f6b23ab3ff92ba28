/** The parts of a model's memory, which add up to its total. */

import { h } from "../../core/dom.js";
import { bytes, exactBytes, percent } from "../../core/format.js";
import { card, muted, stackedBar, swatch } from "../../ui/content.js";
import { table } from "../../ui/table.js";

/** The field, its label, its colour and its meaning. */
const PARTS = /** @type {const} */ ([
  ["weight_bytes", "Weights", "hue-0", "Constants, outside the arena"],
  ["variable_bytes", "Variables", "hue-1", "Kept from one run to the next"],
  ["input_bytes", "Inputs", "pinned", "Pinned: nothing else uses these bytes"],
  ["output_bytes", "Outputs", "muted", "Pinned too"],
  ["intermediate_bytes", "Intermediate tensors", "hue-3", "Those that are live at the peak"],
  ["workspace_bytes", "Workspaces", "hue-5", "Operators' scratch memory at the peak"],
  ["format_padding_bytes", "Format padding", "hue-7", "Zeros that fill formats such as NC1HWC0"],
  ["alignment_bytes", "Alignment padding", "hue-9", "Rounds each block up to 512 bytes"],
  ["layout_loss_bytes", "Layout loss", "line", "The arena minus its peak"],
  ["unknown_bytes", "Unknown", "faint", "In the arena, but not described"],
  ["other_arena_bytes", "Other arenas", "hue-11", "Peer-to-peer memory and long-lived workspaces"],
]);

/** @param {Api<"ModelAccount">} model */
export function accountCard(model) {
  const { total_bytes: total, zero_copy_bytes: zeroCopy, unknown_reason: unknown } = model;
  const parts = PARTS.map(([field, label, colour, meaning]) => {
    return { label, colour, meaning, value: model[field] ?? 0, text: bytes(model[field]) };
  }).filter((part) => part.value);
  const rows = table(
    [
      { title: "Part", cell: (part) => [swatch(part.colour), part.label] },
      { title: "Size", kind: "number", cell: (part) => h("span", { title: exactBytes(part.value) }, part.text) },
      { title: "Share", kind: "number", cell: (part) => percent(part.value / (total || 1)), known: () => total },
      { title: "What it is", kind: "prose", cell: (part) => muted(part.meaning) },
    ],
    parts,
  );
  const loading =
    zeroCopy !== null &&
    h(
      "p",
      "muted",
      `${bytes(zeroCopy)} of the arena is for inputs and outputs, which your program also allocates. Load the model with `,
      h("code", "", "ACL_MDL_WORKSPACE_MEM_OPTIMIZE"),
      " set to 1 to leave that part out.",
    );
  return card(
    total === null ? "Account" : `Account of ${bytes(total)}`,
    null,
    h(
      "div",
      "part",
      total !== null && stackedBar(parts),
      parts.length > 0 && rows,
      unknown && h("p", "", unknown),
      loading,
    ),
  );
}
