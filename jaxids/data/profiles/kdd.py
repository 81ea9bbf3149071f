"""KDDCup-99 (Stolfo and others, 1999) and its revision NSL-KDD (Tavallaee and others, 2009)."""

from collections.abc import Sequence
from dataclasses import replace

from jaxids.data.profiles.profile import Download, Profile

FEATURES = tuple(
    """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
    num_failed_logins logged_in num_compromised root_shell su_attempted num_root
    num_file_creations num_shells num_access_files num_outbound_cmds is_host_login
    is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate
    same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count
    dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate
    dst_host_srv_diff_host_rate dst_host_serror_rate dst_host_srv_serror_rate
    dst_host_rerror_rate dst_host_srv_rerror_rate
    """.split()  # noqa: SIM905
)
_ATTACKS = {
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "Probe": "ipsweep mscan nmap portsweep saint satan",
    "R2L": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
    "U2R": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_FAMILIES = {attack: family for family, names in _ATTACKS.items() for attack in names.split()}
_PROTOCOLS_AND_FLAGS = {"tcp", "udp", "icmp", "sf", "s0", "rej"}
_DIFFICULTY = ("difficulty", "difficulty_level", "level")
_NSL_MIRROR = (
    "https://raw.githubusercontent.com/jmnwong/NSL-KDD-Dataset/"
    "9d544d0eb9b87d7e2f43ff65733bdb644631d12f"
)


def _name_columns(row: Sequence[str]) -> Sequence[str] | None:
    extras = len(row) - len(FEATURES)
    if extras not in (0, 1, 2) or not _PROTOCOLS_AND_FLAGS & {row[1].lower(), row[3].lower()}:
        return None
    if extras == 1 and row[-1].endswith("."):
        return (*FEATURES, "label")
    return (*FEATURES, "class", "difficulty")[: len(row)]


KDDCUP99 = Profile(
    name="KDDCup-99",
    signatures=(FEATURES,),
    name_columns=_name_columns,
    family=lambda label: _FAMILIES.get(label.lower(), label),
    task="family",
    homepage="http://kdd.ics.uci.edu/databases/kddcup99/",
    downloads=(
        Download(
            "kddcup.data_10_percent.gz",
            "http://kdd.ics.uci.edu/databases/kddcup99/kddcup.data_10_percent.gz",
            "8045aca0d84e70e622d1148d7df782496f6333bf6eb979a1b0837c42a9fd9561",
        ),
    ),
)

NSL_KDD = replace(
    KDDCUP99,
    name="NSL-KDD",
    signatures=tuple((*FEATURES, extra) for extra in ("class", *_DIFFICULTY)),
    dropped=dict.fromkeys(_DIFFICULTY, "how many classifiers got the row right"),
    homepage="https://www.unb.ca/cic/datasets/nsl.html",
    downloads=(
        Download(
            "KDDTrain+.txt",
            f"{_NSL_MIRROR}/KDDTrain%2B.txt",
            "1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95",
        ),
        Download(
            "KDDTest+.txt",
            f"{_NSL_MIRROR}/KDDTest%2B.txt",
            "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84",
            is_test=True,
        ),
    ),
)
