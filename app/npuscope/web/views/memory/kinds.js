/** What a block holds, as inferred from its call stack, and how its frames are shown. */

import { h } from "../../core/dom.js";
import { words } from "../../core/format.js";
import { hueOf } from "../../core/theme.js";
import { pathName } from "../../ui/content.js";

/** @type {Record<string, string | undefined>} */
const COLOURS = {
  parameters: "hue-0",
  gradients: "hue-1",
  optimizer_state: "hue-3",
  activations: "hue-2",
  temporary: "hue-7",
  other: "hue-11",
};

/** @param {string | null} kind */
export function kindColour(kind) {
  return COLOURS[kind ?? ""] ?? "pinned";
}

/** A snapshot's blocks take their kind's colour, and others their name's. @param {string | null} name @param {string | null} [kind] */
export function colourOf(name, kind) {
  return kind ? kindColour(kind) : `hue-${hueOf(name ?? "")}`;
}

/** A name that may be a frame. Short of room, that loses the end of its file's name, and not its line. @param {string} name */
export function holderName(name) {
  const [, file, rest] = /^(.*\.py)(\(\d+\): .*)$/.exec(shortFrame(name)) ?? [];
  return file ? h("span", { class: "path", title: name }, h("span", "", file), h("span", "", rest)) : pathName(name);
}

/** @param {string | null} kind */
export function kindName(kind) {
  return words(kind ?? "unknown");
}

/** A frame without the folders above its package, or above its file. @param {string} frame */
export function shortFrame(frame) {
  return frame.replace(/^[^(]*-packages\//.test(frame) ? /^[^(]*-packages\// : /^[^(]*\//, "");
}
