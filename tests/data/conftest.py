import numpy as np
import pandas as pd
import pytest

from jaxids.data.dataset import prepare
from jaxids.data.demo import demo_traffic
from jaxids.data.settings import DataSettings


@pytest.fixture
def flows():
    """600 distinct synthetic flows with numbers, categories and a `label` column."""
    names = ["protocol", "service", "bytes_out", "duration", "syn_share", "entropy", "label"]
    return demo_traffic().head(600)[names].copy()


@pytest.fixture
def timed_flows(flows):
    """The flows with a Unix time `seen`, in an order unlike the rows'."""
    return flows.assign(seen=1.7e9 + 600.0 * np.random.default_rng(0).permutation(len(flows)))


@pytest.fixture
def prepared():
    """`prepare`, with the settings as keywords."""

    def call(*sources, test=(), seed=0, default_window=1, **settings):
        return prepare(
            sources, DataSettings(**settings), test=test, seed=seed, default_window=default_window
        )

    return call


@pytest.fixture
def assert_same():
    """Check that two datasets hold the same classes and arrays."""

    def check(left, right):
        assert left.classes == right.classes
        assert left.encoder.names == right.encoder.names
        for name in ("train", "validation", "test"):
            for ours, theirs in zip(getattr(left, name), getattr(right, name), strict=True):
                np.testing.assert_array_equal(ours, theirs)

    return check


@pytest.fixture
def with_parts():
    """The single source of a dataset, with each row's part as a column."""
    return lambda frame, dataset: frame.assign(
        part=pd.Series(dataset.split_table()["part"], dtype=str).to_numpy()
    )
