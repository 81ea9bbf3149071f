import numpy as np
import pandas as pd
from sklearn.utils.class_weight import compute_class_weight

from jaxids.data.parts import class_weights, sliding_windows, subsample


def test_windows_follow_time_within_each_stream():
    windows = sliding_windows(np.array([0, 1, 0, 0, 1]), np.array([5, 1, 3, 9, 2]), 3)
    assert windows.tolist() == [[2, 2, 0], [1, 1, 1], [2, 2, 2], [2, 0, 3], [1, 1, 4]]


def test_no_window_crosses_a_part_a_file_or_a_host(flows, prepared):
    flows["host"] = [f"10.0.0.{n % 3}" for n in range(600)]
    dataset = prepared(flows[:300], flows[300:], window=4, window_by="host")
    table = dataset.split_table().assign(host=flows["host"])
    for name in ("train", "validation", "test"):
        part = getattr(dataset, name)
        streams = table[table["part"] == name].groupby(["source", "host"]).ngroup().to_numpy()
        assert len(part.rows) == len(streams)
        assert (streams[part.windows] == streams[:, None]).all()
        np.testing.assert_array_equal(part.windows[:, -1], np.arange(len(streams)))


def test_an_order_that_reveals_the_label_defaults_to_a_window_of_one(flows, timed_flows, prepared):
    assert prepared(flows, default_window=10).window == 10
    assert prepared(timed_flows.sort_values("label"), default_window=10).window == 10
    assert prepared(flows.sort_values("label"), default_window=10).window == 1
    forced = prepared(flows.sort_values("label"), window=10)
    assert forced.window == 10
    assert any("inflate the score" in note for note in forced.notes)


def test_a_cut_that_strips_an_attack_of_its_neighbours_defaults_to_a_window_of_one(prepared):
    random, tick = np.random.default_rng(0), np.arange(4000)
    frame = pd.DataFrame({"seen": 1.7e9 + tick, "size": random.normal(size=4000)})
    attack = random.random(4000) < 0.5

    def during(period, **settings):
        labelled = frame.assign(label=np.where(attack & period, "dos", "benign"))
        return prepared(labelled, default_window=10, **settings)

    early = (tick > 400) & (tick < 2000)
    assert during(early).window == 1
    assert any("strictly-chronological" in note for note in during(early).notes)
    assert during(early, split="strictly-chronological").window == 10
    assert during(tick >= 0).window == 10


def test_class_weights_are_scikit_learns():
    labels = np.repeat([0, 1, 3], [70, 20, 10])
    expected = compute_class_weight("balanced", classes=np.array([0, 1, 3]), y=labels)
    np.testing.assert_allclose(class_weights(labels, 4), np.insert(expected, 2, 0), rtol=1e-6)


def test_a_subsample_is_stratified_and_keeps_its_windows(flows, prepared):
    part = prepared(flows, window=3).train
    small = subsample(part, 50, seed=0)
    np.testing.assert_allclose(
        np.bincount(small.labels), np.bincount(part.labels) * 50 / len(part.labels), atol=1.5
    )

    def examples(part):
        return set(zip(map(bytes, part.rows[part.windows]), part.labels, strict=True))

    assert len(examples(small) & examples(part)) == 50
    assert len(set(subsample(part, 5, seed=0).labels)) == 5


def test_smote_tops_up_small_classes_with_windows_of_their_own(flows, prepared):
    plain, topped = (prepared(flows, window=2, smote=share).train for share in (None, 0.5))
    counts = np.bincount(plain.labels)
    np.testing.assert_array_equal(np.bincount(topped.labels), np.maximum(counts, counts.max() // 2))
    for label in range(len(counts)):
        real, every = (part.rows[part.windows[part.labels == label]] for part in (plain, topped))
        np.testing.assert_allclose(every.min(axis=0), real.min(axis=0), atol=1e-6)
        np.testing.assert_allclose(every.max(axis=0), real.max(axis=0), atol=1e-6)
