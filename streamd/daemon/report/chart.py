"""Time-series charts as SVG. Matplotlib would take longer than the rest of a large report."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamd.core.report.page import COLORS
from streamd.daemon.report.period import ReportPeriod

_WIDTH, _PANEL_HEIGHT, _PANEL_GAP = 1000, 70, 26
_LEFT, _RIGHT = 44, 992
_MIN_AXIS_TOP = 1.0

type Series = Sequence[tuple[float, float | None]]
"""(Unix time at the start of a step, value) pairs in time order."""


@dataclass(frozen=True, slots=True)
class Panel:
    """One quantity. `label` is written into the SVG as it is, so it must not be a user's text."""

    label: str
    series: Sequence[Series]
    step_s: int


def render_chart(
    panels: Sequence[Panel], period: ReportPeriod, gaps: Sequence[tuple[float, float]]
) -> bytes:
    """Stack `panels` over `period`, and shade the (start, end) intervals in `gaps`."""
    start_s, duration_s = period.start_s, period.end_s - period.start_s

    def to_x(time_s: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * min(max((time_s - start_s) / duration_s, 0), 1), 1)

    ticks = [(to_x(time_s), label) for time_s, label in period.list_ticks()]
    elements, bottom = [], 0
    for panel in panels:
        top, bottom = bottom + _PANEL_GAP, bottom + _PANEL_GAP + _PANEL_HEIGHT
        values = [value for series in panel.series for _, value in series if value is not None]
        top_value = max([_MIN_AXIS_TOP, *values])
        shading = "".join(f"M{to_x(a)} {top}H{to_x(b)}V{bottom}H{to_x(a)}Z" for a, b in gaps)
        grid = "".join(f"M{x} {top}V{bottom}" for x, _ in ticks) + f"M{_LEFT} {bottom}H{_RIGHT}"
        elements += [
            f'<path d="{shading}" fill="#e5e7eb"/><path d="{grid}" stroke="#d1d5db"/>',
            f'<text x="{_LEFT}" y="{top - 6}" font-weight="600">{panel.label}</text>',
            f'<text x="{_LEFT - 5}" y="{top + 10}" text-anchor="end">{top_value:.4g}</text>',
            f'<text x="{_LEFT - 5}" y="{bottom}" text-anchor="end">0</text>',
        ]
        for color, series in zip(COLORS, panel.series, strict=False):
            commands, previous_end_s = [], None
            for time_s, value in series:
                if value is not None:
                    y = bottom - _PANEL_HEIGHT * max(value, 0) / top_value
                    command = "L" if time_s == previous_end_s else "M"
                    previous_end_s = time_s + panel.step_s
                    commands.append(f"{command}{to_x(time_s)} {y:.1f}H{to_x(previous_end_s)}")
            elements.append(f'<path d="{"".join(commands)}" fill="none" stroke="{color}"/>')
    elements += [f'<text x="{x}" y="{bottom + 16}">{label}</text>' for x, label in ticks]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 22}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 22}" font-family="sans-serif" font-size="12" '
        f'stroke-width="1.3">{"".join(elements)}</svg>'
    ).encode()
