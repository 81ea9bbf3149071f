import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score

from jaxids.errors import InputError

ROWS = np.arange(600)
SHUFFLED = np.random.default_rng(1).permutation(ROWS)
TIMES = pd.Timestamp("2024-03-13") + pd.to_timedelta(SHUFFLED * 97, unit="s")

LEAKS = {
    "a second target": [
        lambda f: (f["label"] != "benign").astype(int),
        lambda f: f["label"].astype("category").cat.codes,
        lambda f: f["label"].str[:2],
        lambda f: np.where(f["label"] == "benign", "a", f["service"]),
    ],
    "a row number": [
        lambda f: ROWS + 10,
        lambda f: SHUFFLED,
        lambda f: ROWS % 200,
        lambda f: ROWS * 31 + ROWS % 7,
    ],
    "an address": [
        lambda f: [f"10.0.{n % 3}.{n % 11}" for n in SHUFFLED],
        lambda f: [f"fe80::{n % 9}" for n in SHUFFLED],
        lambda f: [f"00:1a:2b:3c:4d:{n % 9:02x}" if n % 4 else "0" for n in SHUFFLED],
    ],
    "an absolute time": [
        lambda f: 1.7e9 + SHUFFLED / 7,
        lambda f: 1.7e12 + SHUFFLED * 1234,
        lambda f: 45_000 + SHUFFLED / 48,
        lambda f: TIMES,
        lambda f: TIMES.strftime("%d/%m/%Y %H:%M"),
        lambda f: TIMES.strftime("%H:%M:%S"),
    ],
    "an identifier": [lambda f: [f"C{n * 7919:x}z" for n in SHUFFLED]],
    "constant": [lambda f: 3, lambda f: None],
}


@pytest.mark.parametrize(
    ("reason", "leak"), [(reason, leak) for reason, leaks in LEAKS.items() for leak in leaks]
)
def test_a_leak_is_found_by_content_and_one_setting_keeps_it(reason, leak, flows, prepared):
    flows["c7"] = leak(flows)
    dataset = prepared(flows)
    assert f"Dropped ({reason}): c7." in dataset.notes
    assert set(dataset.encoder.features) == set(flows.columns) - {"c7", "label"}
    assert "c7" in prepared(flows, keep="c7").encoder.features


def test_real_features_are_kept(flows, prepared):
    random = np.random.default_rng(0)
    codes = flows["label"].astype("category").cat.codes
    extra = {
        "strong": codes * 10 + random.random(600),
        "huge": random.lognormal(16, 2, 600).round().clip(max=2e9),
        "saturated": np.where(ROWS % 3, SHUFFLED % 50, 1_073_725_440),
        "sorted": np.sort(random.lognormal(12, 2, 600).round()),
        "nearly": (codes > 0) ^ (ROWS % 50 == 0),
        "y": random.integers(5, size=600),
    }
    dataset = prepared(flows.assign(**extra))
    assert set(extra) <= set(dataset.encoder.features)
    assert any("gives the class away: strong" in note for note in dataset.notes)


def test_repeats_and_clashes_are_reported(flows, prepared):
    clash = flows[flows["label"] == "benign"][:3].assign(label="scan")
    notes = " ".join(prepared(pd.concat([flows, flows[:50], clash]), test=[flows[:20]]).notes)
    assert "Repeats of another row: 50 of 653 rows" in notes
    assert "different labels: 3 distinct rows, in benign, scan" in notes
    assert "20 of 20 test rows" in notes


def test_a_column_that_only_some_files_have_is_dropped(flows, prepared):
    dataset = prepared(flows[:300].assign(jitter=flows["entropy"] * 2), flows[300:])
    assert "Dropped (not in every file): jitter." in dataset.notes


def test_an_ambiguous_date_needs_a_decision(flows, prepared):
    flows["seen"] = [f"{1 + n % 12:02}/{1 + n % 7:02}/2024" for n in SHUFFLED]
    with pytest.raises(InputError, match=r"'seen'.*day or the month.*data\.time_format"):
        prepared(flows)
    assert prepared(flows, time_format="%d/%m/%Y").preprocessing.time == "seen"
    assert prepared(flows, time="none").preprocessing.time is None


@pytest.mark.parametrize("encoding", ["minmax", "zscore", "log", "quantile", "bins"])
@pytest.mark.parametrize("split", ["given", "stratified", "chronological"])
def test_changing_the_test_rows_changes_nothing_fitted(split, encoding, timed_flows, prepared):
    timed_flows["rarely"] = 0.0
    settings = {"encoding": encoding, "iqr_clip": 1.5, "smote": 0.5, "folds": 3}

    def run(frame):
        if split == "given":
            return prepared(frame[:450], test=[frame[450:]], **settings)
        return prepared(frame, split=split, **settings)

    before = run(timed_flows)
    tested = (before.split_table()["part"] == "test").to_numpy()
    timed_flows.loc[tested, ["bytes_out", "duration"]] *= 1000
    timed_flows.loc[tested, ["service", "entropy", "rarely"]] = ["gopher", np.nan, 5.5]
    after = run(timed_flows)

    assert after.preprocessing == before.preprocessing
    assert not np.array_equal(after.test.rows, before.test.rows)
    fitted = [(d.train, d.validation, *sum(d.folds, ())) for d in (before, after)]
    np.testing.assert_equal(*fitted)


def test_with_shuffled_labels_the_score_falls_to_chance(flows, prepared):
    def score(labels):
        # The traps: repeated rows, an order by label, a row number and a second target.
        table = pd.concat([flows.assign(label=labels)] * 4).sort_values("label")
        table = table.assign(n=np.arange(len(table)), flag=table["label"] == "benign")
        dataset = prepared(table, task="binary", default_window=5)
        train, test = (
            part.rows[part.windows].reshape(len(part.labels), -1)
            for part in (dataset.train, dataset.test)
        )
        forest = RandomForestClassifier(30, random_state=0).fit(train, dataset.train.labels)
        return balanced_accuracy_score(dataset.test.labels, forest.predict(test))

    shuffled = [score(np.random.default_rng(n).permutation(flows["label"])) for n in range(5)]
    assert np.mean(shuffled) == pytest.approx(0.5, abs=0.05)
    assert score(flows["label"]) > 0.6


def test_a_row_number_is_found_after_a_row_cap(flows, prepared):
    table = flows.sort_values("label").assign(c7=ROWS)
    assert "Dropped (a row number): c7." in prepared(table, rows_per_class=20).notes
