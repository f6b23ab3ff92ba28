/** Uploads under way. They go on while the user looks at other views. */

import { profileHref } from "../../core/address.js";
import { fill, h } from "../../core/dom.js";
import { bytes, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { Latest, messageOf, wasAborted } from "../../core/tasks.js";
import { muted } from "../../ui/content.js";
import { iconButton } from "../../ui/controls.js";
import { toast } from "../../ui/dialogs.js";
import { deleteProfile } from "./actions.js";
import { CANCELLED, send } from "./sending.js";
import { decoded, decodingProgress, progress } from "./status.js";

/** @import { Picked } from "./dropping.js" */
/** @import { Show } from "./sending.js" */

/** Raises `change` when the list of profiles has changed. */
export const uploadList = h("ul", { class: "uploads", "aria-label": "Uploads" });

/** The uploads belong to whoever is signed in. */
const sessions = new Latest(new AbortController().signal);
let session = sessions.next();
addEventListener("tokenchange", () => {
  session = sessions.next();
  fill(uploadList);
});

/** Sends the files as one profile, and opens it if the user is still waiting for just that. @param {Picked[]} files */
export async function upload(files) {
  const size = sum(files.map(({ file }) => file.size));
  const tops = new Set(files.map(({ path }) => path.split("/")[0]));
  const name = tops.size === 1 ? [...tops][0] : plural(tops.size, "item");
  const cancelled = new AbortController();
  const signal = AbortSignal.any([cancelled.signal, session]);
  const status = h("span", "status");
  const dismiss = iconButton("close", "Cancel or dismiss", () => {
    cancelled.abort(CANCELLED);
    row.remove();
  });
  const row = h(
    "li",
    "",
    h("strong", "", name),
    muted(`${plural(files.length, "file")}, ${bytes(size)}`),
    status,
    dismiss,
  );
  uploadList.append(row);
  /** @type {Show} */
  const show = (activity, share) => fill(status, progress(`${activity}, ${Math.round(share * 100)}%`, share));
  /** @param {Event} event */
  const warnBeforeLeaving = (event) => event.preventDefault();
  let id = "";
  try {
    if (!files.length) throw new Error("There are no files in what you chose.");
    show("Uploading", 0);
    addEventListener("beforeunload", warnBeforeLeaving);
    id = await send(files, show, signal).finally(() => removeEventListener("beforeunload", warnBeforeLeaving));
    const profile = await decoded(id, (pending) => fill(status, decodingProgress(pending)), signal);
    if (profile.status === "failed") throw new Error(profile.error ?? "");
    row.remove();
    const waiting =
      uploadList.isConnected && !uploadList.querySelector("progress") && !document.querySelector("dialog");
    if (waiting) location.hash = profileHref(profile.id);
  } catch (error) {
    if (id && cancelled.signal.aborted) await deleteProfile(id).catch(toast);
    else if (!wasAborted(error)) fill(status, h("span", { class: "fault", role: "alert" }, messageOf(error)));
  }
  uploadList.dispatchEvent(new Event("change"));
}
