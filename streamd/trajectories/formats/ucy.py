"""The ETH and UCY data sets: `obsmat`, four-column text, and splines."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamd.core.arrays import FloatArray
from streamd.errors import InputError
from streamd.trajectories.formats.dialect import find_numeric_rows
from streamd.trajectories.formats.native import read_ordered_columns
from streamd.trajectories.formats.table import read_table
from streamd.trajectories.options import Unit
from streamd.trajectories.rows import RawRows, parse_frame_rate
from streamd.trajectories.text_files import (
    MAX_MAGNITUDE,
    check_interpolation_growth,
    quote_excerpt,
    read_lines,
)

_MIN_STEPS_FOR_RATE = 20
_MAX_RATE_SPREAD = 1.3
"""The largest ratio of upper to lower quartile at which the steps agree on one frame rate."""


def read_obsmat(path: Path) -> RawRows:
    """Read `path` as frame, id, x, z, y, vx, vz, vy in meters. The velocities give the rate."""
    columns = {"frame": 0, "x": 2, "y": 4, "id": 1, "vx": 5, "vy": 7}
    table, line_numbers = read_table(path, find_numeric_rows(path, 8), columns, {})
    positions = np.column_stack([table["x"], table["y"]])
    rows = RawRows(table["frame"], table["id"], positions, line_numbers, Unit.M)
    return replace(rows, fps=_infer_frame_rate(rows, np.hypot(table["vx"], table["vy"])))


def _infer_frame_rate(rows: RawRows, speeds: FloatArray) -> float | None:
    """Return the rate at which the positions in `rows` give `speeds`, if they agree on one."""
    order = np.lexsort((rows.ticks, rows.ids))
    with np.errstate(all="ignore"):
        distances = np.hypot(*np.diff(rows.positions[order], axis=0).T)
        rates = speeds[order][:-1] * np.diff(rows.ticks[order]) / distances
    rates = rates[(np.diff(rows.ids[order]) == 0) & np.isfinite(rates) & (rates > 0)]
    if len(rates) < _MIN_STEPS_FOR_RATE:
        return None
    lower, median, upper = np.quantile(rates, [0.25, 0.5, 0.75])
    return parse_frame_rate(f"{median:.2g}") if upper < _MAX_RATE_SPREAD * lower else None


def read_four_columns(path: Path) -> RawRows:
    """Read `path` as frame, id, x, y in meters."""
    return read_ordered_columns(path, "frame,id,x,y", Unit.M)


def read_vsp(path: Path) -> RawRows:
    """Read splines from `path`, interpolating linearly as the published tables do.

    Pixels count from the image center, with y up. Obstacles after the splines are not read.
    """
    numbered_lines = read_lines(path)
    splines = {}
    for person_id in range(1, _read_count(numbered_lines, "the number of splines") + 1):
        point_count = _read_count(numbered_lines, "the number of control points")
        if points := [
            _read_numbers(numbered_lines, 3, "x, y and a frame") for _ in range(point_count)
        ]:
            splines[person_id] = line, _, _, frames = np.transpose(points)
            if (is_decreasing := np.diff(frames) < 0).any():
                raise InputError(
                    f"line {line[is_decreasing.argmax() + 1]:.0f}: the frame number goes back"
                )
    check_interpolation_growth(
        sum(np.ptp(spline[3]) + 1 for spline in splines.values()),
        sum(spline.shape[1] for spline in splines.values()),
        "the control points are too many frames apart",
    )
    tracks = [np.empty((0, 5))]
    for person_id, (line, x, y, frames) in splines.items():
        frame_numbers = np.arange(frames[0], frames[-1] + 1)
        columns = (np.interp(frame_numbers, frames, column) for column in (x, y, line))
        tracks.append(
            np.column_stack([frame_numbers, np.full(len(frame_numbers), person_id), *columns])
        )
    table = np.concatenate(tracks)
    return RawRows(table[:, 0], table[:, 1], table[:, 2:4], table[:, 4].astype(np.int64), Unit.PX)


def _read_count(numbered_lines: Iterator[tuple[int, str]], description: str) -> int:
    line, value = _read_numbers(numbered_lines, 1, description)
    if value < 0 or value != int(value):
        raise InputError(f"line {line:.0f}: {description} cannot be {value:g}")
    return int(value)


def _read_numbers(
    numbered_lines: Iterator[tuple[int, str]], count: int, description: str
) -> FloatArray:
    """Return the number of the next line, followed by its first `count` values."""
    number, line = next(numbered_lines, (0, ""))
    if not line:
        raise InputError(f"ends where {description} should follow")
    try:
        values = np.array([number, *line.split()[:count]], np.float64)
    except ValueError:
        values = np.empty(0)
    if len(values) != count + 1 or not (np.abs(values) < MAX_MAGNITUDE).all():
        raise InputError(f"line {number}: expected {description}, not {quote_excerpt(line)}")
    return values
