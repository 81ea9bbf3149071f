"""Edge-IIoTset (Ferrag and others, 2022)."""

import pandas as pd

from jaxids.data.profiles.profile import ADDRESS, PORT, TARGET, TIME, Profile

_ATTACKS = {
    "DDoS": "ddos_udp ddos_icmp ddos_tcp ddos_http",
    "Scanning": "port_scanning fingerprinting vulnerability_scanner",
    "Injection": "sql_injection xss uploading",
    "Malware": "backdoor password ransomware",
}
_FAMILIES = {attack: family for family, names in _ATTACKS.items() for attack in names.split()}
_CONTENT = (
    "http.file_data",
    "http.request.full_uri",
    "http.request.uri.query",
    "tcp.options",
    "tcp.payload",
    "mqtt.msg",
)


def _parse_times(texts: pd.Index) -> pd.DatetimeIndex:
    """The published files lost the month and the day."""
    return pd.to_datetime(texts, format="%Y %H:%M:%S.%f", errors="coerce")


PROFILE = Profile(
    name="Edge-IIoTset",
    signatures=(("arp.opcode", "tcp.connection.synack", "mqtt.conflag.cleansess", "mbtcp.len"),),
    label_columns=("Attack_type",),
    spell_label=lambda label: label.removeprefix("OS_"),
    family=lambda label: _FAMILIES.get(label.lower(), label),
    dropped={
        "Attack_*": TARGET,
        **dict.fromkeys(("frame.time", "icmp.transmit_timestamp"), TIME),
        **dict.fromkeys(("ip.*_host", "arp.*.proto_ipv4"), ADDRESS),
        **dict.fromkeys(("tcp.srcport", "tcp.dstport", "udp.port"), PORT),
        **dict.fromkeys(_CONTENT, "raw packet content"),
    },
    time="frame.time",
    parse_times=_parse_times,
    homepage="https://www.kaggle.com/datasets/mohamedamineferrag/"
    "edgeiiotset-cyber-security-dataset-of-iot-iiot",
    instructions="Pass ML-EdgeIIoT-dataset.csv or DNN-EdgeIIoT-dataset.csv, or a folder of the "
    "CSV files of normal and attack traffic.",
)
