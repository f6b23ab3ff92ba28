/** The frame around one profile: its name, its tabs, and the wait until it is decoded. */

import { href, profileHref } from "../core/address.js";
import { get, ProfileApi } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { statusOf, UNREACHABLE } from "../core/retry.js";
import { messageOf } from "../core/tasks.js";
import { button, link } from "../ui/controls.js";
import { empty, failed } from "../ui/states.js";
import { failureView } from "./failure.js";
import { decoded, decodingProgress, isPending } from "./home/status.js";

/** @import { Address } from "../core/address.js" */
/** @import { Child } from "../core/dom.js" */
/**
 * @typedef {object} Tab
 * @property {string} label
 * @property {() => Promise<{ view: (context: Context) => Promise<Child> | Child }>} load
 * @property {keyof Api<"Counts">} [needs] The tab is dimmed if the profile has none of these.
 */

/** @type {Map<string, Tab>} */
const TABS = new Map([
  ["", { label: "Overview", load: () => import("./overview/view.js") }],
  ["timeline", { label: "Timeline", load: () => import("./timeline/view.js"), needs: "tracks" }],
  ["operators", { label: "Operators", load: () => import("./operators/view.js"), needs: "tasks" }],
  ["flame", { label: "Flame", load: () => import("./flame/view.js"), needs: "slices" }],
  ["communication", { label: "Communication", load: () => import("./communication/view.js"), needs: "collectives" }],
  ["memory", { label: "Memory", load: () => import("./memory/view.js"), needs: "pools" }],
  ["model", { label: "Model", load: () => import("./model/view.js"), needs: "graphs" }],
  ["checks", { label: "Checks", load: () => import("./checks/view.js"), needs: "graphs" }],
  ["graph", { label: "Graph", load: () => import("./graph/view.js"), needs: "graphs" }],
  ["query", { label: "Query", load: () => import("./query/view.js") }],
  ["report", { label: "Report", load: () => import("./report.js") }],
]);

/** Where each tab was left, so that coming back finds the same window and selection. @type {Map<string, Address>} */
const lastVisits = new Map();

/** @param {Api<"Profile">} profile @param {string} current */
function tabs({ id, counts }, current) {
  const links = [...TABS].map(([view, { label, needs }]) => {
    const plain = profileHref(id, view);
    const props = {
      href: lastVisits.get(plain)?.href ?? plain,
      class: needs && !counts?.[needs] && "dimmed",
      "aria-current": view === current && "page",
      "data-view": view,
    };
    const findings = view === "checks" && counts?.findings;
    return h("a", props, label, findings ? h("span", "tally", count(findings)) : null);
  });
  return h(
    "nav",
    { class: "tabs", "aria-label": "Views", "data-profile": id },
    links,
    link("Compare", href("/compare", { base: id })),
  );
}

/** @param {Visit} visit @param {string} id */
async function decodedProfile({ signal, place, main }, id) {
  /** @param {Api<"Profile">} profile */
  const wait = (profile) => {
    fill(place, heading(profile));
    fill(main, empty("Decoding", decodingProgress(profile), "You can leave this page: the server keeps working."));
  };
  try {
    const profile = await get("/profiles/{profile_id}", { profile_id: id }, signal);
    if (!isPending(profile)) return profile;
    wait(profile);
    return await decoded(id, wait, signal);
  } catch (error) {
    if (statusOf(error) !== 404) throw error;
    fill(place);
    throw new Error(`${messageOf(error)} It may have been deleted, or the link may be cut short.`, { cause: error });
  }
}

/** @param {Api<"Profile">} profile */
function heading({ name }) {
  return h("h1", { title: name }, name);
}

/** @param {Visit} visit @param {string} id @param {string} view */
export async function profileView(visit, id, view) {
  const { address, signal, place } = visit;
  const tab = TABS.get(view);
  if (!tab) throw new Error("A profile has no such view.");
  const profile = await decodedProfile(visit, id);
  const [{ counts }, name] = [profile, heading(profile)];
  document.title = `${tab.label} · ${profile.name} · npuscope`;
  if (profile.status === "failed" || !counts) {
    fill(place, name);
    return failureView(visit, profile);
  }

  lastVisits.set(profileHref(id, view), address);
  const hadFocus = place.contains(document.activeElement);
  fill(place, name, tabs(profile, view));
  if (hadFocus) /** @type {HTMLElement | null} */ (place.querySelector("[aria-current]"))?.focus();
  const module = await tab.load().catch(() => null);
  signal.throwIfAborted();
  // A browser may not ask again for a script that it failed to load, until the page is loaded again.
  if (!module)
    return failed(
      "This view could not be loaded",
      UNREACHABLE,
      button("Try again", () => location.reload()),
    );
  const api = new ProfileApi(id, signal);
  return module.view({ profile, counts, api, address, signal, to: (name, params) => profileHref(id, name, params) });
}
