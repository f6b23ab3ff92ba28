/** Uploads under way. They go on while the user looks at other views. */

import { profileHref } from "../../core/address.js";
import { get } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { bytes, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { messageOf, pause, wasAborted } from "../../core/tasks.js";
import { muted } from "../../ui/content.js";
import { iconButton } from "../../ui/controls.js";
import { Patience, send } from "./sending.js";
import { decodingProgress, isPending, POLL_MS, progress } from "./status.js";

/** @import { Picked } from "./dropping.js" */
/** @import { Show } from "./sending.js" */

/** Raises `change` when the list of profiles has changed. */
export const uploadList = h("ul", { class: "uploads", "aria-label": "Uploads" });

/**
 * Waits until decoding has ended, also across a restart of the server.
 * @param {string} id
 * @param {HTMLElement} status
 * @param {AbortSignal} signal
 */
async function decoded(id, status, signal) {
  let patience = new Patience();
  for (;;) {
    const profile = await get("/profiles/{profile_id}", { profile_id: id }, signal).catch((error) =>
      patience.wait(error, signal, "The upload itself is safe."),
    );
    if (!profile) continue;
    if (!isPending(profile)) return profile;
    patience = new Patience();
    fill(status, decodingProgress(profile));
    await pause(POLL_MS, signal);
  }
}

/** Sends the files as one profile, and opens it if the user is still waiting for just that. @param {Picked[]} files */
export async function upload(files) {
  const size = sum(files.map(({ file }) => file.size));
  const tops = new Set(files.map(({ path }) => path.split("/")[0]));
  const name = tops.size === 1 ? [...tops][0] : plural(tops.size, "item");
  const cancelled = new AbortController();
  const status = h("span", "status");
  const dismiss = iconButton("close", "Cancel or dismiss", () => {
    cancelled.abort();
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
  try {
    if (!files.length) throw new Error("There are no files in what you chose.");
    show("Uploading", 0);
    addEventListener("beforeunload", warnBeforeLeaving);
    const id = await send(files, show, cancelled.signal).finally(() =>
      removeEventListener("beforeunload", warnBeforeLeaving),
    );
    const profile = await decoded(id, status, cancelled.signal);
    if (profile.status === "failed") throw new Error(profile.error ?? "");
    row.remove();
    const waiting =
      uploadList.isConnected && !uploadList.querySelector("progress") && !document.querySelector("dialog");
    if (waiting) location.hash = profileHref(profile.id);
  } catch (error) {
    if (!wasAborted(error)) fill(status, h("span", { class: "fault", role: "alert" }, messageOf(error)));
  }
  uploadList.dispatchEvent(new Event("change"));
}
