"""Assemble the daily report: one printable, self-contained HTML page."""

import statistics
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from streamd.core.event import Severity
from streamd.core.report.page import (
    COLORS,
    Block,
    CaptionedImage,
    Gallery,
    KeyValues,
    Section,
    Table,
    render_page,
)
from streamd.core.settings import FULL_FRAME_ZONE
from streamd.daemon.report.chart import Panel, render_chart
from streamd.daemon.report.period import ReportPeriod
from streamd.daemon.report.tables import (
    MISSING,
    build_event_table,
    build_line_table,
    build_zone_table,
    format_duration,
    format_peak,
)
from streamd.daemon.storage.events import EventRecord
from streamd.daemon.storage.reader import DataReader, ZoneSummary
from streamd.errors import InputError
from streamd.video.maps.render import render_map_png
from streamd.video.maps.views import MapView

MAX_LISTED_EVENTS = 2000
MAX_LISTED_GAPS = 10
MAP_WIDTH_PX = 480
_MAP_CAPTIONS = {
    MapView.DENSITY: "Mean density.",
    MapView.ACCUMULATED: "Where collective motion took place.",
    MapView.DIRECTION: "Dominant direction.",
}
_CHART_LABELS = {
    "people_max": "People, highest in each step",
    "peak_density_max": "Local people/m², highest in each step",
    "collectiveness": "Φ, mean in each step",
}
_KEY = (
    "Peaks are one-second means, and ≈ marks a value that rests on an estimated scale. Columns A "
    "to F are minutes at each of Fruin's levels of service. A camera is not measuring while it is "
    "offline or unreliable, or while streamd is not running."
)


def render_daily_report(
    reader: DataReader, configured_cameras: Iterable[str], period: ReportPeriod
) -> bytes:
    """Return the report of `period` as UTF-8 HTML.

    It covers each of `configured_cameras`, even one that recorded nothing, and every other camera
    that has data in `period`.
    """
    start_s, end_s, now_s = period.start_s, period.end_s, time.time()
    if start_s > now_s:
        raise InputError(f"{period.first_day} has not begun in the time zone {period.timezone}")
    records = reader.list_events(start_s, end_s)
    notable = [record for record in records if record.event.severity is not Severity.ROUTINE]
    event_counts = Counter(record.event.camera for record in notable)
    configured, stored_zones = dict.fromkeys(configured_cameras), reader.list_cameras()
    cameras: dict[str, dict[str, ZoneSummary]] = {}
    for camera in configured | stored_zones:
        summaries = {
            zone: reader.summarize_zone(camera, zone, start_s, end_s)
            for zone in dict.fromkeys([FULL_FRAME_ZONE, *stored_zones.get(camera, ())])
        }
        recorded = {name for name, zone in summaries.items() if any(zone.status_s.values())}
        if recorded or camera in configured or camera in event_counts:
            recorded.add(FULL_FRAME_ZONE)
            cameras[camera] = {name: zone for name, zone in summaries.items() if name in recorded}
    sections = [
        Section(
            "Summary",
            [_summarize_events(records), _tabulate_cameras(cameras, event_counts, period), _KEY],
        ),
        Section("Events", _list_events(notable, len(records) - len(notable), period)),
        *(
            Section(name, _describe_camera(reader, name, zones, period))
            for name, zones in cameras.items()
        ),
    ]
    subtitle = f"Times are in {period.timezone}."
    if now_s < end_s:
        subtitle += f" The period is not over: this covers it up to {period.format_time(now_s)}."
    return render_page(f"Crowd report, {period.title}", subtitle, sections)


def _summarize_events(records: Sequence[EventRecord]) -> KeyValues:
    critical = [record for record in records if record.event.severity is Severity.CRITICAL]
    times_s = [record.response_s for record in critical if record.response_s is not None]
    return KeyValues(
        {
            "Critical events": str(len(critical)),
            "Unanswered": str(len(critical) - len(times_s)),
            "Median response": format_duration(statistics.median(times_s)) if times_s else MISSING,
            "Slowest response": format_duration(max(times_s)) if times_s else MISSING,
            "Warnings": str(sum(record.event.severity is Severity.WARNING for record in records)),
            "Marked false": str(sum(record.false_alarm for record in records)),
        }
    )


