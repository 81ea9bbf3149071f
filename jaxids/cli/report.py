"""`jaxids report`: write the page of a run or a study."""

from pathlib import Path

from rich.console import Console

from jaxids.errors import InputError
from jaxids.runs.folder import RunFolder
from jaxids.terminal import plain


def rewrite_report(folder: Path) -> None:
    """Write the folder's page, and print its path."""
    if (folder / "study.json").exists():
        from jaxids.study.report import write_study_report

        page = write_study_report(folder)
    elif RunFolder(folder).holds_run:
        from jaxids.report.run_page import write_run_report

        page = write_run_report(folder)
    else:
        raise InputError(
            f"{folder} holds no run and no study. Give the folder that a search or a study wrote."
        )
    Console().print(plain(str(page)), soft_wrap=True)
