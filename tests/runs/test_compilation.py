"""A search compiles before its second generation, and a later search finds that on disk."""

import pytest

import jaxids
from jaxids.population import buckets
from jaxids.population.generation import GenerationRunner
from jaxids.stages import pipeline, tune
from tests.population.support import record_events
from tests.runs.support import small


def count_tune_events(suffix, search, monkeypatch):
    """Return the event counts of `tune`: up to the end of its first generation, and after it."""
    counts, run_generation, run_final = (
        [],
        GenerationRunner.run_generation,
        pipeline.STAGES["final"],
    )

    def mark(function, is_after=False):
        def call(*arguments):
            before, result = len(events), function(*arguments)
            counts.append(len(events) if is_after else before)
            return result

        return call

    with record_events(suffix) as events, monkeypatch.context() as patch:
        for module in (pipeline, tune):
            patch.setattr(module, "prepare_tune", mark(tune.prepare_tune))
        patch.setattr(GenerationRunner, "run_generation", mark(run_generation, is_after=True))
        patch.setitem(pipeline.STAGES, "final", mark(run_final))
        result = search()
    start, first_generation, *_, end = counts
    assert len(counts) == 6
    return first_generation - start, end - first_generation, result


@pytest.mark.parametrize("max_shapes", [1, 2])
@pytest.mark.parametrize("recipe", ["fw-cnn", "fa-woa-gwo-lstm", "fox-tcn-dbo"])
def test_tune_compiles_nothing_after_its_first_generation_or_with_another_seed(
    recipe, max_shapes, table, tmp_path, monkeypatch
):
    settings = small(recipe, engine__mode="fused", engine__max_shapes=max_shapes)
    settings |= {"final.epochs": 1, "final.challengers": 0, "ensemble.enabled": False}
    settings |= {"tune.generations": 4, "tune.stop_when_converged": False}
    # A negative weight makes the planner fill `max_shapes`, even for a search this short.
    monkeypatch.setattr(buckets, "COMPILE_WEIGHT", -1.0)

    def search(seed, suffix):
        options = {
            "recipe": recipe,
            "out": tmp_path / str(seed),
            "settings": settings,
            "seed": seed,
        }
        return count_tune_events(
            suffix, lambda: jaxids.search(table, extras=False, **options), monkeypatch
        )

    until_first, after_first, first = search(0, "backend_compile_duration")
    assert until_first > 0 == after_first
    for seed in range(1, 9):  # until `select` keeps another number of columns, if the recipe has it
        *cache_misses, later = search(seed, "cache_misses")
        assert cache_misses == [0, 0]
        if recipe == "fw-cnn" or count_columns(later) != count_columns(first):
            return
    pytest.fail("every seed selected the same number of columns")


def count_columns(result):
    return len(result.summary["stages"]["select"]["columns"])
