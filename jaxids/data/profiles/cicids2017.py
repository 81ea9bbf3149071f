"""CICIDS2017 (Sharafaldin, Lashkari and Ghorbani, 2018), with 79 or 85 columns."""

import re

import pandas as pd

from jaxids.data.profiles.profile import ADDRESS, IDENTIFIER, PORT, TIME, Profile, first_word

_FIRST_WORKING_HOUR = 8


def _spell_label(label: str) -> str:
    """Each copy of the files mangles the dash after `Web Attack` in its own way."""
    return re.sub(r"(?i)^(Web Attack)[^a-z]+", r"\1 - ", label)


def _family(label: str) -> str:
    if label.lower().endswith("patator"):
        return "Brute Force"
    if label.lower().startswith("web attack"):
        return "Web Attack"
    return first_word(label) if label.lower().startswith("dos") else label


def _parse_times(texts: pd.Index) -> pd.DatetimeIndex:
    """The day comes first, and the clock has twelve hours but no AM or PM."""
    times = pd.to_datetime(texts, format="%d/%m/%Y %H:%M:%S", errors="coerce")
    times = times.where(
        times.notna(), pd.to_datetime(texts, format="%d/%m/%Y %H:%M", errors="coerce")
    )
    return times.where(times.hour >= _FIRST_WORKING_HOUR, times + pd.Timedelta(hours=12))


PROFILE = Profile(
    name="CICIDS2017",
    signatures=(("Flow Duration", "Total Fwd Packets", "Flow IAT Mean", "Init_Win_bytes_forward"),),
    label_columns=("Label",),
    spell_label=_spell_label,
    family=_family,
    dropped={
        "Flow ID": IDENTIFIER,
        "* IP": ADDRESS,
        "* Port": PORT,
        "Timestamp": TIME,
        "Fwd Header Length.1": "a copy of Fwd Header Length",
    },
    time="Timestamp",
    parse_times=_parse_times,
    homepage="https://www.unb.ca/cic/datasets/ids-2017.html",
    instructions="Pass the MachineLearningCVE folder, or TrafficLabelling, whose timestamps "
    "allow a chronological split.",
)