def _tabulate_cameras(
    cameras: Mapping[str, Mapping[str, ZoneSummary]],
    event_counts: Counter[str],
    period: ReportPeriod,
) -> Table:
    rows = []
    for camera, zones in cameras.items():
        full_frame = zones[FULL_FRAME_ZONE]
        peaks = (format_peak(full_frame, name, period) for name in ("people", "peak_density"))
        rows.append((camera, *peaks, str(event_counts[camera]), _format_downtime(full_frame)))
    return Table(
        ("Camera", "Peak people", "Peak people/m², local", "Events", "Not measuring"), rows
    )


def _format_downtime(zone: ZoneSummary) -> str:
    fraction = zone.not_measured_s / max(zone.not_measured_s + zone.measured_s, 1)
    return f"{format_duration(zone.not_measured_s)} ({fraction:.1%})"


def _list_events(
    notable: Sequence[EventRecord], routine_count: int, period: ReportPeriod
) -> list[Block]:
    """List the `notable` events. Past MAX_LISTED_EVENTS, the most severe are kept."""
    ranks = {severity: rank for rank, severity in enumerate(reversed(Severity))}
    listed = sorted(notable, key=lambda record: ranks[record.event.severity])[:MAX_LISTED_EVENTS]
    listed.sort(key=lambda record: record.event.detected_seconds)
    blocks: list[Block] = [build_event_table(listed, period) if listed else "None was raised."]
    if omitted_count := len(notable) - len(listed):
        blocks.append(f"{omitted_count} more, none more severe, are in the export events.csv.")
    if routine_count:
        blocks.append(f"Routine or held-back events, which notified nobody: {routine_count}.")
    return blocks


def _describe_camera(
    reader: DataReader, camera: str, zones: Mapping[str, ZoneSummary], period: ReportPeriod
) -> list[Block]:
    start_s, end_s = period.start_s, period.end_s
    if not zones[FULL_FRAME_ZONE].measured_s:
        return ["This camera measured nothing, or its history is no longer retained."]
    blocks: list[Block] = [build_zone_table(zones, period)]
    if (crossings := reader.get_crossings(camera, start_s, end_s)).lines:
        blocks.append(build_line_table(crossings, period))
    gaps = reader.list_gaps(camera, start_s, end_s)
    blocks.append(_plot_zones(reader, camera, list(zones), period, gaps))
    if gaps:
        longest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[:MAX_LISTED_GAPS])
        intervals = ", ".join(" to ".join(map(period.format_time, gap)) for gap in longest)
        remainder = f", and {len(gaps) - len(longest)} shorter" * (len(gaps) > len(longest))
        blocks.append(f"Not measuring: {intervals}{remainder}.")
    if map_slice := reader.get_map(camera, start_s, end_s):
        images = [
            CaptionedImage(render_map_png(map_slice, view, None, MAP_WIDTH_PX), caption)
            for view, caption in _MAP_CAPTIONS.items()
            if view is not MapView.DENSITY or map_slice.density_s
        ]
        blocks.append(Gallery(images))
    return blocks


def _plot_zones(
    reader: DataReader,
    camera: str,
    zones: Sequence[str],
    period: ReportPeriod,
    gaps: Sequence[tuple[float, float]],
) -> CaptionedImage:
    legend = list(zip(COLORS, zones, strict=False))
    timelines = [
        reader.get_timeline(camera, zone, period.start_s, period.end_s) for _, zone in legend
    ]
    step_s = timelines[0].step_s
    panels = [
        Panel(
            label,
            [
                [(point.time_s, getattr(point, field)) for point in timeline.points]
                for timeline in timelines
            ],
            step_s,
        )
        for field, label in _CHART_LABELS.items()
    ]
    caption = f"Steps of {format_duration(step_s)}. Gray marks the times without a measurement."
    caption += f" The first {len(legend)} zones are shown." * (len(zones) > len(legend))
    return CaptionedImage(render_chart(panels, period, gaps), caption, "image/svg+xml", legend)
