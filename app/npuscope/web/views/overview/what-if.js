/** Drag a factor, and see the step that a replay predicts. */

import { CAUSES } from "../../core/causes.js";
import { fill, h } from "../../core/dom.js";
import { duration, percent, signed } from "../../core/format.js";
import { messageOf } from "../../core/tasks.js";
import { muted } from "../../ui/content.js";
import { select } from "../../ui/controls.js";

const [MOST_PERCENT, FIRST_PERCENT, PERCENT_STEP] = [200, 50, 5];
const LEAST_CHANGE = 0.0005;

/** @param {Api<"WhatIf">} reply */
function prediction({ recorded_ns, predicted_ns }) {
  const change = (predicted_ns ?? 0) / (recorded_ns || 1) - 1;
  return [
    muted(`${duration(recorded_ns)} → `),
    h("strong", "", duration(predicted_ns)),
    " ",
    Math.abs(change) < LEAST_CHANGE ? "no change" : signed(change, percent),
  ];
}

/** @param {Context} context @param {Api<"StepAccount">} account */
export function whatIf({ api, address, signal }, { causes, devices }) {
  const options = causes.flatMap(({ cause }) => CAUSES.filter(({ label }) => label === cause));
  const ranks = [...new Set(devices.flatMap(({ rank }) => rank ?? []))];
  // Waiting for a rank has its cause on that rank, so it is not the first thing to try.
  const largestLoss = options.find(({ label }) => label !== "compute" && label !== "peer-wait") ?? options[0];
  const chosen = {
    cause: (options.find(({ label }) => label === address.text("cause")) ?? largestLoss).label,
    rank: ranks.find((rank) => rank === address.integer("rank")) ?? null,
    percent: Math.min(Math.max(address.integer("percent") ?? FIRST_PERCENT, 0), MOST_PERCENT),
  };
  const [factor, result] = [h("span", "factor"), h("output", { "aria-label": "Predicted step" })];

  // One replay runs at a time, and the latest position follows it. So a drag never builds up a queue on the server.
  let [isAsking, isStale] = [false, false];
  const predict = async () => {
    factor.textContent = `${chosen.percent}% of its time`;
    isStale = true;
    if (isAsking) return;
    isAsking = true;
    while (isStale && !signal.aborted) {
      isStale = false;
      const reply = api.get("/what-if", { cause: chosen.cause, rank: chosen.rank, factor: chosen.percent / 100 });
      fill(result, await reply.then(prediction, messageOf));
    }
    isAsking = false;
  };
  /** @param {Partial<typeof chosen>} changes */
  const change = (changes) => {
    address.update(Object.assign(chosen, changes));
    predict();
  };
  /** @type {HTMLInputElement} */
  const slider = h("input", {
    type: "range",
    "aria-label": "Factor, in percent",
    min: 0,
    max: MOST_PERCENT,
    step: PERCENT_STEP,
    value: chosen.percent,
    oninput: () => change({ percent: slider.valueAsNumber }),
  });
  /** @type {[number, string][]} */
  const places = [
    [-1, "on every captured rank"],
    ...ranks.map((rank) => /** @type {[number, string]} */ ([rank, `on rank ${rank}`])),
  ];
  predict();
  return h(
    "footer",
    "what-if",
    "What if",
    select(
      "Cause",
      options.map(({ label, title }) => [label, title]),
      chosen.cause,
      (cause) => change({ cause }),
    ),
    ranks.length > 1 && select("Rank", places, chosen.rank ?? -1, (rank) => change({ rank: rank < 0 ? null : rank })),
    "took",
    slider,
    factor,
    result,
  );
}
