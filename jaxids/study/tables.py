"""A study's tables, from the outcomes of its cells. Importing this does not load JAX."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxids.analysis import statistics
from jaxids.analysis.statistics import ALPHA
from jaxids.data.wording import counted, listed
from jaxids.study.folder import Index, Outcome
from jaxids.terminal import shown

Outcomes = Mapping[str, Outcome | None]
Row = dict[str, Any]

_LOWER_IS_BETTER = ("false_positive_rate", "_loss")


class Table(NamedTuple):
    title: str
    caption: str
    frame: pd.DataFrame
    parted_by: tuple[str, ...]
    """On a page, these columns become the headings of separate tables."""


class Findings(NamedTuple):
    tables: dict[str, Table]
    cautions: list[str]
    """What a reader must know before trusting the tables."""


def findings_of(index: Index, outcomes: Outcomes) -> Findings:
    cells = _cells(index, outcomes)
    return Findings(_tables(index, cells), _cautions(index, outcomes, cells))


def _cells(index: Index, outcomes: Outcomes) -> pd.DataFrame:
    """A row for each dataset, variant and seed. A score that a cell lacks is NaN."""
    rows = []
    for place in index.places:
        outcome = outcomes[place.cell]
        row = asdict(place) | {"status": "pending"}
        if outcome and outcome.error:
            row |= {"status": "failed", "error": outcome.error}
        elif outcome:
            row |= {"status": "done", **{name: outcome.test.get(name) for name in index.metrics}}
            row |= outcome.model_dump(include={"features", "test_to_training", "seconds"})
            row["evaluations"] = sum(outcome.evaluations.values())
        rows.append(row)
    numbers = [*index.metrics, "features", "evaluations", "test_to_training", "seconds"]
    columns = ["dataset", "protocol", "variant", "seed", "status", *numbers, "cell", "error"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(numbers, float))


def _tables(index: Index, cells: pd.DataFrame) -> dict[str, Table]:
    """Only `cells` holds times, so the others are the same whenever the scores are."""
    metrics = index.metrics
    return {
        "scores": Table(
            "Scores",
            "Mean ± SD over seeds, on the test rows. Features and evaluations are means.",
            pd.DataFrame(_scores(cells, metrics)),
            ("dataset",),
        ),
        "spread": Table(
            "Spread",
            "Low and high are the ends of the mean's 95% interval.",
            pd.DataFrame(_spreads(cells, metrics)),
            ("dataset", "metric"),
        ),
        "tests": Table(
            "Tests",
            f"The reference, {index.reference!r}, minus each rival, paired by seed. The "
            "corrected t allows for overlapping splits, and both p-values have Holm's correction "
            f"over the rivals. A verdict is of the reference, and needs both below {ALPHA}.",
            pd.DataFrame(_tests(cells, metrics, index.reference)),
            ("dataset", "metric"),
        ),
        "ranks": Table(
            "Friedman ranks",
            "The best variant has the highest rank. Seeds share rows, so a p-value over seeds "
            "is too small.",
            pd.DataFrame(_ranks(cells, metrics)),
            ("over", "metric"),
        ),
        "cells": Table("Cells", "Seconds include the shared stages.", cells, ("dataset",)),
    }


def _cautions(index: Index, outcomes: Outcomes, cells: pd.DataFrame) -> list[str]:
    ended = [(place, outcome) for place in index.places if (outcome := outcomes[place.cell])]
    rivals, seeds = cells["variant"].nunique() - 1, cells["seed"].nunique()
    needed, done = statistics.fewest_pairs(rivals), cells[cells["status"] == "done"]
    found = [
        f"The tables leave out {counted(count, f'{status} cell')}."
        for status in ("failed", "pending")
        if (count := (cells["status"] == status).sum())
    ]
    if rivals and seeds < needed:
        found.append(
            f"Too few seeds to conclude: against {counted(rivals, 'rival')}, no difference can "
            f"be significant with fewer than {needed}, and the study has {seeds}."
        )
    named = {
        "Under the paper's protocol, whose leaks may inflate the scores": [
            place.dataset for place in index.places if place.protocol == "paper"
        ],
        "Synthetic data": [place.dataset for place, outcome in ended if outcome.synthetic],
        "Stopped before using all their evaluations": [
            place.variant for place, outcome in ended if outcome.stopped_early
        ],
        "Undefined in some cells, for want of a class in the test rows": [
            metric for metric in index.metrics if done[metric].isna().any()
        ],
    }
    return found + [
        f"{words}: {listed(map(repr, dict.fromkeys(names)))}."
        for words, names in named.items()
        if names
    ]


def _sign(metric: str) -> int:
    return -1 if metric.endswith(_LOWER_IS_BETTER) else 1


def _by_seed(cells: pd.DataFrame, column: str) -> pd.DataFrame:
    """One dataset's values as `[seeds, variants]`, in the study's order."""
    table = cells.pivot(index="seed", columns="variant", values=column)
    return table[cells["variant"].unique()]


def _scores(cells: pd.DataFrame, metrics: Sequence[str]) -> Iterator[Row]:
    def summary(scores: pd.Series) -> str:
        return " ± ".join(
            shown(one) for one in (scores.mean(), scores.std())[: scores.count() or 1]
        )

    for (dataset, variant), own in cells.groupby(["dataset", "variant"], sort=False):
        counts = own["status"].value_counts()
        missing = [f"{counts[one]} {one}" for one in ("failed", "pending") if one in counts]
        yield {
            "dataset": dataset,
            "variant": variant,
            "seeds": ", ".join([str(counts.get("done", 0)), *missing]),
            **{metric: summary(own[metric]) for metric in metrics},
            **own[["features", "evaluations"]].mean(),
        }


def _spreads(cells: pd.DataFrame, metrics: Sequence[str]) -> Iterator[Row]:
    for dataset, own in cells.groupby("dataset", sort=False):
        for metric in metrics:
            for variant, scores in _by_seed(own, metric).items():
                row = {"dataset": dataset, "metric": metric, "variant": variant}
                found = statistics.spread(scores.dropna() if scores.count() else [np.nan])
                worst, best = (found.lowest, found.highest)[:: _sign(metric)]
                row |= {"seeds": scores.count(), "mean": found.mean, "sd": found.sd}
                row |= {"best": best, "worst": worst}
                yield row | {"low": found.interval_low, "high": found.interval_high}


def _tests(cells: pd.DataFrame, metrics: Sequence[str], reference: str) -> Iterator[Row]:
    for dataset, own in cells.groupby("dataset", sort=False):
        for metric in metrics:
            scores = _by_seed(own, metric)
            if reference not in scores:
                continue
            differences = scores.drop(columns=reference).rsub(scores[reference], axis=0)
            for row in _family_of_tests(differences, own["test_to_training"].mean(), _sign(metric)):
                yield {"dataset": dataset, "metric": metric, **row}


def _family_of_tests(differences: pd.DataFrame, overlap: float, sign: int) -> Iterator[Row]:
    """`differences` is `[seeds, rivals]`, and `sign` that of a difference in our favour."""
    pairs = {rival: own.dropna().to_numpy() for rival, own in differences.items()}
    corrected = [statistics.paired_t(own, overlap) for own in pairs.values()]
    ranked = [statistics.wilcoxon(own) for own in pairs.values()]
    t_ps, rank_ps = (statistics.holm([one.p for one in tests]) for tests in (corrected, ranked))
    for place, (rival, own) in enumerate(pairs.items()):
        mean = differences[rival].mean()
        if len(own) < statistics.fewest_pairs(len(pairs)):
            verdict = "too few seeds"
        elif t_ps[place] < ALPHA and rank_ps[place] < ALPHA:
            verdict = "better" if sign * mean > 0 else "worse"
        else:
            verdict = "no clear difference"
        yield {
            "rival": rival,
            "pairs": len(own),
            "difference": mean,
            "t": statistics.paired_t(own).t,
            "corrected_t": corrected[place].t,
            "t_p": t_ps[place],
            "wilcoxon_w": ranked[place].positive_sum,
            "wilcoxon_p": rank_ps[place],
            "effect_size": ranked[place].effect_size,
            "verdict": verdict,
        }


def _ranks(cells: pd.DataFrame, metrics: Sequence[str]) -> Iterator[Row]:
    for metric in metrics:
        blocks = {
            f"the seeds of {dataset}": _by_seed(own, metric)
            for dataset, own in cells.groupby("dataset", sort=False)
        }
        # One table under two protocols is not two blocks, so protocols are ranked apart.
        for protocol, own in cells.groupby("protocol", sort=False):
            if own["dataset"].nunique() > 1:
                means = own.groupby(["dataset", "variant"])[metric].mean().unstack()
                blocks[f"the datasets, {protocol} protocol"] = means[own["variant"].unique()]
        for over, scores in blocks.items():
            complete = scores.dropna(axis=1, how="all").dropna()
            if complete.empty:
                continue
            found = statistics.friedman(_sign(metric) * complete.to_numpy())
            for variant, rank in zip(complete, found.mean_ranks, strict=True):
                row = {"over": over, "metric": metric, "variant": variant, "mean_rank": rank}
                yield row | {"blocks": len(complete), "chi_square": found.chi_square, "p": found.p}
