"""What `predict` and `evaluate` share: the detector, the input, and the notes on reading it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxids.compilation_cache import enable_compilation_cache
from jaxids.data.sources import Origin, Pipe, Source, expand
from jaxids.detector.detector import Detector
from jaxids.detector.storage import load_detector
from jaxids.gpu import require_backend
from jaxids.terminal import Reporter


def open_detector(run: Path, max_fpr: float | None, trust_code: bool) -> Detector:
    require_backend()
    enable_compilation_cache()
    detector = load_detector(run, trust_code)
    return detector if max_fpr is None else detector.with_max_fpr(max_fpr)


def find_tables(data: Sequence[str], notes: list[str]) -> list[Origin]:
    """As `search` finds them, and also pipes, with `-` for standard input."""

    def source(name: str) -> Source:
        if name == "-":
            return Pipe()
        return Pipe(name, Path(name)) if Path(name).is_fifo() else name

    return expand(list(map(source, data)), notes)


def say_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        Reporter().say(f"Note: {note}")
