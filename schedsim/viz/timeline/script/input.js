/** The mouse, fingers and keys. */

import { bisect } from "./chart.js";
import { element } from "./words.js";

/** @import { Place } from "./chart.js" */
/** @import { Timeline } from "./timeline.js" */
/** @import { View } from "./view.js" */

export const STEP = 2;

export const HELP = {
  Zoom: "The wheel after a click, or with Ctrl. Pinch. Shift and drag. + and −, and 0 for all.",
  Pan: "Drag the lanes or the overview. The arrow keys, with Shift if a call is selected.",
  Select:
    "Click or tap. L takes the longest call in view, the arrows its neighbours, and Esc none.",
  "Look closer": "Double-click, or Enter.",
  Search:
    "/ to type part of a name, or “item 17”. Enter or N for the next, with Shift the previous.",
  Shades: "Darker is a boundary, or calls too short to tell apart. ▼ is a call far above the mean.",
};

/** @param {Timeline} timeline */
export function listen(timeline) {
  listenToPointers(timeline);
  listenToOverview(timeline.view);
  const { view } = timeline;
  const { lanes, canvas } = view;
  preventFlings(canvas);
  preventFlings(view.overview);
  /** @param {WheelEvent} event */
  const turn = (event) => {
    const pixels = event.deltaMode ? 30 : 1;
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    const about = (event.clientX - canvas.getBoundingClientRect().left) / view.width;
    const zooms = event.ctrlKey || event.metaKey || (lanes.matches(":focus") && about >= 0);
    // Until the timeline is chosen, the wheel goes on scrolling the page.
    if (isSideways || event.shiftKey) {
      view.pan(((isSideways ? event.deltaX : event.deltaY) * pixels) / view.width);
    } else if (zooms) {
      // A touchpad's pinch comes as small turns with Ctrl.
      const rate = event.ctrlKey && Math.abs(event.deltaY) < 40 ? 60 : 200;
      view.zoom(2 ** ((event.deltaY * pixels) / rate), Math.max(about, 0));
    } else return;
    event.preventDefault();
    timeline.hover(null);
  };
  lanes.addEventListener("wheel", turn, { passive: false });
  lanes.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !press(timeline, event)) return;
    event.preventDefault();
    timeline.hover(null);
  });
}

/** Whether the key means something. @param {Timeline} timeline @param {KeyboardEvent} event */
function press(timeline, { key, shiftKey }) {
  const { view } = timeline;
  const from = shiftKey ? null : view.selected;
  const side = (/** @type {number} */ by) =>
    from ? timeline.go(beside(from, by)) : view.pan(by / 5);
  const down = (/** @type {number} */ by) =>
    from ? timeline.go(above(view, from, by)) : view.lanes.scrollBy(0, 60 * by);
  /** @type {Record<string, () => void>} */
  const keys = {
    "+": () => view.zoom(1 / STEP),
    "=": () => view.zoom(1 / STEP),
    "-": () => view.zoom(STEP),
    0: () => view.show(0, view.total),
    arrowleft: () => side(-1),
    arrowright: () => side(1),
    arrowup: () => down(-1),
    arrowdown: () => down(1),
    l: () => timeline.goToLongest(),
    enter: () => (view.selected ? view.reveal(view.selected, true) : timeline.goToLongest()),
    escape: () => timeline.select(null),
    "/": () => timeline.search.select(),
    n: () => timeline.step(shiftKey ? -1 : 1),
  };
  const act = keys[key.toLowerCase()];
  act?.();
  return Boolean(act);
}

/** The span before or after one in its lane. @param {Place} place @param {number} by */
function beside({ chart, span }, by) {
  const { spans } = chart.lanes[chart.lanesOf(span)[0]];
  return { chart, span: spans[spans.indexOf(span) + by] ?? span };
}

/** The nearest span of the next lane up or down that has any. @param {View} view @param {Place} place @param {number} by */
function above(view, place, by) {
  const { start, end, header } = place.chart;
  const ps = ((start[place.span] + end[place.span]) / 2) * header.tickPs;
  const own = view.row(place.chart, place.chart.lanesOf(place.span)[by < 0 ? 0 : 1]);
  for (let at = view.rows.indexOf(own) + by; view.rows[at]; at += by) {
    const { chart, lane } = view.rows[at];
    const time = ps / chart.header.tickPs;
    const next = bisect(lane.spans.length, (nth) => chart.start[lane.spans[nth]] > time);
    const away = (/** @type {number} */ span) =>
      Math.max(chart.start[span] - time, time - chart.end[span]);
    const near = [...lane.spans.subarray(Math.max(next - 1, 0), next + 1)];
    if (near.length) return { chart, span: near.sort((a, b) => away(a) - away(b))[0] };
  }
  return place;
}

