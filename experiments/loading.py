"""Time and memory from KDDCup-99 on disk to encoded arrays: jaxids beside pandas and scikit-learn.

    python experiments/loading.py PATH/kddcup.data_10_percent.gz

Each measurement runs in a fresh process. Imports are left out of both time and memory.
"""

import argparse
import gzip
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from jaxids.data.dataset import prepare
from jaxids.data.profiles.kdd import FEATURES, KDDCUP99
from jaxids.data.settings import DataSettings

Loader = Callable[[Path], list[np.ndarray]]
CAP = 5000


class Measurement(NamedTuple):
    seconds: float
    peak_mb: float
    matrix_mb: float


def with_jaxids(path: Path, rows_per_class: int | None = None) -> list[np.ndarray]:
    dataset = prepare([path], DataSettings(rows_per_class=rows_per_class))
    return [dataset.train.rows, dataset.validation.rows, dataset.test.rows]


def with_pandas(path: Path, engine: str) -> list[np.ndarray]:
    """The same steps without the audit: families, distinct rows, a split, imputing, encoding."""
    frame = pd.read_csv(path, names=[*FEATURES, "label"], engine=engine)
    families = {label: KDDCUP99.family(label.rstrip(".")) for label in frame["label"].unique()}
    frame = frame.assign(label=frame["label"].map(families)).drop_duplicates()
    rest, test = train_test_split(frame, test_size=0.2, stratify=frame["label"], random_state=0)
    train, validation = train_test_split(
        rest, test_size=0.2, stratify=rest["label"], random_state=0
    )
    texts = ["protocol_type", "service", "flag"]
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler()),
            [name for name in FEATURES if name not in texts],
        ),
        (
            OneHotEncoder(
                handle_unknown="infrequent_if_exist",
                min_frequency=2,
                sparse_output=False,
                dtype=np.float32,
            ),
            texts,
        ),
    )
    parts = [encoder.fit_transform(train), encoder.transform(validation), encoder.transform(test)]
    return [part.astype(np.float32) for part in parts]


def peak_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure_here(loader: Loader, path: Path) -> Measurement:
    before, start = peak_mb(), time.perf_counter()
    parts = loader(path)
    seconds = time.perf_counter() - start
    return Measurement(seconds, peak_mb() - before, sum(part.nbytes for part in parts) / 1e6)


def measure(loader: Loader, path: Path) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_here, loader, path).result()


def write_enlarged(path: Path, target: Path, times: int) -> None:
    """Copies of the file whose durations differ, so that the distinct rows multiply too."""
    with gzip.open(target, "wb", compresslevel=1) as out:
        for copy in range(times):
            with gzip.open(path) as lines:
                while block := lines.readlines(1 << 20):
                    out.write(b"".join(line.replace(b",", b".%d," % copy, 1) for line in block))


def compare(
    title: str, loaders: dict[str, Loader], path: Path, repeats: int
) -> dict[str, Measurement]:
    """Print each loader's median run. Runs alternate, so that noise falls on all alike."""
    rounds = [
        {name: measure(loader, path) for name, loader in loaders.items()} for _ in range(repeats)
    ]
    medians = {
        name: Measurement(*np.median([one[name] for one in rounds], axis=0)) for name in loaders
    }
    print(f"\n{title:<34}seconds  ÷ jaxids   peak MB  matrix MB  peak ÷ matrix")
    for name, run in medians.items():
        print(
            f"{name:<34}{run.seconds:7.2f}{run.seconds / medians['jaxids'].seconds:10.2f}"
            f"{run.peak_mb:10.0f}{run.matrix_mb:11.0f}{run.peak_mb / run.matrix_mb:15.1f}"
        )
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="kddcup.data_10_percent.gz")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--times", type=int, default=10, help="size of the enlarged file")
    arguments = parser.parse_args()
    ours: dict[str, Loader] = {
        "jaxids": with_jaxids,
        f"jaxids, {CAP:,} rows a class": partial(with_jaxids, rows_per_class=CAP),
    }
    peers: dict[str, Loader] = {
        f"pandas ({engine}) + scikit-learn": partial(with_pandas, engine=engine)
        for engine in ("c", "pyarrow")
    }
    small = compare("The file", ours | peers, arguments.path, arguments.repeats)
    with tempfile.TemporaryDirectory() as folder:
        enlarged = Path(folder) / "enlarged.gz"
        write_enlarged(arguments.path, enlarged, arguments.times)
        large = compare(f"{arguments.times} times the rows", ours, enlarged, repeats=1)
    print()
    for name in ours:
        print(
            f"{name}: {large[name].seconds / small[name].seconds:.1f} times the time, "
            f"{large[name].peak_mb / small[name].peak_mb:.1f} times the memory"
        )


if __name__ == "__main__":
    main()
