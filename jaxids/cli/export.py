"""`jaxids export`: write a detector as one ONNX file."""

import importlib.util
from pathlib import Path

from rich.console import Console

from jaxids.data.sources import Source
from jaxids.data.wording import counted
from jaxids.errors import InputError, missing_extra
from jaxids.runs.folder import RunFolder
from jaxids.runs.inputs import stored_sources
from jaxids.terminal import Reporter, plain


def export_detector(
    run: Path, path: Path, data: list[str], networks_only: bool, trust_code: bool
) -> None:
    """Export the detector of `run`, and say what it was checked on and how to feed it."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise missing_extra("ONNX export", "onnx")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder. Make it, or choose another --onnx.")
    if path.is_dir() or (path.exists() and path.suffix.lower() != ".onnx"):
        raise InputError(f"{path} exists and is not an .onnx file. Choose another --onnx.")

    from jaxids.cli.detecting import open_detector
    from jaxids.export.model import inputs_of
    from jaxids.export.writing import export_onnx, networks_alone

    whole, reporter = open_detector(run, None, trust_code), Reporter()
    detector = networks_alone(whole) if networks_only else whole
    check = export_onnx(detector, path, data or _own_data(run))

    inputs, preprocessing = inputs_of(detector.preprocessing), detector.preprocessing
    real = f"{check.real_rows:,} rows of data and " if check.real_rows else ""
    summary = (
        f"Wrote {path}: {counted(len(inputs), 'input')}, {len(detector.classes)} classes. "
        f"On {real}{check.generated_rows} generated rows, its probabilities are within "
        f"{check.largest_difference:.1g} of jaxids's."
    )
    Console(soft_wrap=True).print(plain(summary))
    if not check.real_rows:
        reporter.say("The run's data is not at hand. To check it on real rows too, pass --data.")
    if detector is not whole:
        reporter.say(
            "It holds the networks alone, with no calibration and no false-alarm threshold, "
            "so the run's scores do not apply to it."
        )
    for column, (name, _) in inputs.items():
        if name != column:
            reporter.say(f"The column {column!r} feeds the input {name!r}: an output has its name.")
    if preprocessing.window > 1:
        stream = f" with the same {preprocessing.window_by}" if preprocessing.window_by else ""
        reporter.say(
            f"Each answer also reads the {counted(preprocessing.window - 1, 'row')}{stream} "
            "before it in the same call. Pass the rows in order of time."
        )


def _own_data(run: Path) -> list[Source]:
    """The sources that a run was searched on, if they can still be found."""
    folder = RunFolder(run)
    if not folder.holds_run:
        return []
    manifest = folder.read_manifest()
    try:
        return stored_sources(manifest, folder, "data")
    except InputError:
        return []
