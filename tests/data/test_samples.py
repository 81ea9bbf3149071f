"""The public datasets' real files. The counts were taken with a separate reader."""

import gzip

import numpy as np
import pandas as pd
import pytest

from jaxids.cli.inspect import show_inspection
from jaxids.data.settings import DataSettings
from jaxids.data.survey import survey

UCI = "n-baiot/uci-layout"
CICIDS_85 = "cicids2017/traffic-labelling/Friday-WorkingHours-Afternoon-DDos.pcap_ISCX.csv.gz"
EXPECTED = {
    "bot-iot/Data_exfiltration.csv.gz": ("BoT-IoT", 142, 2),
    "bot-iot/bot_iot_sample.csv.gz": ("BoT-IoT", 999, 3),
    **{
        f"cicids2017/days/{day}.csv.gz": ("CICIDS2017", 999, 1)
        for day in ("f1", "f2", "f3", "m1", "th2", "tu1")
    },
    "cicids2017/days/th1.csv.gz": ("CICIDS2017", 1006, 4),
    "cicids2017/days": ("CICIDS2017", 7000, 4),
    "cicids2017/seven_classes.csv.gz": ("CICIDS2017", 6311, 7),
    "cicids2017/stratified_12k.csv.gz": ("CICIDS2017", 12_001, 12),
    CICIDS_85: ("CICIDS2017", 299, 1),
    "edge-iiotset/MITM_attack.csv.gz": ("Edge-IIoTset", 1229, 1),
    "edge-iiotset/OS_Fingerprinting_attack.csv.gz": ("Edge-IIoTset", 1001, 1),
    "kddcup99/kddcup.data_10_percent.gz": ("KDDCup-99", 494_021, 5),
    "n-baiot/kaggle-layout": ("N-BaIoT", 24_988, 10),
    f"{UCI}/Danmini_Doorbell/benign_traffic.csv.gz": ("N-BaIoT", 299, 1),
    f"{UCI}/Danmini_Doorbell/gafgyt_attacks/scan.csv.gz": ("N-BaIoT", 299, 1),
    f"{UCI}/Ennio_Doorbell/gafgyt_attacks/tcp.zip": ("N-BaIoT", 101_536, 1),
    f"{UCI}/Ennio_Doorbell/gafgyt_attacks/udp.zip": ("N-BaIoT", 103_933, 1),
    "nsl-kdd/KDDTest+.arff.gz": ("NSL-KDD", 22_544, 2),
    "nsl-kdd/KDDTest+.txt.gz": ("NSL-KDD", 22_544, 5),
    "nsl-kdd/KDDTest-21.txt.gz": ("NSL-KDD", 11_850, 5),
    "nsl-kdd/KDDTrain+.txt.gz": ("NSL-KDD", 125_973, 5),
    "nsl-kdd/KDDTrain+_20Percent.arff.gz": ("NSL-KDD", 25_192, 2),
    "nsl-kdd/KDDTrain+_20Percent.txt.gz": ("NSL-KDD", 25_192, 5),
}


def assert_inspected(path, capsys, profile, rows, classes):
    show_inspection([path], DataSettings())
    name, counts, *_ = capsys.readouterr().out.splitlines()
    assert name.startswith(profile)
    assert counts.startswith(f"{rows:,} rows,")
    assert f", {classes} class" in counts


@pytest.mark.parametrize("name", EXPECTED)
def test_inspect_needs_no_flags(name, samples, capsys):
    assert_inspected(samples / name, capsys, *EXPECTED[name])


def test_each_kaggle_file_of_n_baiot_is_read_alone(samples, capsys):
    files = sorted((samples / "n-baiot/kaggle-layout").iterdir())
    assert len(files) == 89
    for file in files:
        rows = len(gzip.decompress(file.read_bytes()).splitlines()) - 1
        assert_inspected(file, capsys, "N-BaIoT", rows, 1)


def test_nsl_kdds_test_file_is_scored_as_given(samples, prepared):
    train, test = samples / "nsl-kdd/KDDTrain+.txt.gz", samples / "nsl-kdd/KDDTest+.txt.gz"
    dataset = prepared(train, test=[test])
    assert dataset.classes == ("normal", "DoS", "Probe", "R2L", "U2R")
    assert np.bincount(dataset.test.labels).tolist() == [9711, 7458, 2421, 2754, 200]
    assert "difficulty" not in dataset.encoder.features
    assert len(prepared(train, test=[test], task="label").unseen_classes) == 17


