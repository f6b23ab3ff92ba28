/** Where the step goes: a bar for each rank, split by cause. */

import { CAUSES } from "../../core/causes.js";
import { h } from "../../core/dom.js";
import { duration, percent, plural } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { badge, card, muted, stackedBar, swatch } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { withCode } from "./advice.js";
import { deviceName } from "./steps.js";
import { whatIf } from "./what-if.js";

/** @param {Context} context @param {Api<"DeviceStep">} device @param {number} longest @param {boolean} isLate */
function deviceBar({ profile, to }, device, longest, isLate) {
  const parts = CAUSES.flatMap(({ label, title, colour }) =>
    device.causes
      .filter(({ cause }) => cause === label)
      .map(({ duration_ns, share }) => ({
        label: title,
        colour,
        value: duration_ns ?? 0,
        text: `${duration(duration_ns)}, ${percent(share)}`,
      })),
  );
  const name = link(deviceName(profile, device), to("timeline", { run: device.run, path: device.run }));
  name.title = "Show its critical path on the timeline";
  return h(
    "li",
    "",
    h("span", "row", name, isLate && badge("warning", "Late")),
    stackedBar(parts, longest),
    h("strong", "", duration(device.period_ns)),
  );
}

/** @param {Api<"CauseShare">[]} causes */
function key(causes) {
  const entries = causes.flatMap(({ cause, duration_ns, share }) =>
    CAUSES.filter(({ label }) => label === cause).map(({ title, meaning, colour }) =>
      h("span", { title: meaning }, swatch(colour), title, " ", muted(`${duration(duration_ns)} · ${percent(share)}`)),
    ),
  );
  return h("div", "causes", entries);
}

/** @param {Context} context @param {Api<"StepAccount">} account @param {Api<"StragglerVerdict"> | null} stragglers */
export function accountCard(context, account, stragglers) {
  const longest = largest(account.devices.map(({ period_ns }) => period_ns));
  const bars = account.devices.map((device) =>
    deviceBar(context, device, longest, Boolean(stragglers?.ranks.some((rank) => rank === device.rank))),
  );
  const hasSteps = account.basis === "step";
  const basis = account.step_count > 1 ? `The mean of ${plural(account.step_count, "step")}` : "One step";
  return card(
    hasSteps ? "Where the step goes" : "Where the time goes",
    muted(hasSteps ? basis : "The whole capture, as it has no steps"),
    h(
      "div",
      "part account",
      h("ul", "capped", bars),
      key(account.causes),
      account.transfer_includes_waits &&
        h("p", "muted", "Communication includes waiting for other ranks, where the files do not tell the two apart."),
      stragglers &&
        h("p", "muted", withCode(stragglers.message), " ", link("Communication", context.to("communication"))),
    ),
    whatIf(context, account),
  );
}
