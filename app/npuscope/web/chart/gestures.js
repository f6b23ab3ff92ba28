/** Dragging, the wheel and the W, A, S and D keys. */

import { isSpokenFor } from "../core/dom.js";
import { clamp } from "../core/numbers.js";

/** @import { Span } from "./span.js" */
/** @import { Surface } from "./surface.js" */
/** @typedef {{ x: number, y: number }} Point */
/** @typedef {{ move: (now: Point, before: Point) => unknown, end?: () => unknown }} Drag */

const CLICK_SLOP_PX = 4;
const LINE_PX = 32;
const DOUBLINGS_A_SECOND = 4;
const SCREENS_A_SECOND = 1.1;

/**
 * Tells clicks from drags. `drag` is asked, once the pointer has moved, what this one is to do.
 * @param {Surface} surface
 * @param {{
 *   drag: (from: Point, event: PointerEvent) => Drag,
 *   click?: (point: Point) => unknown,
 *   hover?: (point: Point | null, event: PointerEvent) => unknown,
 * }} handlers
 */
export function onPointer(surface, { drag, click, hover }) {
  const { canvas } = surface;
  /** @type {{ event: PointerEvent, last: Point, drag?: Drag } | null} */
  let press = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    canvas.setPointerCapture(event.pointerId);
    press = { event, last: surface.locate(event) };
  });
  canvas.addEventListener("pointermove", (event) => {
    const point = surface.locate(event);
    if (!press) return hover?.(point, event);
    if (!press.drag && Math.hypot(point.x - press.last.x, point.y - press.last.y) < CLICK_SLOP_PX) return;
    hover?.(null, event);
    press.drag ??= drag(press.last, press.event);
    press.drag.move(point, press.last);
    press.last = point;
  });
  canvas.addEventListener("pointerup", () => press && !press.drag && click?.(press.last));
  canvas.addEventListener("lostpointercapture", () => {
    press?.drag?.end?.();
    press = null;
  });
  canvas.addEventListener("pointerleave", (event) => hover?.(null, event));
}

/** A wheel may count in lines. @param {WheelEvent} event @param {number} delta */
export function wheelPixels(event, delta) {
  return delta * (event.deltaMode ? LINE_PX : 1);
}

/** The factor by which a turn of the wheel scales a span. @param {WheelEvent} event */
export function wheelFactor(event) {
  return Math.exp(clamp(wheelPixels(event, event.deltaY), -40, 40) / 130);
}

/**
 * Sideways, or with Shift, the wheel pans. Otherwise it zooms, unless `zooms` leaves it to the browser.
 * @param {Surface} surface @param {Span} span @param {(event: WheelEvent) => boolean} zooms
 */
export function onWheel(surface, span, zooms) {
  /** @param {WheelEvent} event */
  const turn = (event) => {
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      span.pan(wheelPixels(event, event.deltaX || event.deltaY) / surface.width);
    } else if (zooms(event)) span.zoom(wheelFactor(event), surface.locate(event).x / surface.width);
    else return;
    event.preventDefault();
  };
  surface.canvas.addEventListener("wheel", turn, { passive: false });
}

/**
 * W and S zoom about the pointer, and A and D pan, for as long as they are held. They are told by place, not letter.
 * @param {Span} span @param {Surface} surface @param {AbortSignal} signal
 */
export function onHeldKeys(span, surface, signal) {
  /** @type {Set<string>} */
  const held = new Set();
  let anchor = 0.5;
  let running = false;
  /** @param {number} seconds */
  const advance = (seconds) => {
    const [outward, rightward] = [+held.has("KeyS") - +held.has("KeyW"), +held.has("KeyD") - +held.has("KeyA")];
    if (outward) span.zoom(2 ** (outward * DOUBLINGS_A_SECOND * seconds), anchor);
    if (rightward) span.pan(rightward * SCREENS_A_SECOND * seconds);
  };
  /** @param {number} before */
  const run = (before) => {
    running = held.size > 0 && !signal.aborted;
    if (!running) return;
    requestAnimationFrame((now) => {
      advance(clamp((now - before) / 1000, 0, 0.05));
      run(now);
    });
  };
  /** @param {KeyboardEvent} event */
  const press = (event) => {
    if (isSpokenFor(event) || event.repeat || !/^Key[WASD]$/.test(event.code)) return;
    held.add(event.code);
    advance(0.03); // so that the briefest tap still moves
    if (!running) run(performance.now());
  };
  /** @param {PointerEvent} event */
  const follow = (event) => {
    const fraction = surface.locate(event).x / surface.width;
    anchor = fraction >= 0 && fraction <= 1 ? fraction : 0.5;
  };
  addEventListener("keydown", press, { signal });
  addEventListener("keyup", (event) => held.delete(event.code), { signal });
  addEventListener("blur", () => held.clear(), { signal });
  addEventListener("pointermove", follow, { signal });
}
