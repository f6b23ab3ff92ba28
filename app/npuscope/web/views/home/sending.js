/** Sends files as one resumable upload, and carries on by itself after a dropped connection. */

import { apiUrl, get, refusal, request } from "../../core/api.js";
import { Patience, UNREACHABLE } from "../../core/retry.js";
import { authorization } from "../../core/token.js";

/** @import { Picked } from "./dropping.js" */
/** @typedef {(activity: string, share: number) => void} Show */

/** As the reason of an abort: the upload is not only stopped, but also removed from the server. */
export const CANCELLED = new DOMException("The upload was cancelled.", "AbortError");

const SILENCE_MS = 60_000;
const CHECKED_AT_ONCE = 8 << 20;
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

/** As zlib's. A page that is served over plain HTTP has no `crypto.subtle`. @param {Uint8Array} bytes */
function crc32(bytes, before = 0) {
  let crc = ~before;
  for (let at = 0; at < bytes.length; at++) crc = CRC_TABLE[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

/**
 * `fetch` cannot report an upload's progress.
 * @param {string} url
 * @param {Blob} body
 * @param {(sent: number) => void} onprogress
 * @param {AbortSignal} signal
 * @returns {Promise<Api<"Upload">>}
 */
function put(url, body, onprogress, signal) {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  const abort = () => request.abort();
  let watchdog = setTimeout(abort, SILENCE_MS);
  request.open("PUT", url);
  for (const [name, value] of Object.entries(authorization())) request.setRequestHeader(name, value);
  request.upload.onprogress = ({ loaded }) => {
    clearTimeout(watchdog);
    // After the last byte, the server may need minutes to store a large upload.
    watchdog = setTimeout(abort, loaded < body.size ? SILENCE_MS : 10 * SILENCE_MS);
    onprogress(loaded);
  };
  signal.addEventListener("abort", abort);
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      clearTimeout(watchdog);
      signal.removeEventListener("abort", abort);
      if (!request.status) reject(signal.reason ?? new Error(UNREACHABLE));
      else if (request.status < 300) resolve(JSON.parse(request.responseText));
      else reject(refusal(request.status, request.responseText, request.getResponseHeader("content-type")));
    };
    request.send(body);
  });
}

/** A browser refuses to read a file that changed after it was chosen. @param {Picked[]} files */
async function checkUnchanged(files) {
  for (const { path, file } of files) {
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => {
        throw new Error(`${path} changed or moved during the upload. Choose it again when it is completely written.`);
      });
  }
}

/** @param {Blob} stream @param {Api<"Upload">} upload @param {Show} show @param {AbortSignal} signal */
async function holdsOurBytes(stream, upload, show, signal) {
  let crc = 0;
  for (let at = 0; at < upload.offset; at += CHECKED_AT_ONCE) {
    signal.throwIfAborted();
    show("Checking what was sent before", at / stream.size);
    const block = stream.slice(at, Math.min(at + CHECKED_AT_ONCE, upload.offset));
    crc = crc32(new Uint8Array(await block.arrayBuffer()), crc);
  }
  return crc === upload.crc32;
}

/**
 * Removes an unfinished upload. If it has just become a profile, gives its id.
 * @param {string} key @param {string} sender
 */
async function withdraw(key, sender) {
  await request(apiUrl("/uploads/{key}", { key }), { method: "DELETE" });
  return (await get("/uploads/{key}", { key, sender })).profile_id;
}

/**
 * Gives the profile's id. The same files give the same key, so choosing them again resumes their upload.
 * @param {Picked[]} picked
 * @param {Show} show
 * @param {AbortSignal} signal
 */
export async function send(picked, show, signal) {
  const files = picked.toSorted((a, b) => Number(a.path > b.path) - Number(a.path < b.path));
  const line = new TextEncoder().encode(
    `${JSON.stringify(files.map(({ path, file }) => ({ path, size: file.size })))}\n`,
  );
  const stream = new Blob([line, ...files.map(({ file }) => file)]);
  const times = new TextEncoder().encode(files.map(({ file }) => file.lastModified).join());
  const key = `${stream.size}-${crc32(line)}-${crc32(times)}`;
  const sender = crypto.getRandomValues(new Uint32Array(4)).join("-");
  let [patience, furthest] = [new Patience(), 0];
  try {
    for (;;) {
      let sent = 0;
      try {
        let upload = await get("/uploads/{key}", { key, sender, file_bytes: stream.size - line.length }, signal);
        if (upload.profile_id) return upload.profile_id;
        if (upload.offset > furthest) [patience, furthest] = [new Patience(), upload.offset];
        const resumable = upload.sender === sender || (await holdsOurBytes(stream, upload, show, signal));
        const offset = resumable ? upload.offset : 0;
        const url = apiUrl("/uploads/{key}", { key, sender, offset, crc32: upload.crc32 });
        /** @param {number} bytes */
        const onprogress = (bytes) => show("Uploading", (offset + (sent = bytes)) / stream.size);
        upload = await put(url, stream.slice(offset), onprogress, signal);
        if (upload.profile_id) return upload.profile_id;
      } catch (error) {
        signal.throwIfAborted();
        const answered = error instanceof Error && error.cause;
        if (!sent && !answered) await checkUnchanged(files);
        show("Reconnecting", furthest / stream.size);
        await patience.wait(error, signal, "Choose the same files again to resume the upload.");
      }
    }
  } catch (error) {
    if (signal.reason !== CANCELLED) throw error;
    // If the server cannot be told, the upload expires there.
    const made = await withdraw(key, sender).catch(() => null);
    if (made) return made;
    throw error;
  }
}
