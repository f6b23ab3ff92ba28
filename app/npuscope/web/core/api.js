/** The public API. Routes, parameters and replies are type-checked against the OpenAPI document. */

import { isOutage, UNREACHABLE } from "./retry.js";
import { pause } from "./tasks.js";
import { authorization, token } from "./token.js";

const LONGEST_PAGE = 10_000;
const RETRIES_MS = [200, 800];
/** A problem's last sentence may name a route to call, which is of no use on the page. */
const REMEDY_FOR_PROGRAMS = / (GET \/api\/v1\/|See \/docs |Poll it ).*/;

/**
 * The error for a refused request, with the status as its `cause`. A 401 also raises the page's `unauthorized` event.
 * @param {number} status
 * @param {string} body A problem document, unless a proxy answered.
 * @param {string | null} mediaType
 */
export function refusal(status, body, mediaType) {
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  const detail = mediaType === "application/problem+json" ? JSON.parse(body).detail : `The server answered ${status}.`;
  return new Error(detail.replace(REMEDY_FOR_PROGRAMS, ""), { cause: status });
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

/** @param {AbortSignal} [signal] @returns {(error: unknown) => never} */
const unreachable = (signal) => (error) => {
  throw signal?.aborted ? error : new Error(UNREACHABLE);
};

/**
 * @param {string} url
 * @param {{ method?: string, json?: unknown, signal?: AbortSignal }} options
 */
export async function request(url, { method, json, signal } = {}) {
  const headers = { ...authorization(), ...(json ? { "Content-Type": "application/json" } : {}) };
  const reply = await fetch(url, { method, headers, signal, body: JSON.stringify(json) }).catch(unreachable(signal));
  if (!reply.ok) throw refusal(reply.status, await reply.text(), reply.headers.get("content-type"));
  return reply;
}

/** A read that is lost on the way is sent again. @param {string} url @param {AbortSignal} [signal] */
export async function getJson(url, signal) {
  for (let attempt = 0; ; attempt++) {
    try {
      return JSON.parse(await (await request(url, { signal })).text().catch(unreachable(signal)));
    } catch (error) {
      if (!isOutage(error) || attempt === RETRIES_MS.length) throw error;
      await pause(RETRIES_MS[attempt], signal);
    }
  }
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

/** Whether the user may upload, rename and delete. @param {AbortSignal} signal */
export async function canWrite(signal) {
  return (await get("/access", {}, signal)).can_write;
}

/** Signs in with a link's token, but gives up the present one only if the server takes that. @param {string} given */
export async function adoptToken(given) {
  if (token.get() && token.get() !== given) {
    const reply = await fetch(apiUrl("/access"), { headers: authorization(given) }).catch(unreachable());
    if (!reply.ok)
      throw new Error("The server did not accept that sign-in link, so your earlier token is still in use.");
  }
  token.set(given);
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
