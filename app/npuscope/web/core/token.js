/** The access token, for servers that need one. It is sent only in a header, never in an address. */

const KEY = "npuscope.token";

export const token = {
  get: () => localStorage.getItem(KEY),
  /** @param {string} value */
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
};

/** Keeps the token of a sign-in link, and wipes it from the address bar and the tab's history. */
export function adoptTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token") ?? "";
  history.replaceState(null, "", "#/");
  if (/^[ -~]+$/.test(given)) token.set(given);
}

/** @returns {Record<string, string>} */
export function authorization() {
  return token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
}
