/** The facts about the chosen buffer or finding. */

import { h } from "../../core/dom.js";
import { bytes, count, exactBytes } from "../../core/format.js";
import { badge, facts } from "../../ui/content.js";
import { iconButton, link, spacer, textButton } from "../../ui/controls.js";
import { memberFacts } from "../graph/members.js";
import { kindName, shortFrame } from "./kinds.js";
import { lifeOf, pointName } from "./points.js";

/** @import { Child } from "../../core/dom.js" */
/** @typedef {{ zoom: () => unknown, clear: () => unknown }} Actions */

/** @param {Child} title @param {Actions} actions @param {...Child} body */
function box(title, { zoom, clear }, ...body) {
  const heading = h(
    "div",
    "row",
    h("h3", "", title),
    spacer(),
    textButton("Zoom to", zoom),
    iconButton("close", "Clear the selection (Esc)", clear),
  );
  return h("section", { class: "part chosen", "aria-label": "Selection" }, heading, ...body);
}

/** @param {Context} context @param {Api<"Pool">} pool @param {Api<"PlacedLifetime">} buffer @param {Actions} actions */
export function chosenBuffer(context, pool, buffer, actions) {
  const { to } = context;
  const { offset, size_bytes, padding_bytes, active_end, left, right } = buffer;
  const list = facts([
    ["Size", exactBytes(size_bytes)],
    ["Padding", padding_bytes ? bytes(padding_bytes) : null],
    ["Live", lifeOf(pool, buffer)],
    ["Pinned", buffer.pinned && `Used from node ${count(buffer.first_use)} to ${count(buffer.last_use)}`],
    [
      "Reusable at",
      active_end !== null && active_end > (buffer.end ?? 0) + +(pool.axis === "event") && pointName(pool, active_end),
    ],
    ["Kind", buffer.kind && buffer.kind !== "unknown" && `${kindName(buffer.kind)}, going by its stack`],
    ["Offsets", offset !== null && pool.axis === "node" && `${count(offset)} to ${count(offset + size_bytes)}`],
    ["Address", buffer.address],
    ["Branch", buffer.branch],
    ...memberFacts(context, buffer),
    [
      "Allocated by",
      buffer.slice !== null && link("Its slice on the timeline", to("timeline", { slice: buffer.slice })),
    ],
    [
      "Timeline",
      pool.axis === "time" &&
        link("What ran meanwhile", to("timeline", { range: [left, right], run: pool.run, device: pool.device_id })),
    ],
  ]);
  const name = buffer.name ?? "Unnamed buffer";
  return box(buffer.call_stack.includes(name) ? shortFrame(name) : name, actions, list, callStack(buffer.call_stack));
}

/** @param {string[]} frames */
export function callStack(frames) {
  const lines = frames.map((frame) => h("li", { title: frame }, shortFrame(frame)));
  return lines.length > 0 && h("ol", { class: "call-stack", "aria-label": "Call stack" }, lines);
}

/** @param {Context} context @param {Api<"Finding">} finding @param {Actions} actions */
export function chosenFinding({ to }, finding, actions) {
  const more = link("Open the finding", to("checks", { finding: finding.id }));
  return box(badge(finding.severity, finding.code), actions, h("p", "", finding.message), more);
}
