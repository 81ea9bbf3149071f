"""BoT-IoT (Koroniotis and others, 2019): the Argus exports, the 5% form and the best-10 form."""

from jaxids.data.profiles.profile import ADDRESS, PORT, ROW_NUMBER, TARGET, TIME, Profile

PROFILE = Profile(
    name="BoT-IoT",
    signatures=(("seq", "stddev", "srate", "drate", "mean", "min", "max"),),
    # A subcategory alone is no label: DoS and DDoS both have TCP, UDP and HTTP.
    label_columns=("category", "subcategory"),
    family=lambda label: label.partition("/")[0],
    task="family",
    dropped={
        **dict.fromkeys(("attack", "category", "subcategory"), TARGET),
        **dict.fromkeys(("pkSeqID", "seq"), ROW_NUMBER),
        **dict.fromkeys(("stime", "ltime"), TIME),
        **dict.fromkeys(("saddr", "daddr", "smac", "dmac", "soui", "doui", "srcid"), ADDRESS),
        **dict.fromkeys(("sport", "dport"), PORT),
    },
    time="stime",
    homepage="https://research.unsw.edu.au/projects/bot-iot-dataset",
    instructions="Pass the folder with the four 'All features' files of the 5% form.",
)
