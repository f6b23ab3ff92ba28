/** Saves a reply as a file. It is fetched, not linked to, because a link cannot carry the token's header. */

import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { button } from "./controls.js";
import { toast } from "./dialogs.js";
import { icon } from "./icons.js";

const KEEP_MS = 60_000;

/** @param {string} url @param {object} [json] */
async function save(url, json) {
  const reply = await request(url, json && { method: "POST", json });
  const name = /filename\*=UTF-8''([^;]+)/.exec(reply.headers.get("content-disposition") ?? "")?.[1] ?? "download";
  const href = URL.createObjectURL(await reply.blob());
  h("a", { href, download: decodeURIComponent(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
}

/**
 * @param {string} label
 * @param {() => string} url Asked for at the click, so that it follows the filters.
 * @param {object} [json] The body of a POST.
 */
export function downloadButton(label, url, json) {
  const element = button([icon("download"), label], async () => {
    element.disabled = true;
    await save(url(), json).catch(toast);
    element.disabled = false;
  });
  return element;
}

/** @param {(format: "csv" | "parquet") => string} url @param {object} [json] */
export function tableDownloads(url, json) {
  return h(
    "div",
    "row",
    downloadButton("CSV", () => url("csv"), json),
    downloadButton("Parquet", () => url("parquet"), json),
  );
}
