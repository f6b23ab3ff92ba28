/** SQL over the profile: an editor, its result, and the recipes and tables to start from. */

import { request } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { messageOf } from "../../core/tasks.js";
import { card, muted } from "../../ui/content.js";
import { button, select, spacer } from "../../ui/controls.js";
import { empty, Region } from "../../ui/states.js";
import { resultCard } from "./result.js";
import { tableList } from "./tables.js";

const SHOWN_ROWS = 1000;

/** @param {Context} context */
export async function view(context) {
  const { api, address, signal } = context;
  const { tables, recipes } = await api.get("/sql/schema", {});
  const result = new Region(signal);

  /** @type {HTMLTextAreaElement} */
  const editor = h(
    "textarea",
    {
      "aria-label": "SQL",
      spellcheck: "false",
      autocapitalize: "off",
      oninput: () => address.update({ q: editor.value }),
      onkeydown: (event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        run();
      },
    },
    address.text("q") || recipes[0].query,
  );

  const stop = button("Stop", () => result.show(async () => empty("The query was stopped")).then(showState));
  const showState = () => (stop.hidden = result.element.ariaBusy !== "true");

  function run() {
    const query = editor.value;
    address.update({ q: query });
    const shown = result.show(async (signal) => {
      const began = performance.now();
      try {
        const json = { query, limit: SHOWN_ROWS };
        const reply = await request(api.url("/sql", {}), { method: "POST", json, signal });
        return resultCard(context, query, await reply.json(), performance.now() - began);
      } catch (error) {
        return h("pre", { class: "card mistake", role: "alert" }, messageOf(error));
      }
    });
    showState();
    shown.then(showState);
  }

  /** @param {string} query */
  function replaceAndRun(query) {
    editor.value = query;
    run();
  }

  /** @type {[string, string][]} */
  const choices = recipes.map(({ query, title }) => [query, title]);
  const recipeMenu = select("Recipes", [["", "Start from a recipe…"], ...choices], "", (query) => {
    recipeMenu.selectedIndex = 0;
    if (query) replaceAndRun(query);
  });
  const actions = h("footer", "", button("Run", run, "primary"), stop, spacer(), muted("Ctrl+Enter runs it"));
  run();
  return h(
    "div",
    "page query",
    h("div", "stack", card("Query", recipeMenu, editor, actions), result.element),
    tableList(api, tables, replaceAndRun),
  );
}
