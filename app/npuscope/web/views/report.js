/** The import report: what was lost, and what became of each file. */

import { apiUrl, canWrite } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, count, plural } from "../core/format.js";
import { badge, card, muted } from "../ui/content.js";
import { searchField } from "../ui/controls.js";
import { downloadButton } from "../ui/download.js";
import { empty } from "../ui/states.js";
import { PagedTable } from "../ui/table.js";
import { noteList } from "./notes.js";

const FILES_A_PAGE = 200;

/** @param {string} path */
function fileName(path) {
  const folder = path.slice(0, path.lastIndexOf("/") + 1);
  return [path.slice(folder.length), h("div", "muted folder", folder)];
}

/** @type {import("../ui/table.js").Column<Api<"ReportedFile">>[]} */
export const FILE_COLUMNS = [
  { title: "File", kind: "name", cell: ({ path }) => fileName(path) },
  { title: "Kind", cell: (file) => muted(file.kind) },
  { title: "Outcome", cell: (file) => (file.used ? badge("good", "Used") : badge("muted", "Not used")) },
  { title: "Reason", kind: "prose", cell: (file) => file.reason, known: (file) => file.reason },
];

/** @param {Api<"Profile">} profile */
export function uploadDownload({ id, upload_bytes }) {
  return downloadButton(`The upload, ${bytes(upload_bytes)}`, () => apiUrl("/profiles/{id}/upload", { id }));
}

/** @param {Context} context */
export async function view({ api, profile, address, signal }) {
  const [{ files, notes }, writable] = await Promise.all([api.get("/report", {}), canWrite(signal)]);
  /** @type {PagedTable<Api<"ReportedFile">>} */
  const list = new PagedTable(signal, {
    columns: FILE_COLUMNS,
    load: async ({ cursor }) => {
      const matching = files.filter((file) => file.path.toLowerCase().includes(address.text("q").toLowerCase()));
      const stop = Number(cursor ?? 0) + FILES_A_PAGE;
      const next = stop < matching.length ? String(stop) : null;
      return { items: matching.slice(stop - FILES_A_PAGE, stop), total: matching.length, next };
    },
    empty: () => empty("No file has that in its path"),
  });
  const search = searchField("Filter files", address.text("q"), (q) => {
    address.update({ q });
    list.reload();
  });
  const used = muted(`${count(files.filter((file) => file.used).length)} of ${plural(files.length, "file")} used`);
  const original = writable && uploadDownload(profile);
  return h(
    "div",
    "page",
    card("Notes", null, notes.length ? noteList(notes) : empty("Nothing was lost, and nothing is missing")),
    card("Files", h("div", "row", used, search, original), list.element),
  );
}
