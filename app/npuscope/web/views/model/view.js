/** Model: all the device memory that a compiled model needs, what it holds, and what would make it smaller. */

import { h } from "../../core/dom.js";
import { bytes, count, percent } from "../../core/format.js";
import { card, figure, muted } from "../../ui/content.js";
import { select, spacer } from "../../ui/controls.js";
import { empty, fetched } from "../../ui/states.js";
import { accountCard } from "./account.js";
import { savingList } from "./savings.js";
import { tensorCard } from "./tensors.js";

/** @param {Context} context @param {Api<"ModelAccount">} model */
function figures({ to }, { total_bytes, weight_bytes, arena_bytes, peak_bytes, peak_at, pool }) {
  /** @param {number | null} size */
  const share = (size) => size !== null && !!total_bytes && `${percent(size / total_bytes)} of the total`;
  const plan = pool === null ? undefined : to("memory", { pool });
  return h(
    "div",
    "figures",
    figure("Total", bytes(total_bytes), total_bytes === null ? "Unknown" : "On the device"),
    figure("Weights", bytes(weight_bytes), share(weight_bytes)),
    figure("Arena", bytes(arena_bytes), share(arena_bytes), plan),
    peak_bytes !== null && figure("Peak", bytes(peak_bytes), `In the arena, at node ${count(peak_at)}`, plan),
  );
}

/** @param {Context} context */
export async function view(context) {
  const { api, address, counts, signal, to } = context;
  if (!counts.graphs) return empty("No compiled model", "Upload an .om file or a graph dump to see why it is large.");
  const models = await api.all("/models", {});
  const model = models.find(({ graph }) => graph === address.integer("graph")) ?? models[0];
  const chooser =
    models.length > 1 &&
    select(
      "Model",
      models.map(({ graph, label }) => [graph, label]),
      model.graph,
      (graph) => (location.hash = to("model", { graph })),
    );
  const savings = fetched(signal, () => savingList(context, model));
  return h(
    "div",
    "page model",
    h("div", "row wide", h("h2", "", model.name), muted(model.file), spacer(), chooser),
    figures(context, model),
    h(
      "div",
      "cards",
      accountCard(model),
      model.pool !== null && card("Make the arena smaller", muted("Estimates. Do not add them up"), savings),
    ),
    tensorCard(context, model),
  );
}
