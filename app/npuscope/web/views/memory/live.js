/** What is live at one point: an account of it that adds up, and the buffers themselves. */

import { h } from "../../core/dom.js";
import { bytes, count, percent, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { muted, section, stackedBar, swatch } from "../../ui/content.js";
import { empty } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { colourOf, holderName } from "./kinds.js";

/** @import { Share } from "../../ui/content.js" */

const OPERATORS_SHOWN = 6;

/** @param {string} label @param {number | null} value @param {string} colour @returns {Share} */
function share(label, value, colour) {
  return { label, value: value ?? 0, colour, text: bytes(value) };
}

/** @param {string} title @param {Share[]} parts @param {number} whole */
function shares(title, parts, whole) {
  const rows = table(
    [
      { title, kind: "name", cell: (part) => [swatch(part.colour), holderName(part.label)] },
      { title: "Size", kind: "number", cell: (part) => part.text },
      { title: "Share", kind: "number", cell: (part) => muted(percent(part.value / whole)) },
    ],
    parts,
  );
  return [stackedBar(parts), rows];
}

/** Who holds what is in use, and then what the process holds around that. @param {Api<"Account">} account */
export function accountOf(account) {
  const { allocated_bytes, total_bytes } = account;
  const operators = account.operators.slice(0, OPERATORS_SHOWN);
  const inUse = [
    ...operators.map(({ name, kind, bytes: size, count: times }) =>
      share(`${name ?? "Unnamed"} × ${count(times)}`, size, colourOf(name, kind)),
    ),
    share("Other buffers", account.known_bytes - sum(operators.map((operator) => operator.bytes)), "activity"),
    share("From before the capture", account.before_capture_bytes, "pinned"),
    share("Unknown", account.unknown_bytes, "faint"),
    share("Released, but not recorded", account.unrecorded_release_bytes, "surface"),
  ].filter((part) => part.value);
  const around = [
    share("Its cache, reserved but unused", account.cache_bytes, "line"),
    ...account.modules.map(({ name, bytes: size }) =>
      share(`${name} module${name === "APP" ? ", the framework's" : ""}`, size, "faint"),
    ),
  ].filter((part) => part.value);
  const holders = inUse.length > 0 && [
    shares("Held by", inUse, allocated_bytes || account.known_bytes),
    account.unknown_reason && h("p", "muted", account.unknown_reason),
  ];
  const outside = account.modules.length
    ? "with the allocator's cache and other modules"
    : "with the allocator's cache";
  const process = around.length > 0 && [
    h("p", "", h("strong", "", bytes(total_bytes)), " ", muted(`on the device, ${outside}`)),
    shares("Part", [share("In use in this allocator", allocated_bytes, "accent"), ...around], total_bytes),
  ];
  const driver =
    account.process_bytes !== null &&
    h("p", "muted", `The driver saw ${bytes(account.process_bytes)} for the process.`);
  return (holders || process) && section(`Account of the ${bytes(allocated_bytes)} in use`, holders, process, driver);
}

/** For a plan, its buffers side by side, to the scale of the peak. @param {Api<"Peak">} live */
export function composition(live) {
  const parts = live.items.map(({ name, size_bytes, pinned }) =>
    share(name ?? "Unnamed", size_bytes, pinned ? "pinned" : colourOf(name)),
  );
  const listed = sum(parts.map((part) => part.value));
  parts.push(
    share(plural(live.total - parts.length, "smaller buffer"), Math.max((live.bytes ?? 0) - listed, 0), "line"),
  );
  return h("div", "part composition", stackedBar(parts, Math.max(live.peak_bytes ?? 0, listed)));
}

export function noBuffers() {
  return empty("No buffers", "None is recorded that fits.");
}
