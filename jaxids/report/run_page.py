"""A run's `report.html`."""

from pathlib import Path

import tomli_w

from jaxids.errors import resume_command
from jaxids.report import figures
from jaxids.report.command import repeat_command
from jaxids.report.page import write_page
from jaxids.report.ranking import ranking_view
from jaxids.report.record import read_record
from jaxids.report.searches import search_view
from jaxids.report.training import training_view
from jaxids.runs.trust import code_named_in

_TEMPLATE = Path(__file__).with_name("templates") / "run" / "run.html"


def write_run_report(folder: Path) -> Path:
    """Write the page of a finished, stopped or running run, and return its path."""
    record = read_record(folder)
    result, recipe = record.result, record.manifest.recipe
    return write_page(
        folder,
        _TEMPLATE,
        colours=figures,
        record=record,
        result=result,
        recipe=recipe,
        recipe_text=tomli_w.dumps(recipe),
        searches=[search_view(record, stage) for stage in record.trials],
        training=result and training_view(result["stages"]),
        ranking=result and ranking_view(record.folder.test_predictions, result["classes"]),
        repeat_command=repeat_command(record),
        resume_command=resume_command(record.folder.path),
        named_code=[name for _, name in code_named_in(recipe)],
    )
