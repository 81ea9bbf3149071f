"""What a generation compiles, calls and fetches."""

import re

import jax
import numpy as np
import pytest

from jaxids import optimizers
from jaxids.models import candidates
from jaxids.population import Schedule
from jaxids.population.generation import GenerationRunner
from jaxids.population.result_cache import ResultCache
from jaxids.population.scoring import PopulationScorer
from tests.population.support import (
    MODES,
    build_data,
    build_device,
    build_trainer,
    part,
    record_events,
    small_space,
)


def start_search(trainer, space, optimizer_name="gwo", population=12):
    optimizer = optimizers.create(optimizer_name)
    runner = GenerationRunner(PopulationScorer(trainer), optimizer, space, ResultCache())
    state = optimizer.init(jax.random.key(0), population, space.size, 5)
    runner.start_compiling(state)
    return runner, state


@pytest.fixture
def calls(monkeypatch):
    """The name of each ahead-of-time executable that is called."""
    names, call = [], jax.stages.Compiled.__call__

    def record_call(executable, *arguments):
        names.append(re.search(r"jit_(\w+)", executable.as_text()[:200])[1])
        return call(executable, *arguments)

    monkeypatch.setattr(jax.stages.Compiled, "__call__", record_call)
    return names


@pytest.fixture
def fetches(monkeypatch):
    """For each wait of the host, the sizes of the arrays that it reads, by whatever route.

    A transfer guard cannot see reads on a CPU, where the host and the device share memory.
    """
    waits, depth, array_type = [], [0], type(jax.numpy.zeros(1))

    def wrap(function):
        def record(value, *args, **kwargs):
            sizes = [leaf.size for leaf in jax.tree.leaves(value) if isinstance(leaf, array_type)]
            if sizes and not depth[0]:
                waits.append(sizes)
            depth[0] += 1
            try:
                return function(value, *args, **kwargs)
            finally:
                depth[0] -= 1

        return record

    methods = ("__array__", "__bool__", "__int__", "__float__", "tolist", "block_until_ready")
    targets = [(array_type, name) for name in methods]
    for owner, name in (*targets, (np, "asarray"), (np, "array"), (jax, "device_get")):
        monkeypatch.setattr(owner, name, wrap(getattr(owner, name)))
    return waits


def assert_one_call(trainer, space, optimizer_name, calls, fetches):
    runner, state = start_search(trainer, space, optimizer_name)
    state, first, _ = runner.run_generation(state)
    calls.clear()
    fetches.clear()
    with jax.transfer_guard("disallow"), record_events("jaxpr_trace_duration") as traces:
        state, configurations, results = runner.run_generation(state)
    assert (calls, traces, len(fetches)) == (["_run_whole_generation"], [], 1)
    assert max(fetches[0]) == 12
    assert int(state.generation) == 2
    assert configurations != first

    values = candidates.stack(trainer.spec.family, configurations)
    assert all(np.ptp(values[name]) for name in ("batch_size", "dropout"))
    expected = PopulationScorer(trainer).score_population(values, trainer.schedule.uses_halving)
    np.testing.assert_allclose(results.score.fitness, expected.score.fitness, atol=2e-4)
    np.testing.assert_array_equal(results.trained, expected.trained)
    return results


@pytest.mark.parametrize(
    "optimizer_name", [pytest.param("gwo", marks=pytest.mark.gpu), "rfo", "woa", "fa"]
)
@pytest.mark.parametrize("model", ["cnn", "lstm"])
def test_generation_of_one_bucket_is_one_call(model, optimizer_name, calls, fetches):
    space = small_space(model)
    trainer = build_trainer(model, space, "fused", max_bucket_count=1)
    assert_one_call(trainer, space, optimizer_name, calls, fetches)


