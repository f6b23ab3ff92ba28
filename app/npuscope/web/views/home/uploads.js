/** Uploads under way. They go on while the user looks at other views. */

import { profileHref } from "../../core/address.js";
import { apiUrl, get, refusal, UNREACHABLE } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { bytes, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { messageOf, pause, wasAborted } from "../../core/tasks.js";
import { authorization } from "../../core/token.js";
import { muted } from "../../ui/content.js";
import { iconButton } from "../../ui/controls.js";
import { decodingProgress, isPending, POLL_MS, progress } from "./status.js";

/** @import { Picked } from "./dropping.js" */

/** Raises `change` when the list of profiles has changed. */
export const uploadList = h("ul", { class: "uploads", "aria-label": "Uploads" });

/**
 * `fetch` cannot report an upload's progress.
 * @param {Picked[]} files
 * @param {(share: number) => void} onprogress
 * @param {AbortSignal} signal
 * @returns {Promise<Api<"Profile">>}
 */
function send(files, onprogress, signal) {
  const form = new FormData();
  for (const { path, file } of files) form.append("file", file, path);
  const request = new XMLHttpRequest();
  request.open("POST", apiUrl("/profiles"));
  for (const [name, value] of Object.entries(authorization())) request.setRequestHeader(name, value);
  request.upload.onprogress = (event) => onprogress(event.loaded / event.total || 0);
  signal.addEventListener("abort", () => request.abort());
  /** @param {Event} event */
  const warnBeforeLeaving = (event) => event.preventDefault();
  addEventListener("beforeunload", warnBeforeLeaving);
  request.onloadend = () => removeEventListener("beforeunload", warnBeforeLeaving);
  return new Promise((resolve, reject) => {
    request.onabort = () => reject(signal.reason);
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onload = () => {
      if (request.status < 300) resolve(JSON.parse(request.responseText));
      else reject(refusal(request.status, request.responseText, request.getResponseHeader("content-type")));
    };
    request.send(form);
  });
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
  /** @param {number} share */
  const showSent = (share) => fill(status, progress(`Uploading, ${Math.round(share * 100)}%`, share));
  try {
    if (!files.length) throw new Error("There are no files in what you chose.");
    showSent(0);
    let profile = await send(files, showSent, cancelled.signal);
    while (isPending(profile)) {
      fill(status, decodingProgress(profile));
      await pause(POLL_MS, cancelled.signal);
      profile = await get("/profiles/{profile_id}", { profile_id: profile.id });
    }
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
