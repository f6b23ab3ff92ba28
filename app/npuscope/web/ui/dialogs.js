/** Things that float above the page: dialogs and passing messages. */

import { h } from "../core/dom.js";
import { messageOf, wasAborted } from "../core/tasks.js";
import { button, iconButton } from "./controls.js";

/** @import { Child } from "../core/dom.js" */

const TOAST_MS = 8000;

/**
 * A modal dialog. With an action it stays open until that has succeeded, and shows why if it does not.
 * @param {string} title
 * @param {Child} body
 * @param {{ label: string, run: () => Promise<unknown>, kind?: string }} [action]
 */
export function openDialog(title, body, action) {
  const fault = h("p", { class: "fault", role: "alert" });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    action?.run().then(
      () => dialog.close(),
      (error) => (fault.textContent = messageOf(error)),
    );
  };
  const buttons = [
    button(action ? "Cancel" : "Close", () => dialog.close()),
    action && h("button", `button ${action.kind ?? "primary"}`, action.label),
  ];
  const form = h("form", { onsubmit }, h("h2", "", title), body, fault, h("div", "row end", buttons));
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** Says that something failed which has no place of its own on the page. @param {unknown} error */
export function toast(error) {
  if (wasAborted(error)) return;
  document.querySelector(".toast")?.remove();
  const dismiss = () => element.remove();
  /** @type {HTMLElement} */
  const element = h(
    "div",
    { class: "toast", role: "alert" },
    messageOf(error),
    iconButton("close", "Dismiss", dismiss),
  );
  document.body.append(element);
  setTimeout(dismiss, TOAST_MS);
}
