/** The mouse on the lanes and the ruler, as in Perfetto: a drag selects, Shift pans, and Ctrl with the wheel zooms. */

import { onPointer, onWheel } from "../../chart/gestures.js";
import { Tooltip } from "../../chart/tooltip.js";
import { clamp } from "../../core/numbers.js";

/** @import { Drag, Point } from "../../chart/gestures.js" */
/** @import { Surface } from "../../chart/surface.js" */
/** @import { Lanes } from "./lanes.js" */
/** @import { Selection } from "./selection.js" */

/**
 * The first click opens the panel and may scroll the lanes, so the second can land on anything. It is taken from there.
 * @param {Lanes} lanes
 * @param {(slice: number) => unknown} action
 */
function onDoubleClick(lanes, action) {
  const { surface } = lanes;
  const options = { capture: true, signal: surface.signal };
  /** @type {number | undefined} */
  let slice;
  /** @param {MouseEvent} event */
  const press = (event) => {
    if (event.detail === 1)
      slice = event.target === surface.canvas ? lanes.hit(surface.locate(event))?.slice?.id : undefined;
    else if (slice !== undefined) event.preventDefault(); // which would select a word
  };
  /** @param {MouseEvent} event */
  const click = (event) => {
    if (event.detail !== 2 || slice === undefined) return;
    event.preventDefault();
    event.stopPropagation();
    action(slice);
  };
  addEventListener("mousedown", press, options);
  addEventListener("click", click, options);
}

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
        lanes.range = end > start && (allLanes || tracks.length) ? { start, end, tracks } : null;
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
  onDoubleClick(lanes, (slice) => selection.slice(slice, "zoom"));
  onPointer(ruler, { drag: (from, event) => (event.shiftKey ? panning : selecting(from, true)) });
  onWheel(surface, span, (event) => event.ctrlKey || event.metaKey);
  onWheel(ruler, span, () => true);
  span.listeners.push(tooltip.hide);
  lanes.element.addEventListener("scroll", tooltip.hide);
  return tooltip.element;
}
