/** Numbers as people read them. Unknown is a dash. */

/** @typedef {number | null | undefined} Figure */

export const UNKNOWN = "–";

const TIME_UNITS = ["ns", "µs", "ms", "s"];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });

/** @param {(value: number) => string} write @returns {(value: Figure) => string} */
const orUnknown = (write) => (value) => (value === null || value === undefined ? UNKNOWN : write(value));

/**
 * The largest unit that `value` fills, and its size.
 * @param {number} value @param {number} base @param {string[]} units
 */
function unitFor(value, base, units) {
  let power = 0;
  while (power < units.length - 1 && Math.abs(value) >= base ** (power + 1)) power++;
  return { name: units[power], size: base ** power };
}

/** @param {number} value @param {number} base @param {string[]} units */
function scaled(value, base, units) {
  const unit = unitFor(value, base, units);
  const amount = value / unit.size;
  return `${amount.toFixed(unit.size === 1 ? 0 : Math.abs(amount) < 100 ? 2 : 1)} ${unit.name}`;
}

export const count = orUnknown((value) => GROUPED.format(value));
export const duration = orUnknown((ns) => scaled(ns, 1000, TIME_UNITS));
export const bytes = orUnknown((size) => scaled(size, 1024, BYTE_UNITS));
export const percent = orUnknown((share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`));
export const exactBytes = orUnknown((size) => (size < 1024 ? bytes(size) : `${bytes(size)} (${count(size)} B)`));

/** A time to the nanosecond. */
export const instant = orUnknown((ns) => timeTick(Math.round(ns), 1, ns));

/**
 * A time with just the digits that tell it from its neighbours `step` away, in the unit that suits `reach`.
 * @param {number} ns @param {number} step @param {number} reach
 */
export function timeTick(ns, step, reach) {
  const unit = unitFor(reach, 1000, TIME_UNITS);
  const digits = Math.max(0, Math.ceil(Math.log10(unit.size / step) - 1e-9));
  return `${(ns / unit.size).toFixed(digits).replace(/(?<=\.(?:\d{3})+)(?=\d)/g, "\u202f")} ${unit.name}`;
}

/**
 * The same for bytes, where `step` is a power of two.
 * @param {number} size
 * @param {number} step
 */
export function byteTick(size, step) {
  const unit = unitFor(step * 4, 1024, BYTE_UNITS);
  return size && unit.size > 1 ? `${count(size / unit.size)} ${unit.name}` : count(size);
}

/** @param {Figure} value @param {(value: Figure) => string} write */
export function signed(value, write) {
  return value ? (value > 0 ? "+" : "−") + write(Math.abs(value)) : write(value);
}

/** @param {number} amount @param {string} noun */
export function plural(amount, noun, nouns = `${noun}s`) {
  return `${count(amount)} ${amount === 1 ? noun : nouns}`;
}

/** @param {Figure[] | null | undefined} dims */
export function shape(dims) {
  return dims ? `[${dims.map((dim) => dim ?? "?").join(", ") || " "}]` : UNKNOWN;
}

/** @param {string} iso */
export function date(iso) {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** `not_applicable` as "Not applicable". @param {string} code */
export function words(code) {
  return code.charAt(0).toUpperCase() + code.slice(1).replaceAll("_", " ");
}

/**
 * A profiled process, by its rank if it has one.
 * @param {Api<"Profile">} profile
 * @param {number} run
 */
export function runName(profile, run) {
  const { rank, name, capture = 0 } = profile.runs[run];
  if (rank === null) return name;
  const others = profile.runs.filter((other) => other.rank === rank && other.id !== run);
  if (!others.length) return `Rank ${rank}`;
  return `Rank ${rank} · ${others.some((other) => other.name === name) ? `capture ${capture + 1}` : name}`;
}
