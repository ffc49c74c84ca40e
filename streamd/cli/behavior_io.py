"""Input and output of the `behavior` commands."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from streamd.core.arrays import FloatArray
from streamd.errors import InputError
from streamd.trajectories.formats.native import write_csv, write_table
from streamd.trajectories.options import ReadOptions
from streamd.trajectories.text_files import prefix_errors_with_path
from streamd.trajectories.trajectories import Trajectories

if TYPE_CHECKING:
    from streamd.behavior.evaluation.ranking import Ranking
    from streamd.behavior.person_tracking.silhouettes import GroundMapping
    from streamd.pipeline.settings import SceneSettings

VIDEO_SIZE = (960, 540)


def load_ground_mapping(
    video: Path, options: ReadOptions, settings: SceneSettings
) -> GroundMapping:
    """Return the mapping from fractions of `video` to meters, by `options` or else `settings`."""
    from streamd.trajectories.formats.homography import read_homography
    from streamd.trajectories.formats.tsai import read_tsai
    from streamd.video.recording import read_video

    if options.calibration:
        camera_model = read_tsai(options.calibration)
        return lambda fractions: camera_model.to_ground(fractions * camera_model.size)
    if options.homography:
        homography = read_homography(options.homography)
        size = next(read_video(video, options.fps)).to_bgr(1 << 16).shape[1::-1]
        return lambda fractions: homography.to_ground(fractions * size)
    if ground := settings.fit_ground_homography():
        return ground.to_ground
    raise InputError(
        "tracking needs a calibration, to convert pixels to meters: give --config and --camera "
        "for a camera with `calibration`, or --calibration (Tsai), or --homography"
    )


def write_tracks(tracks: Trajectories, output_path: Path, walls: FloatArray | None = None) -> None:
    """Write `tracks` as CSV, or render them with `walls` if `output_path` ends in .mp4."""
    if output_path.suffix.lower() == ".mp4":
        from streamd.behavior.simulator import MAX_DURATION_S
        from streamd.simulation.film import film_trajectories
        from streamd.video.writer import BackgroundVideoWriter

        if (duration_s := np.ptp(tracks.times_s)) > MAX_DURATION_S:
            raise InputError(
                f"{output_path}: a video may last a day, and the tracks span {duration_s:g} s"
            )
        with BackgroundVideoWriter(output_path) as writer:
            for frame, _ in film_trajectories(tracks, size=VIDEO_SIZE, walls=walls):
                writer.write(frame.to_bgr(VIDEO_SIZE[0]), frame.time_s)
    elif output_path.suffix.lower() in (".avi", ".mov", ".mkv", ".webm", ".gif"):
        raise InputError(f"{output_path}: a video is written as .mp4")
    else:
        write_csv(tracks, output_path)
    person_count = len(np.unique(tracks.ids))
    print(f"Wrote {output_path}: {person_count} people over {np.ptp(tracks.times_s):.1f} s")


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print `table` under `title`."""

    def format_cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{value:.4f}"
        return str(value)

    rich_table = Table(*table.columns, title=title, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in table.itertuples(index=False):
        rich_table.add_row(*map(format_cell, row))
    Console(markup=False, width=110).print(rich_table)


def show_ranking(ranking: Ranking, output_directory: Path | None) -> None:
    """Print the tables of `ranking`, and save them in `output_directory` if it is given."""
    tables = {"stimuli": ranking.stimuli, "arcs": ranking.arcs, "look-back": ranking.look_backs}
    for name, table in tables.items():
        print_table(name.capitalize(), table)
    if output_directory:
        with prefix_errors_with_path(output_directory):
            output_directory.mkdir(parents=True, exist_ok=True)
            for name, table in tables.items():
                write_table(table, output_directory / f"{name}.csv")
        print(f"Wrote the tables in {output_directory}")
