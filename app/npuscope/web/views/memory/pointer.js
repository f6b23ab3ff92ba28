/** The mouse on the curve and the plan: the wheel zooms, a drag pans, and a click lists what is live there. */

import { onPointer, onWheel, wheelFactor } from "../../chart/gestures.js";
import { Tooltip } from "../../chart/tooltip.js";
import { bytes, count, duration, plural } from "../../core/format.js";
import { clamp } from "../../core/numbers.js";

/** @import { CurveChart } from "./curve.js" */
/** @import { Inspector } from "./inspector.js" */
/** @import { Box } from "./boxes.js" */
/** @import { PlanChart } from "./plan.js" */

/** @param {PlanChart} plan @param {Box} box */
function describe({ frame, whole }, { name, left, right, bottom, top, pinned }) {
  const life = {
    node: `nodes ${count(left)} to ${count(right - 1)}`,
    event: `live for ${plural(right - left, "entry", "entries")}`,
    time: `live for ${duration(right - left)}`,
  }[frame.pool.axis];
  return [
    name ?? "Unnamed buffer",
    `${bytes(top - bottom)}, ${pinned ? "pinned" : life}`,
    !whole.bands && frame.pool.axis === "node" && `At offset ${count(bottom)}`,
  ];
}

/**
 * Returns the tooltip's element.
 * @param {CurveChart} curve
 * @param {PlanChart} plan
 * @param {Inspector} inspector
 */
export function bindPointer(curve, plan, inspector) {
  const { frame, addresses, surface } = plan;
  const { span } = frame;
  const tooltip = new Tooltip();
  onPointer(curve.surface, {
    drag: () => ({ move: (now, before) => span.pan((before.x - now.x) / curve.surface.width) }),
    click: ({ x }) => inspector.moveCursor(curve.pointAt(x)),
    hover: (point, event) => tooltip.show(event, point && curve.describe(curve.pointAt(point.x))),
  });
  onPointer(surface, {
    drag: () => ({
      move: (now, before) => {
        span.pan((before.x - now.x) / surface.width);
        addresses.pan(plan.fractionUp(before.y) - plan.fractionUp(now.y));
      },
    }),
    click: (point) => {
      const { fault, box } = plan.hit(point);
      if (fault) inspector.chooseFault(fault);
      else if (box) inspector.chooseBuffer(box.id);
      else inspector.clear();
      const [target, at] = [fault ?? box, frame.pointAt(point.x / surface.width)];
      inspector.moveCursor(target ? clamp(at, target.left, target.right - 1) : at);
    },
    hover: (point, event) => {
      const { fault, box = null } = point ? plan.hit(point) : {};
      tooltip.show(event, fault ? [fault.finding.code, fault.finding.message] : box && describe(plan, box));
      surface.canvas.style.cursor = fault || box ? "pointer" : "";
      if (box === plan.hovered) return;
      plan.hovered = box;
      surface.invalidate();
    },
  });
  onWheel(curve.surface, span, () => true);
  onWheel(surface, span, (event) => !event.altKey);
  /** Ctrl, and so a pinch, zooms both ways. @param {WheelEvent} event */
  const zoomAddresses = (event) => {
    if (!event.altKey && !event.ctrlKey && event.target === surface.canvas) return;
    event.preventDefault();
    addresses.zoom(wheelFactor(event), plan.fractionUp(surface.locate(event).y));
  };
  plan.element.addEventListener("wheel", zoomAddresses, { passive: false });
  for (const each of [span, addresses]) each.listeners.push(tooltip.hide);
  return tooltip.element;
}
