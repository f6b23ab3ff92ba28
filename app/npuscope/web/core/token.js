/** The access token, for servers that need one. It is sent only in a header, never in an address. */

const KEY = "npuscope.token";

/** The page's `tokenchange` event says that another user, or none, is now signed in. */
const announce = () => dispatchEvent(new Event("tokenchange"));
addEventListener("storage", ({ key }) => key === KEY && announce());

export const token = {
  get: () => localStorage.getItem(KEY),
  /** @param {string} value */
  set(value) {
    if (value === token.get()) return;
    localStorage.setItem(KEY, value);
    announce();
  },
  forget() {
    localStorage.removeItem(KEY);
    announce();
  },
};

/** The token in a sign-in link, or null if the text holds none. @param {string} link */
export function tokenInLink(link) {
  const given = new URLSearchParams(/#(token=.*)/.exec(link)?.[1].replaceAll("+", "%2B")).get("token") ?? "";
  return /^[ -~]+$/.test(given) ? given : null;
}

/** Takes the token of a sign-in link out of the address bar and the tab's history. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return null;
  const given = tokenInLink(location.hash);
  history.replaceState(null, "", "#/");
  return given;
}

/** @returns {Record<string, string>} */
export function authorization(value = token.get()) {
  return value ? { Authorization: `Bearer ${value}` } : {};
}
