// The route in the address, `#/VIEW/PARAMETER?QUERY`, and the scroll positions of each history entry.

import { appendQuery } from "./api.js";

const SCROLL_SELECTORS = ["main", ".scroll"];
const SCROLL_RESTORE_TIMEOUT_MS = 5000;
let scrollRestoreController = null;
// The key of the entry on screen. The history changes before `hashchange`, and a scroll event can fire in between.
let scrollKey = null;

function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** Return the current route as {path, name, parameters, query}. */
export function parseRoute() {
  const [, path, search] = location.hash.match(/^([^?]*)(.*)$/s);
  const [, name, ...parameters] = path.split("/").map(decodeSegment);
  return { path, name, parameters, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** Merge `changes` into the query of the current history entry. A null value removes its name. */
export function updateRouteQuery(changes) {
  const { path, query } = parseRoute();
  window.history.replaceState(window.history.state, "", appendQuery(path, { ...query, ...changes }));
}

/** Return the sessionStorage key of the current history entry, which survives a reload. */
function getScrollKey() {
  if (!window.history.state) window.history.replaceState({ entryId: Math.random() }, "");
  return `streamd.1.scroll.${window.history.state.entryId}`;
}

/** Scroll to the positions saved for the current history entry, if any, as soon as the content has loaded. */
export function restoreScrollPositions() {
  scrollRestoreController?.abort();
  scrollKey = getScrollKey();
  const positions = Object.entries(JSON.parse(sessionStorage.getItem(scrollKey)) ?? {});
  const controller = (scrollRestoreController = new AbortController());
  const deadlineMs = performance.now() + SCROLL_RESTORE_TIMEOUT_MS;
  for (const type of ["wheel", "pointerdown", "keydown"])
    addEventListener(type, () => controller.abort(), { signal: controller.signal });
  const applyPositions = () => {
    if (controller.signal.aborted) return;
    const pendingPositions = positions.filter(([selector, scrollTop]) => {
      const element = document.querySelector(selector);
      element?.scrollTo(0, scrollTop);
      return Math.abs((element?.scrollTop ?? 0) - scrollTop) > 1;
    });
    if (pendingPositions.length && performance.now() < deadlineMs) requestAnimationFrame(applyPositions);
    else controller.abort();
  };
  applyPositions();
}

addEventListener(
  "scroll",
  () => {
    if (!scrollRestoreController?.signal.aborted) return;
    const positions = SCROLL_SELECTORS.map((selector) => [
      selector,
      document.querySelector(selector)?.scrollTop ?? 0,
    ]);
    sessionStorage.setItem(scrollKey, JSON.stringify(Object.fromEntries(positions)));
  },
  { capture: true },
);
