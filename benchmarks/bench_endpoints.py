"""Latency of every HTTP route and view of a real daemon, at a baseline scale and at ten times that.

A second client concurrently times /healthz and reads the age of a camera's measurement, which shows
whether a route blocks the event loop or holds the GIL.
"""

import base64
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from websockets.sync.client import connect

from benchmarks.page_timing import time_views
from benchmarks.results import BenchmarkResult
from benchmarks.storage_data import (
    DAY_COUNT,
    FIRST_CAMERA,
    copy_first_camera,
    fill_first_camera,
    make_camera_names,
)
from streamd.core.privacy import PrivacyMode
from streamd.daemon.storage.event_query import EventQuery
from streamd.daemon.storage.media import MediaKind
from streamd.daemon.web.app import ROUTE_MODULES
from streamd.pipeline.similarity.descriptor import DESCRIPTOR_VERSION
from streamd.pipeline.similarity.features import FEATURE_COUNT
from testkit.daemon_process import DaemonProcess
from testkit.fake_daemon import TOKENS
from testkit.http_receiver import HttpReceiver
from testkit.prerequisites import wait_until
from testkit.storage_factories import DAY_S, FakeClock, open_store

REPEATS = 5
MAX_ROUTE_TIME_S = 1.5
"""A route is not repeated once its requests have taken this long in total."""
REQUEST_TIMEOUT_S = 300
"""Long enough that a slow route is reported, and does not end the benchmark."""
MAX_HEALTH_LATENCY_S = 0.2
MAX_LAG_S = 1.0
"""At a higher lag, the daemon begins to suspend cameras."""
MAX_TIMES_AT_10X_S = {
    "GET /api/groups/{group}/events.csv": 3.0,
    "GET /api/cameras/{camera}/history.csv": 2.0,
    "GET /metrics": 0.3,
}
_SPARE_CAMERA = {"name": "spare", "source": "sim://flow"}
_PATHS_WITHOUT_ROUTER = ("/", "/openapi.json", "/static/js/main.js")


@dataclass(frozen=True)
class Timing:
    median_s: float
    size_bytes: int
    max_health_latency_s: float
    max_lag_s: float


@dataclass(frozen=True)
class Scale:
    cameras: int = 4
    zones: int = 2
    days: int = DAY_COUNT // 10
    page_size: int = 100
    points: int = 200
    csv_rows: int = 8640
    clip_bytes: int = 4_000_000
    descriptors: int = 500

    def multiply(self, factor):
        return Scale(**{name: factor * value for name, value in vars(self).items()})


def run_benchmark():
    with tempfile.TemporaryDirectory() as directory:
        template_directory, clock = Path(directory, "month"), FakeClock()
        with open_store(template_directory, clock) as store:
            fill_first_camera(store, clock, int(time.time()))
        (baseline, baseline_views), (large, large_views) = (
            _time_all_routes(
                Path(directory, f"x{factor}"), template_directory, Scale().multiply(factor)
            )
            for factor in (1, 10)
        )
    for route, max_time_s in MAX_TIMES_AT_10X_S.items():
        timing = large[route]
        yield BenchmarkResult(
            route,
            _format_timing(timing),
            target=f"≤ {max_time_s} s",
            met=timing.median_s <= max_time_s,
        )
    for route in sorted(large, key=lambda route: -large[route].median_s):
        health_s = max(timings[route].max_health_latency_s for timings in (baseline, large))
        lag_s = max(timings[route].max_lag_s for timings in (baseline, large))
        yield BenchmarkResult(
            route,
            f"{_format_timing(large[route])} at 10×",
            f"{_format_timing(baseline[route])} at 1×",
            f"{large[route].median_s / baseline[route].median_s:.1f}×",
            f"/healthz {1000 * health_s:.0f} of {1000 * MAX_HEALTH_LATENCY_S:.0f} ms, "
            f"lag {lag_s:.2f} of {MAX_LAG_S:.0f} s",
            health_s < MAX_HEALTH_LATENCY_S and lag_s < MAX_LAG_S,
        )
    for route, large_s in large_views.items():
        yield BenchmarkResult(
            f"The view #/{route} in Chromium",
            f"{large_s:.2f} s at 10×",
            f"{baseline_views[route]:.2f} s at 1×",
            f"{large_s / baseline_views[route]:.1f}×",
        )


