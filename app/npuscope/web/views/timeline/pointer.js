/** The mouse on the lanes and the ruler, as in Perfetto: a drag selects, Shift pans, and Ctrl with the wheel zooms. */

import { onPointer, onWheel } from "../../chart/gestures.js";
import { Tooltip } from "../../chart/tooltip.js";
import { clamp } from "../../core/numbers.js";

/** @import { Drag, Point } from "../../chart/gestures.js" */
/** @import { Surface } from "../../chart/surface.js" */
/** @import { Lanes } from "./lanes.js" */
/** @import { Selection } from "./selection.js" */

/**
 * Returns the tooltip's element.
 * @param {Lanes} lanes
 * @param {Surface} ruler
 * @param {Selection} selection
 */
export function bindPointer(lanes, ruler, selection) {
  const { span, surface } = lanes;
  const tooltip = new Tooltip();
  /** @param {number} x */
  const timeAt = (x) => Math.round(span.at(clamp(x / surface.width, 0, 1)));

  /** @type {Drag} */
  const panning = {
    move: (now, before) => {
      span.pan((before.x - now.x) / surface.width);
      lanes.element.scrollTop += before.y - now.y;
    },
  };

  /** @param {Point} from @param {boolean} allLanes @returns {Drag} */
  function selecting(from, allLanes) {
    const anchor = timeAt(from.x);
    return {
      move: ({ x, y }) => {
        const tracks = allLanes ? [] : lanes.tracksBetween(Math.min(from.y, y), Math.max(from.y, y));
        const [start, end] = [Math.min(anchor, timeAt(x)), Math.max(anchor, timeAt(x))];
        lanes.range = end > start ? { start, end, tracks } : null;
        lanes.redraw();
      },
      end: () => (lanes.range ? selection.range(lanes.range) : selection.clear()),
    };
  }

  onPointer(surface, {
    drag: (from, event) => (event.shiftKey || event.button === 1 ? panning : selecting(from, false)),
    click: (point) => {
      const slice = lanes.hit(point)?.slice;
      if (slice) selection.slice(slice.id, "keep");
      else selection.clear();
    },
    hover: (point, event) => {
      const hit = point && lanes.hit(point);
      tooltip.show(event, hit?.lines ?? null);
      surface.canvas.style.cursor = hit?.slice ? "pointer" : "";
      if (hit?.slice?.id === lanes.hovered?.id) return;
      lanes.hovered = hit?.slice ?? null;
      lanes.redraw();
    },
  });
  surface.canvas.addEventListener("dblclick", (event) => {
    const slice = lanes.hit(surface.locate(event))?.slice;
    if (slice) selection.slice(slice.id, "zoom");
  });
  onPointer(ruler, { drag: (from, event) => (event.shiftKey ? panning : selecting(from, true)) });
  onWheel(surface, span, (event) => event.ctrlKey || event.metaKey);
  onWheel(ruler, span, () => true);
  span.listeners.push(tooltip.hide);
  lanes.element.addEventListener("scroll", tooltip.hide);
  return tooltip.element;
}
