/** The diagnosis: one sentence, where the step goes, and what to fix. */

import { h } from "../../core/dom.js";
import { fetched } from "../../ui/states.js";
import { accountCard } from "./account.js";
import { adviceCard, withCode } from "./advice.js";

/** It takes longer than the rest of the page, which does not wait for it. @param {Context} context */
export function diagnosisRegion(context) {
  return fetched(context.signal, async () => {
    const diagnosis = await context.api.get("/diagnosis", {});
    return h(
      "section",
      { class: "stack", "aria-label": "Diagnosis" },
      h("p", "headline", withCode(diagnosis.headline)),
      diagnosis.account && accountCard(context, diagnosis.account, diagnosis.stragglers),
      adviceCard(context, diagnosis),
    );
  });
}