def _format_timing(timing):
    return f"{1000 * timing.median_s:.1f} ms, {timing.size_bytes / 1000:.0f} kB"


def _list_routes():
    """Return (method, path) of every route. A WebSocket is timed to its first message."""
    routes = [route for module in ROUTE_MODULES for route in module.router.routes]
    endpoints = [
        (method, route.path) for route in routes for method in getattr(route, "methods", ["SOCKET"])
    ]
    endpoints += [("GET", path) for path in _PATHS_WITHOUT_ROUTER]
    # Changes come last, so that the other requests see the original config.
    return sorted(endpoints, key=lambda route: route[0] not in ("GET", "SOCKET"))


def _time_all_routes(directory, template_directory, scale):
    event_id = _prepare_store(directory / "data", template_directory, scale)
    names = {"camera": FIRST_CAMERA, "group": "default", "event_id": event_id, "receiver": "spare"}
    daemon = DaemonProcess(directory, config=_make_config(directory, scale), token=TOKENS["admin"])
    with redirect_stdout(None), HttpReceiver() as receiver, daemon:
        wait_until(lambda: daemon.get_metric("streamd_camera_up") == scale.cameras)
        wait_until(
            lambda: daemon.get_metric("streamd_collectiveness", camera=FIRST_CAMERA, zone="all")
        )
        view_timings, timings = time_views(daemon, names), {}
        for method, template in _list_routes():
            is_spare = method != "GET" and template.endswith("/connection")
            path = template.format(**names | ({"camera": "spare"} if is_spare else {}))
            timings[f"{method} {template}"] = _time_route(daemon, method, path, scale, receiver.url)
    shutil.rmtree(directory)
    return timings, view_timings


def _prepare_store(directory, template_directory, scale):
    """Create a store of `scale` in `directory`, and return the id of an event with media."""
    shutil.copytree(template_directory, directory)
    retention = {f"{kind}_days": scale.days for kind in ("events", "history_minutes", "maps")}
    with open_store(
        directory, privacy_modes={FIRST_CAMERA: PrivacyMode.CLEAR}, **retention
    ) as store:
        store.run_maintenance()
        # No route reads the history or maps of several cameras. `store` times those among 32.
        copy_first_camera(store, make_camera_names(scale.cameras), only="events")
        event = store.events.find_page(EventQuery(cameras=[FIRST_CAMERA])).records[-1].event
        for kind, size in ((MediaKind.CLIP, 1), (MediaKind.SNAPSHOT, 0.01)):
            data = np.random.default_rng(0).bytes(int(size * scale.clip_bytes))
            store.media.attach(FIRST_CAMERA, event.id, kind, data, PrivacyMode.CLEAR)
        _add_descriptors(store, event, scale)
        store.flush()
    return event.id


def _add_descriptors(store, query_event, scale):
    """Give `query_event` and `scale.descriptors` other events a random similarity descriptor."""
    records = islice(store.events.iter_events(EventQuery()), scale.descriptors)
    for seed, event in enumerate([query_event, *(record.event for record in records)]):
        store.record_events(event.camera, descriptors={event.id: _make_descriptor(seed)})


def _make_descriptor(seed):
    features = np.random.default_rng(seed).random(FEATURE_COUNT)
    return bytes([DESCRIPTOR_VERSION]) + features.astype("<f4").tobytes()


def _make_zones(zone_count, top=0.0):
    edges = np.linspace(0, 1, zone_count + 1).round(3).tolist()
    return {
        f"zone-{n}": [[edges[n], top], [edges[n + 1], top], [edges[n + 1], 1], [edges[n], 1]]
        for n in range(zone_count)
    }


def _make_config(directory, scale):
    """Return YAML with one video camera; the others replay trajectories, which costs little CPU."""
    rows = (
        f"{step / 2},{n},{n % 10 + step / 2},{n // 10}" for step in range(60) for n in range(60)
    )
    (directory / "walk.csv").write_text("\n".join(["time,id,x,y", *rows]))
    lines = [f"tokens: {{admin: {TOKENS['admin']}}}", "cameras:"]
    for name in make_camera_names(scale.cameras):
        source = "sim://crossing\n    priority: 1" if name == FIRST_CAMERA else "walk.csv"
        lines += [f"  {name}:", f"    source: {source}", "    zones:"]
        lines += [
            f"      {zone}: {vertices}" for zone, vertices in _make_zones(scale.zones).items()
        ]
    return "\n".join(lines) + "\n"


