// The panel of live measurements for the selected zone, and of the counting lines.

import { createSelect, h, renderIfChanged, setText } from "../core/dom.js";
import { ESTIMATE_NOTE, formatNumber, formatScaled, formatSpeedUnit, getZoneStatus } from "../core/format.js";
import { updateRouteQuery } from "../core/route.js";

const formatPercent = (fraction) => (fraction == null ? "–" : `${Math.round(100 * fraction)}%`);
const appendUnit = (text, unit) => (text === "–" ? text : `${text}${unit}`);
const formatScaledField = (zone, field, digits) => formatScaled(zone[field], digits, zone.scale_estimated);
// One person can be tracked as several bodies.
const getMovingCount = ({ bodies, people }) => bodies && Math.min(bodies, people ?? Infinity);
const ROWS = [
  ["Peak density", (zone) => appendUnit(formatScaledField(zone, "peak_density", 1), "/m²")],
  [
    "Level of service",
    (zone) => (zone.level_of_service ? `${zone.scale_estimated ? "≈" : ""}${zone.level_of_service}` : "–"),
  ],
  ["Pressure", (zone) => appendUnit(formatScaledField(zone, "pressure", 3), "/s²")],
  [
    "Speed",
    (zone, state) => appendUnit(formatNumber(zone.speed, 1), ` ${formatSpeedUnit(state?.speed_unit)}`),
  ],
  ["Moving people", (zone) => formatNumber(getMovingCount(zone), 0)],
  ["Clusters", (zone) => formatNumber(zone.clusters, 0)],
  ["Order v", (zone) => formatNumber(zone.order)],
  ["Area covered", (zone) => formatPercent(zone.occupancy)],
  ["Counterflow", (zone) => formatPercent(zone.salient_share)],
];
const LINE_COLUMNS = ["Line", "Forward", "Backward", "Per min", "Per m·min"];

/** Create a selector of the zones in `names`, which records its selection in the address. */
export function createZoneSelect(names, selectedZone, onSelect) {
  const options = names.map((name) => [name, name === "all" ? "Full frame" : name]);
  return createSelect("Zone", options, selectedZone, (zone) => {
    updateRouteQuery({ zone: zone === "all" ? null : zone });
    onSelect(zone);
  });
}

function createLineTable(rows) {
  const createRow = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h(tag, {}, cell)),
    );
  return h(
    "table",
    {},
    h("caption", {}, "Crossings since the camera started, and the flow of the last minute"),
    createRow("th", LINE_COLUMNS),
    rows.map((cells) => createRow("td", cells)),
  );
}

export class MeasurementPanel {
  #zone;
  #zoneSelector = h("span");
  #phi = h("b", { id: "phi" }, "–");
  #people = h("b", { id: "people" }, "–");
  #density = h("b", { id: "density" }, "–");
  #gaugeBar = h("i");
  #lines = h("div", { class: "lines" });
  #note = h("p", { class: "note" });
  #valueElements = ROWS.map(() => h("dd", {}, "–"));

  constructor(zone, onZoneChange) {
    this.#zone = zone;
    this.onZoneChange = onZoneChange;
    this.element = h(
      "section",
      { class: "card measurements" },
      h("header", {}, h("h2", {}, "Now"), this.#zoneSelector),
      h(
        "div",
        { class: "headline" },
        h("div", {}, h("span", {}, "Collectiveness Φ"), this.#phi, h("div", { class: "gauge" }, this.#gaugeBar)),
        h("div", {}, h("span", {}, "People"), this.#people),
        h("div", {}, h("span", {}, "People/m²"), this.#density),
      ),
      h(
        "p",
        { class: "description" },
        "Φ measures how much the crowd moves as one: near 1 when everyone moves like their neighbors.",
      ),
      h(
        "dl",
        {},
        ROWS.map(([label], i) => h("div", {}, h("dt", {}, label), this.#valueElements[i])),
      ),
      this.#lines,
      this.#note,
    );
  }

  update(state) {
    if (state) this.#renderZoneSelector(state.zones.map((zone) => zone.zone));
    const zone = state?.zones.find((candidate) => candidate.zone === this.#zone) ?? {};
    setText(this.#phi, formatNumber(zone.collectiveness));
    setText(this.#people, formatNumber(zone.people, 0));
    setText(this.#density, formatScaledField(zone, "density", 1));
    this.#gaugeBar.style.width = `${100 * (zone.collectiveness ?? 0)}%`;
    ROWS.forEach(([, formatValue], i) => setText(this.#valueElements[i], formatValue(zone, state)));
    this.#renderLines(state);
    const isLearningBaseline = state && !state.armed_zones.includes(this.#zone);
    const notes = [
      zone.status && zone.status !== "ok"
        ? getZoneStatus(zone, state.cause).detail
        : isLearningBaseline && "Still learning this zone's baseline.",
      zone.scale_estimated && zone.density != null && ESTIMATE_NOTE,
    ];
    setText(this.#note, notes.filter(Boolean).join(" "));
  }

  #renderLines(state) {
    const rows = (state?.lines ?? []).map((line) => [
      line.line,
      line.forward,
      line.backward,
      formatNumber(line.people_per_minute, 0),
      formatScaled(line.people_per_meter_per_minute, 1, state.speed_unit !== "m/s"),
    ]);
    renderIfChanged(this.#lines, rows, () => rows.length > 0 && createLineTable(rows));
  }

  #renderZoneSelector(names) {
    const selectZone = (zone) => this.onZoneChange((this.#zone = zone));
    if (!names.includes(this.#zone)) selectZone("all");
    renderIfChanged(
      this.#zoneSelector,
      names,
      () => names.length > 1 && createZoneSelect(names, this.#zone, selectZone),
    );
  }
}
