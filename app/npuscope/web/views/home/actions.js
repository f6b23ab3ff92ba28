/** Renaming and deleting a profile. */

import { apiUrl, request } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { openDialog } from "../../ui/dialogs.js";

/** @param {string} id */
export function deleteProfile(id) {
  return request(apiUrl("/profiles/{id}", { id }), { method: "DELETE" });
}

/** @param {Api<"Profile">} profile @param {() => unknown} renamed */
export function askToRename({ id, name }, renamed) {
  const input = h("input", { value: name, maxlength: 300 });
  const run = async () => {
    // A name that was pasted from a table may hold a tab.
    const json = { name: input.value.replace(/\p{Cc}/gu, " ").trim() };
    if (!json.name) throw new Error("Type a name for the profile.");
    await request(apiUrl("/profiles/{id}", { id }), { method: "PATCH", json }).then(renamed);
  };
  openDialog("Rename the profile", h("label", "field", "Name", input), { label: "Rename", run });
  input.select();
}

/** @param {Api<"Profile">} profile @param {() => unknown} deleted */
export function askToDelete({ id, name }, deleted) {
  const run = () => deleteProfile(id).then(deleted);
  const warning = h("p", "", h("strong", "", name), " and its uploaded files will be removed for good.");
  openDialog("Delete the profile?", warning, { label: "Delete", run, kind: "danger" });
}
