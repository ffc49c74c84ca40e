"""The setup views in Chromium: the scene editor, alert limits, tuning and the first run."""

import time
from itertools import islice

import pytest
from playwright.sync_api import expect

from streamd.core.event import EventKind, EventState, Severity
from streamd.daemon.config.loader import load_config
from streamd.simulation.film import film_scene
from testkit.daemon_process import DaemonProcess
from testkit.fake_daemon import TOKENS
from testkit.footage import H264, write_images
from testkit.http_receiver import HttpReceiver
from testkit.mediamtx import MediaMTX
from testkit.onvif_camera import PASSWORD, USERNAME, run_onvif_camera
from testkit.publisher import Publisher

PHONE_VIEWPORT = {"width": 390, "height": 800}
TRIANGLE = [(0.6, 0.2), (0.9, 0.2), (0.9, 0.7)]
CONFIG_TEXT = """\
cameras:
  gate:
    source: sim://flow
    zones:
      stairs: [[0.1, 0.1], [0.5, 0.1], [0.5, 0.6]]  # east
      door: [[0.1, 0.7], [0.3, 0.7], [0.3, 0.9]]
    alerts:
      zones:
        stairs: {count_limit: 9}
  hall: sim://flow
"""


@pytest.fixture
def config_path(daemon, tmp_path):
    path = tmp_path / "streamd.yaml"
    path.write_text(CONFIG_TEXT)
    daemon.use_config_file(path)
    return path


def load_analysis(config_path, camera="gate"):
    return load_config(config_path).cameras[camera].analysis


def click_at(page, *points):
    page.locator(".polygon-editor").scroll_into_view_if_needed()
    box = page.locator(".polygon-editor").bounding_box()
    for x, y in points:
        page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def get_button(page, name):
    return page.get_by_role("button", name=name)


def expect_status(page, text):
    expect(page.locator("main [role=status]").filter(has_text=text)).to_be_visible()


def save_and_expect(page, text="Saved to the config file."):
    get_button(page, "Save to config").click()
    expect_status(page, text)


def assert_no_horizontal_overflow(page):
    assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")


def assert_points_close(actual, expected):
    for actual_point, expected_point in zip(actual, expected, strict=True):
        assert actual_point == pytest.approx(expected_point, abs=0.005)


def test_shapes_are_drawn_by_pointer_for_shorthand_camera(daemon, config_path, page):
    page.goto(f"{daemon.url}/#/setup/hall")
    expect(get_button(page, "Save to config")).to_be_disabled()
    get_button(page, "Add zone").click()
    click_at(page, *TRIANGLE, TRIANGLE[0])
    page.keyboard.type("lift")
    page.get_by_label("Zone area").fill("12.5")
    get_button(page, "Add line").click()
    click_at(page, (0.2, 0.6), (0.5, 0.6))
    page.keyboard.type("turnstile")
    save_and_expect(page)
    get_button(page, "lift, vertex 3").drag_to(page.locator(".polygon-editor"))
    expect(page.get_by_text("Saved to the config file.")).to_be_hidden()
    page.get_by_label("Measure").select_option("any")
    save_and_expect(page)
    analysis = load_analysis(config_path, "hall")
    assert_points_close(analysis.zones["lift"], [*TRIANGLE[:2], (0.5, 0.5)])
    assert_points_close(analysis.lines["turnstile"], [(0.2, 0.6), (0.5, 0.6)])
    assert (analysis.zone_areas, analysis.subject) == ({"lift": 12.5}, "any")


def test_invalid_zones_and_calibration_are_explained(daemon, config_path, page):
    page.goto(f"{daemon.url}/#/setup/gate")
    get_button(page, "Add zone").click()
    click_at(page, (0.6, 0.2), (0.9, 0.7), (0.9, 0.2), (0.6, 0.7), (0.6, 0.2))
    page.keyboard.type("stairs")
    save_and_expect(page, "Two zones are named stairs")
    page.get_by_label("Zone name").last.fill("bow")
    save_and_expect(page, "Zone bow: the polygon crosses itself")
    get_button(page, "Remove bow").click()
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    for x, y in corners:
        get_button(page, "Add point").click()
        click_at(page, (0.2 + 0.6 * x, 0.8 - 0.5 * y))
        press_keys(page, *str(500 * x), "Tab", *str(500 * y))
    save_and_expect(page, "move at 83 m/s")
    assert config_path.read_text() == CONFIG_TEXT
    for number, (x, y) in enumerate(corners, 1):
        page.get_by_label(f"Point {number} X").fill(str(5 * x))
        page.get_by_label(f"Point {number} Y").fill(str(5 * y))
    save_and_expect(page)
    assert load_analysis(config_path).calibration[2].ground == (5, 5)


