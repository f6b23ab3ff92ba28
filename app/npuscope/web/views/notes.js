/** The import report's notes, which say what is missing and why a view is empty. */

import { h } from "../core/dom.js";
import { count, words } from "../core/format.js";
import { badge, card, muted } from "../ui/content.js";
import { link } from "../ui/controls.js";
import { empty } from "../ui/states.js";

const LOSSES_SHOWN = 5;

/** @param {Api<"Note">[]} notes */
export function noteList(notes) {
  const items = notes.map(({ severity, message, code, count: times }) => {
    const detail = muted(times > 1 ? `${code} × ${count(times)}` : code);
    return h("li", "", badge(severity, words(severity)), h("p", "", message, " ", detail));
  });
  return h("ul", "notes", items);
}

/**
 * An empty view, with the notes that bear on it.
 * @param {Context} context @param {string} title @param {string} advice @param {RegExp} codes
 */
export async function explainedEmpty({ api, to }, title, advice, codes) {
  const notes = (await api.get("/report", {})).notes.filter((note) => codes.test(note.code));
  return empty(title, notes.length ? noteList(notes) : advice, link("See the import report", to("report")));
}

/**
 * What is missing from a profile. It goes above any figure, since none of them is then whole.
 * @param {Context} context
 */
export async function lossCard({ api, profile, to }) {
  if (profile.complete !== false) return null;
  const losses = (await api.get("/report", {})).notes.filter((note) => note.incomplete);
  const more = losses.length > LOSSES_SHOWN ? `All ${count(losses.length)} in the report` : "See the import report";
  return card("This profile is incomplete", link(more, to("report")), noteList(losses.slice(0, LOSSES_SHOWN)));
}
