/** How far a profile has come. */

import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { Patience } from "../../core/retry.js";
import { pause } from "../../core/tasks.js";

const POLL_MS = 300;

/** @param {Api<"Profile">} profile */
export function isPending({ status }) {
  return status === "queued" || status === "running";
}

/**
 * The profile once its decoding has ended, also across a restart of the server.
 * @param {string} id
 * @param {(profile: Api<"Profile">) => unknown} meanwhile
 * @param {AbortSignal} signal
 */
export async function decoded(id, meanwhile, signal) {
  for (let patience = new Patience(); ; await pause(POLL_MS, signal)) {
    const profile = await get("/profiles/{profile_id}", { profile_id: id }, signal).catch((error) =>
      patience.wait(error, signal, "The upload itself is safe."),
    );
    if (!profile) continue;
    if (!isPending(profile)) return profile;
    patience = new Patience();
    meanwhile(profile);
  }
}

/** @param {string} label @param {number} share */
export function progress(label, share) {
  return h("span", "progress", h("progress", { value: share, "aria-label": label }), label);
}

/** @param {Api<"Profile">} profile */
export function decodingProgress({ status, progress: share }) {
  return progress(status === "queued" ? "Waiting to be decoded" : `Decoding, ${Math.round(share * 100)}%`, share);
}
