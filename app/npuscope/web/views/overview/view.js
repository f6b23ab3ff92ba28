/** The overview: the answers first. */

import { h } from "../../core/dom.js";
import { bytes, count, date, duration, percent, plural } from "../../core/format.js";
import { badge, figure } from "../../ui/content.js";
import { verdictOf } from "../checks/verdict.js";
import { poolName } from "../memory/points.js";
import { lossCard } from "../notes.js";
import { findingCard, gapCard, graphCard, memoryCard, operatorCard, reportCard, ROWS, waitCard } from "./cards.js";
import { diagnosisRegion } from "./diagnosis.js";
import { idle, mean, stepCard, stepTime, timedSteps } from "./steps.js";

const MOST_STEPS = 10_000;

/** @param {Context} context @param {Api<"Step">[]} steps */
function timeFigures({ profile, counts, to }, steps) {
  const chips = [...new Set(profile.devices.map(({ chip }) => chip).filter(Boolean))].join(", ");
  const captured = profile.origin_ns && date(new Date(Number(BigInt(profile.origin_ns) / 1_000_000n)).toISOString());
  const timed = timedSteps(steps);
  const stepCount = new Set(timed.map(({ step }) => step)).size;
  const length = stepTime(timed);
  return [
    counts.tracks > 0 && figure("Duration", duration(profile.duration_ns), captured, to("timeline")),
    counts.tasks > 0 &&
      figure(
        "Device tasks",
        count(counts.tasks),
        `${plural(profile.devices.length, "device")}${chips && `, ${chips}`}`,
        to("operators"),
      ),
    steps.length > 0 &&
      steps[0].step !== null &&
      figure(
        "Step time",
        duration(length),
        stepCount > 1 ? `Mean of ${plural(stepCount, "step")}` : "One step",
        to("timeline", {
          window: [steps[0].start_ns ?? 0, steps[0].end_ns ?? 0],
          run: steps[0].run,
          device: steps[0].device_id,
        }),
      ),
    length > 0 &&
      figure(
        "Computing",
        percent(mean(timed, "computing_ns") / length),
        `${percent(idle(timed) / length)} free`,
        to("operators"),
      ),
  ];
}

/** @param {Context} context @param {Page<Api<"ModelAccount">>} models The largest first. */
function modelFigure({ to }, { items: [{ graph, total_bytes, weight_bytes }], total }) {
  const weights = weight_bytes !== null && `${bytes(weight_bytes)} of weights`;
  const note = total > 1 ? `One of ${plural(total, "model")}` : weights;
  return figure("Model size", bytes(total_bytes), note, to("model", { graph }));
}

/** @param {Context} context */
export async function view(context) {
  const { api, profile, counts, to } = context;
  const diagnosis = diagnosisRegion(context);
  const [losses, allSteps, pools, report, checks, findings, graphs, models, collectives] = await Promise.all([
    lossCard(context),
    api.get("/steps", { limit: MOST_STEPS }),
    api.get("/memory", { sort: "-peak_bytes", limit: ROWS }),
    api.get("/report", {}),
    api.all("/checks", {}),
    api.get("/findings", { sort: "severity", limit: ROWS }),
    api.get("/graphs", { limit: ROWS }),
    counts.graphs ? api.get("/models", { sort: "-total_bytes", limit: 1 }) : null,
    profile.devices.length > 1 ? api.get("/collectives", { limit: ROWS, with_ranks: false }) : null,
  ]);
  const marked = allSteps.items.filter(({ step }) => step !== null);
  const steps = marked.length ? marked : allSteps.items;
  const [highest] = pools.items;
  const verdict = checks.length > 0 && verdictOf(checks, findings.items, profile);
  const waits = collectives?.items.filter(({ wait_ns, last_captured }) => wait_ns && last_captured !== null) ?? [];
  return h(
    "div",
    "page",
    losses,
    diagnosis,
    h(
      "div",
      "figures",
      timeFigures(context, steps),
      counts.nodes > 0 &&
        !counts.tasks &&
        figure("Nodes", count(counts.nodes), plural(counts.graphs, "graph"), to("graph")),
      models && modelFigure(context, models),
      highest &&
        figure(
          "Peak memory",
          bytes(highest.peak_bytes),
          poolName(profile, highest),
          to("memory", { pool: highest.id }),
        ),
      verdict && figure("Memory plan", badge(verdict.tone, verdict.title), verdict.tally, to("checks")),
    ),
    findings.total > 0 && findingCard(context, { ...findings, total: counts.findings }),
    steps.length > 0 && stepCard(context, steps),
    h(
      "div",
      "cards",
      counts.tasks > 0 && [operatorCard(context), gapCard(context)],
      waits.length > 0 && waitCard(context, waits),
      highest && memoryCard(context, pools),
      graphs.total > 0 && graphCard(context, graphs.items),
      reportCard(context, report),
    ),
  );
}
