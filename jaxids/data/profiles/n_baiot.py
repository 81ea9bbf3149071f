"""N-BaIoT (Meidan and others, 2018), as Kaggle and the UCI archive lay it out."""

import re
from pathlib import Path

from jaxids.data.profiles.profile import Profile

# In the order of Kaggle's device numbers.
_DEVICES = (
    "Danmini_Doorbell",
    "Ecobee_Thermostat",
    "Ennio_Doorbell",
    "Philips_B120N10_Baby_Monitor",
    "Provision_PT_737E_Security_Camera",
    "Provision_PT_838_Security_Camera",
    "Samsung_SNH_1011_N_Webcam",
    "SimpleHome_XCS7_1002_WHT_Security_Camera",
    "SimpleHome_XCS7_1003_WHT_Security_Camera",
)
_ONE_WAY = ("weight", "mean", "variance")
_TWO_WAY = ("weight", "mean", "std", "magnitude", "radius", "covariance", "pcc")
_STREAMS = {"MI_dir": _ONE_WAY, "H": _ONE_WAY, "HH": _TWO_WAY, "HH_jit": _ONE_WAY, "HpHp": _TWO_WAY}
GRID = tuple(
    tuple(f"{stream}_{window}_{statistic}" for window in ("L5", "L3", "L1", "L0.1", "L0.01"))
    for stream, statistics in _STREAMS.items()
    for statistic in statistics
)
_KAGGLE_NAME = re.compile(r"([1-9])\.(benign|(?:gafgyt|mirai)\.[a-z]+)")


def _label(path: Path) -> str | None:
    if kaggle := _KAGGLE_NAME.match(path.name):
        return kaggle[2]
    if path.name.startswith("benign"):
        return "benign"
    if path.parent.name in ("gafgyt_attacks", "mirai_attacks"):
        return f"{path.parent.name.removesuffix('_attacks')}.{path.name.partition('.')[0]}"
    return None


def _device(path: Path) -> str | None:
    if kaggle := _KAGGLE_NAME.match(path.name):
        return _DEVICES[int(kaggle[1]) - 1]
    return next((part for part in reversed(path.parts) if part in _DEVICES), None)


PROFILE = Profile(
    name="N-BaIoT",
    signatures=(("MI_dir_L5_weight", "H_L0.01_mean", "HH_L1_magnitude", "HpHp_L0.01_pcc"),),
    other_files=(
        "data_summary",
        "device_info",
        "features",
        "demonstrate_structure",
        "n_baiot_dataset_description_v1",
    ),
    path_label=_label,
    path_device=_device,
    devices=_DEVICES,
    merged=dict.fromkeys(("gafgyt.tcp", "gafgyt.udp"), "gafgyt.tcp_udp"),
    dropped=dict.fromkeys(
        ("HH_jit_*_mean", "HH_jit_*_variance"), "carries the capture's Unix time"
    ),
    grid=GRID,
    homepage="https://archive.ics.uci.edu/dataset/442",
    instructions="Unpack each RAR file into a folder of its own name, and pass the folder that "
    "holds the devices. Kaggle's copy (1.benign.csv and so on) works as it is.",
)
