import numpy as np
import pytest

from jaxids.errors import InputError


def test_tasks(flows, prepared):
    flows = flows.replace({"flood": "dos.syn", "scan": "dos.udp", "brute_force": "login.ssh"})
    assert prepared(flows, task="binary").classes == ("benign", "attack")
    assert prepared(flows, task="family").classes == ("benign", "dos", "exfiltration", "login")
    assert len(prepared(flows).classes) == 5


def test_the_benign_class_is_recognised_or_named(flows, prepared):
    flows = flows.replace("benign", "office")
    assert prepared(flows).benign is None
    named = prepared(flows, benign="Office")
    assert named.classes[named.benign] == "office"
    with pytest.raises(InputError, match=r"data\.benign"):
        prepared(flows, task="binary")
    with pytest.raises(InputError, match="Did you mean 'office'"):
        prepared(flows, benign="ofice")


def test_zero_is_benign_only_beside_one_other_label(flows, prepared):
    codes = flows["label"].astype("category").cat.codes
    assert prepared(flows.assign(label=codes > 0)).benign == 0
    assert prepared(flows.assign(label=np.minimum(codes, 1))).benign == 0
    assert prepared(flows.assign(label=codes)).benign is None


def test_an_oddly_named_label_is_found_by_its_values(flows, prepared, assert_same):
    assert_same(prepared(flows.rename(columns={"label": "verdict"})), prepared(flows))


def test_classes_can_be_chosen(flows, prepared):
    assert prepared(flows, classes=["scan", "b*"]).classes == ("benign", "brute_force", "scan")
    assert prepared(flows, largest_classes=2).classes == ("benign", "flood")
    with pytest.raises(InputError, match="Did you mean 'scan'"):
        prepared(flows, classes=["benign", "scam"])


def test_a_class_only_in_the_test_rows_cannot_be_predicted(flows, prepared):
    dataset = prepared(flows[flows["label"] != "scan"], test=[flows])
    assert dataset.unseen_classes == ("scan",)
    np.testing.assert_array_equal(
        dataset.test.labels >= len(dataset.classes), flows["label"] == "scan"
    )
    assert any("counts as an error: scan" in note for note in dataset.notes)
