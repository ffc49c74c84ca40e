"""Crowd statistics per sample, per person, per frame and overall (section 3.3 of the paper)."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from streamd.behavior.evaluation import regions
from streamd.behavior.evaluation.voronoi import compute_voronoi_measures
from streamd.behavior.kinematics import (
    COLLISION_DISTANCE_M,
    build_space_time_tree,
    compute_kinematics,
    compute_nearest_distances,
    compute_velocities,
    find_pairs_within,
)
from streamd.behavior.samples import DEFAULT_STEP_S, ResampledTracks, resample_tracks
from streamd.collective import collectiveness
from streamd.core.arrays import FloatArray, IntArray
from streamd.errors import InputError
from streamd.trajectories.trajectories import Trajectories

SAMPLE_UNITS = {
    "speed": "m/s",
    "acceleration": "m/s²",
    "rotation": "rad/s",
    "neighbours": "people",
    "nearest": "m",
    "phi": "0 to 1",
}
PERSON_UNITS = {"duration": "s", "distance": "m", "displacement": "m", "collisions": "count"}
FRAME_UNITS = {
    "people": "count",
    "density": "1/m²",
    "flow": "1/s",
    "collectiveness": "0 to 1",
    "voronoi_density": "1/m²",
    "specific_flow": "1/(m s)",
}
UNITS = SAMPLE_UNITS | PERSON_UNITS | FRAME_UNITS
DEFAULT_NEIGHBOR_RADIUS_M = 3.0
FLOW_WINDOW_S = 10.0
BIN_COUNT = 30
DENSITY_BIN_WIDTH = 0.25
"""People/m² per row of the fundamental diagram."""
_AREA_COLUMNS = ["voronoi_density", "voronoi_speed", "area_speed", "area_collectiveness"]
MIN_CELL_SIZE_M, MAX_CELLS_PER_AXIS = 0.5, 200


@dataclass(frozen=True, slots=True)
class Statistics:
    """The tables of a crowd, with the time step, line and area at which they were measured."""

    samples: pd.DataFrame
    people: pd.DataFrame
    frames: pd.DataFrame
    step_s: float
    line: FloatArray | None
    area: shapely.Polygon | None
    walkable_area: shapely.Geometry | None
    is_walkable_area_estimated: bool

    @property
    def flow_per_s(self) -> float:
        """Crossings of `line` per second, in both directions, from the first to the last."""
        times = self.people["crossed_at"].dropna()
        span_s = times.max() - times.min()
        return float((len(times) - 1) / span_s) if span_s > 0 else np.nan

    @property
    def specific_flow(self) -> float:
        """`flow_per_s` for each meter of `line`."""
        return np.nan if self.line is None else self.flow_per_s / math.dist(*self.line)

    def compute_fundamental_points(self) -> pd.DataFrame:
        """Return Voronoi density, speed, specific flow and Φ per frame with people in `area`."""
        frames = self.frames[self.frames["density"] > 0]
        density, speed = frames["voronoi_density"], frames["voronoi_speed"]
        return pd.DataFrame(
            {
                "density": density,
                "speed": speed,
                "specific_flow": density * speed,
                "collectiveness": frames["area_collectiveness"],
            }
        )

    def compute_fundamental_diagram(self) -> pd.DataFrame:
        """Return the means of `compute_fundamental_points` for each band of density."""
        points = self.compute_fundamental_points()
        bands = points.groupby(points["density"].to_numpy() // DENSITY_BIN_WIDTH)
        return bands.mean().assign(frames=bands.size()).reset_index(drop=True)

    @property
    def cell_size_m(self) -> float:
        """The side of a cell in the spatial table."""
        extent = np.ptp(self.samples[["x", "y"]].to_numpy(), axis=0).max()
        return float(MIN_CELL_SIZE_M * (extent // (MIN_CELL_SIZE_M * MAX_CELLS_PER_AXIS) + 1))

    def get_quantities(self) -> dict[str, pd.Series[float]]:
        """Map each quantity's name to its defined values."""
        tables = (
            (self.samples, SAMPLE_UNITS),
            (self.people, PERSON_UNITS),
            (self.frames, FRAME_UNITS),
        )
        return {name: table[name].dropna() for table, names in tables for name in names}

    def overall(self) -> pd.DataFrame:
        """Return the count, mean, variance, minimum, median and maximum of each quantity."""
        rows = [
            (
                name,
                UNITS[name],
                len(values),
                values.mean(),
                values.var(ddof=0),
                values.min(),
                values.median(),
                values.max(),
            )
            for name, values in self.get_quantities().items()
            if len(values) or name not in FRAME_UNITS
        ]
        columns = ["quantity", "unit", "count", "mean", "variance", "min", "median", "max"]
        return pd.DataFrame(rows, columns=columns)

    def compute_histograms(self, by: str | None = None) -> pd.DataFrame:
        """Return the non-empty bins, overall or grouped `by` "id" or "time" on the same edges."""
        parts = []
        for name, values in self.get_quantities().items():
            if len(values) and (by is None or name in SAMPLE_UNITS):
                edges = _compute_bin_edges(np.asarray(values, np.float64))
                keys = {by: self.samples[by][values.index]} if by else {}
                bins = pd.DataFrame(keys | {"bin": edges[1:-1].searchsorted(values, side="right")})
                part = bins.value_counts().sort_index().reset_index()
                bin_indices = part.pop("bin")
                parts.append(
                    part.assign(quantity=name, low=edges[bin_indices], high=edges[bin_indices + 1])
                )
        return pd.concat(parts)[[*filter(None, [by]), "quantity", "low", "high", "count"]]

    def compute_spatial_table(self) -> pd.DataFrame:
        """Return each visited cell's center, time-averaged density and mean motion."""
        cell_size_m, samples = self.cell_size_m, self.samples
        centers = {axis: (samples[axis] // cell_size_m + 0.5) * cell_size_m for axis in "xy"}
        cells = samples.assign(**centers).groupby(["x", "y"])
        frame_count = (samples["time"].max() - samples["time"].min()) / self.step_s + 1
        table = cells[["speed", "vx", "vy", "phi"]].mean()
        return table.assign(density=cells.size() / frame_count / cell_size_m**2).reset_index()


def _compute_bin_edges(values: FloatArray) -> FloatArray:
    """Return uniform edges, integer-aligned for counts. The outer bins extend to the outliers."""
    low, high = np.quantile(values, [0.002, 0.998])
    if (values == np.round(values)).all():
        width = max(1, np.ceil((high - low) / BIN_COUNT))
        edges = np.arange(np.floor(low), high + width + 1, width) - 0.5
    else:
        edges = np.linspace(low, max(high, low + 1e-3), BIN_COUNT + 1)
    edges[0], edges[-1] = min(edges[0], values.min()), max(edges[-1], values.max())
    return np.asarray(edges, np.float64)


def statistics(
    tracks: Trajectories,
    step_s: float = DEFAULT_STEP_S,
    line: ArrayLike | None = None,
    area: ArrayLike | None = None,
    radius_m: float = DEFAULT_NEIGHBOR_RADIUS_M,
    walkable_area: str | ArrayLike | None = None,
) -> Statistics:
    """Compute the statistics of `tracks`, resampled every `step_s` seconds.

    Flow is counted across `line` (x1, y1, x2, y2), density within the polygon `area`, and neighbors
    within `radius_m`. Without `line` or `area`, the values that need it are NaN. `walkable_area`,
    as vertices or well-known text, bounds the Voronoi cells. It defaults to the floor plan of
    `tracks`, or else to the floor that they cover.
    """
    if not 0 < radius_m <= 100:
        raise InputError(f"radius ({radius_m:g} m) must be above 0 and at most 100 m")
    end_points = None if line is None else regions.parse_line(line)
    polygon = None if area is None else regions.parse_polygon(area, "area")
    samples = resample_tracks(tracks, step_s)
    if not (samples.last_rows > samples.first_rows).any():
        raise InputError(f"the tracks are too short: none lasts a step of {step_s:g} s")
    table = _build_sample_table(samples, radius_m)
    table["inside"] = polygon is not None and shapely.contains_xy(polygon, samples.positions)
    people = _build_person_table(samples, table, end_points)
    frames = _build_frame_table(table, people["crossed_at"].dropna().to_numpy(), step_s)
    inside_counts = frames.pop("inside")
    frames = frames.reindex(columns=[*frames, "density", "specific_flow", *_AREA_COLUMNS])
    if end_points is None:
        frames[["crossed", "flow"]] = np.nan
    else:
        frames["specific_flow"] = frames["flow"] / math.dist(*end_points)
    geometry = tracks.walkable_area_wkt if walkable_area is None else walkable_area
    floor = None
    if polygon is not None:
        floor = (
            regions.estimate_walkable_area(samples.positions, polygon)
            if geometry is None
            else regions.parse_walkable_area(geometry)
        )
        frames["density"] = inside_counts / polygon.area
        frames[_AREA_COLUMNS] = _measure_area(table, frames["time"].to_numpy(), polygon, floor)
    for output_table in (table, people):
        output_table["id"] = tracks.format_id_cells(output_table["id"].to_numpy())
    return Statistics(table, people, frames, step_s, end_points, polygon, floor, geometry is None)


def _measure_area(
    table: pd.DataFrame, frame_times_s: FloatArray, area: shapely.Polygon, floor: shapely.Geometry
) -> FloatArray:
    """Return the _AREA_COLUMNS of each frame, from the sample `table`."""
    speeds = np.hypot(table["vx"].to_numpy(), table["vy"].to_numpy())
    frame_indices = frame_times_s.searchsorted(table["time"].to_numpy())
    positions = table[["x", "y"]].to_numpy()
    density, speed = compute_voronoi_measures(positions, speeds, frame_indices, area, floor)
    inside = table.assign(speed=speeds)[table["inside"]]
    means = inside.groupby("time")[["speed", "phi"]].mean().reindex(frame_times_s)
    return np.column_stack([density, np.where(density > 0, speed, np.nan), means])


def _build_sample_table(samples: ResampledTracks, radius_m: float) -> pd.DataFrame:
    velocity, (tree, _) = compute_velocities(samples), build_space_time_tree(samples)
    collisions = _count_collision_starts(
        samples, find_pairs_within(tree.data, COLLISION_DISTANCE_M)
    )
    phi = np.full(len(velocity), np.nan)
    for rows in samples.iter_frame_rows():
        if len(rows) > 1:
            result = collectiveness(samples.positions[rows], velocity[rows])
            phi[rows] = result.individual / result.bound
    return pd.DataFrame(
        {"time": samples.times_s, "id": samples.ids[samples.segment_indices]}
        | dict(zip(["x", "y", "vx", "vy"], [*samples.positions.T, *velocity.T], strict=True))
        | compute_kinematics(samples)
        | {
            "neighbours": tree.query_ball_point(tree.data, radius_m, return_length=True) - 1,
            "nearest": compute_nearest_distances(samples),
            "phi": phi,
            "collisions": collisions,
        }
    )


def _count_collision_starts(samples: ResampledTracks, contact_pairs: IntArray) -> IntArray:
    """Count the collisions that start at each row. A continuous contact counts once."""
    row_count = len(samples.times_s)
    pair_keys = contact_pairs @ [row_count, 1]
    is_continued = np.isin(pair_keys - row_count - 1, pair_keys) & (
        samples.steps_since_entry[contact_pairs] > 0
    ).all(axis=1)
    return np.bincount(contact_pairs[~is_continued].ravel(), minlength=row_count)


def _compute_moments(table: pd.DataFrame, by: str) -> pd.DataFrame:
    groups = table.groupby(by)[list(SAMPLE_UNITS)]
    moments = {"mean": groups.mean(), "variance": groups.var(ddof=0)}
    return pd.DataFrame(
        {f"{name}_{kind}": moments[kind][name] for name in SAMPLE_UNITS for kind in moments}
    )


def _build_person_table(
    samples: ResampledTracks, table: pd.DataFrame, line: FloatArray | None
) -> pd.DataFrame:
    groups, times = table.groupby("id"), np.full(len(samples.ids), np.nan)
    times, sides = (times, times) if line is None else regions.find_first_crossings(samples, line)
    first, last = groups[["time", "x", "y"]].first(), groups[["time", "x", "y"]].last()
    people = pd.DataFrame(
        {
            "entered_at": first["time"],
            "duration": groups["speed"].count() * samples.step_s,
            "distance": groups["speed"].sum() * samples.step_s,
            "displacement": np.hypot(last["x"] - first["x"], last["y"] - first["y"]),
            "collisions": groups["collisions"].sum(),
        }
    )
    crossed = pd.DataFrame({"crossed_at": times, "crossed_to": sides}).groupby(samples.ids).first()
    return people.join(crossed).join(_compute_moments(table, "id")).reset_index()


def _build_frame_table(table: pd.DataFrame, crossed_at: FloatArray, step_s: float) -> pd.DataFrame:
    groups = table.groupby("time")
    frames = pd.DataFrame(
        {
            "people": groups.size(),
            "inside": groups["inside"].sum(),
            "collisions": groups["collisions"].sum() // 2,
            "collectiveness": groups["phi"].mean(),
        }
    ).join(_compute_moments(table, "time"))
    # Include the frames in which the scene was empty, or the mean density would be too high.
    times = frames.index.to_numpy()
    gap_frame_counts = (np.round(np.diff(times) / step_s) - 1).clip(0, 3600 / step_s).astype(int)
    gap_frame_counts = np.minimum(
        gap_frame_counts, 1_000_000 // max(int(np.count_nonzero(gap_frame_counts)), 1)
    )
    empty_times_s = [
        times[i] + step_s * np.arange(1, gap_frame_counts[i] + 1)
        for i in np.flatnonzero(gap_frame_counts)
    ]
    frames = frames.reindex(np.sort(np.concatenate([times, *empty_times_s])))
    counts = ["people", "inside", "collisions"]
    frames[counts] = frames[counts].fillna(0).astype(int)
    frame_times_s, crossed_at = frames.index.to_numpy(), np.sort(crossed_at)
    start, end = (
        np.clip(frame_times_s + side * FLOW_WINDOW_S / 2, frame_times_s[0], frame_times_s[-1])
        for side in (-1, 1)
    )
    frames["crossed"] = crossed_at.searchsorted(frame_times_s, side="right")
    frames["flow"] = (crossed_at.searchsorted(end) - crossed_at.searchsorted(start)) / (end - start)
    return frames.rename_axis("time").reset_index()
