import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from jaxids.data import readers
from jaxids.data.settings import DataSettings
from jaxids.errors import InputError


def in_time_order(frame):
    spans = frame.groupby("part")["seen"].agg(["min", "max"]).loc[["train", "validation", "test"]]
    return (np.diff(spans.to_numpy().ravel()) >= 0).all()


def test_the_default_split_is_stratified_and_follows_the_seed(
    flows, prepared, with_parts, assert_same
):
    dataset = prepared(flows)
    counts = with_parts(flows, dataset).groupby("label")["part"].value_counts().unstack()
    shares = np.outer(counts.sum(axis=1), [0.64, 0.16, 0.2])
    np.testing.assert_allclose(counts[["train", "validation", "test"]], shares, atol=1)
    assert_same(prepared(flows), dataset)
    assert prepared(flows, seed=1).fingerprint != dataset.fingerprint


def test_identical_rows_stay_together_and_become_capped_weights(flows, prepared, with_parts):
    table = pd.concat(
        [flows, *[flows[:100]] * 2, *[flows[:30]] * 9, flows[:9].assign(label="scan")]
    )
    dataset = prepared(table)
    assert with_parts(table, dataset).groupby(level=0)["part"].nunique().max() == 1
    parts = dataset.train, dataset.validation, dataset.test
    assert sum(len(part.labels) for part in parts) == len(table.drop_duplicates())
    assert set(dataset.train.weights) == {1, 3, 5}
    assert set(dataset.validation.weights) == set(dataset.test.weights) == {1}
    assert len(prepared(table, split="random").test.labels) == pytest.approx(len(table) / 5, abs=3)


def test_a_time_column_makes_the_split_chronological_in_each_class(
    timed_flows, prepared, with_parts
):
    table = with_parts(timed_flows, prepared(timed_flows))
    assert all(in_time_order(rows) for _, rows in table.groupby("label"))


def test_the_strict_split_may_leave_a_class_unseen(timed_flows, prepared, with_parts):
    timed_flows.loc[timed_flows["seen"].nlargest(9).index, "label"] = "backdoor"
    dataset = prepared(timed_flows, split="strictly-chronological")
    assert in_time_order(with_parts(timed_flows, dataset))
    assert dataset.unseen_classes == ("backdoor",)
    assert np.count_nonzero(dataset.test.labels == len(dataset.classes)) == 9


def test_groups_stay_whole(flows, prepared, with_parts):
    flows["site"] = [f"site {n % 7}" for n in range(600)]
    dataset = prepared(flows, group="site")
    assert with_parts(flows, dataset).groupby("site")["part"].nunique().max() == 1
    assert "site" not in dataset.encoder.features
    table = with_parts(flows, prepared(flows, group="site", test_groups="site 3"))
    np.testing.assert_array_equal(table["part"] == "test", table["site"] == "site 3")
    with pytest.raises(InputError, match="nothing to train on"):
        prepared(flows, group="@file")
    with pytest.raises(ValidationError, match=r"data\.group"):
        DataSettings(split="group")


def test_a_day_can_be_left_out(timed_flows, prepared, with_parts):
    table = with_parts(timed_flows, prepared(timed_flows, group="@day", test_groups="2023-11-16"))
    days = pd.to_datetime(table["seen"], unit="s").dt.strftime("%F")
    np.testing.assert_array_equal(table["part"] == "test", days == "2023-11-16")


@pytest.mark.parametrize("split", ["stratified", "chronological", "random"])
def test_tiny_classes_train_first(split, flows, prepared):
    flows.loc[:5, "label"] = ["one", "two", "two", "three", "three", "three"]
    dataset = prepared(flows, split=split, smote=0.2, folds=3)
    for name, expected in {"one": (0, 0), "two": (0, 1), "three": (1, 1)}.items():
        label = dataset.classes.index(name)
        assert label in dataset.train.labels
        assert (
            sum(dataset.validation.labels == label),
            sum(dataset.test.labels == label),
        ) == expected
    assert any("one (1), three (3), two (2)" in note for note in dataset.notes)


def test_folds_cover_all_but_the_test_rows(flows, prepared):
    dataset = prepared(flows, folds=4)

    def rows(*parts):
        return sorted(row.tobytes() for part in parts for row in part.rows)

    outside_test = rows(dataset.train, dataset.validation)
    assert rows(*(validation for _, validation in dataset.folds)) == outside_test
    assert [rows(*fold) for fold in dataset.folds] == [outside_test] * 4


def test_a_row_cap_samples_distinct_rows_whatever_the_chunk_size(
    flows, tmp_path, monkeypatch, prepared, assert_same
):
    path = tmp_path / "flows.csv"
    pd.concat([flows, *[flows[:5]] * 200]).to_csv(path, index=False)
    dataset = prepared(path, rows_per_class=50)
    labels = np.concatenate([dataset.train.labels, dataset.validation.labels, dataset.test.labels])
    expected = flows["label"].value_counts().clip(upper=50)[list(dataset.classes)]
    np.testing.assert_array_equal(np.bincount(labels), expected)
    assert (dataset.split_table()["part"] == "unused").sum() == 1600 - len(labels)
    monkeypatch.setattr(readers, "CHUNK_BYTES", 4096)
    assert_same(prepared(path, rows_per_class=50), dataset)


def test_a_test_file_inside_the_training_folder_is_not_trained_on(flows, tmp_path, prepared):
    flows[:400].to_csv(tmp_path / "a.csv", index=False)
    flows[400:].to_csv(tmp_path / "b.csv", index=False)
    dataset = prepared(tmp_path, test=[tmp_path / "b.csv"])
    assert len(dataset.train.labels) + len(dataset.validation.labels) == 400
    assert dataset.test_origin()["row"].tolist() == list(range(200))


def test_the_fingerprint_follows_content_and_not_paths(flows, tmp_path, prepared):
    flows.to_parquet(tmp_path / "copy.parquet")
    assert prepared(tmp_path / "copy.parquet").fingerprint == prepared(flows).fingerprint
    changed = flows.assign(duration=flows["duration"].where(flows.index != 5, 9.9))
    assert prepared(changed).fingerprint != prepared(flows).fingerprint
