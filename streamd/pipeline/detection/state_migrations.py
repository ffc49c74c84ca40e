"""Migration of the detector's saved state from earlier format versions.

It works on JSON values with literal keys and constants, so later code changes cannot affect it.
"""

from copy import deepcopy
from typing import Any

type JsonObject = dict[str, Any]


def _migrate_version_1(saved_state: JsonObject) -> JsonObject:
    """Return the version 2 form of `saved_state`, which is not modified."""
    state = deepcopy(saved_state)
    state["version"] = 2
    state["memory"]["calibration_key"] = None
    for event in state["events"]:
        event.update(
            suppressed_reason=None, proposed_routine=False, escalation_count=0, evidence={}
        )
    event_ids = {(event["zone"], event["kind"]): event["id"] for event in state["events"]}
    for name, zone in state["memory"]["zones"].items():
        for detector in ("surge", "stall", "order", "crowded"):
            if change := zone[detector]["change"]:
                _migrate_change(change, event_ids.get((name, change["kind"])))
        _migrate_zone(zone)
    return state


def _migrate_zone(zone: JsonObject) -> None:
    sweep: JsonObject = {"evidence_by_step": [], "min_sensitivity": None}
    cusum = {"evidence": 0.0, "since_s": 0.0}
    monitor = {"cusum": cusum, "change": None}
    for detector in ("surge", "stall", "order"):
        zone[detector]["sweep"] = sweep
    surge, crowded = zone["surge"], zone["crowded"]
    surge.update(absolute={"cusum": cusum, "calm_s": 0.0}, slowed_s=0.0)
    zone["stall"]["hold_off_s"] = 0.0
    if flow := zone["stall"]["flow"]:
        flow["is_run"] = False
    zone["crowded"] = {
        "warning": monitor,
        "critical": monitor,
        "head_count": monitor,
        "occupancy": {"cusum": crowded["cusum"], "change": crowded["change"]},
        "before": crowded["before"],
    }
    zone["turbulence"] = zone["counterflow"] = {"monitor": monitor, "sweep": sweep}
    zone["suppressed_surge"] = None
    for precedents in zone["routine"]["precedents"].values():
        for precedent in precedents:
            precedent["traits"] = _convert_features(precedent["traits"])


def _migrate_change(change: JsonObject, event_id: str | None) -> None:
    features = _convert_features(change["traits"])
    if "occupancy" in change["after"]:
        features["occupancy"] = change["after"]["occupancy"]
    change.update(
        traits=features,
        severity=None,
        suppressed_reason=None,
        min_sensitivity=None,
        event_id=event_id,
        notified_features=features,
        notified_age_s=0.0,
    )


def _convert_features(traits: dict[str, float]) -> dict[str, float]:
    """Convert from version 1's multiples of each tolerance to plain values."""
    features = {}
    for name, value in traits.items():
        match name:
            case "speed":
                features["speed"] = 1.25**value
            case "spread":
                features["spread"] = 0.3 * value
            case "duration":
                features["duration_s"] = 1.3**value - 20
            case "heads":
                features["people"] = 1.5**value
            case "level":
                features["signed_phi"] = 0.15 * value
    return features


def _migrate_version_2(saved_state: JsonObject) -> JsonObject:
    """Return the version 3 form of `saved_state`, which is not modified."""
    state = deepcopy(saved_state)
    state["version"] = 3
    for zone in state["memory"]["zones"].values():
        zone["other_motion_age_s"] = 0.0
        medians = [surge["recent"] for surge in (zone["surge"], zone["suppressed_surge"]) if surge]
        for median in medians + [scale["baseline"] for scale in zone["order"]["scales"]]:
            del median["deviation"]
    return state


MIGRATIONS = {1: _migrate_version_1, 2: _migrate_version_2}
"""By the version that each reads, in ascending order."""