/** One pointer drags, two pinch, and one that stays where it is selects. @param {Timeline} timeline */
function listenToPointers(timeline) {
  const { view } = timeline;
  const { canvas, lanes } = view;
  const band = view.content.appendChild(element("div", { class: "band", hidden: "" }));
  /** @type {Map<number, {x: number, y: number}>} */
  const held = new Map();
  let [first, hasMoved, marksBand] = [{ x: 0, y: 0 }, false, false];
  const point = (/** @type {MouseEvent} */ { clientX, clientY }) => {
    const { left, top } = canvas.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  };
  const pick = (/** @type {PointerEvent} */ event) => {
    const { x, y } = point(event);
    return view.pick(x, y, event.pointerType === "touch" ? 8 : 3);
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    held.set(event.pointerId, point(event));
    [first, hasMoved, marksBand] = [point(event), held.size > 1, event.shiftKey];
  });
  canvas.addEventListener("pointermove", (event) => {
    const [before, now] = [held.get(event.pointerId), point(event)];
    if (!before) return timeline.hover(pick(event), event);
    hasMoved ||= Math.hypot(now.x - first.x, now.y - first.y) > 4;
    if (!hasMoved) return;
    timeline.hover(null);
    held.set(event.pointerId, now);
    const other = [...held.values()].find((one) => one !== now);
    if (other) {
      const apart = (/** @type {typeof now} */ { x, y }) => Math.hypot(x - other.x, y - other.y, 8);
      view.zoom(apart(before) / apart(now), other.x / view.width);
    } else if (marksBand) {
      const left = `left:calc(var(--gutter) + ${Math.max(Math.min(first.x, now.x), 0)}px)`;
      band.style.cssText = `${left};width:${Math.abs(Math.max(now.x, 0) - first.x)}px`;
      band.hidden = false;
    } else {
      view.pan((before.x - now.x) / view.width);
      if (event.pointerType !== "touch") lanes.scrollTop += before.y - now.y;
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!held.delete(event.pointerId)) return;
    if (!hasMoved) timeline.select(pick(event));
    if (band.hidden) return;
    band.hidden = true;
    const [{ x }, perPixel] = [point(event), (view.to - view.from) / view.width];
    view.show(view.from + Math.min(x, first.x) * perPixel, Math.abs(x - first.x) * perPixel);
  });
  canvas.addEventListener("pointercancel", (event) => {
    held.delete(event.pointerId);
    band.hidden = true;
  });
  canvas.addEventListener("pointerleave", () => timeline.hover(null));
  canvas.addEventListener("dblclick", (event) => {
    if (view.selected) view.reveal(view.selected, true);
    else view.zoom(1 / STEP, point(event).x / view.width);
  });
}

/**
 * Chromium starts a fling after a quick swipe even where touch-action lets nothing scroll, and takes
 * the next tap to stop it (its issue 40727033). Cancelled moves start none.
 * @param {HTMLElement} target
 */
function preventFlings(target) {
  let [x, y, isDrag] = [0, 0, false];
  /** @param {TouchEvent} event */
  const start = ({ touches }) => {
    [x, y, isDrag] = [touches[0].clientX, touches[0].clientY, touches.length > 1];
  };
  /** @param {TouchEvent} event */
  const move = (event) => {
    const { clientX, clientY } = event.touches[0];
    isDrag ||= Math.abs(clientX - x) > Math.max(Math.abs(clientY - y), 10);
    if (isDrag && event.cancelable) event.preventDefault();
  };
  target.addEventListener("touchstart", start, { passive: true });
  target.addEventListener("touchmove", move, { passive: false });
}

/** A drag moves the window or, while all is in view or with Shift, marks out a new one. @param {View} view */
function listenToOverview(view) {
  const { overview } = view;
  const time = (/** @type {PointerEvent} */ { clientX }) => {
    const share = (clientX - overview.getBoundingClientRect().left) / view.width;
    return Math.min(Math.max(share, 0), 1) * view.total;
  };
  let [anchor, grip, marksOut] = [0, 0, false];
  overview.addEventListener("pointerdown", (event) => {
    overview.setPointerCapture(event.pointerId);
    const length = view.to - view.from;
    [anchor, marksOut] = [time(event), event.shiftKey || length === view.total];
    grip = anchor >= view.from && anchor <= view.to ? anchor - view.from : length / 2;
    if (!marksOut) view.show(anchor - grip, length);
  });
  overview.addEventListener("pointermove", (event) => {
    if (!overview.hasPointerCapture(event.pointerId)) return;
    const [now, least] = [time(event), (3 * view.total) / view.width];
    if (!marksOut) view.show(now - grip, view.to - view.from);
    else if (Math.abs(now - anchor) > least)
      view.show(Math.min(now, anchor), Math.abs(now - anchor));
  });
}
