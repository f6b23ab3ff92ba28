/** Small arithmetic that several views share. */

/** @param {number} value @param {number} lowest @param {number} highest */
export function clamp(value, lowest, highest) {
  return Math.max(lowest, Math.min(highest, value));
}

/** @param {Iterable<number | null | undefined>} values */
export function largest(values) {
  let most = 0;
  for (const value of values) most = Math.max(most, value ?? 0);
  return most;
}

/** @param {(number | null | undefined)[]} values */
export function sum(values) {
  return values.reduce((/** @type {number} */ total, value) => total + (value ?? 0), 0);
}

/**
 * The first position in [first, stop) of ascending values that holds more than `value`, or `stop`.
 * @param {number[]} values
 * @param {number} value
 */
export function firstAfter(values, value, first = 0, stop = values.length) {
  while (first < stop) {
    const middle = (first + stop) >>> 1;
    if (values[middle] > value) stop = middle;
    else first = middle + 1;
  }
  return first;
}