def test_n_baiot_is_a_grid_without_the_clock(samples, prepared):
    dataset = prepared(
        samples / "n-baiot/kaggle-layout", devices=[1, "ennio_doorbell"], default_window=9
    )
    grid = np.reshape(dataset.encoder.names, (21, dataset.encoder.channels))
    assert grid[1].tolist() == [f"MI_dir_L{window}_mean" for window in (5, 3, 1, 0.1, 0.01)]
    assert [line[0] for line in grid if "jit" in line[0]] == ["HH_jit_L5_weight"]
    assert dataset.split_table()["source"].nunique() == 11 + 6
    assert dataset.window == 1


def test_n_baiot_as_its_paper_prepares_it(samples, prepared):
    dataset = prepared(
        samples / "n-baiot/kaggle-layout",
        devices="Danmini_Doorbell",
        classes=["benign", "mirai.*", "gafgyt.combo", "gafgyt.junk", "gafgyt.tcp"],
        keep="HH_jit_*",
        merge_classes=False,
        rows_per_class=50,
        split="random",
    )
    assert np.bincount(dataset.test.labels).tolist() == [10] * 9
    assert (dataset.train.rows.shape[1], dataset.encoder.channels) == (115, 5)


def test_a_device_can_be_left_out_in_either_layout(samples):
    found = survey(
        [samples / UCI], DataSettings(group="@device", test_groups="Ennio*", rows_per_class=300)
    )
    assert (found.classes, found.unseen_classes) == (("benign", "gafgyt.scan"), ("gafgyt.tcp_udp",))
    found = survey(
        [samples / "n-baiot/kaggle-layout"], DataSettings(group="@device", test_groups="Ennio*")
    )
    assert "Held out for testing: Ennio_Doorbell." in found.notes


@pytest.mark.parametrize("dash", [b"\x96", "\ufffd".encode(), "\u2013".encode()])
def test_every_copy_of_cicids_has_the_same_web_attacks(dash, samples, tmp_path):
    lines = gzip.decompress((samples / "cicids2017/days/f1.csv.gz").read_bytes()).splitlines()
    lines[-1] = lines[-1].replace(b"BENIGN", b"Web Attack %s XSS" % dash)
    (tmp_path / "day.csv").write_bytes(b"\n".join(lines))
    assert survey([tmp_path / "day.csv"], DataSettings()).classes == ("BENIGN", "Web Attack - XSS")


def test_cicids_afternoons_follow_its_mornings(samples):
    frame = pd.read_csv(samples / CICIDS_85)[:3]
    frame[" Timestamp"] = ["4/7/2017 3:30", "4/7/2017 9:15", "03/07/2017 12:55:58"]
    assert np.argsort(survey([frame], DataSettings()).times).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("pattern", "label", "leaks"),
    [
        ("bot-iot/bot_iot_sample*", "category", "pkSeqID,saddr,daddr,subcategory"),
        ("bot-iot/Data_exfil*", "category", "stime,ltime,saddr,daddr,srcid,seq,attack,subcategory"),
        (
            "edge-iiotset/*",
            "Attack_type",
            "frame.time,ip.src_host,ip.dst_host,arp.src.proto_ipv4,arp.dst.proto_ipv4",
        ),
        (CICIDS_85, "Label", "Flow ID,Source IP,Destination IP,Timestamp"),
        ("cicids2017/stratified_12k*", "Label", ""),
    ],
)
def test_leaks_are_found_under_any_names(pattern, label, leaks, samples):
    frame = pd.concat(
        pd.read_csv(file, sep=None, engine="python", dtype=str) for file in samples.glob(pattern)
    )
    assert dropped_when_disguised(frame.rename(columns=str.strip), label) == set(
        filter(None, leaks.split(","))
    )


def test_n_baiots_clock_is_found_under_any_names(samples):
    files = sorted(samples.glob("n-baiot/kaggle-layout/1.*"))
    frame = pd.concat({file.name: pd.read_csv(file) for file in files}).copy()
    frame["label"] = frame.index.get_level_values(0)
    assert dropped_when_disguised(frame, "label") == set(
        frame.filter(regex="HH_jit.*(mean|variance)")
    )


def dropped_when_disguised(frame, label):
    """The columns dropped, other than as constant, once all are shuffled and renamed."""
    order = np.random.default_rng(0).permutation(frame.columns)
    alias = {name: f"c{position}" for position, name in enumerate(order)}
    found = survey([frame[order].rename(columns=alias)], DataSettings(label=alias[label]))
    assert found.main.loaded.labeller.profile_key is None
    return {
        name for name in order if found.roles.dropped.get(alias[name], "constant") != "constant"
    }
