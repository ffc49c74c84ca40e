"""Measurements on the wall, in the camera view and on the timeline, in Chromium."""

import csv
import re
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from streamd.core.event import EventState, Severity
from streamd.core.measurement import LineMeasurement
from streamd.core.status import MeasurementStatus
from testkit.storage_factories import make_measurements

CROWD_VALUES = {
    "people": 41.6,
    "density": 1.84,
    "peak_density": 3.21,
    "pressure": 0.012,
    "level_of_service": "E",
}


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(webrtc={"enabled": False})


def add_history(daemon, camera, end_s):
    """Store two frames for each of the 120 seconds before `end_s`; each second differs."""
    for second in range(end_s - 120, end_s + 1):
        for fraction in (0, 0.5):
            phi = second % 40 / 50 + fraction / 25
            values = CROWD_VALUES | {"collectiveness": phi, "speed": 1.0, "scale_estimated": True}
            daemon.store.add_measurements(camera, make_measurements(second + fraction, **values))


def test_people_density_and_lines_are_shown_and_estimates_are_marked(daemon, page):
    daemon.zone_values = {"gate": CROWD_VALUES | {"scale_estimated": True}, "hall": CROWD_VALUES}
    daemon.frame_values["gate"] = {
        "lines": (LineMeasurement("door", 12, 7, 30.0, 15.0),),
        "calibration_warning": "People walk at 80 m/s.",
    }
    page.goto(daemon.url)
    expect(page.locator(".tile .crowd")).to_have_text(["42 people≈1.8/m²", "42 people1.8/m²"])
    page.locator(".tile").first.click()
    expect(page.locator("#people")).to_have_text("42")
    expect(page.locator("#density")).to_have_text("≈1.8")
    expect(page.locator(".measurements dd")).to_contain_text(["≈3.2/m²", "≈E", "≈0.012/s²"])
    expect(page.locator(".measurements .note")).to_contain_text("≈ Estimated")
    expect(page.locator(".lines td")).to_have_text(["door", "12", "7", "30", "15.0"])
    expect(page.locator(".notices")).to_have_text("People walk at 80 m/s.")

    daemon.statuses["gate"] = (MeasurementStatus.EMPTY, None)
    daemon.zone_values["gate"] = {"people": 0, "unrecognized_motion": True}
    expect(page.locator(".notices")).to_contain_text("no people are recognized")
    page.go_back()
    expect(page.locator(".tile .status")).to_have_text(["No people recognized", "Live"])
    expect(page.locator("#summary")).to_contain_text("No people recognized on 1 camera")


def test_readout_equals_the_csv_and_names_the_step_of_its_means(daemon, page):
    add_history(daemon, "gate", int(time.time()))
    page.goto(f"{daemon.url}/#/cameras/gate")
    expect(page.locator(".crowd-series .curve")).to_have_attribute("d", re.compile("L"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    exported = {datetime.fromisoformat(row["time"]).second: row["collectiveness"] for row in rows}
    readout, displayed = page.locator(".readout"), {}
    for _ in range(10):
        page.locator(".plot").press("ArrowLeft")
        match = re.search(r":(\d\d) · mean of 1 s · Φ (\S+)", readout.text_content())
        displayed[int(match[1])] = float(match[2])
    assert len(displayed) == 10
    assert displayed == {second: float(exported[second]) for second in displayed}
    expect(readout).to_contain_text("41.6 people · ≈1.84/m² · peak ≈3.21/m² · pressure ≈0.012/s²")
    page.get_by_label("24 h").check()
    expect(page.locator(".crowd-series .curve")).to_have_attribute(
        "d", re.compile("^[^L]*L?[^L]*$")
    )
    page.locator(".plot").press("ArrowRight")
    expect(readout).to_contain_text("mean of 2 min")


def test_critical_marker_takes_precedence_and_survives_a_slow_click(daemon, page):
    now_s = time.time()
    for index, severity in enumerate([Severity.WARNING, Severity.CRITICAL, Severity.WARNING]):
        time_s = now_s - 10 * 86_400 + 60 * index
        end_fields = {"state": EventState.ENDED, "ended_seconds": time_s + 5}
        daemon.emit_event(f"e{index}", time_s, severity=severity, **end_fields)
    page.goto(f"{daemon.url}/#/cameras/gate?range=2592000")
    expect(page.locator(".marker")).to_have_accessible_name(re.compile("critical.*and 2 more"))
    expect(page.locator("#alarms")).to_be_visible()
    # The chart is redrawn every second, so at least once while the button is down.
    page.locator(".marker").click(delay=1200)
    expect(page).to_have_url(re.compile("events/gate/e1$"))


def test_selections_survive_a_reload_and_going_back(daemon, page):
    page.goto(f"{daemon.url}/#/cameras/gate")
    menus = {"Zone": "stairs", "Series": "peak_density", "Map view": "density"}
    page.get_by_label("Collective map").first.check()
    page.get_by_label("Density", exact=True).check()
    page.get_by_label("6 h").check()
    for label, value in menus.items():
        page.get_by_label(label, exact=True).select_option(value)
    expect(page.locator("img.map")).to_have_attribute("src", re.compile("view=density"))
    page.evaluate("localStorage.clear()")
    page.get_by_role("link", name="Report").click()
    for navigate in (page.go_back, page.reload):
        navigate()
        for label, value in menus.items():
            expect(page.get_by_label(label, exact=True)).to_have_value(value)
        expect(page.get_by_label("6 h")).to_be_checked()
        expect(page.get_by_label("Density", exact=True)).to_be_checked()


def test_tap_on_the_chart_shows_its_values(daemon, browser):
    add_history(daemon, "gate", int(time.time()))
    with browser.new_context(viewport={"width": 360, "height": 740}, has_touch=True) as context:
        page = context.new_page()
        page.goto(f"{daemon.url}/#/cameras/gate")
        expect(page.locator(".speed .curve")).to_have_attribute("d", re.compile("L"))
        page.locator(".plot").tap(position={"x": 80, "y": 100})
        page.wait_for_timeout(1200)
        expect(page.locator(".readout")).to_contain_text("41.6 people")


def test_removed_camera_keeps_its_history_events_and_map(daemon, page):
    add_history(daemon, "gate", int(time.time()))
    daemon.emit_event(state=EventState.ENDED, ended_seconds=time.time())
    daemon.store.flush()
    daemon.groups["north"].remove("gate")
    del daemon.cameras["gate"]
    # As behind a proxy that routes only the configured cameras.
    page.route("**/api/cameras/gate/**", lambda route: route.fulfill(status=502))
    page.goto(f"{daemon.url}/#/events")
    page.get_by_label("Camera", exact=True).select_option(label="gate (removed)")
    page.locator("a.event").click()
    page.get_by_role("button", name="Pin").click()
    expect(page.locator("a.event")).to_contain_text("Pinned")
    page.locator(".event-fields").get_by_role("link", name="gate").click()
    expect(page.locator(".heading")).to_contain_text("Removed from the config")
    expect(page.locator(".collectiveness .curve")).to_have_attribute("d", re.compile("L"))
    expect(page.locator(".recent-events a")).to_contain_text("Running")
    expect(page.get_by_alt_text("Collective map")).to_have_js_property("naturalWidth", 960)
    boxes = [page.locator(selector).bounding_box() for selector in (".heading", ".timeline")]
    assert boxes[0]["x"] == boxes[1]["x"] and boxes[0]["y"] < boxes[1]["y"]
