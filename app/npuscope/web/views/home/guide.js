/** What an empty server says: how to capture a profile. */

import { h } from "../../core/dom.js";

const TORCH = `from torch_npu import profiler as p

with p.profile(
    record_shapes=True,
    profile_memory=True,
    with_stack=True,
    experimental_config=p._ExperimentalConfig(
        profiler_level=p.ProfilerLevel.Level1),
    on_trace_ready=p.tensorboard_trace_handler("./prof"),
):
    train_one_step()`;

const RECIPES = [
  ["PyTorch", TORCH, "Drop the prof folder, with one rank or many."],
  ["Any program", "msprof --output=./prof --task-time=l1 ./my_app", "Drop the PROF_* folder. It needs no export step."],
  [
    "A compiled graph",
    "DUMP_GE_GRAPH=2 DUMP_GRAPH_PATH=./dump python train.py",
    "Drop the dump folder, or an .om file from atc, to have its memory plan checked.",
  ],
];

export function captureGuide() {
  const recipes = RECIPES.map(([title, code, next]) =>
    h("div", "", h("h3", "", title), h("pre", "", code), h("p", "muted", next)),
  );
  const demo = h(
    "p",
    "muted",
    "To look around first, start the server with ",
    h("code", "", "npuscope serve --demo"),
    ".",
  );
  return h("div", "guide", h("h3", "", "No profiles yet. To capture one:"), h("div", "recipes", recipes), demo);
}