def _make_request_options(method, path, scale, attempt):
    """Return httpx options that vary with `attempt`, so that no response comes from a cache."""
    now_s, last_segment = time.time(), path.rpartition("/")[2]
    if method in ("GET", "SOCKET"):
        if "/map" in path:
            return {"params": {"window": scale.days * DAY_S - attempt}}
        queries = {
            "history": {"start": now_s - scale.days * DAY_S, "points": scale.points},
            "history.csv": {"start": now_s - scale.csv_rows},
            "events": {"limit": scale.page_size},
            "report.html": {"date": time.strftime("%F", time.gmtime(now_s - attempt * DAY_S))},
            "similar": {"descriptor": base64.urlsafe_b64encode(_make_descriptor(attempt)).decode()},
        }
        return {"params": queries.get(last_segment)}
    if "/events/" in path:
        return {"json": {"acknowledged": attempt % 2 == 0}}
    bodies = {
        "login": {"data": {"token": TOKENS["admin"]}},
        "snooze": {"json": {"seconds": 60}},
        "scene": {"json": {"zones": _make_zones(scale.zones, top=(attempt + 1) / 100)}},
        "probe": {"json": {"connection": _SPARE_CAMERA}},
    }
    return bodies.get(last_segment, {})


def _prepare_config_edit(http, method, path, attempt, receiver_url):
    """Create or remove what a request edits, and return its options; None for other routes."""
    last_segment = path.rpartition("/")[2]
    if method in ("GET", "SOCKET"):
        return None
    if last_segment == "settings":
        base = http.get(path).json()
        return {
            "json": {
                "base": base,
                "values": base | {"masks": [[[0, 0], [0.1, 0], [0, (attempt + 1) / 100]]]},
            }
        }
    if last_segment in ("cameras", "connection"):
        collection, item = "/api/groups/default/cameras", "/api/cameras/spare/connection"
        body = {"connection": _SPARE_CAMERA}
        update = {"base": _SPARE_CAMERA, "connection": _SPARE_CAMERA | {"source": "sim://jam"}}
    elif "/receivers" in path:
        collection, item = "/api/groups/default/receivers", "/api/groups/default/receivers/spare"
        options = {"name": "spare"}
        body = {"options": options, "target": {"transport": "webhook", "url": receiver_url}}
        update = {"base": options, "options": options | {"min_severity": "critical"}}
    else:
        return None
    http.delete(item)
    if path == collection:
        return {"json": body}
    http.post(collection, json=body).raise_for_status()
    return {"json": update} if method == "PUT" else {}


def _time_route(daemon, method, path, scale, receiver_url):
    times_s = []
    with _probe_health(daemon) as (health_s, lags_s):
        while len(times_s) < REPEATS and sum(times_s) < MAX_ROUTE_TIME_S:
            request = _prepare_config_edit(daemon.http, method, path, len(times_s), receiver_url)
            if request is None:
                request = _make_request_options(method, path, scale, len(times_s))
            start_s = time.perf_counter()
            if method == "SOCKET":
                url, headers = f"ws://127.0.0.1:{daemon.port}{path}", daemon.http.headers
                token = {"Authorization": headers["Authorization"]}
                with connect(url, additional_headers=token, proxy=None) as socket:
                    payload = socket.recv()
                    times_s.append(time.perf_counter() - start_s)
            else:
                response = daemon.http.request(method, path, timeout=REQUEST_TIMEOUT_S, **request)
                times_s.append(time.perf_counter() - start_s)
                assert not response.is_error, (method, path, response.text)
                payload = response.content
    return Timing(median(times_s), len(payload), max(health_s), max(lags_s))


@contextmanager
def _probe_health(daemon):
    times_s, lags_s, done = [], [], threading.Event()

    def run_probe(client):
        while not (times_s and done.wait(0.01)):
            times_s.append(client.get("/healthz").raise_for_status().elapsed.total_seconds())
            measured_s = client.get(f"/api/cameras/{FIRST_CAMERA}/").json()["time"]
            lags_s.append(time.time() - measured_s)

    options = {"base_url": daemon.url, "headers": daemon.http.headers, "timeout": 30}
    with httpx.Client(verify=False, trust_env=False, **options) as client:
        thread = threading.Thread(target=run_probe, args=[client])
        thread.start()
        try:
            yield times_s, lags_s
        finally:
            done.set()
            thread.join()
