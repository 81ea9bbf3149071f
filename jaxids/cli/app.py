"""The commands and their options. Each imports what it needs late, so `--help` is instant."""

import functools
import io
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jaxids.cli.options import (
    Budget,
    Data,
    Generations,
    Label,
    MaxFpr,
    Memory,
    Paper,
    Recipe,
    Run,
    Seed,
    Settings,
    Test,
    TrustCode,
)
from jaxids.cli.signals import stop_on_sigterm
from jaxids.errors import InputError, Interrupted
from jaxids.recipes import DEFAULT_RECIPE
from jaxids.terminal import Reporter

if TYPE_CHECKING:
    from jaxids.api import Result

app = typer.Typer(
    help="Find an intrusion-detection network for a table of traffic records.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def search(
    data: Data,
    recipe: Recipe = None,
    test: Test = None,
    label: Label = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="A new folder for the run.")] = None,
    population: Annotated[int | None, Option(metavar="N", help="Candidates a generation.")] = None,
    generations: Generations = None,
    budget: Budget = None,
    seed: Seed = None,
    memory: Memory = None,
    max_fpr: MaxFpr = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="RUN", help="Start from this run's best networks.")
    ] = None,
    paper_protocol: Paper = False,
    settings: Settings = None,
) -> None:
    """Search for a detector, and write a run folder."""
    from jaxids import api

    command = functools.partial(
        api.search,
        [*data],
        recipe=recipe,
        test=[*(test or ())],
        label=label,
        out=out,
        population=population,
        generations=generations,
        budget=budget,
        seed=seed,
        memory=memory,
        max_fpr=max_fpr,
        start_from=start_from,
        paper_protocol=paper_protocol,
        settings=_assignments(settings),
    )
    _run(command)


@app.command()
def resume(
    run: Run,
    generations: Generations = None,
    budget: Budget = None,
    memory: Memory = None,
    data: Annotated[
        list[str] | None, Option("--data", metavar="DATA", help="Where the data has moved to.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="DATA", help="Where the test rows have moved to.")
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Continue a stopped run, or give a finished one more generations or time."""
    from jaxids import api

    others: dict[str, Any] = {"data": data, "test": test, "trust_code": trust_code}
    _run(lambda: api.resume(run, generations=generations, budget=budget, memory=memory, **others))


@app.command()
def inspect(
    data: Data,
    recipe: Recipe = None,
    test: Test = None,
    label: Label = None,
    seed: Seed = None,
    paper_protocol: Paper = False,
    settings: Settings = None,
) -> None:
    """Show what the reader understood, what would leak, and the split that a search would use."""
    from jaxids.recipes.loading import load_recipe

    overrides = {"data.label": label, "seed": seed} | _assignments(settings)
    chosen = load_recipe(recipe or DEFAULT_RECIPE, overrides, paper_protocol)

    from jaxids.cli.inspect import show_inspection
    from jaxids.models import family_named

    window = family_named(chosen.tune.model).window
    show_inspection(data, chosen.data, test=test or (), seed=chosen.seed, default_window=window)


@app.command()
def predict(
    run: Run,
    data: Annotated[list[str], Argument(metavar="DATA...", help="Files, folders, or - for stdin.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .parquet or .jsonl file; else stdout.")
    ] = None,
    output_format: Annotated[
        str | None, Option("--format", metavar="csv|parquet|jsonl", help="If not FILE's suffix.")
    ] = None,
    carry: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy an input column to the output.")
    ] = None,
    max_fpr: MaxFpr = None,
    chunk_rows: Annotated[int | None, Option(metavar="N", min=1, help="Rows read at once.")] = None,
    trust_code: TrustCode = False,
    in_order: Annotated[
        bool, Option("--in-order", help="Window rows as they come, ignoring times.")
    ] = False,
) -> None:
    """Write a prediction and the class probabilities for each row."""
    from jaxids.cli.predict import write_predictions

    write_predictions(
        run, data, out, output_format, carry or [], max_fpr, chunk_rows, trust_code, in_order
    )


@app.command()
def evaluate(
    run: Run,
    data: Data,
    max_fpr: MaxFpr = None,
    as_json: Annotated[bool, Option("--json", help="Print every metric as JSON.")] = False,
    trust_code: TrustCode = False,
) -> None:
    """Score a detector on labelled rows."""
    from jaxids.cli.evaluate import show_evaluation

    show_evaluation(run, data, max_fpr, as_json, trust_code)


@app.command()
def export(
    run: Run,
    onnx: Annotated[Path, Option(metavar="FILE", help="The ONNX file to write.")],
    data: Annotated[
        list[str] | None,
        Option("--data", metavar="DATA", help="Rows to check it on; else the run's own."),
    ] = None,
    networks_only: Annotated[
        bool, Option("--networks-only", help="Leave out a forest, SVM or KNN.")
    ] = False,
    trust_code: TrustCode = False,
) -> None:
    """Write a detector as one ONNX file, from raw columns to probabilities."""
    from jaxids.cli.export import export_detector

    export_detector(run, onnx, data or [], networks_only, trust_code)


@app.command()
def report(folder: Annotated[Path, Argument(metavar="RUN|STUDY")]) -> None:
    """Write the folder's report.html, also while it is still running."""
    from jaxids.cli.report import rewrite_report

    rewrite_report(folder)


@app.command()
def study(
    file: Annotated[Path, Argument(metavar="FILE.toml")],
    out: Annotated[Path | None, Option(metavar="STUDY", help="The study's folder.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cells and their time.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run the cells on.")
    ] = None,
) -> None:
    """Run datasets by variants by seeds, and write tables with statistics."""
    from jaxids.cli.study import conduct_study

    conduct_study(file, out, dry_run, scheduler)


@app.command()
def recipes(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the built-in recipes, or print one to copy and edit."""
    from jaxids.recipes.loading import built_in_recipes, load_recipe, recipe_path

    if name is not None:
        load_recipe(name)
        typer.echo(recipe_path(name).read_text(encoding="utf-8"), nl=False)
        return
    for known in built_in_recipes():
        typer.echo(f"{known:<17}{load_recipe(known).description}")


@app.command()
def fetch(dataset: Annotated[str, Argument(metavar="DATASET")]) -> None:
    """Download a public dataset, or say where to get it."""
    from jaxids.cli.fetch import fetch_dataset

    fetch_dataset(dataset)


def _assignments(settings: list[str] | None) -> dict[str, Any]:
    from jaxids.recipes.loading import parse_assignment

    return dict(map(parse_assignment, settings or ()))


def _run(command: Callable[[], "Result"]) -> None:
    """Show a run's result, or how to resume it. Typer would swallow the interruption."""
    from jaxids.cli.results import show_result

    try:
        show_result(command())
    except Interrupted as interruption:
        Reporter().say(str(interruption))
        raise typer.Exit(128 + signal.SIGINT) from None


def main() -> None:
    stop_on_sigterm()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="jaxids")
    except (InputError, OSError) as error:
        Reporter().say(f"Error: {error}")
        sys.exit(2)
