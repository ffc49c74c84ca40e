"""The Prometheus metrics, read at scrape time. docs/metrics.md is generated from `METRIC_SPECS`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, Literal
from urllib.parse import quote

from prometheus_client import generate_latest

from streamd.core.event import EventKind
from streamd.core.measurement import FrameMeasurements
from streamd.core.settings import FULL_FRAME_ZONE
from streamd.core.status import MeasurementStatus
from streamd.daemon.exposition import MetricType, Samples, format_family
from streamd.daemon.notifications.delivery_queue import ReceiverStats
from streamd.daemon.notifications.notifier import NotifierStats
from streamd.daemon.storage.store import StoreStats
from streamd.daemon.workers.camera_proxy import CameraProxy
from streamd.daemon.workers.manager import CameraManager
from streamd.daemon.workers.process_metrics import DaemonProcessCollector

VERSION = version("streamd")
_LEVELS_OF_SERVICE = {level: number for number, level in enumerate("ABCDEF", 1)}
_CROWD_KINDS = [kind for kind in EventKind if kind.is_crowd]
_STATUSES = list(MeasurementStatus)


@dataclass(frozen=True)
class MetricSources:
    """The objects that one scrape reads."""

    cameras: list[tuple[CameraProxy, FrameMeasurements]]
    """Each camera with its latest measurements, read once so that a scrape shows one frame."""
    store: StoreStats
    notifier: NotifierStats
    manager: CameraManager
    worker_totals: Counter[str]
    config_applied: bool
    base_url: str


@dataclass(frozen=True)
class MetricSpec:
    """One metric family: `name` lacks the `streamd_` prefix, and `labels` is space-separated."""

    name: str
    kind: MetricType
    labels: str
    help: str
    read: Callable[[MetricSources], Samples]


def _read_measurements(field: str, sources: MetricSources, with_unit: bool = False) -> Samples:
    for camera, measurements in sources.cameras:
        unit = [measurements.speed_unit] if with_unit else []
        for zone in measurements.measurements if camera.status.is_measuring else ():
            yield camera.name, zone.zone, *unit, getattr(zone, field)


def _read_levels_of_service(sources: MetricSources) -> Samples:
    for camera, zone, level in _read_measurements("level_of_service", sources):
        yield camera, zone, _LEVELS_OF_SERVICE.get(level)


def _read_line_crossings(sources: MetricSources) -> Samples:
    for camera, measurements in sources.cameras:
        for line in measurements.lines:
            yield camera.name, line.line, "forward", line.forward
            yield camera.name, line.line, "backward", line.backward


def _read_head_counts(sources: MetricSources) -> Samples:
    for outcome in ("completed", "failed", "dropped"):
        yield outcome, sources.worker_totals[f"head_counts_{outcome}"]


def _read_statuses(sources: MetricSources) -> Samples:
    for camera, measurements in sources.cameras:
        for zone in measurements.measurements:
            is_stale = (
                zone.status is not MeasurementStatus.OFFLINE and not camera.status.is_measuring
            )
            current_status = MeasurementStatus.UNRELIABLE if is_stale else zone.status
            yield from (
                (camera.name, zone.zone, status, status is current_status) for status in _STATUSES
            )


def _read_unreliable_reasons(sources: MetricSources) -> Samples:
    for camera, measurements in sources.cameras:
        yield from (
            (camera.name, z.zone, z.reason, 1) for z in measurements.measurements if z.reason
        )


def _read_per_zone(read: Callable[[CameraProxy, str], Any], sources: MetricSources) -> Samples:
    for camera, _ in sources.cameras:
        yield from (
            (camera.name, zone, read(camera, zone)) for zone in camera.config.analysis.zone_names
        )


def _read_per_camera(read: Callable[[CameraProxy], Any], sources: MetricSources) -> Samples:
    return ((camera.name, read(camera)) for camera, _ in sources.cameras)


def _read_frame_counts(sources: MetricSources) -> Samples:
    for camera, _ in sources.cameras:
        for outcome in ("analyzed", "repeated", "dropped", "undecodable"):
            yield camera.name, outcome, getattr(camera.counters, outcome)


def _read_event_counts(counter: str, sources: MetricSources) -> Samples:
    """Include zeros, because `increase` misses the first event of a series that starts at 1."""
    for camera, _ in sources.cameras:
        counts = getattr(camera.counters, counter)
        for zone in camera.config.analysis.zone_names:
            for kind in EventKind if zone == FULL_FRAME_ZONE else _CROWD_KINDS:
                yield camera.name, zone, kind, counts.get((zone, kind), 0)


def _read_open_events(sources: MetricSources) -> Samples:
    events = (event for camera, _ in sources.cameras for event in camera.open_events)
    counts = Counter((e.camera, e.zone, e.kind, e.severity, e.state) for e in events)
    return ((*labels, count) for labels, count in counts.items())


def _read_camera_info(sources: MetricSources) -> Samples:
    for camera, _ in sources.cameras:
        page_url = f"{sources.base_url}/#/cameras/{quote(camera.name, safe='')}"
        yield camera.name, camera.config.group, page_url, 1


def _read_per_receiver(read: Callable[[ReceiverStats], Any], sources: MetricSources) -> Samples:
    return ((name, read(stats)) for name, stats in sources.notifier.receivers.items())


def _define_zone_gauge(name: str, field: str, help_text: str) -> MetricSpec:
    return MetricSpec(name, "gauge", "camera zone", help_text, partial(_read_measurements, field))


def _infer_metric_type(name: str) -> Literal["gauge", "counter"]:
    return "counter" if name.endswith("_total") else "gauge"


def _define_camera_metric(
    name: str, read: Callable[[CameraProxy], Any], help_text: str
) -> MetricSpec:
    return MetricSpec(
        name, _infer_metric_type(name), "camera", help_text, partial(_read_per_camera, read)
    )


def _define_receiver_metric(
    name: str, read: Callable[[ReceiverStats], Any], help_text: str
) -> MetricSpec:
    return MetricSpec(
        name, _infer_metric_type(name), "receiver", help_text, partial(_read_per_receiver, read)
    )


def _define_daemon_metric(
    name: str, read: Callable[[MetricSources], Any], help_text: str
) -> MetricSpec:
    return MetricSpec(
        name, _infer_metric_type(name), "", help_text, lambda sources: [(read(sources),)]
    )


METRIC_SPECS = (
    _define_zone_gauge("collectiveness", "collectiveness", "Φ of the latest frame, from 0 to 1."),
    MetricSpec(
        "frame_collectiveness",
        "histogram",
        "camera zone",
        "Φ of every frame that has one.",
        partial(_read_per_zone, lambda camera, zone: camera.counters.collectiveness[zone]),
    ),
    _define_zone_gauge("order", "order", "The order parameter v, from 0 to 1."),
    MetricSpec(
        "speed",
        "gauge",
        "camera zone unit",
        "The typical speed of moving people.",
        partial(_read_measurements, "speed", with_unit=True),
    ),
    _define_zone_gauge("points", "points", "Moving keypoints tracked, before thinning."),
    _define_zone_gauge("bodies", "bodies", "Moving people, estimated from motion alone."),
    _define_zone_gauge("clusters", "clusters", "Collective clusters."),
    _define_zone_gauge(
        "occupancy", "occupancy", "Area covered: the fraction of the zone under people."
    ),
    _define_zone_gauge("salient_ratio", "salient_share", "The fraction of people in counterflow."),
    _define_zone_gauge("people", "people", "People in the zone, moving or not."),
    _define_zone_gauge(
        "density_people_per_square_meter", "density", "The zone's mean density, in people/m²."
    ),
    _define_zone_gauge(
        "peak_density_people_per_square_meter",
        "peak_density",
        "The highest local density in the zone, in people/m².",
    ),
    _define_zone_gauge(
        "crowd_pressure", "pressure", "Local density times velocity variance, in 1/s²."
    ),
    MetricSpec(
        "level_of_service",
        "gauge",
        "camera zone",
        "Fruin's level of service, from 1 for A to 6 for F.",
        _read_levels_of_service,
    ),
    _define_zone_gauge(
        "scale_estimated",
        "scale_estimated",
        "1 while density and pressure rest on an estimated scale, not on a calibration.",
    ),
    _define_zone_gauge(
        "unrecognized_motion",
        "unrecognized_motion",
        "1 while the motion looks like a crowd, but no people are recognized in it.",
    ),
    MetricSpec(
        "line_crossings_total",
        "counter",
        "camera line direction",
        "People who crossed a counting line, forward or backward.",
        _read_line_crossings,
    ),
    MetricSpec(
        "status", "gauge", "camera zone status", "1 for the zone's status, else 0.", _read_statuses
    ),
    MetricSpec(
        "unreliable",
        "gauge",
        "camera zone reason",
        "1 while unreliable, by reason.",
        _read_unreliable_reasons,
    ),
    MetricSpec(
        "detector_armed",
        "gauge",
        "camera zone",
        "1 while changes would be reported.",
        partial(_read_per_zone, lambda camera, zone: camera.is_armed(zone)),
    ),
    MetricSpec(
        "events_total",
        "counter",
        "camera zone kind",
        "Events raised.",
        partial(_read_event_counts, "events"),
    ),
    MetricSpec(
        "routine_events_total",
        "counter",
        "camera zone kind",
        "Events raised with the severity routine, suppressed ones included.",
        partial(_read_event_counts, "routine_events"),
    ),
    MetricSpec(
        "suppressed_events_total",
        "counter",
        "camera zone",
        "Events that notified nobody because their motion was not attributed to people.",
        partial(_read_per_zone, lambda camera, zone: camera.counters.suppressed_events[zone]),
    ),
    MetricSpec(
        "open_events",
        "gauge",
        "camera zone kind severity state",
        "Events not yet ended.",
        _read_open_events,
    ),
    _define_camera_metric(
        "camera_up", lambda camera: camera.status.is_up, "1 while the camera sends video."
    ),
    MetricSpec(
        "camera_info",
        "gauge",
        "camera group page",
        "The camera's group and live view URL.",
        _read_camera_info,
    ),
    _define_camera_metric(
        "camera_suspended",
        lambda camera: camera.is_suspended,
        "1 while suspended under CPU overload.",
    ),
    MetricSpec(
        "frames_total",
        "counter",
        "camera outcome",
        "Frames: analyzed, repeated, dropped under overload, or undecodable.",
        _read_frame_counts,
    ),
    _define_camera_metric(
        "analysis_ratio",
        lambda camera: camera.counters.analysis_ratio,
        "The fraction of the last second's frames that were not dropped.",
    ),
    MetricSpec(
        "frame_delay_seconds",
        "histogram",
        "camera",
        "From a frame's arrival to its result.",
        partial(_read_per_camera, lambda camera: camera.counters.delay_histogram),
    ),
    _define_camera_metric(
        "camera_cpu_seconds_total",
        lambda camera: camera.counters.cpu_s,
        "CPU spent on decoding and analysis.",
    ),
    _define_camera_metric(
        "reconnects_total",
        lambda camera: camera.counters.reconnects,
        "Connections that failed or were lost.",
    ),
    _define_camera_metric(
        "analysis_failures_total",
        lambda camera: camera.counters.failures,
        "Internal errors; see the log.",
    ),
    _define_daemon_metric(
        "workers", lambda sources: len(sources.manager.workers), "Processes that run cameras."
    ),
    _define_daemon_metric(
        "worker_crashes_total",
        lambda sources: sources.manager.crash_count,
        "Worker processes that crashed or were killed, and were replaced.",
    ),
    MetricSpec(
        "head_counts_total",
        "counter",
        "outcome",
        "Runs of the counting network: completed, failed, or dropped from a full queue.",
        _read_head_counts,
    ),
    _define_daemon_metric(
        "head_count_backlog",
        lambda sources: sum(worker.report.queued_head_counts for worker in sources.manager.workers),
        "Head counts waiting for the counting network.",
    ),
    _define_daemon_metric(
        "head_count_cpu_seconds_total",
        lambda sources: sources.worker_totals["head_count_cpu_ms"] / 1000,
        "CPU spent on the counting network.",
    ),
    MetricSpec(
        "clock_steps_total",
        "counter",
        "direction",
        "Steps of the system clock by more than 1 s, forward or backward.",
        lambda sources: sources.manager.clock.step_counts.items(),
    ),
    _define_receiver_metric(
        "delivery_backlog", lambda receiver: receiver.backlog, "Messages waiting."
    ),
    _define_receiver_metric(
        "delivery_oldest_age_seconds",
        lambda receiver: receiver.oldest_age_s,
        "The age of the oldest waiting message.",
    ),
    _define_receiver_metric(
        "deliveries_total", lambda receiver: receiver.delivered, "Messages delivered."
    ),
    _define_receiver_metric(
        "delivery_failures_total", lambda receiver: receiver.failures, "Attempts that failed."
    ),
    _define_receiver_metric(
        "delivery_give_ups_total", lambda receiver: receiver.given_up, "Messages abandoned."
    ),
    _define_daemon_metric(
        "heartbeats_total",
        lambda sources: sources.notifier.heartbeats,
        "Successful calls to the heartbeat URL.",
    ),
    _define_daemon_metric(
        "heartbeat_failures_total",
        lambda sources: sources.notifier.heartbeat_failures,
        "Failed heartbeat calls.",
    ),
    MetricSpec(
        "store_writable",
        "gauge",
        "",
        "0 while the data directory cannot be written.",
        lambda sources: [(sources.store.error_message is None,)],
    ),
    _define_daemon_metric(
        "store_failures_total", lambda sources: sources.store.failures, "Writes that failed."
    ),
    MetricSpec(
        "store_waiting",
        "gauge",
        "queue",
        "Items not yet on disk.",
        lambda sources: sources.store.pending_counts.items(),
    ),
    MetricSpec(
        "store_dropped_total",
        "counter",
        "queue",
        "Items lost to a full queue.",
        lambda sources: sources.store.dropped_counts.items(),
    ),
    _define_daemon_metric(
        "clips_total", lambda sources: sources.worker_totals["clips_made"], "Clips made."
    ),
    _define_daemon_metric(
        "clip_failures_total",
        lambda sources: sources.worker_totals["clips_failed"],
        "Clips that could not be made.",
    ),
    _define_daemon_metric(
        "store_used_bytes",
        lambda sources: sources.store.bytes_used,
        "The size of the data directory.",
    ),
    _define_daemon_metric(
        "store_budget_bytes",
        lambda sources: sources.store.budget_bytes,
        "The size limit of retention.",
    ),
    _define_daemon_metric(
        "disk_free_bytes",
        lambda sources: sources.store.disk_free_bytes,
        "Free space on the data directory's file system.",
    ),
    _define_daemon_metric(
        "config_last_reload_successful",
        lambda sources: sources.config_applied,
        "0 if the config was refused, or has changes that need a restart.",
    ),
    MetricSpec("build_info", "gauge", "version", "The version.", lambda _: [(VERSION, 1)]),
)


def render_metrics(sources: MetricSources) -> bytes:
    """Return the process metrics, and those of `sources`, in Prometheus' text format."""
    families = (
        format_family(
            f"streamd_{spec.name}", spec.kind, spec.help, spec.labels.split(), spec.read(sources)
        )
        for spec in METRIC_SPECS
    )
    worker_cpu_s = sources.worker_totals["cpu_ms"] / 1000
    process_collector = DaemonProcessCollector(sources.manager.list_pids(), worker_cpu_s)
    return generate_latest(process_collector) + "".join(families).encode()
