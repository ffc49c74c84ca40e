"""`streamd report`."""

from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from streamd.cli.backup import GroupOption, resolve_data_directory
from streamd.cli.output_path import guard_output_path
from streamd.cli.run import DataDirOption
from streamd.errors import InputError


def write_report(
    output_path: Annotated[Path, typer.Option("--out", help="The HTML file to write.")],
    first_day: Annotated[
        str | None,
        typer.Option(
            "--date", metavar="YYYY-MM-DD", help="The day, or the first.", show_default="yesterday"
        ),
    ] = None,
    last_day: Annotated[
        str | None, typer.Option("--end-date", metavar="YYYY-MM-DD", help="A range's last day.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="Take the data directory, cameras and time zone from it.")
    ] = None,
    data_dir: DataDirOption = None,
    group: GroupOption = None,
) -> None:
    """Write a printable report of a day or a range of days. The daemon may be running."""
    from streamd.core.atomic_write import write_atomically
    from streamd.daemon.config.first_run import find_default_config
    from streamd.daemon.report.daily import render_daily_report
    from streamd.daemon.report.period import ReportPeriod
    from streamd.daemon.report.site_outline import load_site_outline
    from streamd.daemon.storage.reader import open_reader

    if output_path.exists() and output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output_path} exists and is not an HTML file: choose another --out")
    timezone, cameras = load_site_outline(config or find_default_config(data_dir), group)
    yesterday = datetime.now(ZoneInfo(timezone)).date() - timedelta(days=1)
    first = _parse_date("--date", first_day) if first_day else yesterday
    last = _parse_date("--end-date", last_day) if last_day else first
    period = ReportPeriod(first, last, timezone)
    with open_reader(resolve_data_directory(config, data_dir, group)) as reader:
        page = render_daily_report(reader, cameras, period)
    with guard_output_path(output_path), write_atomically(output_path, mode=0o644) as file:
        file.write(page)
    print(f"Wrote {output_path}: {period.title}, in the time zone {timezone}")


def _parse_date(flag: str, text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{flag} must be a date written YYYY-MM-DD, not {text!r}") from None
