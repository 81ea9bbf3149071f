"""`jaxids evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from jaxids.cli.detecting import find_tables, open_detector, say_notes
from jaxids.cli.results import score_table
from jaxids.data.wording import counted, listed
from jaxids.terminal import shown, table

_CLASS_METRICS = {"precision": "precision", "recall": "recall", "f1": "F1"}


def show_evaluation(
    run: Path, data: Sequence[str], max_fpr: float | None, as_json: bool, trust_code: bool
) -> None:
    notes: list[str] = []
    tables = find_tables(data, notes)
    detector = open_detector(run, max_fpr, trust_code)
    scores = detector.evaluate(*tables, notes=notes)
    present = {name: one for name, one in scores["per_class"].items() if one["support"]}
    if unseen := [name for name in present if name not in detector.classes]:
        notes.append(f"Training never saw {listed(unseen)}, so those rows count as errors.")
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        rows = [
            (name, f"{one['support']:,}", *(shown(one[key]) for key in _CLASS_METRICS))
            for name, one in present.items()
        ]
        by_class = table(("class", "rows", *_CLASS_METRICS.values()), range(1, 5), rows)
        Console().print(score_table({counted(scores["rows"], "row"): scores}), "", by_class)
    say_notes(notes)
