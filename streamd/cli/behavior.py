"""`streamd behavior`: track people, compute statistics, learn, simulate and rank stimuli."""

from pathlib import Path
from typing import Annotated

import typer

from streamd.cli.behavior_options import (
    ArcChoicesOption,
    ArcsOption,
    LookBackChoicesOption,
    LookBackOption,
    ModelArgument,
    ObstaclesOption,
    RadiusOption,
    Regressor,
    RegressorOption,
    SeedOption,
    StepOption,
    StimuliOption,
    TracksArgument,
    build_perception_settings,
    parse_numbers,
)
from streamd.cli.output_path import guard_output_path
from streamd.cli.trajectory_options import (
    CalibrationOption,
    ColumnsOption,
    FormatOption,
    FpsOption,
    HomographyOption,
    UnitOption,
)
from streamd.errors import InputError
from streamd.trajectories.options import ReadOptions

app = typer.Typer(no_args_is_help=True, help="Learn a crowd's steering, and simulate it.")


@app.command()
def track(
    video: Annotated[Path, typer.Argument(help="A video, or a directory of frames.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("tracks.csv"),
    config: Annotated[Path | None, typer.Option(help="A config with the calibration.")] = None,
    camera: Annotated[str | None, typer.Option(help="The camera's name in the config.")] = None,
    calibration: CalibrationOption = None,
    homography: HomographyOption = None,
    fps: FpsOption = None,
) -> None:
    """Track each person in a fixed camera's video, in meters."""
    from rich.console import Console
    from rich.progress import track as show_progress

    from streamd import behavior
    from streamd.cli.behavior_io import load_ground_mapping, write_tracks
    from streamd.daemon.config.loader import load_analysis_settings
    from streamd.video.recording import read_video

    options = ReadOptions(fps=fps, homography=homography, calibration=calibration)
    with guard_output_path(out, video, config, calibration, homography):
        settings = load_analysis_settings(config, camera)
        to_ground = load_ground_mapping(video, options, settings)
        console = Console(stderr=True)
        frames = show_progress(read_video(video, fps), "Tracking", console=console, transient=True)
        write_tracks(
            behavior.track(frames, to_ground, settings.masks, settings.counting_model), out
        )


@app.command()
def stats(
    tracks: TracksArgument,
    out: Annotated[Path | None, typer.Option(help="A directory for tables and a report.")] = None,
    line: Annotated[str | None, typer.Option(help="Count flow across x1,y1,x2,y2.")] = None,
    area: Annotated[str | None, typer.Option(help="Density within x1,y1,x2,y2,x3,y3...")] = None,
    walkable_area: Annotated[
        str | None,
        typer.Option(help="The floor plan for Voronoi density: x1,y1,x2,y2... or well-known text."),
    ] = None,
    radius: Annotated[float, typer.Option(help="Neighbor radius in meters.")] = 3.0,
    step: Annotated[float, typer.Option(help="Seconds between samples.")] = 0.4,
    format_: FormatOption = None,
    fps: FpsOption = None,
    unit: UnitOption = None,
    columns: ColumnsOption = None,
    homography: HomographyOption = None,
    calibration: CalibrationOption = None,
) -> None:
    """Compute crowd statistics per person, per frame and overall."""
    from streamd.analysis.reports.crowd_statistics import format_summary, write_statistics
    from streamd.behavior import statistics
    from streamd.cli.behavior_io import print_table
    from streamd.trajectories import read_trajectories
    from streamd.trajectories.text_files import prefix_errors_with_path

    crowd = read_trajectories(
        tracks, ReadOptions(format_, fps, unit, homography, calibration, columns)
    )
    is_text = walkable_area is not None and "(" in walkable_area
    floor = walkable_area if is_text else parse_numbers("--walkable-area", walkable_area)
    result = statistics(
        crowd, step, parse_numbers("--line", line), parse_numbers("--area", area), radius, floor
    )
    print("\n".join(f"{name}: {value}" for name, value in format_summary(result).items()))
    print_table("Overall", result.overall())
    if out:
        with prefix_errors_with_path(out):
            write_statistics(result, out, tracks.name)
        print(f"Wrote the tables and {out / 'report.html'}")


@app.command()
def learn(
    tracks: TracksArgument,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    regressor: RegressorOption = Regressor.BLEND,
    plain: Annotated[bool, typer.Option("--plain", help="Use only the paper's method.")] = False,
    examples: Annotated[Path | None, typer.Option(help="Also write the examples as CSV.")] = None,
    seed: SeedOption = 0,
    obstacles: ObstaclesOption = None,
    stimuli: StimuliOption = None,
    arcs: ArcsOption = None,
    look_back: LookBackOption = None,
    radius: RadiusOption = None,
    step: StepOption = None,
    format_: FormatOption = None,
    fps: FpsOption = None,
    unit: UnitOption = None,
    columns: ColumnsOption = None,
    homography: HomographyOption = None,
    calibration: CalibrationOption = None,
) -> None:
    """Learn how a scene's people steer, arrive and leave."""
    from streamd import behavior
    from streamd.trajectories import read_trajectories
    from streamd.trajectories.formats.native import write_table

    settings = build_perception_settings(stimuli, arcs, look_back, radius, step)
    crowd = read_trajectories(
        tracks, ReadOptions(format_, fps, unit, homography, calibration, columns)
    )
    walls = behavior.read_obstacles(obstacles) if obstacles else None
    input_paths = tracks, obstacles, homography, calibration
    with guard_output_path(out, examples, *input_paths):
        model = behavior.learn(crowd, settings, regressor.value, walls, seed, plain)
        behavior.save_model(model, out)
    print(f"Wrote {out}: a {model.policy.regressor} from {len(set(crowd.ids))} people")
    if examples:
        with guard_output_path(examples, *input_paths):
            table = behavior.example_table(crowd, model.perception.settings, walls)
            write_table(table, examples)
        print(f"Wrote {examples}: {len(table)} examples")


@app.command()
def rules(
    model: ModelArgument,
    depth: Annotated[int, typer.Option(min=0, max=64, help="Tree levels to print.")] = 4,
) -> None:
    """Print the rules of a model learned with `--regressor tree`."""
    from streamd.behavior import load_model

    print(load_model(model).format_rules(depth))


@app.command()
def simulate(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(help="Native CSV, or a video if it ends in .mp4.")],
    like: Annotated[Path | None, typer.Option(help="Take the people from these tracks.")] = None,
    duration: Annotated[
        float | None, typer.Option(help="Seconds to simulate. Default: 60.")
    ] = None,
    demand: Annotated[
        float | None, typer.Option(help="Arrival rate multiplier. Default: 1.")
    ] = None,
    seed: SeedOption = 0,
    format_: FormatOption = None,
    fps: FpsOption = None,
    unit: UnitOption = None,
    columns: ColumnsOption = None,
    homography: HomographyOption = None,
    calibration: CalibrationOption = None,
) -> None:
    """Simulate a learned crowd."""
    from streamd import behavior
    from streamd.cli.behavior_io import write_tracks
    from streamd.trajectories import read_trajectories

    if like and (duration, demand) != (None, None):
        raise InputError("--like defines the arrivals, so leave out --duration and --demand")
    loaded_model = behavior.load_model(model)
    with guard_output_path(out, model, like, homography, calibration):
        if like:
            real = read_trajectories(
                like, ReadOptions(format_, fps, unit, homography, calibration, columns)
            )
            crowd = behavior.simulate_like(loaded_model, real, seed)
        else:
            seconds = 60 if duration is None else duration
            demand_factor = 1 if demand is None else demand
            crowd = behavior.simulate(loaded_model, seconds, demand_factor, seed)
        write_tracks(crowd, out, loaded_model.perception.walls)
    if like:
        comparison = behavior.compare(real, crowd, loaded_model.perception.settings.step_s)
        print(f"Mean distance from the real positions: {comparison.distance_m:.2f} m")
        print(
            f"Within 0.3 m of someone: {comparison.close_fraction:.1%} "
            f"(real {comparison.real_close_fraction:.1%})"
        )
        print(f"Mismatch of the distributions: {comparison.mismatch:.2f}")


@app.command()
def rank(
    tracks: TracksArgument,
    out: Annotated[Path | None, typer.Option(help="A directory for the three tables.")] = None,
    regressor: RegressorOption = Regressor.BLEND,
    seeds: Annotated[int, typer.Option(help="Runs of each variant.")] = 5,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Process count. Default: one per core.")
    ] = None,
    obstacles: ObstaclesOption = None,
    stimuli: StimuliOption = None,
    arcs: ArcChoicesOption = None,
    look_back: LookBackChoicesOption = None,
    radius: RadiusOption = None,
    step: StepOption = None,
    format_: FormatOption = None,
    fps: FpsOption = None,
    unit: UnitOption = None,
    columns: ColumnsOption = None,
    homography: HomographyOption = None,
    calibration: CalibrationOption = None,
) -> None:
    """Find which stimuli, arcs and look-back times matter to a crowd."""
    from streamd import behavior
    from streamd.behavior.evaluation.ranking import DEFAULT_ARC_CHOICES, DEFAULT_LOOK_BACK_CHOICES_S
    from streamd.cli.behavior_io import show_ranking
    from streamd.cli.progress import show_progress
    from streamd.trajectories import read_trajectories

    settings = build_perception_settings(stimuli, None, None, radius, step)
    widths = [parse_numbers("--arcs", text) or [] for text in arcs] if arcs else DEFAULT_ARC_CHOICES
    look_backs_s = look_back or DEFAULT_LOOK_BACK_CHOICES_S
    crowd = read_trajectories(
        tracks, ReadOptions(format_, fps, unit, homography, calibration, columns)
    )
    walls = behavior.read_obstacles(obstacles) if obstacles else None
    with show_progress("Simulating") as progress:
        ranking = behavior.rank(
            crowd, settings, regressor.value, walls, seeds, widths, look_backs_s, jobs, progress
        )
    show_ranking(ranking, out)
