"""Write a study's tables and page from the cells that have ended. This does not load JAX."""

from pathlib import Path

from jaxids.files import write_text
from jaxids.report.page import PAGE_NAME, write_page
from jaxids.study.charts import box_plots, convergence_bands
from jaxids.study.folder import StudyFolder
from jaxids.study.formats import as_csv, as_latex, as_markdown, parts
from jaxids.study.tables import Findings, findings_of

_TEMPLATE = Path(__file__).with_name("templates") / "study.html"


def write_study_report(folder: Path) -> Path:
    """Write `tables/` and `report.html`, also while the study runs, and return the page."""
    write_outputs(StudyFolder(folder))
    return folder / PAGE_NAME


def write_outputs(folder: StudyFolder) -> Findings:
    index = folder.read_index()
    outcomes = {place.cell: folder.outcome(place.cell) for place in index.places}
    findings = tables, cautions = findings_of(index, outcomes)
    folder.tables.mkdir(exist_ok=True)
    for name, table in tables.items():
        write_text(folder.tables / f"{name}.csv", as_csv(table))
        write_text(folder.tables / f"{name}.md", as_markdown(table, cautions))
        write_text(folder.tables / f"{name}.tex", as_latex(table, cautions))
    cells = tables["cells"].frame
    write_page(
        folder.path,
        _TEMPLATE,
        index=index,
        tables=tables,
        parts=parts,
        cautions=cautions,
        cells=cells,
        failures=cells[cells["status"] == "failed"].to_dict("records"),
        box_plots=list(box_plots(cells, index.metrics[0])),
        bands=list(convergence_bands(index, outcomes)),
    )
    return findings
