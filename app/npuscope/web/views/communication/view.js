/** Communication across ranks: the verdict, then its evidence. */

import { h } from "../../core/dom.js";
import { plural } from "../../core/format.js";
import { empty } from "../../ui/states.js";
import { explainedEmpty, lossCard } from "../notes.js";
import { collectiveCards } from "./collectives.js";
import { clockCard, groupCard, pipelineCard } from "./groups.js";
import { bandwidth, bySlowness, linkCard, linkName } from "./links.js";
import { waitCard } from "./waits.js";

const ABOUT_RANKS = /^(missing-ranks|summary-only-ranks|retried-collectives)$/;

/** @param {Api<"Link">[]} links */
function aboutLinks(links) {
  const slow = bySlowness(links.filter((link) => link.slow));
  if (!slow.length) return links.some((link) => link.slow === false) && "No link stands out as slow.";
  const [worst] = slow;
  const rates = `${bandwidth(worst.bandwidth)}, where ${bandwidth(worst.bytes / (worst.usual_ns ?? 1))} is usual`;
  return `${plural(slow.length, "link is", "links are")} slow. ${linkName(worst)} runs at ${rates}.`;
}

/** @param {Context} context */
export async function view(context) {
  const { api, counts } = context;
  const [links, verdict] = await Promise.all([api.all("/links", {}), api.get("/stragglers", { limit: 1 })]);
  if (!counts.collectives && !links.length) {
    if (verdict.verdict === "unknown") return empty("The collectives are not listed", verdict.message);
    const advice = "Upload the ranks of a distributed job, or only their summaries, to see who waits for whom.";
    return explainedEmpty(context, "No collectives", advice, /^no-(kernels|device-data)/);
  }
  const [losses, waits, stages, pipeline, clocks, collectives, report] = await Promise.all([
    lossCard(context),
    api.all("/waits", {}),
    api.all("/pipeline", {}),
    api.get("/pipeline", { limit: 1 }),
    api.all("/clocks", {}),
    api.get("/collectives", { limit: 1, with_ranks: false }),
    api.get("/report", {}),
  ]);
  const verdicts = [verdict.message, pipeline.message ?? ""];
  const [lead, second] = pipeline.limiting_stage === null ? verdicts : verdicts.toReversed();
  const [headline, ...rest] = lead.split(/(?<=\.) /);
  const notes = report.notes.filter(({ code }) => ABOUT_RANKS.test(code)).map(({ message }) => message);
  return h(
    "div",
    "page",
    losses,
    h(
      "section",
      { class: "ranks-verdict", "aria-label": "Verdict" },
      h("p", "headline", headline),
      [rest.join(" "), second, aboutLinks(links)].filter(Boolean).map((text) => h("p", "", text)),
      notes.map((text) => h("p", "muted", text)),
    ),
    waitCard(context, waits),
    stages.length > 0 && pipelineCard(stages),
    links.length > 0 && linkCard(context, links),
    groupCard(context),
    collectiveCards(context, collectives.items[0]?.id),
    clockCard(context, clocks),
  );
}
