/** Light or dark: the system's choice until the user makes one. Canvases read their colours from the style sheet. */

const KEY = "npuscope.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

/** @type {Map<string, string>} */
const known = new Map();

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light");
  known.clear();
  dispatchEvent(new Event("themechange"));
}

export function startTheme() {
  system.addEventListener("change", apply);
  apply();
}

export function toggleTheme() {
  localStorage.setItem(KEY, document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  apply();
}

/** The value of a variable in theme.css. @param {string} name */
export function themed(name) {
  let value = known.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    known.set(name, value);
  }
  return value;
}

export const HUES = 12;

/**
 * Which `--hue-N` a name takes. Numbers are left out, so that layer 3's MatMul looks like layer 4's.
 * @param {string} name
 */
export function hueOf(name) {
  let hash = 0x811c9dc5;
  for (let position = 0; position < name.length; position++) {
    const code = name.charCodeAt(position);
    if (code < 48 || code > 57) hash = Math.imul(hash ^ code, 0x01000193);
  }
  return (hash >>> 8) % HUES;
}
