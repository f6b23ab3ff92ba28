/** Home: upload, and the list of profiles. */

import { href, profileHref } from "../../core/address.js";
import { canWrite, get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { bytes, date, duration, plural } from "../../core/format.js";
import { debounced } from "../../core/tasks.js";
import { badge, card, muted } from "../../ui/content.js";
import { iconButton, link, searchField } from "../../ui/controls.js";
import { empty } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";
import { askToDelete, askToRename } from "./actions.js";
import { dropZone } from "./drop-zone.js";
import { captureGuide } from "./guide.js";
import { decodingProgress, isPending } from "./status.js";
import { uploadList } from "./uploads.js";

const REFRESH_MS = 1000;

/** @param {Api<"Profile">} profile */
function contents(profile) {
  const { counts, runs } = profile;
  if (isPending(profile)) return decodingProgress(profile);
  if (profile.status === "failed" || !counts) return h("span", { title: profile.error }, badge("error", "Failed"));
  const parts = [
    runs.length > 1 && plural(runs.length, profile.ranks.length === runs.length ? "rank" : "run"),
    counts.tasks ? plural(counts.tasks, "task") : counts.slices && plural(counts.slices, "slice"),
    counts.nodes ? plural(counts.nodes, "node") : counts.lifetimes && plural(counts.lifetimes, "buffer"),
  ];
  const findings = counts.findings > 0 && badge("warning", plural(counts.findings, "finding"));
  const incomplete = profile.complete === false && badge("warning", "Incomplete");
  return h("span", "row", incomplete, muted(parts.filter(Boolean).join(" · ")), findings);
}

/** @param {Api<"Profile">} profile @param {boolean} writable @param {() => unknown} changed */
function actions(profile, writable, changed) {
  const { id, name, counts } = profile;
  const compare = () => (location.hash = href("/compare", { base: id }));
  return h(
    "span",
    "row end tight",
    !!counts?.tasks && iconButton("compare", `Compare ${name}`, compare),
    writable && iconButton("pencil", `Rename ${name}`, () => askToRename(profile, changed)),
    writable && iconButton("trash", `Delete ${name}`, () => askToDelete(profile, changed)),
  );
}

/** @param {Visit} visit */
export async function homeView({ address, signal }) {
  const writable = await canWrite(signal);
  const refreshSoon = debounced(() => signal.aborted || list.refresh(), REFRESH_MS);
  /** @type {PagedTable<Api<"Profile">>} */
  const list = new PagedTable(signal, {
    columns: [
      { title: "Name", kind: "name", sort: "name", cell: (profile) => link(profile.name, profileHref(profile.id)) },
      { title: "Contents", cell: contents },
      { title: "Duration", kind: "number", cell: (profile) => duration(profile.duration_ns || null) },
      { title: "Size", kind: "number", sort: "upload_bytes", cell: (profile) => bytes(profile.upload_bytes) },
      { title: "Uploaded", kind: "number", sort: "created_at", cell: (profile) => date(profile.created_at) },
      { title: "", cell: (profile) => actions(profile, writable, () => list.refresh()) },
    ],
    sort: address.text("sort") || "-created_at",
    onsort: (sort) => address.update({ sort }),
    load: async (page, signal) => {
      const reply = await get("/profiles", { ...page, name: address.text("q") }, signal);
      if (reply.items.some(isPending)) refreshSoon();
      return reply;
    },
    empty: () => {
      if (address.text("q")) return empty("No profile has that in its name");
      return writable ? captureGuide() : empty("No profiles yet");
    },
  });
  uploadList.addEventListener("change", () => list.refresh(), { signal });
  const search = searchField("Search profiles", address.text("q"), (q) => {
    address.update({ q });
    list.reload();
  });
  const intake = writable ? [dropZone(signal), uploadList] : badge("info", "You have read-only access.");
  return h("div", "page home", intake, card("Profiles", search, list.element));
}