@pytest.mark.gpu
@pytest.mark.parametrize("patience", [0, 1])
def test_halving_early_stopping_and_folds_stay_inside_the_one_call(patience, calls, fetches):
    space = small_space("mlp", learning_rate=[0.01, 0.1])
    folds = [build_data(part(60 + fold, fold), part(100, 9)) for fold in range(2)]
    schedule, device = Schedule(9, patience, uses_halving=True), build_device("fused", 1_500_000)
    trainer = build_trainer(
        "mlp", space, "fused", schedule, folds=folds, device=device, max_bucket_count=1
    )
    assert trainer.plan.buckets[0].trial_batch_size < 12
    results = assert_one_call(trainer, space, "random", calls, fetches)
    assert np.unique(results.trained, return_counts=True)[1].tolist() == [8, 2, 2]


@pytest.mark.parametrize("optimizer_name", sorted(optimizers.OPTIMIZERS))
def test_every_optimizer_traces_with_the_objective_and_calls_no_host_function(optimizer_name):
    space, optimizer = small_space("mlp"), optimizers.create(optimizer_name)
    trainer = build_trainer("mlp", space, "fused", max_bucket_count=1)

    @jax.jit
    def run_generation(objective, state):
        positions, state = optimizer.ask(state)
        results = objective(candidates.decode(trainer.spec.family, space, positions))
        return optimizer.tell(state, positions, results.score.fitness)

    state = jax.eval_shape(lambda: optimizer.init(jax.random.key(0), 12, space.size, 5))
    assert "callback" not in str(run_generation.trace(trainer.build_objective(), state).jaxpr)


@pytest.mark.gpu
@pytest.mark.parametrize(("uses_halving", "expected_count"), [(False, 2), (True, 4)])
def test_several_buckets_synchronize_a_fixed_number_of_times(
    uses_halving, expected_count, calls, fetches
):
    space = small_space("cnn")
    device = build_device("fused", compile_seconds=1e-6, launch_seconds=1e-9, bandwidth=1e10)
    trainer = build_trainer(
        "cnn", space, "fused", Schedule(4, 0, uses_halving), device=device, max_bucket_count=2
    )
    assert len(trainer.plan.buckets) == 2
    for population in (12, 60):
        runner, state = start_search(trainer, space, population=population)
        state, *_ = runner.run_generation(state)
        calls.clear()
        fetches.clear()
        with jax.transfer_guard("disallow"):
            _, _, results = runner.run_generation(state)
        assert len(fetches) == expected_count  # the configurations, then each milestone's scores
        assert max(map(max, fetches)) <= population
        assert calls.count("init_trials") >= 2
        assert np.isfinite(results.score.fitness).all()


def test_fused_training_executable_has_no_run_time_loop_or_branch():
    trainer = build_trainer("lstm", small_space("lstm"), "fused", Schedule(8))
    text = trainer.list_signatures()[0].compile().as_text()
    loops = re.findall(r" while\(.*", text)
    assert loops
    assert all("known_trip_count" in loop for loop in loops)
    assert " conditional(" not in text


@pytest.mark.parametrize("mode", MODES)
def test_each_bucket_compiles_once_and_live_arrays_do_not_accumulate(mode):
    space = small_space("mlp", dense1=[5, 13])  # no other test has compiled these shapes
    device = build_device(mode, compile_seconds=1e-6, launch_seconds=1e-9)
    trainer = build_trainer("mlp", space, mode, device=device, max_bucket_count=3)
    array_counts = []
    with record_events("backend_compile_duration") as compiled:
        runner, state = start_search(trainer, space, "random")
        for _ in range(12):
            state, *_ = runner.run_generation(state)
            array_counts.append(len(jax.live_arrays()))
    assert sum("train_" in name for name in compiled) == len(trainer.plan.buckets) == 3
    assert sum("_trials" in name for name in compiled) == 2 * 3
    assert max(array_counts[6:]) <= max(array_counts[:6])


def test_repeated_configuration_is_trained_once(calls):
    space = small_space("mlp", layers=2, dense1=[4, 5], dense2=3, dropout=0.0, batch_size=32)
    space = space.override({"learning_rate": 0.01})
    trainer = build_trainer("mlp", space, "cores")
    runner, state = start_search(trainer, space, "random")
    for _ in range(2):
        state, configurations, results = runner.run_generation(state)
    assert calls.count("init_trials") == 2
    values = candidates.stack(trainer.spec.family, configurations)
    np.testing.assert_equal(results.score, PopulationScorer(trainer).score_population(values).score)
