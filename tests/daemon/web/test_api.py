import csv
import io
import time
import zipfile
from urllib.parse import quote

import cv2
import numpy as np
import pytest

from streamd.core.event import EventKind, EventState, Severity
from streamd.core.privacy import PrivacyMode
from streamd.daemon.cameras.live import STALE_AFTER_S, LiveFrame
from streamd.daemon.config.schema import Config
from streamd.daemon.storage.media import MediaKind
from testkit.fake_daemon import PHI
from testkit.storage_factories import make_map_slice, make_measurements

CAMERA_PATH = "/api/cameras/gate"


def test_daemon_lists_all_groups_but_serves_only_its_own(start_daemon):
    groups = {"north": ["gate"], "south": ["quay"]}
    client = start_daemon(groups=groups, own_groups=["north"]).create_client()
    assert {group["name"]: group["cameras"] for group in client.get("/api/groups").json()} == groups
    gate, quay = client.get("/api/cameras").json()
    assert gate["collectiveness"] == PHI and quay == {"name": "quay", "group": "south"}
    assert client.get("/api/groups/north/").json()["cameras"][0]["name"] == "gate"
    for path, expected_message in [
        ("/api/cameras/quay/", "group south"),
        ("/api/cameras/pier/events", "no camera pier"),
        ("/api/groups/south/events", "another daemon"),
    ]:
        response = client.get(path)
        assert response.status_code == 404 and expected_message in response.json()["detail"]


def test_stale_camera_has_no_measurements(daemon):
    daemon.stalled_cameras.add("gate")
    daemon.create_client().get("/healthz")
    camera = daemon.cameras["gate"]
    camera.publish_frame(
        LiveFrame(camera.latest_frame.measurements, None, time.time() - STALE_AFTER_S - 0.1)
    )
    state = daemon.create_client().get(f"{CAMERA_PATH}/").json()
    assert (state["stale"], state["status"], state["collectiveness"]) == (True, "unreliable", None)


def test_events_are_filtered_and_paginated(daemon):
    client, now_s = daemon.create_client(), time.time()
    for index in range(5):
        end_fields = {"state": EventState.ENDED, "ended_seconds": now_s - 100 * index + 5}
        daemon.emit_event(f"e{index}", now_s - 100 * index, **end_fields)
    daemon.emit_event(
        "jam", now_s - 50, camera="hall", kind=EventKind.STALL, severity=Severity.CRITICAL
    )

    def list_event_ids(path="/api/groups/north/events", **query):
        return [event["id"] for event in client.get(path, params=query).json()["events"]]

    assert list_event_ids() == ["e0", "jam", "e1", "e2", "e3", "e4"]
    assert (
        list_event_ids(kind="stall")
        == list_event_ids(severity=["critical", "info"])
        == list_event_ids(state="open")
        == ["jam"]
    )
    assert list_event_ids(f"{CAMERA_PATH}/events", start=now_s - 250, end=now_s - 50) == [
        "e1",
        "e2",
    ]
    cursor = client.get(f"{CAMERA_PATH}/events?limit=3").json()["next_cursor"]
    assert list_event_ids(f"{CAMERA_PATH}/events", cursor=cursor) == ["e3", "e4"]
    rows = csv.DictReader(client.get("/api/groups/north/events.csv?limit=2").text.splitlines())
    assert [row["id"] for row in rows] == list_event_ids()


def test_event_flags_are_set_and_cleared(daemon):
    client, url = daemon.create_client(), f"{CAMERA_PATH}/events/e1"
    daemon.emit_event()
    client.patch(url, json={"acknowledged": True, "pinned": True})
    event = client.patch(url, json={"pinned": False, "false_alarm": True}).json()
    assert (event["acknowledged"], event["pinned"], event["false_alarm"]) == (True, False, True)
    assert client.get(url).json() == event
    assert client.patch("/api/cameras/hall/events/e1", json={}).status_code == 404


def test_stored_media_is_served_until_privacy_mode_forbids_it(daemon):
    client, url = daemon.create_client(), f"{CAMERA_PATH}/events/e1"
    daemon.emit_event()
    for kind in MediaKind:
        daemon.store.media.attach("gate", "e1", kind, b"0123456789", PrivacyMode.CLEAR)
    daemon.store.flush()

    def list_archive_names():
        return set(zipfile.ZipFile(io.BytesIO(client.get(f"{url}/export.zip").content)).namelist())

    assert client.get(f"{url}/snapshot.jpg").headers["content-type"] == "image/jpeg"
    assert client.get(f"{url}/clip.mp4", headers={"Range": "bytes=2-4"}).content == b"234"
    assert list_archive_names() == {"event.json", "history.csv", "snapshot.jpg", "clip.mp4"}
    daemon.set_privacy_mode("gate", "blurred")
    assert [
        client.get(f"{url}/{file_name}").status_code for file_name in ("snapshot.jpg", "clip.mp4")
    ] == [404] * 2
    assert list_archive_names() == {"event.json", "history.csv"}


