/** Where uploads start. The whole window takes a drop. */

import { h } from "../../core/dom.js";
import { button } from "../../ui/controls.js";
import { toast } from "../../ui/dialogs.js";
import { icon } from "../../ui/icons.js";
import { carriesFiles, chosenFiles, droppedFiles } from "./dropping.js";
import { upload } from "./uploads.js";

/** @param {string} label @param {boolean} folder */
function picker(label, folder) {
  const onchange = () => {
    upload(chosenFiles(input.files ?? []));
    input.value = "";
  };
  const input = h("input", { type: "file", hidden: true, multiple: !folder, webkitdirectory: folder, onchange });
  return [button(label, () => input.click(), folder ? "primary" : ""), input];
}

/** @param {AbortSignal} signal */
export function dropZone(signal) {
  const zone = h(
    "section",
    "drop-zone",
    icon("upload"),
    h("h1", "", "Drop a profile or a compiled model"),
    h(
      "p",
      "muted",
      "A PROF_* or *_ascend_pt folder, a trace, database or CSV, an .om or graph dump, or an archive of them.",
    ),
    h("div", "row", picker("Choose a folder", true), picker("Choose files", false)),
  );
  /** @param {DragEvent} event */
  const drop = (event) => {
    zone.classList.remove("armed");
    if (event.dataTransfer && carriesFiles(event)) droppedFiles(event.dataTransfer).then(upload, toast);
  };
  addEventListener("dragover", (event) => zone.classList.toggle("armed", carriesFiles(event)), { signal });
  addEventListener("dragleave", (event) => event.relatedTarget || zone.classList.remove("armed"), { signal });
  addEventListener("drop", drop, { signal });
  return zone;
}
