/** A profile that could not be decoded: why, what became of its files, and what can be done with it. */

import { apiUrl, canWrite, get, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { card } from "../ui/content.js";
import { button, link } from "../ui/controls.js";
import { toast } from "../ui/dialogs.js";
import { failed } from "../ui/states.js";
import { table } from "../ui/table.js";
import { askToDelete } from "./home/actions.js";
import { noteList } from "./notes.js";
import { FILE_COLUMNS, uploadDownload } from "./report.js";

const MOST_FILES = 100;

/** @param {Visit} visit @param {Api<"Profile">} profile */
export async function failureView({ reload, signal }, profile) {
  const [{ files, notes }, writable] = await Promise.all([
    get("/profiles/{profile_id}/failure", { profile_id: profile.id }, signal),
    canWrite(signal),
  ]);
  const rebuild = () => request(apiUrl("/profiles/{id}/rebuild", { id: profile.id }), { method: "POST" });
  const actions = writable && [
    button("Decode again", () => rebuild().then(reload, toast)),
    uploadDownload(profile),
    button("Delete", () => askToDelete(profile, () => location.replace("#/"))),
  ];
  const listed = files.length < MOST_FILES ? "Files" : `The first ${MOST_FILES} files`;
  return h(
    "div",
    "page",
    failed("This upload could not be decoded", profile.error ?? "", actions, link("All profiles", "#/")),
    notes.length > 0 && card("Notes", null, noteList(notes)),
    files.length > 0 && card(listed, null, table(FILE_COLUMNS, files)),
  );
}