def test_zone_with_alert_settings_is_renamed_edited_and_removed(daemon, config_path, page):
    page.goto(f"{daemon.url}/#/setup/gate")
    page.get_by_label("Zone name").first.fill("steps")
    save_and_expect(page)
    assert config_path.read_text() == CONFIG_TEXT.replace("stairs", "steps")
    get_button(page, "steps, vertex 1").press("ArrowRight")
    save_and_expect(page)
    assert "steps: [[0.105, 0.1], [0.5, 0.1], [0.5, 0.6]]  # east" in config_path.read_text()
    get_button(page, "Remove steps").click()
    save_and_expect(page)
    assert "steps" not in config_path.read_text()


def test_manual_edit_is_merged_and_conflict_keeps_drawing(daemon, config_path, page):
    page.goto(f"{daemon.url}/#/setup/gate")
    get_button(page, "stairs, vertex 1").press("ArrowRight")
    config_path.write_text(CONFIG_TEXT.replace("door", "lift"))
    save_and_expect(page)
    expect(page.get_by_label("Zone name").last).to_have_value("lift")
    get_button(page, "stairs, vertex 1").press("ArrowRight")
    config_path.write_text(config_path.read_text().replace("0.105", "0.3"))
    save_and_expect(page, "in the meantime: zone stairs")
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect_status(page, "restored")
    save_and_expect(page, "in the meantime: zone stairs")
    get_button(page, "Replace those with mine").click()
    expect_status(page, "Saved")
    assert load_analysis(config_path).zones["stairs"][0] == (0.11, 0.1)


def test_shapes_are_drawn_by_keyboard_and_yaml_is_offered_without_config(daemon, page):
    page.goto(f"{daemon.url}/#/setup")
    get_button(page, "Add mask").press("Enter")
    press_keys(page, "Space", "Shift+ArrowRight", "Space", "Shift+ArrowDown", "Space", "Enter")
    get_button(page, "Mask 1, vertex 1").press("ArrowLeft")
    expect(get_button(page, "Mask 1, vertex 1")).to_be_focused()
    get_button(page, "Add line").press("Enter")
    press_keys(page, "Enter", "Shift+ArrowDown", "Enter")
    dialog_messages = []
    page.on("dialog", lambda dialog: (dialog_messages.append(dialog.message), dialog.dismiss()))
    page.get_by_role("link", name="Wall", exact=True).click()
    save_and_expect(page, "started without a config file")
    assert dialog_messages == ["Leave without saving your changes?"]
    yaml = page.get_by_label("YAML to copy").input_value()
    assert "- [[0.495, 0.5], [0.55, 0.5], [0.55, 0.55]]" in yaml
    assert "line-1: [[0.55, 0.55], [0.55, 0.6]]" in yaml


