"""Every command and Python entry point, from process start to exit, on a small and a large table.

    python -m experiments.breadth [--only search predict] [--rows 2000 200000]

The search work is small and fixed, so that the overheads show. The program cache starts empty, and
the cases share it in the order shown. No peak reads lower than this script's own, about 40 MB.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from experiments.engine.isolation import SPAWN, use_empty_cache
from experiments.engine.workload import peak_resident_bytes
from experiments.markdown import print_table

RECIPE = """
[tune]
model = "mlp"
optimizer = "gwo"
population = 4
generations = 2
epochs = 1
rows = 1024
validation_rows = 1024
space = {layers = 2, dense1 = [16, 64], dense2 = [16, 64], batch_size = 256}

[final]
epochs = 2
challengers = 0
"""
STUDY = """
recipe = "recipe.toml"
seeds = 1
datasets.gateway.data = "table.csv"
variants.searched = {}
variants.untuned.baseline = "fnn"
"""
MINIMIZE = """
from jaxids.space import Real
space = {f"x{axis}": Real(-5, 5) for axis in range(10)}
jaxids.minimize(lambda values: sum((x - 1) ** 2 for x in values.values()), space)
"""
ESTIMATOR = """
import pandas as pd
rows = pd.read_csv("table.csv")
labels = rows.pop("label")
jaxids.SwarmSearchClassifier(recipe="recipe.toml").fit(rows, labels).predict(rows)
"""


class Case(NamedTuple):
    arguments: list[str]  # of the interpreter
    reads_table: bool = True
    needs_run: bool = False  # a finished one, in the folder `run`
    status: int = 0


def command(line: str) -> list[str]:
    return ["-m", "jaxids", *line.split()]


def python(code: str) -> list[str]:
    return ["-c", f"import jaxids\n{code}"]


CASES = {
    "help": Case(command("--help"), reads_table=False),
    "usage-error": Case(command("search table.csv --populaton 4"), reads_table=False, status=2),
    "recipes": Case(command("recipes"), reads_table=False),
    "inspect": Case(command("inspect table.csv --recipe recipe.toml")),
    "search": Case(command("search table.csv --recipe recipe.toml --out searched")),
    "resume": Case(command("resume run --generations 3"), needs_run=True),
    "predict": Case(command("predict run table.csv --out predictions.csv"), needs_run=True),
    "evaluate": Case(command("evaluate run table.csv"), needs_run=True),
    "export": Case(command("export run --onnx detector.onnx"), needs_run=True),
    "report": Case(command("report run"), needs_run=True),
    "study": Case(command("study study.toml --out study")),
    "jaxids.search": Case(python("jaxids.search('table.csv', recipe='recipe.toml')")),
    "jaxids.resume": Case(python("jaxids.resume('run', generations=3)"), needs_run=True),
    "jaxids.load": Case(python("jaxids.load('run').predict('table.csv')"), needs_run=True),
    "jaxids.minimize": Case(python(MINIMIZE), reads_table=False),
    "jaxids.SwarmSearchClassifier": Case(python(ESTIMATOR)),
}


def write_inputs(folder: Path, rows: int) -> None:
    """A web gateway's log: heavy tails, gaps, text, addresses and times, unlike any profile."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    labels = random.choice(4, rows, p=[0.7, 0.15, 0.1, 0.05])
    levels = random.normal(3, 0.5, (4, 20))[labels] + random.normal(size=(rows, 20))
    table = pd.DataFrame(np.exp(levels).round(2)).add_prefix("counter_")
    table = table.mask(random.random(table.shape) < 0.01).assign(
        timestamp=pd.date_range("2025-01-01", periods=rows, freq="s"),
        src_ip=[f"10.0.{high}.{low}" for high, low in random.integers(256, size=(rows, 2))],
        method=random.choice(["GET", "POST", "PUT", "HEAD"], rows),
        route=[f"/api/{number}" for number in random.zipf(1.5, rows) % 30 + labels],
        label=np.array(["benign", "scraping", "stuffing", "injection"])[labels],
    )
    folder.mkdir()
    table.to_csv(folder / "table.csv", index=False)
    (folder / "recipe.toml").write_text(RECIPE, encoding="utf-8")
    (folder / "study.toml").write_text(STUDY, encoding="utf-8")


def measure(case: Case, folder: Path) -> tuple[str, str] | None:
    """Seconds and peak MB, or None after showing why the case failed."""
    if case.needs_run:
        if not (folder / "searched").exists() and not measure(CASES["search"], folder):
            return None
        shutil.rmtree(folder / "run", ignore_errors=True)
        shutil.copytree(folder / "searched", folder / "run")
    line = [sys.executable, *case.arguments]
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode == case.status:
            return f"{seconds:.2f}", f"{peak_resident_bytes(usage) / 1e6:,.0f}"
        errors.seek(0)
        print(f"{shlex.join(line)}\n{errors.read()}", file=sys.stderr)
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--rows", nargs="+", type=int, default=[2_000, 200_000])
    options = parser.parse_args()
    failed = []

    def rows(folders: list[Path]) -> Iterator[list[str]]:
        for name in filter(options.only.__contains__, CASES):
            cells = [""] * 2 * len(folders)
            for place, folder in enumerate(folders if CASES[name].reads_table else folders[:1]):
                if (figures := measure(CASES[name], folder)) is None:
                    failed.append(name)
                cells[2 * place : 2 * place + 2] = figures or ("failed", "")
            yield [f"`{name}`", *cells]

    with tempfile.TemporaryDirectory() as root, use_empty_cache():
        folders = [Path(root, str(count)) for count in options.rows]
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1, SPAWN) as writer:
            list(writer.map(write_inputs, folders, options.rows))
        columns = [one for count in options.rows for one in (f"{count:,} rows, s", "Peak MB")]
        print_table(["", *columns], rows(folders))
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
