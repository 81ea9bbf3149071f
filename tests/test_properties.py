"""What must hold for every space, split and plan. The examples are the same on every run."""

from typing import get_args

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxids.data.settings import SplitKind
from jaxids.data.splits import TEST, TRAIN, VALIDATION, Splitter
from jaxids.models import FAMILIES, candidates
from jaxids.models.family import shape_covering
from jaxids.population import Schedule, TrainerOptions, plan_search
from jaxids.population.factory import build_cost_model
from jaxids.space import Choice, Fixed, Integer, Real, Space
from tests.population.support import LAYOUT, SMALL, build_device, draw


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


def bounds(numbers):
    return st.tuples(numbers, numbers).map(sorted)


seeds = st.integers(0, 2**31)
whole = st.integers(-100_000, 100_000)
dimensions = st.one_of(
    bounds(whole).map(lambda ends: Integer(*ends)),
    bounds(st.floats(-1e6, 1e6)).map(lambda ends: Real(*ends)),
    bounds(st.floats(1e-9, 1e6)).map(lambda ends: Real(*ends, log=True)),
    st.lists(whole, min_size=1, max_size=4, unique=True).map(lambda one: Choice(tuple(one))),
    st.lists(st.text(), min_size=1, max_size=4, unique=True).map(lambda one: Choice(tuple(one))),
    whole.map(Fixed),
)
# Optimizers may overshoot the box.
coordinates = st.floats(-1.5, 1.5) | st.sampled_from([-np.inf, -1.0, 1.0, np.inf])


@seeded(150)
@given(dimensions, coordinates, coordinates)
def test_a_position_decodes_into_its_dimension_in_order_and_back(dimension, one, other):
    space = Space({"x": dimension})

    def value_at(position):
        return space.named(space.decode(position))["x"]

    lower, higher = (value_at([x] * space.size) for x in sorted([one, other]))
    again = value_at(space.encode({"x": lower}))
    match dimension:
        case Fixed(value):
            assert lower == higher == again == value
        case Choice(options):
            assert options.index(again) == options.index(lower) <= options.index(higher)
        case Integer(low, high):
            assert low <= again == lower <= higher <= high
        case Real(low, high, log):
            rounding = 1e-5 * (higher if log else max(abs(low), abs(high))) + 1e-37
            assert low <= lower <= high and low <= higher <= high
            assert lower <= higher + rounding and abs(again - lower) <= rounding
    assert space.override(space.to_settings()) == space


@st.composite
def splitters(draw):
    random, rows = np.random.default_rng(draw(seeds)), draw(st.integers(1, 300))
    kind = draw(st.sampled_from(get_args(SplitKind)))

    def codes(most):
        return random.integers(draw(st.integers(1, most)), size=rows)

    labels, hashes, times, groups = codes(8), codes(400).astype(np.uint64), codes(500), codes(9)
    return Splitter(kind, labels, hashes, times, groups if kind == "group" else None, draw(seeds))


shares = st.floats(0.01, 0.99)


def stays_together(keys, places):
    return len(set(zip(keys, places, strict=True))) == len(set(keys))


@seeded(300)
@given(splitters(), shares, shares, st.integers(2, 6))
def test_a_split_keeps_its_promise(splitter, test_share, validation_share, folds):
    parts, kind = splitter.parts(test_share, validation_share), splitter.kind
    assert np.array_equal(parts, splitter.parts(test_share, validation_share))
    assert TRAIN in parts and set(parts) <= {TRAIN, VALIDATION, TEST}
    fold = splitter.lineup(np.arange(len(parts))).folds(folds)
    assert 0 <= fold.min() <= fold.max() < folds

    if kind == "stratified":
        assert stays_together(splitter.hashes, parts) and stays_together(splitter.hashes, fold)
    if kind == "group":
        assert stays_together(splitter.groups, parts == TEST) or len(set(splitter.groups)) == 1
    strata = splitter.labels * (kind != "strictly-chronological")
    for rows in (np.flatnonzero(strata == stratum) for stratum in set(strata)):
        if kind.endswith("chronological"):
            in_time = parts[rows][np.argsort(splitter.times[rows], kind="stable")]
            assert (np.diff(in_time) >= 0).all()
        if kind not in ("stratified", "group"):
            assert TRAIN in parts[rows]
            assert abs(np.sum(parts[rows] == TEST) - test_share * len(rows)) <= 1


@seeded(40)
@given(
    model=st.sampled_from(sorted(SMALL)),
    mode=st.sampled_from(["fused", "cores"]),
    trial_count=st.integers(1, 64),
    memory_in_trials=st.floats(1.01, 100),
    max_count=st.none() | st.integers(1, 8),
    generation_count=st.integers(1, 50),
)
def test_buckets_cover_the_whole_space_within_the_limits(
    model, mode, trial_count, memory_in_trials, max_count, generation_count
):
    family, space = FAMILIES[model], FAMILIES[model].space
    options = TrainerOptions(
        build_device(mode),
        LAYOUT,
        Schedule(),
        trial_count,
        generation_count,
        max_bucket_count=max_count,
    )
    costs, corners = build_cost_model(family, options), candidates.corners(family, space)
    largest = shape_covering(costs.spec.get_sizes(corners))
    memory = int(memory_in_trials * costs.estimate_peak_bytes(largest))
    options = options._replace(device=build_device(mode, memory))
    plan = plan_search(family, space, options, 8192, 1024)

    assert plan.buckets == plan_search(family, space, options, 8192, 1024).buckets
    assert len(plan.buckets) <= (max_count or 64)
    for bucket in plan.buckets:
        assert 0 < bucket.trial_batch_size * costs.estimate_peak_bytes(bucket.shape) <= memory
    for values in (corners, draw(model, space, 128)):
        sizes = costs.spec.get_sizes(values)
        for index, bucket in enumerate(plan.assign_buckets(values)):
            assert all(sizes[name][index] <= size for name, size in bucket.shape.items())