def test_alert_limits_are_set_on_phone(daemon, config_path, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{daemon.url}/#/setup/gate")
    page.get_by_role("link", name="Alert limits").click()
    page.get_by_label("Zone door: Warning at").fill("6")
    save_and_expect(page, "exceeds density_critical")
    page.get_by_label("Zone door: Warning at").fill("3")
    page.get_by_label("Zone stairs: Head-count limit").fill("120")
    page.keyboard.press("Enter")
    expect_status(page, "Saved")
    assert_no_horizontal_overflow(page)
    assert config_path.read_text() == CONFIG_TEXT.replace(
        "count_limit: 9}", "count_limit: 120}\n        door:\n          density_warning: 3"
    )


def test_receiver_is_changed_and_removed(daemon, config_path, page):
    receiver_text = "notify:\n  - webhook: http://127.0.0.1/hunter2  # desk\n"
    config_path.write_text(CONFIG_TEXT + receiver_text)
    daemon.use_config_file(config_path)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{daemon.url}/#/setup//receivers")
    get_button(page, "Change webhook-").press("Enter")
    assert "hunter2" not in page.content()
    page.get_by_label("Name").fill("desk")
    for label in ("hall", "stairs", "Running"):
        page.get_by_label(label).press("Space")
    get_button(page, "Save receiver").press("Enter")
    expect_status(page, "Saved")
    filter_text = "    cameras: [hall]\n    zones: [stairs]\n    kinds: [surge]\n"
    assert config_path.read_text().endswith(f"{receiver_text}    name: desk\n{filter_text}")
    get_button(page, "Remove desk").press("Enter")
    expect(page.get_by_text("Add a receiver")).to_be_visible()
    assert not load_config(config_path).notifications.notify


def test_setup_recovers_when_group_comes_back(daemon, page):
    page.route("**/settings", lambda route: route.fulfill(status=502))
    page.goto(f"{daemon.url}/#/setup/gate")
    expect(page.get_by_text("Retrying")).to_be_visible()
    page.unroute("**/settings")
    expect(page.get_by_label("Zone name")).to_have_value("stairs")


def test_viewer_gets_no_editor(auth_daemon, page):
    page.goto(f"{auth_daemon.url}/#/setup/gate")
    page.get_by_label("Token").fill(TOKENS["viewer"])
    page.keyboard.press("Enter")
    expect(page.get_by_text("Setup needs an admin's token")).to_be_visible()
    expect(get_button(page, "Add zone")).to_have_count(0)


def test_tuning_shows_lost_events_before_saving(daemon, config_path, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    for index, min_sensitivity in enumerate((0.8, 0.9, 0.3)):
        daemon.emit_event(
            f"e{index}",
            time.time() - 600 * index,
            state=EventState.ENDED,
            ended_seconds=time.time() - 600 * index,
            evidence={"min_sensitivity": min_sensitivity},
            region=(0.1 + 0.3 * index, 0.1, 0.3 + 0.3 * index, 0.4),
        )
    page.goto(f"{daemon.url}/#/events/gate/e0")
    get_button(page, "Mark as false").click()
    expect(page.get_by_role("group", name="Mask the")).to_contain_text("Loses none of")
    option = page.get_by_role("group", name="Lower the sensitivity")
    expect(option).to_contain_text("Would have lost 1 other stored event")
    expect(option.get_by_role("link")).to_have_attribute("href", "#/events/gate/e1")
    assert config_path.read_text() == CONFIG_TEXT
    assert_no_horizontal_overflow(page)
    option.get_by_role("button").press("Enter")
    expect_status(page, "Saved")
    assert 0.3 < load_analysis(config_path).alerts.get_sensitivity("all", EventKind.SURGE) < 0.8


def test_proposed_routine_is_confirmed_and_withdrawn(daemon, config_path, page):
    evidence = {"people": 10.0, "duration_s": 8.0, "speed": 2.5, "spread": 0.2}
    daemon.emit_event(severity=Severity.CRITICAL, proposed_routine=True, evidence=evidence)
    page.goto(f"{daemon.url}/#/events/gate/e1")
    get_button(page, "Confirm as routine").press("Enter")
    expect_status(page, "Saved")
    (routine,) = load_analysis(config_path).alerts.zones["all"].routines
    assert routine.kind is EventKind.SURGE and routine.max_people >= 10
    page.goto(f"{daemon.url}/#/setup/gate/alerts")
    get_button(page, "Remove Routine surge").click()
    save_and_expect(page)
    assert not load_analysis(config_path).alerts.zones["all"].routines


def test_first_run_leads_from_address_to_notification_on_phone(tmp_path, page):
    frames = islice(film_scene("milling", fps=10, size=(320, 180)), 20)
    video = write_images(tmp_path / "a.mp4", [frame.luma for frame, _ in frames], H264, fps=10)
    page.set_viewport_size(PHONE_VIEWPORT)
    page.on("dialog", lambda dialog: dialog.accept())
    with (
        MediaMTX(tmp_path, login=(USERNAME, PASSWORD)) as server,
        Publisher(server, "sub", video),
        run_onvif_camera(server.url("{profile}")) as camera,
        HttpReceiver() as receiver,
        DaemonProcess(tmp_path) as daemon,
    ):
        page.goto(daemon.url)
        page.get_by_label("Address").fill(camera.host)
        page.get_by_label("Make").select_option("Hikvision")
        expect(page.get_by_text(f"rtsp://{camera.host}/Streaming/Channels/102")).to_be_visible()
        page.get_by_label("Make").select_option("")
        page.get_by_label("Username").focus()
        press_keys(page, *USERNAME, "Tab", *"wrong", "Tab", *"gate")
        get_button(page, "Test connection").press("Enter")
        expect_status(page, "refused the username or password")
        page.get_by_label("Password").fill(PASSWORD)
        get_button(page, "Test connection").press("Enter")
        expect_status(page, "Connected: h264, 320x180")
        expect(page.get_by_role("img", name="Preview")).to_be_visible()
        assert_no_horizontal_overflow(page)
        get_button(page, "Save and continue").press("Enter")

        expect(page.get_by_alt_text("What gate sees")).to_have_js_property("naturalHeight", 180)
        get_button(page, "Add zone").click()
        click_at(page, *TRIANGLE, TRIANGLE[0])
        assert_no_horizontal_overflow(page)
        get_button(page, "Continue").press("Enter")

        page.get_by_label("Type").select_option("webhook")
        page.get_by_label("URL").fill(f"{receiver.url}/hunter2")
        assert_no_horizontal_overflow(page)
        page.keyboard.press("Enter")
        expect(get_button(page, "Send test")).to_be_focused()
        page.keyboard.press("Enter")
        expect_status(page, "The test was delivered")
        assert receiver.requests[0].path == "/hunter2"
        page.get_by_role("link", name="Finish").click()

        config_path = daemon.data_dir / "streamd.yaml"
        assert list(load_analysis(config_path).zones) == ["zone-1"]
        paths = ("cameras/gate/connection", "cameras/gate/settings", "groups/default/setup")
        texts = [daemon.http.get(f"/api/{path}").raise_for_status().text for path in paths]
        for text in (*texts, daemon.log, config_path.read_text()):
            assert PASSWORD not in text and "hunter2" not in text

        page.goto(f"{daemon.url}/#/setup/gate/connection")
        page.get_by_label("Name", exact=True).fill("door")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Camera", exact=True)).to_have_value("door")
        get_button(page, "Test connection").click()
        expect_status(page, "Connected")
        get_button(page, "Remove camera").click()
        expect(page.get_by_text("Add your first camera")).to_be_visible()
        assert not load_config(config_path).cameras
