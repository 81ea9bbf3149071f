"""`jaxids study`: run a study and show its scores, or list its cells."""

import os
import signal
from pathlib import Path

import typer
from rich.console import Console

from jaxids.recipes.durations import format_duration
from jaxids.study.conduct import StudyResult, planned, run_study
from jaxids.terminal import Reporter, plain, table

# Off a terminal Rich would fold tables to 80 columns.
_PIPE_WIDTH = 240


def conduct_study(file: Path, out: Path | None, dry_run: bool, scheduler: str | None) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    if dry_run:
        _list_cells(console, file, out)
        return
    if scheduler:  # or JAX would take the memory of a GPU that a worker here needs
        os.environ["JAX_PLATFORMS"] = "cpu"
    try:
        result = run_study(file, out=out, scheduler=scheduler)
    except KeyboardInterrupt:
        Reporter().say("Stopped. Run the same command to go on.")
        raise typer.Exit(128 + signal.SIGINT) from None
    _show_scores(console, result)
    if (result.tables["cells"]["status"] == "failed").any():
        raise typer.Exit(1)


def _list_cells(console: Console, file: Path, out: Path | None) -> None:
    plan, folder = planned(file, out)

    from jaxids.population.devices import find_device
    from jaxids.study.estimate import forecast_cells

    forecasts = list(forecast_cells(plan, folder))
    rows = [
        (cell.title, state, ", ".join(shared), format_duration(seconds) if seconds else "")
        for cell, state, shared, seconds in forecasts
    ]
    console.print(table(("cell", "state", "takes from other cells", "time"), range(3, 4), rows))
    left = sum(one.state != "done" for one in forecasts)
    total = format_duration(sum(one.seconds for one in forecasts))
    summary = f"{left} of {len(forecasts)} cells to run: roughly {total} on {find_device().name}."
    console.print(plain(summary), new_line_start=True, soft_wrap=True)


def _show_scores(console: Console, result: StudyResult) -> None:
    from jaxids.study.formats import parts

    for heading, columns, rows in parts(result.findings.tables["scores"]):
        console.print(plain(heading), style="bold", soft_wrap=True)
        console.print(table(columns, range(1, len(columns)), rows), "")
    cells = result.tables["cells"]
    for cell in cells[cells["status"] == "failed"].itertuples():
        line = f"{cell.dataset} / {cell.variant} / seed {cell.seed} failed: {cell.error}"
        console.print(plain(line), style="red", soft_wrap=True)
    for caution in result.findings.cautions:
        console.print(plain(caution), style="yellow", soft_wrap=True)
    console.print(plain(f"The tables and report.html are in {result.folder}"), soft_wrap=True)
