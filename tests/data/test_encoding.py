import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from jaxids.data.cells import text_column
from jaxids.data.encoding import Encoder
from jaxids.data.preprocessing import Preprocessing
from jaxids.data.settings import DataSettings
from jaxids.errors import InputError

ENCODINGS = ["minmax", "zscore", "log", "quantile", "bins"]


def encode(train, test=None, **settings):
    def column(cells):
        return text_column(cells) if isinstance(cells[0], str) else np.array(cells, float)

    test = train if test is None else test
    encoder = Encoder.fit({"x": column(train)}, np.arange(len(train)), DataSettings(**settings))
    return encoder.encode({"x": column(test)}, np.arange(len(test)))


@pytest.mark.parametrize(
    ("encoding", "scaler"), [("minmax", MinMaxScaler), ("zscore", StandardScaler)]
)
def test_scaling_is_scikit_learns_in_float64(encoding, scaler):
    values = 6e17 + 1e6 * np.random.default_rng(0).normal(size=100)
    expected = scaler().fit_transform(values[:, None] - 6e17)
    np.testing.assert_allclose(encode(values, encoding=encoding), expected, atol=1e-3)


def test_signed_log_quantiles_and_bins():
    values = np.array([-99, 0, 9, 999])
    logs = np.array([[-2], [0], [1], [3]])
    np.testing.assert_allclose(
        encode(values, encoding="log"), StandardScaler().fit_transform(logs), rtol=1e-6
    )
    skewed = np.exp(np.linspace(0, 9, 513))
    np.testing.assert_allclose(
        encode(skewed, encoding="quantile")[:, 0], np.linspace(0, 1, 513), atol=1e-4
    )
    bins = encode([0, 10, 110], [-5, 5, 35, 999], encoding="bins", bins=2)
    np.testing.assert_array_equal(bins, [[0, 0], [0.5, 0], [1, 0.25], [1, 1]])


def test_imputation_and_clipping():
    train, odd = [0, 1, 2, 3, 14, np.nan, np.inf], [np.nan, np.inf, -np.inf]
    np.testing.assert_allclose(encode(train, odd)[:, 0], [2 / 14, 1, 0])
    np.testing.assert_allclose(encode(train, odd, impute="mean")[:, 0], [4 / 14, 1, 0])
    np.testing.assert_allclose(encode(train, [3, 500], iqr_clip=1.5)[:, 0], [0.5, 1])
    assert encode([0] * 9 + [8], [8], iqr_clip=1.5) == 1, "a zero IQR would erase the column"


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "train", [[0, 1e-9], [7, 7], [np.nan, np.nan], [6e17, 6e17], [1, 1.7e308, 1.7e308]]
)
def test_any_cell_encodes_to_a_finite_number(train, encoding):
    assert np.isfinite(encode(train, [1e200, -np.inf, np.nan, 0], encoding=encoding)).all()


def test_rare_and_unseen_categories_share_a_slot():
    train, test = ["tcp", "tcp", "udp", "udp", "gre"], ["udp", "gre", "sctp", None]
    np.testing.assert_array_equal(encode(train, test), np.eye(3)[[1, 2, 2, 2]])
    np.testing.assert_array_equal(encode(train, test, categories="codes")[:, 0], [0.5, 1, 1, 1])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_saved_preprocessing_encodes_raw_rows_as_in_training(encoding, flows, prepared):
    dataset = prepared(flows, encoding=encoding, iqr_clip=3)
    restored = Preprocessing.from_json(dataset.preprocessing.to_json())
    raw = flows.iloc[dataset.test_origin()["row"]].iloc[:, ::-1].assign(extra="x")
    np.testing.assert_equal(restored.apply([raw], labelled=True), dataset.test)
    unlabelled = restored.apply([raw.drop(columns="label").rename(columns=str.upper)])
    np.testing.assert_array_equal(unlabelled.rows, dataset.test.rows)
    assert not unlabelled.labels.any()


def test_saved_preprocessing_builds_the_same_windows(timed_flows, prepared):
    timed_flows["host"] = [f"10.0.0.{n % 4}" for n in range(600)]
    dataset = prepared(timed_flows, window=3, window_by="host")
    raw = timed_flows.iloc[dataset.test_origin()["row"]]
    np.testing.assert_equal(dataset.preprocessing.apply([raw], labelled=True), dataset.test)


def test_apply_names_what_is_missing_and_numbers_new_classes(flows, prepared):
    preprocessing = prepared(flows).preprocessing
    with pytest.raises(InputError, match="no column 'duration'"):
        preprocessing.apply([flows.drop(columns="duration")])
    with pytest.raises(InputError, match="no label column"):
        preprocessing.apply([flows.drop(columns="label")], labelled=True)
    rows = pd.concat([flows[:1]] * 3).assign(label=["worm", "BENIGN", "adware"])
    assert preprocessing.apply([rows], labelled=True).labels.tolist() == [6, 0, 5]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("largest", [1e-310, 1.0])
def test_values_that_have_all_but_decayed_stay_finite(encoding, largest):
    values = np.append(np.arange(1000) * 1e-320, largest)
    assert np.isfinite(encode(values, encoding=encoding)).all()
