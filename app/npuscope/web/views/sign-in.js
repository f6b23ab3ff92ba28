/** Asks for the token, when the server has refused a request for want of one. */

import { h } from "../core/dom.js";
import { token, tokenInLink } from "../core/token.js";

/** @param {boolean} refused Whether a token was sent. @param {() => unknown} retry */
export function signInView(refused, retry) {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const text = input.value.trim();
    token.set(tokenInLink(text) ?? text);
    retry();
  };
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", "", "Sign in"),
    h(
      "p",
      "muted",
      "This server needs a token. Open the link that it printed when it started, or paste that link or the token here.",
    ),
    h("label", "field", "Token", input),
    refused && h("p", { class: "fault", role: "alert" }, "The server did not accept that token."),
    h("button", "button primary", "Sign in"),
  );
}
