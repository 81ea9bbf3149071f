"""`jaxids predict`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from jaxids.errors import InputError, unknown_name
from jaxids.files import replacing
from jaxids.runs.folder import RunFolder
from jaxids.runs.inputs import list_source_paths

_FORMATS = ("csv", "jsonl", "parquet")
_SUFFIXES = {f".{name}": name for name in _FORMATS} | {".ndjson": "jsonl", ".pq": "parquet"}


def write_predictions(
    run: Path,
    data: Sequence[str],
    out: Path | None,
    output_format: str | None,
    carry: Sequence[str],
    max_fpr: float | None,
    chunk_rows: int | None,
    trust_code: bool,
    in_order: bool = False,
) -> None:
    out = None if out in (None, Path("-")) else out
    output_format = _chosen_format(out, output_format)
    if out is not None and (out.is_dir() or not out.parent.is_dir()):
        raise InputError(f"Cannot write {out}. Give --out a file in a folder that exists.")

    from jaxids.cli.detecting import find_tables, open_detector, say_notes
    from jaxids.data.readers import CHUNK_ROWS
    from jaxids.data.sources import Frame
    from jaxids.detector.writing import WRITERS

    notes: list[str] = []
    tables = find_tables(data, notes)
    if out is not None and out.is_file():
        inputs = [table.location for table in tables if not isinstance(table, Frame)]
        _refuse_to_replace(out, [*inputs, *_list_run_files(run)])
    detector = open_detector(run, max_fpr, trust_code)
    chunks = (detector.in_arrival_order() if in_order else detector).predict_chunks(
        *tables, carry=carry, chunk_rows=chunk_rows or CHUNK_ROWS, notes=notes
    )
    with _output(out) as stream:
        WRITERS[output_format](chunks, stream)
    say_notes(notes)


def _chosen_format(out: Path | None, asked: str | None) -> str:
    if asked is not None and asked not in _FORMATS:
        raise unknown_name("format", asked, _FORMATS)
    if out is None:
        if asked == "parquet" and sys.stdout.isatty():
            raise InputError("Parquet is not text. Pass --out FILE, or redirect the output.")
        return asked or "csv"
    if chosen := asked or _SUFFIXES.get(out.suffix.lower()):
        return chosen
    raise InputError(
        f"{out}: cannot tell the format. End the name in .csv, .parquet or .jsonl, "
        "or pass --format."
    )


def _list_run_files(run: Path) -> list[Path]:
    """Return the files that a search wrote or read. `run` may be only its detector directory."""
    paths = [run / "detector.json", *run.glob("arrays-*.npz")]
    for folder in map(RunFolder, (run, run.resolve().parent)):
        if folder.holds_run:
            paths += [folder.manifest, folder.result, folder.recipe, folder.trials, folder.split]
            paths += [folder.test_predictions, folder.report, folder.detector, folder.checkpoints]
            paths += list_source_paths(folder.read_manifest(), folder)
    return [file for path in paths for file in (path, *path.rglob("*"))]


def _refuse_to_replace(out: Path, inputs: Sequence[Path | None]) -> None:
    """None among `inputs` stands for standard input, which may be redirected from a file."""
    read = (
        os.fstat(sys.stdin.fileno()) if path is None else path.stat()
        for path in inputs
        if path is None or path.exists()
    )
    if any(os.path.samestat(out.stat(), one) for one in read):
        raise InputError(
            f"{out} is one of the inputs, or part of the run or its data. Choose another --out."
        )


@contextmanager
def _output(out: Path | None) -> Iterator[IO[bytes]]:
    """A file is replaced only once all of it is written. A device or a pipe cannot be."""
    if out is None:
        yield sys.stdout.buffer
    elif out.exists() and not out.is_file():
        with out.open("wb") as stream:
            yield stream
    else:
        with replacing(out.resolve()) as partial, partial.open("wb") as stream:
            yield stream
