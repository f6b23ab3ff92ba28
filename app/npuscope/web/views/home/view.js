/** Home: upload, and the list of profiles. */

import { href, profileHref } from "../../core/address.js";
import { apiUrl, get, request } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { bytes, date, duration, plural } from "../../core/format.js";
import { debounced } from "../../core/tasks.js";
import { badge, card, muted } from "../../ui/content.js";
import { iconButton, link, searchField } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialogs.js";
import { empty } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";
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

/** @param {Api<"Profile">} profile @param {() => unknown} changed */
function actions({ id, name, counts }, changed) {
  const url = apiUrl("/profiles/{id}", { id });
  const rename = () => {
    const input = h("input", { value: name, required: true, maxlength: 300 });
    const run = () => request(url, { method: "PATCH", json: { name: input.value } }).then(changed);
    openDialog("Rename the profile", h("label", "field", "Name", input), { label: "Rename", run });
    input.select();
  };
  const remove = () => {
    const run = () => request(url, { method: "DELETE" }).then(changed);
    const warning = h("p", "", h("strong", "", name), " and its uploaded files will be removed for good.");
    openDialog("Delete the profile?", warning, { label: "Delete", run, kind: "danger" });
  };
  const compare = () => (location.hash = href("/compare", { base: id }));
  return h(
    "span",
    "row end tight",
    !!counts?.tasks && iconButton("compare", `Compare ${name}`, compare),
    iconButton("pencil", `Rename ${name}`, rename),
    iconButton("trash", `Delete ${name}`, remove),
  );
}

/** @param {Visit} visit */
export function homeView({ address, signal }) {
  const refreshSoon = debounced(() => signal.aborted || list.reload(), REFRESH_MS);
  /** @type {PagedTable<Api<"Profile">>} */
  const list = new PagedTable(signal, {
    columns: [
      { title: "Name", kind: "name", sort: "name", cell: (profile) => link(profile.name, profileHref(profile.id)) },
      { title: "Contents", cell: contents },
      { title: "Duration", kind: "number", cell: (profile) => duration(profile.duration_ns || null) },
      { title: "Size", kind: "number", sort: "upload_bytes", cell: (profile) => bytes(profile.upload_bytes) },
      { title: "Uploaded", kind: "number", sort: "created_at", cell: (profile) => date(profile.created_at) },
      { title: "", cell: (profile) => actions(profile, () => list.reload()) },
    ],
    sort: address.text("sort") || "-created_at",
    onsort: (sort) => address.update({ sort }),
    load: async (page, signal) => {
      const reply = await get("/profiles", { ...page, name: address.text("q") }, signal);
      if (reply.items.some(isPending)) refreshSoon();
      return reply;
    },
    empty: () => (address.text("q") ? empty("No profile has that in its name") : captureGuide()),
  });
  uploadList.addEventListener("change", () => list.reload(), { signal });
  const search = searchField("Search profiles", address.text("q"), (q) => {
    address.update({ q });
    list.reload();
  });
  return h("div", "page home", dropZone(signal), uploadList, card("Profiles", search, list.element));
}
