// The view of a camera that is not in the config: its stored history, events and map, if a group has any.

import { appendQuery, getRecordsUrl } from "../core/api.js";
import { createBadge, renderUnknownCamera } from "../core/components.js";
import { h, setChildren } from "../core/dom.js";
import { parseRoute } from "../core/route.js";
import { store } from "../core/store.js";
import { createZoneSelect } from "./measurements.js";
import { Timeline } from "./timeline.js";

const MAX_MAP_WINDOW_S = 3660 * 86_400;

function renderRecords(main, signal, name, group) {
  const zones = group.removedCameras.get(name);
  const zone = zones.find((candidate) => candidate === parseRoute().query.zone) ?? "all";
  const camera = { camera: name, archive: group.name };
  const timeline = new Timeline(camera, zone, signal);
  const heading = h(
    "div",
    { class: "heading" },
    h("h1", {}, name),
    createBadge({ variant: "neutral", iconName: "info", label: "Removed from the config" }),
    zones.length > 1 && createZoneSelect(zones, zone, (selection) => timeline.setZone(selection)),
  );
  const allEventsLink = h("a", { href: appendQuery("#/events", { camera: name }) }, "All its events");
  const events = h("section", { class: "card" }, h("header", {}, h("h2", {}, "Events"), allEventsLink), timeline.list);
  const mapUrl = getRecordsUrl(camera, "map.png", { window: MAX_MAP_WINDOW_S });
  const map = h(
    "section",
    { class: "card" },
    h("header", {}, h("h2", {}, "Map of all stored data")),
    h("img", { class: "preview", style: { maxWidth: "48rem" }, src: mapUrl, alt: "Collective map" }),
  );
  setChildren(main, h("div", { class: "stack" }, heading, timeline.element, events, map));
}

export function mountRemovedCameraView(main, signal, name) {
  // The groups list their removed cameras only once they have connected.
  const renderOnceListed = () => {
    const [group] = store.listRecordGroups(name).filter(({ removedCameras }) => removedCameras.has(name));
    if (!group) return;
    store.removeEventListener("change", renderOnceListed);
    renderRecords(main, signal, name, group);
  };
  renderUnknownCamera(main, name);
  store.addEventListener("change", renderOnceListed, { signal });
  renderOnceListed();
  return null;
}
