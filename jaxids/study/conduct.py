"""Run a study from its file to its tables. The heavy libraries load once the file is read."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jaxids.errors import InputError
from jaxids.recipes.durations import format_duration
from jaxids.study.file import read_study
from jaxids.study.folder import Outcome, StudyFolder
from jaxids.terminal import Reporter

if TYPE_CHECKING:
    import pandas as pd

    from jaxids.study.plan import Cell, Plan
    from jaxids.study.tables import Findings


@dataclass(frozen=True)
class StudyResult:
    folder: Path
    findings: Findings

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The content of each CSV file under `tables/`, by its name."""
        return {name: table.frame for name, table in self.findings.tables.items()}


def run_study(
    file: str | Path,
    *,
    out: str | Path | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> StudyResult:
    """Run the cells of a study that are not done, and write its tables and page.

    Args:
        file: The study's TOML file.
        out: The study's folder. By default, one under `studies/` named after the file.
        scheduler: The address of a Dask scheduler. By default, cells run in this process.

    Raises:
        InputError: The file has a mistake. A cell that fails raises nothing: see `tables["cells"]`.
    """
    plan, folder = planned(Path(file), out)

    from jaxids.report.page import PAGE_NAME
    from jaxids.study.report import write_outputs

    reporter = Reporter(quiet)
    with folder.locked():
        folder.write_index(plan.index)
        # They may describe variants that have since been edited.
        shutil.rmtree(folder.tables, ignore_errors=True)
        (folder.path / PAGE_NAME).unlink(missing_ok=True)
        cells = [cell for cell in plan.cells if not folder.is_done(cell.key)]
        reporter.say(f"{len(cells)} of {len(plan.cells)} cells to run. Writing to {folder.path}")
        ends = _run(cells, folder.path.absolute(), scheduler, quiet)
        for count, (cell, outcome) in enumerate(ends, start=1):
            folder.write_outcome(cell.key, outcome)
            done = f"done in {format_duration(outcome.seconds)}"
            news = f"failed: {outcome.error}" if outcome.error else done
            reporter.say(f"[{count}/{len(cells)}] {cell.title}: {news}")
        return StudyResult(folder.path, write_outputs(folder))


def planned(file: Path, out: str | Path | None) -> tuple[Plan, StudyFolder]:
    """Check everything that can be checked without reading a row, and write nothing."""
    study = read_study(file)
    folder = StudyFolder(Path(out or Path("studies", file.stem)))
    folder.require_own()

    from jaxids.gpu import require_backend
    from jaxids.study.plan import plan_study

    require_backend()
    plan = plan_study(study, file, folder.read_default_precision())
    for source in {one for cell in plan.cells for one in (*cell.data.sources, *cell.data.test)}:
        if Path(source).is_absolute() and Path(source).resolve() in folder.index.resolve().parents:
            raise InputError(
                f"{folder.path} lies in {source}, so its tables would be read as data. "
                "Choose another --out."
            )
    return plan, folder


def _run(
    cells: list[Cell], study: Path, scheduler: str | None, quiet: bool
) -> Iterator[tuple[Cell, Outcome]]:
    from jaxids.study.running import prepared, run_cell

    if scheduler:
        from jaxids.study.cluster import run_on_cluster

        yield from run_on_cluster(cells, study, scheduler)
    else:
        yield from ((cell, run_cell(cell, study, quiet)) for cell in cells)
        prepared.cache_clear()
