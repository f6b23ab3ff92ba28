/** The choosers of the two profiles, and of the rank and steps to take from each. */

import { profileHref } from "../../core/address.js";
import { fill, h } from "../../core/dom.js";
import { date } from "../../core/format.js";
import { iconButton, link, select } from "../../ui/controls.js";

/** @import { Address, Changes } from "../../core/address.js" */
/** @typedef {"base" | "candidate"} Side */

/**
 * They stay in place while the comparison changes, so that the keyboard's focus does too.
 * @param {Address} address
 * @param {Api<"Profile">[]} profiles
 * @param {() => unknown} changed
 */
export function sideChoosers(address, profiles, changed) {
  /** @param {Changes} changes */
  const change = (changes) => {
    address.update(changes);
    changed();
  };
  const linked = [address.text("base"), address.text("candidate")];
  const usable = profiles.filter(
    ({ id, counts }) => counts?.tasks || counts?.pools || counts?.graphs || linked.includes(id),
  );
  /** @type {[string, string][]} */
  const choices = usable.map(({ id, name, created_at }) => [id, `${name} · ${date(created_at)}`]);

  /** @param {Side} side @param {Api<"Profile">} profile */
  function scope(side, { ranks, counts }) {
    const label = side === "base" ? "first" : "second";
    /** @type {[string, string][]} */
    const options = ranks.map((rank) => [String(rank), `Rank ${rank}`]);
    /** @type {HTMLInputElement} */
    const steps = h("input", {
      class: "short scope",
      value: address.text(`${side}_steps`),
      placeholder: "Steps, as 2-5",
      pattern: "[0-9]+(-[0-9]*)?",
      "aria-label": `Steps of the ${label} side`,
      onchange: () => steps.reportValidity() && change({ [`${side}_steps`]: steps.value }),
    });
    const rank = select(
      `Rank of the ${label} side`,
      [["", "All ranks"], ...options],
      address.text(`${side}_rank`),
      (value) => change({ [`${side}_rank`]: value }),
    );
    rank.classList.add("scope");
    return counts?.tasks ? [options.length > 1 && rank, steps] : null;
  }

  /** @param {Side} side @param {string} label */
  function chooser(side, label) {
    const details = h("div", "side-details");
    const field = select(label, [["", "Choose a profile"], ...choices], address.text(side), (id) => {
      change({ [side]: id, [`${side}_rank`]: null, [`${side}_steps`]: null, phase: null, by: null });
      update();
    });
    const update = () => {
      const profile = usable.find(({ id }) => id === address.text(side));
      field.selectedIndex = profile ? usable.indexOf(profile) + 1 : 0;
      fill(details, profile && [scope(side, profile), link("Open", profileHref(profile.id))]);
    };
    update();
    return { element: h("div", "side", h("strong", "", label), field, details), update };
  }

  const [base, candidate] = [chooser("base", "Base"), chooser("candidate", "Candidate")];
  const swap = iconButton("compare", "Swap the sides", () => {
    const swapped = ["", "_rank", "_steps"].flatMap((part) => [
      [`base${part}`, address.text(`candidate${part}`)],
      [`candidate${part}`, address.text(`base${part}`)],
    ]);
    change(Object.fromEntries(swapped));
    base.update();
    candidate.update();
  });
  return h("div", "card sides", base.element, swap, candidate.element);
}
