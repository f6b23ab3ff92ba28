/** A flame graph of the bytes that are live at the cursor: first by kind, then by call stack. */

import { FlameGraph, framesOf } from "../../chart/flame.js";
import { h } from "../../core/dom.js";
import { bytes, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { muted } from "../../ui/content.js";
import { empty, Region } from "../../ui/states.js";
import { kindName, shortFrame } from "./kinds.js";

/** @import { Frame } from "./frame.js" */

const MOST_STACKS = 1000;
/** PyTorch's frames around every module's `forward`, and Python's around the program. */
const PLUMBING = /: _(wrapped_)?call_impl$|^<frozen runpy>/;
/** Without its number, each layer of a model joins the others. */
const MODULE_NUMBER = /(?<=^nn\.Module: .*)_\d+$/;

/** @param {Api<"StackGroup">} group @param {Api<"KindBytes">[]} kinds */
function pathOf({ kind, name, call_stack }, kinds) {
  const frames = call_stack
    .filter((frame) => !PLUMBING.test(frame))
    .map((frame) => shortFrame(frame).replace(MODULE_NUMBER, ""));
  const operator = name !== null && name !== kind && !call_stack.includes(name) ? [name] : [];
  return [
    `${kindName(kind)}, ${bytes(kinds.find((each) => each.kind === kind)?.bytes)}`,
    ...frames.toReversed(),
    ...operator,
  ];
}

export class Holders {
  /** @param {Context} context @param {Frame} frame */
  constructor({ api, signal }, frame) {
    this.api = api;
    this.frame = frame;
    this.region = new Region(signal, "holders");
    this.element = this.region.element;
    this.graph = new FlameGraph({ signal, label: "Live bytes by call stack", write: bytes });
  }

  load() {
    const { pool, cursor: at } = this.frame;
    this.region.show(async (signal) => {
      const live = await this.api.get("/memory/{pool}/stacks", { pool: pool.id, at, limit: MOST_STACKS }, signal);
      if (!live.bytes) return empty("Nothing is allocated here", "Click the curve to choose another point.");
      const stacks = live.items.map((group) => ({ names: pathOf(group, live.kinds), value: group.bytes }));
      const rest = live.bytes - sum(stacks.map((stack) => stack.value));
      if (rest) stacks.push({ names: [plural(live.total - stacks.length, "smaller stack")], value: rest });
      this.graph.show(framesOf(stacks));
      const advice =
        !live.items.some((group) => group.call_stack.length) &&
        muted(
          pool.axis === "time"
            ? "These blocks have no call stacks. Profile with with_stack=True."
            : "These blocks have no call stacks. Call _record_memory_history() when the program starts.",
        );
      return [advice && h("p", "", advice), this.graph.element];
    });
  }
}
