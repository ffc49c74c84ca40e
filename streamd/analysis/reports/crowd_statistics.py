"""Write crowd statistics as CSV tables and an HTML report."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from streamd.behavior.evaluation.statistics import UNITS, Statistics
from streamd.core.report.figures import BLUE, GRAY, RED, create_figure
from streamd.core.report.page import KeyValues, Section, Table, render_figure, render_page
from streamd.trajectories.formats.native import write_table

MAX_PLOTTED_TRACKS = 500


def write_statistics(stats: Statistics, output_directory: Path, title: str) -> None:
    """Write the tables of `stats`, and `report.html` with `title`, into `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    tables = {
        "samples": stats.samples,
        "people": stats.people,
        "frames": stats.frames,
        "overall": stats.overall(),
        "spatial": stats.compute_spatial_table(),
        "histograms": stats.compute_histograms(),
        "people-histograms": stats.compute_histograms("id"),
        "frame-histograms": stats.compute_histograms("time"),
    }
    if stats.area is not None:
        tables["fundamental-diagram"] = stats.compute_fundamental_diagram()
    for name, table in tables.items():
        write_table(table, output_directory / f"{name}.csv")
    (output_directory / "report.html").write_bytes(_render_report(stats, title))


def format_summary(stats: Statistics) -> dict[str, str]:
    """Return the main figures of `stats` as text, by label."""
    sides, times = stats.people["crossed_to"], stats.frames["time"]
    summary = {
        "People": str(len(stats.people)),
        "Seconds": f"{times.max() - times.min():.1f}",
        "Collisions": str(stats.frames["collisions"].sum()),
    }
    if stats.line is None:
        summary["Flow"] = "needs --line"
    else:
        summary["Crossed left / right"] = f"{(sides > 0).sum()} / {(sides < 0).sum()}"
        summary["Flow, 1/s"] = _format_number(stats.flow_per_s)
        summary["Flow, 1/(m s)"] = _format_number(stats.specific_flow)
    if stats.area is None:
        summary["Density"] = "needs --area"
    else:
        summary["Area, m²"] = _format_number(stats.area.area)
        summary["Walkable area"] = "estimated" if stats.is_walkable_area_estimated else "given"
    return summary


def _build_overall_table(stats: Statistics) -> Table:
    table = stats.overall()
    rows = [
        [*map(str, row[:3]), *map(_format_number, row[3:])] for row in table.itertuples(index=False)
    ]
    return Table(list(table.columns), rows)


def _render_report(stats: Statistics, title: str) -> bytes:
    map_caption = (
        "Where given: the line for flow in red, the area for density dashed, walls in black."
    )
    sections = [
        Section("Overall", [KeyValues(format_summary(stats)), _build_overall_table(stats)]),
        Section("Maps", [render_figure(_plot_maps(stats), map_caption)]),
        Section("Time series", [render_figure(_plot_time_series(stats), "Per frame.")]),
        Section("Histograms", [render_figure(_plot_histograms(stats), "Outliers are not drawn.")]),
    ]
    if stats.area is not None:
        caption = "A dot is a frame with someone in the area. The line joins the means by density."
        diagram = render_figure(_plot_fundamental_diagram(stats), caption)
        sections.insert(3, Section("Fundamental diagram", [diagram]))
    return render_page(title, f"Crowd statistics, sampled every {stats.step_s:g} s", sections)


def _format_number(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.3f}"


def _plot_maps(stats: Statistics) -> Figure:
    figure, axes = create_figure(1, 3, (12, 4.5))
    plotted_ids = stats.people["id"].iloc[:: len(stats.people) // MAX_PLOTTED_TRACKS + 1]
    plotted_tracks = stats.samples[stats.samples["id"].isin(plotted_ids)].groupby("id")
    tracks = [track[["x", "y"]].to_numpy() for _, track in plotted_tracks]
    axes[0].add_collection(LineCollection(tracks, colors=GRAY, linewidths=0.5, alpha=0.5))
    if stats.line is not None:
        axes[0].plot(*stats.line.T, color=RED, linewidth=2)
    if stats.area is not None:
        axes[0].plot(*stats.area.exterior.xy, color=BLUE, linestyle="--")
        for ring in shapely.get_rings(shapely.get_parts(stats.walkable_area)):
            axes[0].plot(*ring.xy, color="black", linewidth=0.8)
    cells, cell_size = stats.compute_spatial_table(), stats.cell_size_m
    origin = cells[["x", "y"]].min().to_numpy() - cell_size / 2
    column, row = ((cells[["x", "y"]].to_numpy() - origin) // cell_size).astype(int).T
    for panel, name in zip(axes[1:], ("density", "speed"), strict=True):
        grid = np.full((row.max() + 1, column.max() + 1), np.nan)
        grid[row, column] = cells[name]
        x, y = (origin[axis] + cell_size * np.arange(grid.shape[1 - axis] + 1) for axis in (0, 1))
        mesh = panel.pcolormesh(x, y, grid, vmin=0, vmax=float(cells[name].quantile(0.99)))
        figure.colorbar(mesh, cax=panel.inset_axes((1.03, 0, 0.04, 1)))
        panel.set_title(f"Mean {name}, {UNITS[name]}")
        panel.sharex(axes[0])
        panel.sharey(axes[0])
    for panel in axes:
        panel.set(aspect="equal", xlabel="x, m")
    axes[0].set(title="Tracks", ylabel="y, m")
    return figure


def _plot_time_series(stats: Statistics) -> Figure:
    labels = {"speed_mean": "speed\nm/s", "collectiveness": "Φ"}
    if stats.area is not None:
        labels["density"] = "density\n1/m²"
    if stats.line is not None:
        labels |= {"crossed": "N, people\nwho crossed", "specific_flow": "specific flow\n1/(m s)"}
    figure, axes = create_figure(len(labels), 1, (12, 1.8 * len(labels)), share_x=True)
    for panel, (column, label) in zip(axes, labels.items(), strict=True):
        panel.plot(stats.frames["time"], stats.frames[column], linewidth=1, label="classic")
        panel.set_ylabel(label)
        if column == "density":
            panel.plot(stats.frames["time"], stats.frames["voronoi_density"], label="Voronoi")
            panel.legend(frameon=False)
    axes[-1].set_xlabel("time, s")
    return figure


def _plot_fundamental_diagram(stats: Statistics) -> Figure:
    figure, axes = create_figure(1, 3, (12, 3.6))
    points, bands = stats.compute_fundamental_points(), stats.compute_fundamental_diagram()
    labels = {
        "speed": "speed, m/s",
        "specific_flow": "specific flow, 1/(m s)",
        "collectiveness": "Φ",
    }
    for panel, (column, label) in zip(axes, labels.items(), strict=True):
        panel.scatter(points["density"], points[column], s=8, alpha=0.35, color=BLUE, linewidths=0)
        panel.plot(bands["density"], bands[column], color="black", marker=".")
        panel.set(xlabel="Voronoi density, 1/m²", ylabel=label, xlim=(0, None), ylim=(0, None))
    return figure


def _plot_histograms(stats: Statistics) -> Figure:
    figure, axes = create_figure(4, 4, (12, 8))
    quantities = list(stats.compute_histograms().groupby("quantity", sort=False))
    for panel, (name, bins) in zip(axes, quantities, strict=False):
        widths = bins["high"] - bins["low"]
        is_regular_width = widths < 1.5 * widths.median()
        bars = bins[is_regular_width]
        panel.bar(bars["low"], bars["count"], widths[is_regular_width], align="edge", color=BLUE)
        panel.set_xlabel(f"{name}, {UNITS[str(name)]}")
    for panel in axes[len(quantities) :]:
        panel.set_visible(False)
    return figure
