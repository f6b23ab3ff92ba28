/** How far a profile has come. */

import { h } from "../../core/dom.js";

export const POLL_MS = 300;

/** @param {Api<"Profile">} profile */
export function isPending({ status }) {
  return status === "queued" || status === "running";
}

/** @param {string} label @param {number} share */
export function progress(label, share) {
  return h("span", "progress", h("progress", { value: share, "aria-label": label }), label);
}

/** @param {Api<"Profile">} profile */
export function decodingProgress({ status, progress: share }) {
  return progress(status === "queued" ? "Waiting to be decoded" : `Decoding, ${Math.round(share * 100)}%`, share);
}
