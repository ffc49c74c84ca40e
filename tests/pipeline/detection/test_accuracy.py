"""Quick versions of the evaluation in benchmarks/bench_alerts.py."""

from itertools import islice
from statistics import median

import pytest

from streamd.pipeline.detection.settings import AlertSettings
from streamd.simulation.film import film_scene
from streamd.simulation.scenes import CrushScene, JamScene
from streamd.trajectories.top_down_view import iterate_observations
from streamd.video.recording import read_video
from testkit.alerts import emergencies, footage, lens_effects, scenarios, steady, synthetic_video
from testkit.alerts.runs import detect_events, measure_frames, measure_observations
from testkit.prerequisites import require_shared_data


def test_each_scatter_raises_one_prompt_surge():
    delays = []
    for clip, onset_s in footage.SCATTER_ONSETS_S.items():
        run = detect_events(measure_frames(read_video(require_shared_data(f"video/{clip}"))))
        assert run.kinds == ["surge"], clip
        delays.append(run.events[0].detected_seconds - onset_s)
    assert 0 <= min(delays) <= max(delays) <= 2
    assert median(delays) <= 0.7


@pytest.mark.parametrize(
    ("effect", "clip"),
    [
        ("snow", "scatter-3.mp4"),
        ("a web", "scatter-3.mp4"),
        ("a web", "scatter-5.mp4"),
        ("rain", "scatter-4.mp4"),
    ],
)
def test_scatter_behind_clutter_raises_one_surge(effect, clip):
    frames = lens_effects.LENS_EFFECTS[effect](read_video(require_shared_data(f"video/{clip}")))
    run = detect_events(measure_frames(frames))
    assert run.kinds == ["surge"]
    assert 0 <= run.events[0].detected_seconds - footage.SCATTER_ONSETS_S[clip] <= 2


def test_frames_in_short_bursts_are_neither_standing_nor_a_surge():
    frames = islice(film_scene("crossing", fps=15), 150)
    bursts = (frame for index, (frame, _) in enumerate(frames) if index % 10 < 3)
    measured = list(measure_frames(bursts))
    assert {frame.measurements[0].status for frame in measured} == {"unreliable", "ok"}
    assert detect_events(measured).kinds == []


@pytest.mark.parametrize("clip", footage.STEADY_CLIPS)
def test_steady_clip_raises_no_events(clip):
    run = detect_events(measure_frames(footage.loop_clip(require_shared_data(f"video/{clip}"))))
    assert run.kinds == []
    assert run.armed_seconds > 0.5 * run.seconds


@pytest.mark.parametrize(("clip", "kinds"), [("scatter-3.mp4", ["surge"]), ("platform.mov", [])])
def test_overload_causes_no_missed_or_false_surge(clip, kinds):
    frames = footage.drop_frames_as_overloaded(read_video(require_shared_data(f"video/{clip}")))
    assert detect_events(measure_frames(frames)).kinds == kinds


@pytest.mark.parametrize(("name", "jam_s"), footage.JAM_TIMES_S.items())
def test_jams_are_distinguished_from_slow_flows(name, jam_s):
    trajectories = footage.read_juelich(require_shared_data(f"tracks/juelich/{name}"))
    run = detect_events(measure_observations(iterate_observations(trajectories)))
    assert footage.matches_jam_time(run, jam_s), str(run)
    run = detect_events(measure_frames(synthetic_video.render_trajectories(trajectories)))
    assert footage.matches_jam_time(run, jam_s), str(run)


@pytest.mark.parametrize("name", ["milling", "crossing", "scatter", "jam"])
def test_demo_scene_raises_expected_events(name):
    run = detect_events(measure_frames(synthetic_video.render_demo_scene(name, seconds=52, fps=12)))
    assert synthetic_video.matches_demo_script(run, name), str(run)


@pytest.mark.parametrize("seed", range(6))
def test_particle_noise_step_raises_order_event(seed):
    kind, before, after = scenarios.draw_noise_step(seed)
    run = detect_events(measure_observations(scenarios.observe_particles(before, after, seed)))
    assert run.kinds == [kind]
    assert 0 <= run.events[0].detected_seconds - scenarios.NOISE_STEP_S < 2


def test_short_steady_day_raises_no_events():
    run = detect_events(
        measure_observations(scenarios.observe_top_down(scenarios.SteadyDay(2, 900), 900))
    )
    assert run.kinds == []
    assert run.armed_seconds > 890


def test_scatter_and_jam_are_critical_among_confirmed_rushes():
    station = scenarios.Station(120.0, scatter_at=1, jam_at=2)
    routine = {"kind": "surge", "max_people": 80, "max_duration_seconds": 45, "max_speed": 3.3}
    settings = AlertSettings(zones={"all": {"routines": [routine | {"calibrated": True}]}})
    run = detect_events(scenarios.measure_station(station, 360), settings)
    raised = {
        (int(event.detected_seconds // 120), event.kind.value, event.severity.value)
        for event in run.events
    }
    assert {(0, "surge", "routine"), (1, "surge", "critical"), (2, "stall", "critical")} <= raised
    assert (0, "surge", "critical") not in raised
    assert all(station.is_rush(e.detected_seconds) for e in run.events if e.kind == "surge")


@pytest.mark.parametrize("name", emergencies.EMERGENCIES)
def test_emergency_without_usable_baseline_is_critical(name):
    emergency = emergencies.EMERGENCIES[name]
    run = detect_events(measure_observations(emergency.iterate_observations()))
    assert emergency.is_detected(run), str(run)


@pytest.mark.parametrize("clip", steady.KNOWN_FAILURES)
def test_ordinary_scene_raises_no_alarm(clip):
    run = detect_events(measure_frames(read_video(require_shared_data(f"steady/{clip}.mp4"))))
    assert run.alarms == []
    assert run.armed_seconds > 0


def test_crush_raises_crowded_then_turbulence_from_trajectories():
    run = detect_events(measure_observations(scenarios.observe_top_down(CrushScene(), 80, noise=0)))
    truth = synthetic_video.compute_crush_onsets()
    assert list(truth.values()) == sorted(truth.values())
    for (kind, severity), onset_s in truth.items():
        assert 0 <= run.find_first_time(kind, severity) - onset_s <= 10, (kind, severity, str(run))


def test_one_person_against_the_flow_raises_counterflow():
    frames = synthetic_video.render_demo_scene("wrong-way", seconds=22, fps=12)
    run = detect_events(
        measure_frames(frames), AlertSettings(zones={"all": {"allowed_heading": 0}})
    )
    assert run.kinds == ["counterflow"]
    assert run.events[0].detected_seconds > 15


@pytest.mark.parametrize("top_speed", [6, 14])
def test_rendered_train_raises_no_event(top_speed):
    corridor = JamScene()
    corridor.blocked_s = (0, 0)
    frames = synthetic_video.overlay_train(
        synthetic_video.render_scene(corridor, 20, 25, (640, 360)), 8, top_speed
    )
    frame_measurements = list(measure_frames(frames))
    speeds = [measured.moving_bodies.speeds for measured in frame_measurements]
    assert max((frame_speeds > 2 * median(speeds[150])).sum() for frame_speeds in speeds) > 20, (
        "the train was not tracked"
    )
    assert detect_events(frame_measurements).kinds == []
