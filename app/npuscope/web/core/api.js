/** The public API. Routes, parameters and replies are type-checked against the OpenAPI document. */

import { authorization } from "./token.js";

export const UNREACHABLE = "The server did not answer. Check that it is still running, then try again.";
const LONGEST_PAGE = 10_000;

/**
 * The error for a refused request, with the status as its `cause`. A 401 also raises the page's `unauthorized` event.
 * @param {number} status
 * @param {string} body A problem document, unless a proxy answered.
 * @param {string | null} mediaType
 */
export function refusal(status, body, mediaType) {
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  const isProblem = mediaType === "application/problem+json";
  return new Error(isProblem ? JSON.parse(body).detail : `The server answered ${status}.`, { cause: status });
}

/**
 * Fills a route's `{placeholders}`; the other parameters become its query, unless they are empty.
 * @param {string} route
 * @param {object} params
 */
export function apiUrl(route, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (route.includes(`{${name}}`)) route = route.replace(`{${name}}`, encodeURIComponent(value));
    else if (String(value ?? "")) query.set(name, String(value));
  }
  return `api/v1${route}?${query}`.replace(/\?$/, "");
}

/**
 * @param {string} url
 * @param {{ method?: string, json?: unknown, signal?: AbortSignal }} options
 */
export async function request(url, { method, json, signal } = {}) {
  const headers = { ...authorization(), ...(json ? { "Content-Type": "application/json" } : {}) };
  const reply = await fetch(url, { method, headers, signal, body: JSON.stringify(json) }).catch((error) => {
    throw signal?.aborted ? error : new Error(UNREACHABLE);
  });
  if (!reply.ok) throw refusal(reply.status, await reply.text(), reply.headers.get("content-type"));
  return reply;
}

/** @param {string} url @param {AbortSignal} [signal] */
export async function getJson(url, signal) {
  return JSON.parse(await (await request(url, { signal })).text());
}

/**
 * @template {Route} R
 * @param {R} route
 * @param {Params<R>} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<Reply<R>>}
 */
export async function get(route, params, signal) {
  return getJson(apiUrl(route, params), signal);
}

/** The routes under one profile. Requests end with the view that made them. */
export class ProfileApi {
  /** @param {string} id @param {AbortSignal} signal */
  constructor(id, signal) {
    this.id = id;
    this.signal = signal;
  }

  /** @param {ProfileRoute} route @param {object} params */
  url(route, params) {
    return apiUrl(`/profiles/{profile_id}${route}`, { ...params, profile_id: this.id });
  }

  /**
   * @template {ProfileRoute} R
   * @param {R} route
   * @param {ProfileParams<R>} params
   * @returns {Promise<ProfileReply<R>>}
   */
  async get(route, params, signal = this.signal) {
    return getJson(this.url(route, params), signal);
  }

  /**
   * The items of every page of a list.
   * @template {ProfileRoute} R
   * @param {R} route
   * @param {ProfileParams<R>} params
   * @returns {Promise<ItemOf<ProfileReply<R>>[]>}
   */
  async all(route, params) {
    const items = [];
    /** @type {string | null} */
    let cursor = null;
    do {
      const reply = await this.get(route, { ...params, limit: LONGEST_PAGE, cursor });
      const page = /** @type {Page<ItemOf<ProfileReply<R>>>} */ (reply);
      items.push(...page.items);
      cursor = page.next;
    } while (cursor);
    return items;
  }
}
