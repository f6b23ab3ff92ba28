/** Shows the view that the address names. */

import { Address } from "./core/address.js";
import { adoptToken } from "./core/api.js";
import { keepScrolling } from "./core/bookmarks.js";
import { fill, h } from "./core/dom.js";
import { Latest, messageOf } from "./core/tasks.js";
import { startTheme } from "./core/theme.js";
import { takeTokenFromAddress, token } from "./core/token.js";
import { button, link, textButton } from "./ui/controls.js";
import { toast } from "./ui/dialogs.js";
import { header } from "./ui/header.js";
import { failed, loading } from "./ui/states.js";
import { compareView } from "./views/compare/view.js";
import { guardAgainstStrayDrops } from "./views/home/dropping.js";
import { homeView } from "./views/home/view.js";
import { profileView } from "./views/profile.js";
import { signInView } from "./views/sign-in.js";

const visits = new Latest(new AbortController().signal);
const place = h("div", "place");
const session = h("span");
const main = h("main");

/** @param {Visit} visit */
async function viewFor(visit) {
  const { path } = visit.address;
  const [, id, view] = /^\/profiles\/([\w-]+)(?:\/(\w*))?$/.exec(path) ?? [];
  // Between the views of one profile the tabs stay, so that they neither flicker nor lose the focus.
  if (!place.querySelector(`.tabs[data-profile="${id}"]`)) fill(place);
  if (id) return profileView(visit, id, view ?? "");
  if (path === "/") return homeView(visit);
  if (path === "/compare") return compareView(visit);
  throw new Error("There is no page at this address.");
}

async function show() {
  const signal = visits.next();
  const given = takeTokenFromAddress();
  document.title = "npuscope";
  document.querySelector("dialog")?.close();
  fill(main, loading());
  if (given) await adoptToken(given).catch(toast);
  if (signal.aborted) return;
  fill(session, token.get() && textButton("Sign out", signOut));
  try {
    const content = await viewFor({ address: new Address(), signal, place, main, reload: show });
    signal.throwIfAborted();
    fill(main, content);
    keepScrolling(main, signal);
  } catch (error) {
    if (signal.aborted) return;
    const actions = [button("Try again", show), link("All profiles", "#/")];
    fill(main, failed("This page could not be shown", messageOf(error), actions));
  }
}

function signOut() {
  token.forget();
  show();
}

function askForToken() {
  if (main.querySelector(".sign-in")) return;
  visits.cancel();
  const refused = token.get() !== null;
  token.forget();
  fill(place);
  fill(session);
  fill(main, signInView(refused, show));
  main.querySelector("input")?.focus();
}

startTheme();
guardAgainstStrayDrops();
document.body.append(header("#/", place, [link("API", "docs"), session]), main);
addEventListener("hashchange", show);
addEventListener("unauthorized", askForToken);
show();
