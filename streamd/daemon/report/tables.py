"""The tables of the daily report."""

from collections.abc import Mapping, Sequence

from streamd.core.crowd_measures import LEVELS_OF_SERVICE
from streamd.core.report.page import Table
from streamd.daemon.report.period import ReportPeriod
from streamd.daemon.storage.event_actions import ActionKind
from streamd.daemon.storage.events import EventRecord
from streamd.daemon.storage.line_crossings import CrossingTimeline
from streamd.daemon.storage.reader import ZoneSummary

MISSING = "–"


def format_duration(duration_s: float) -> str:
    """Return `duration_s` in seconds, or rounded to minutes from two minutes on."""
    if duration_s < 120:
        return f"{duration_s:.0f} s"
    hours, minutes = divmod(round(duration_s / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def format_peak(zone: ZoneSummary, name: str, period: ReportPeriod) -> str:
    """Return the highest value of `name` in `zone` with its time, marked ≈ if it is estimated."""
    if (peak := zone.peaks.get(name)) is None:
        return MISSING
    value = f"{peak.value:.0f}" if name == "people" else f"{peak.value:.2f}"
    prefix = "≈" if zone.scale_estimated and name != "people" else ""
    return f"{prefix}{value} at {period.format_time(peak.time_s)}"


def build_zone_table(zones: Mapping[str, ZoneSummary], period: ReportPeriod) -> Table:
    """Tabulate the peaks, the mean Φ and the minutes at each level of service of `zones`."""
    rows = []
    for name, zone in zones.items():
        phi, level_s = zone.means.get("collectiveness"), zone.level_of_service_s
        has_levels = any(level_s.values())
        rows.append(
            (
                name,
                *(
                    format_peak(zone, value, period)
                    for value in ("people", "density", "peak_density")
                ),
                MISSING if phi is None else f"{phi:.2f}",
                *(
                    _format_minutes(level_s[level]) if has_levels else MISSING
                    for level in LEVELS_OF_SERVICE
                ),
            )
        )
    header = ("Zone", "Peak people", "Peak people/m², zone mean", "Peak people/m², local", "Mean Φ")
    return Table((*header, *LEVELS_OF_SERVICE), rows)


def _format_minutes(duration_s: int) -> str:
    """A few seconds at a level must not be rounded to none."""
    return "<1" if 0 < duration_s < 60 else f"{duration_s / 60:.0f}"


def build_line_table(crossings: CrossingTimeline, period: ReportPeriod) -> Table:
    """Tabulate each line's totals and its busiest step."""
    rows = []
    for line in crossings.lines:
        busiest = max(line.points, key=lambda point: point.forward + point.backward, default=None)
        peak = MISSING
        if busiest and (count := busiest.forward + busiest.backward):
            peak = f"{60 * count / crossings.step_s:.1f} at {period.format_time(busiest.time_s)}"
        rows.append((line.line, str(line.forward), str(line.backward), peak))
    peak_heading = f"Peak people/min, over {format_duration(crossings.step_s)}"
    return Table(("Line", "Forward", "Backward", peak_heading), rows)


def build_event_table(records: Sequence[EventRecord], period: ReportPeriod) -> Table:
    """Tabulate `records` with their durations and responses."""
    rows = []
    for record in records:
        event = record.event
        duration = str(event.state)
        if event.ended_seconds is not None:
            duration = format_duration(max(event.ended_seconds - event.onset_seconds, 0))
        rows.append(
            (
                period.format_time(event.detected_seconds),
                f"{event.camera}, {event.zone}",
                f"{event.kind}, {event.severity}",
                event.summary,
                duration,
                _describe_response(record),
            )
        )
    return Table(("Detected", "Camera, zone", "Kind", "What happened", "Lasted", "Response"), rows)


def _describe_response(record: EventRecord) -> str:
    parts = ["None"]
    if record.response_s is not None:
        actor = record.first_response.actor if record.first_response else None
        parts = [f"After {format_duration(record.response_s)}" + (f", by {actor}" if actor else "")]
    if record.false_alarm:
        parts.append("false alarm")
    for item in record.actions:
        if item.action is ActionKind.ESCALATED:
            parts.append(f"escalated to {item.note}")
        elif item.note:
            parts.append(f"“{item.note}”")
    return "; ".join(parts)
