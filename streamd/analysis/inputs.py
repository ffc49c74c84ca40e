"""Classify an input path, and open it as frames or as trajectories."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from streamd.analysis.options import Options
from streamd.core.frame import Frame
from streamd.core.masking import mask_secrets
from streamd.errors import InputError
from streamd.trajectories.motion import Instant, instants
from streamd.trajectories.options import TRAJECTORY_SUFFIXES
from streamd.trajectories.text_files import prefix_errors_with_path
from streamd.trajectories.top_down_view import TopDownView, fit_top_down_view
from streamd.video.input.container import open_file
from streamd.video.input.files import list_image_files
from streamd.video.recording import read_video

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".ogv", ".3gp", ".gif", ".h264", ".h265", ".mjpeg", ".y4m"),
}


class InputKind(StrEnum):
    VIDEO = "video"
    FRAMES = "frames"
    TRAJECTORIES = "trajectories"
    COLLECTION = "collection"


@dataclass(frozen=True, slots=True)
class Recording:
    samples: Iterator[Frame | Instant]
    expected_count: int | None
    """The number of samples, if known. For video it is an estimate."""
    top_down_view: TopDownView | None = None
    """Set for trajectories only."""
    unit: str | None = None
    names: tuple[str, ...] = ()


def detect_input_kind(path: Path, options: Options) -> InputKind:
    """Classify `path` by its suffix or content. A format in `options` implies trajectories."""
    text = str(path)
    if (":" in text.partition("/")[0] or mask_secrets(text) != text) and not os.path.lexists(path):
        # The message leaves the address out, because it may hold a password.
        raise InputError("the input is a network address: give a recording, or use `streamd run`")
    with prefix_errors_with_path(path):
        if path.is_dir():
            # The majority decides: frames may have notes beside them, and inputs a reference image.
            input_file_count = sum(map(_is_input_file, path.iterdir()))
            return (
                InputKind.FRAMES
                if len(list_image_files(path)) > input_file_count
                else InputKind.COLLECTION
            )
        if not path.exists():
            raise InputError("no such file or directory")
    suffix = path.suffix.lower()
    has_table_options = options.read.format or options.read.columns
    is_tracks = suffix in TRAJECTORY_SUFFIXES or (
        has_table_options and suffix not in VIDEO_SUFFIXES
    )
    return InputKind.TRAJECTORIES if is_tracks else InputKind.VIDEO


def list_inputs(directory: Path, options: Options) -> list[Path]:
    """List the videos, trajectory files and frame directories directly in `directory`."""
    side_files = {
        file.resolve() for file in (options.read.homography, options.read.calibration) if file
    }
    with prefix_errors_with_path(directory):
        paths = sorted(path for path in directory.iterdir() if path.resolve() not in side_files)
    return [
        path
        for path in paths
        if _is_input_file(path)
        or (
            path.is_dir()
            and not path.name.startswith(".")
            and detect_input_kind(path, options) is InputKind.FRAMES
        )
    ]


def _is_input_file(path: Path) -> bool:
    has_input_suffix = path.suffix.lower() in TRAJECTORY_SUFFIXES | VIDEO_SUFFIXES
    return has_input_suffix and not path.name.startswith((".", "~$")) and path.is_file()


def open_recording(path: Path, options: Options) -> Recording:
    """Open the video, frame directory or trajectory file at `path`."""
    kind = detect_input_kind(path, options)
    if kind is InputKind.COLLECTION:
        raise InputError(f"{path}: holds no frames")
    if kind is InputKind.TRAJECTORIES:
        from streamd.trajectories.reader import read_trajectories  # pandas is slow to load.

        tracks = read_trajectories(path, options.read)
        with prefix_errors_with_path(path):
            all_instants = instants(tracks, *options.velocity_options)
        return Recording(
            iter(all_instants),
            len(all_instants),
            fit_top_down_view(tracks),
            tracks.unit,
            tracks.names,
        )
    length = (
        len(list_image_files(path)) if kind is InputKind.FRAMES else _estimate_frame_count(path)
    )
    return Recording(read_video(path, options.read.fps), length)


def _estimate_frame_count(path: Path) -> int | None:
    with open_file(path) as container:
        for stream in container.streams.video[:1]:
            seconds = (container.duration or 0) / 1e6
            return stream.frames or round(seconds * (stream.average_rate or 0)) or None
    return None
