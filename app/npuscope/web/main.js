/** Shows the view that the address names. */

import { Address } from "./core/address.js";
import { fill, h } from "./core/dom.js";
import { Latest, messageOf } from "./core/tasks.js";
import { startTheme } from "./core/theme.js";
import { adoptTokenFromLink, token } from "./core/token.js";
import { button, link, textButton } from "./ui/controls.js";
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
  if (id) return profileView(visit, id, view ?? "");
  fill(place);
  if (path === "/") return homeView(visit);
  if (path === "/compare") return compareView(visit);
  throw new Error("There is no page at this address.");
}

async function show() {
  adoptTokenFromLink();
  const signal = visits.next();
  document.title = "npuscope";
  document.querySelector("dialog")?.close();
  fill(session, token.get() && textButton("Sign out", signOut));
  fill(main, loading());
  const content = await viewFor({ address: new Address(), signal, place, main, reload: show }).catch((error) =>
    failed("This page could not be shown", messageOf(error), button("Try again", show), link("All profiles", "#/")),
  );
  if (!signal.aborted) fill(main, content);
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