def test_snooze_is_reported_and_can_be_ended(daemon):
    client = daemon.create_client()
    until_s = client.put(f"{CAMERA_PATH}/snooze", json={"seconds": 600}).json()["snoozed_until"]
    assert until_s == pytest.approx(time.time() + 600, abs=30)
    assert client.get("/api/cameras").json()[0]["snoozed_until"] == until_s
    assert client.get(f"{CAMERA_PATH}/").json()["snoozed_by"] == "local"
    assert client.delete(f"{CAMERA_PATH}/snooze").json()["snoozed_until"] is None


def test_event_of_a_renamed_camera_is_found_under_its_former_name(daemon):
    daemon.config = Config(cameras={"gate": {"source": "sim://flow", "renamed_from": "door"}})
    daemon.emit_event()
    assert daemon.create_client().get("/api/cameras/door/events/e1").json()["camera"] == "gate"


def test_history_accepts_unix_and_iso_times(daemon):
    client, start_s = daemon.create_client(), int(time.time()) - 100
    for second in (*range(10), *range(20, 31)):
        daemon.store.add_measurements(
            "gate", make_measurements(start_s + second, collectiveness=0.5)
        )
    utc, east = (time.gmtime(start_s + offset_s) for offset_s in (0, 7200))
    for start in (
        start_s,
        time.strftime("%Y-%m-%dT%H:%M:%SZ", utc),
        time.strftime("%Y-%m-%dT%H:%M:%S+02:00", east),
        time.strftime("%Y-%m-%d %H:%M:%S%%2B02:00", east),
    ):
        points = client.get(f"{CAMERA_PATH}/history?start={start}&end={start_s + 30}").json()[
            "points"
        ]
        assert [point["time_s"] - start_s for point in points] == [*range(10), *range(20, 30)]
    rows = list(csv.DictReader(client.get(f"{CAMERA_PATH}/history.csv").text.splitlines()))
    assert len(rows) >= 20 and {row["collectiveness"] for row in rows} == {"0.5"}


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("history?start=2026-05-01T18:00:00", "with its zone"),
        ("history?start=1790000000000", "not milliseconds"),
        ("history?start=nan", "between 1970"),
        ("history?start=20&end=10", "must not be later than end"),
        ("history?zone=lift", "no zone lift"),
        ("history.csv?zone=lift", "no zone lift"),
        ("events?cursor=é", "cursor"),
        ("events?kind=riot", "'surge'"),
        ("map.png?window=60&start=0", "not both"),
        ("frame.jpg?layers=faces", "clusters"),
    ],
)
def test_invalid_query_error_names_the_cause(daemon, path, expected_message):
    response = daemon.create_client().get(f"{CAMERA_PATH}/{path}")
    assert response.is_client_error and expected_message in response.json()["detail"]


def test_map_is_served_as_image_and_arrays(daemon):
    client, now_s = daemon.create_client(), time.time() // 60 * 60
    daemon.store.maps.add("gate", make_map_slice(now_s - 1800, cell=(5, 5)))
    daemon.store.maps.add("gate", make_map_slice(now_s - 120))

    def list_visited_cells(**query):
        arrays = np.load(io.BytesIO(client.get(f"{CAMERA_PATH}/map.npz", params=query).content))
        return np.argwhere(np.isfinite(arrays["mean"])).tolist()

    assert list_visited_cells() == [[10, 10]]
    assert list_visited_cells(window=3600) == [[5, 5], [10, 10]]
    assert list_visited_cells(start=now_s - 1900, end=now_s - 1700) == [[5, 5]]
    assert list_visited_cells(end=now_s - 9000) == []
    mean = client.get(f"{CAMERA_PATH}/map.json").json()["arrays"]["mean"]
    assert mean[10][10] == pytest.approx(1, abs=0.01) and mean[0][0] is None
    bare = client.get(f"{CAMERA_PATH}/map.png?bare=true&view=direction").content
    alpha = cv2.imdecode(np.frombuffer(bare, np.uint8), cv2.IMREAD_UNCHANGED)[..., 3]
    assert alpha.shape == (540, 960) and 0 < (alpha > 0).mean() < 0.01
    assert client.get(f"{CAMERA_PATH}/map/legend").json()["watched_s"] == 60


def test_map_of_removed_camera_is_served(daemon):
    client, now_s = daemon.create_client(), time.time() // 60 * 60
    daemon.store.add_measurements("gate", make_measurements(now_s - 120))
    daemon.store.maps.add("gate", make_map_slice(now_s - 120))
    daemon.store.flush()
    expected_arrays = client.get(f"{CAMERA_PATH}/map.json").json()["arrays"]
    del daemon.cameras["gate"]
    assert client.get(f"{CAMERA_PATH}/map.json").json()["arrays"] == expected_arrays
    for query in ({}, {"end": now_s - 9000}):
        assert client.get(f"{CAMERA_PATH}/map.png", params=query).content.startswith(b"\x89PNG")
    assert client.get("/api/cameras/unknown/map.png").status_code == 404


def test_special_characters_in_names_are_escaped_in_paths_and_headers(start_daemon):
    name = 'Tör "1"; <b>?#%20&'
    client = start_daemon(groups={name: [name]}).create_client()
    assert client.get(f"/api/cameras/{quote(name)}/").json()["name"] == name
    disposition = client.get(f"/api/groups/{quote(name)}/events.csv").headers["content-disposition"]
    assert disposition == f"attachment; filename*=UTF-8''{quote(name)}-events.csv"
