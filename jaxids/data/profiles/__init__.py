"""The public datasets that jaxids recognises. A new one is a file here and a line below."""

from collections.abc import Iterable, Sequence

from jaxids.data.names import name_key
from jaxids.data.profiles import bot_iot, cicids2017, edge_iiotset, kdd, n_baiot
from jaxids.data.profiles.profile import Profile

PROFILES: dict[str, Profile] = {
    "nsl-kdd": kdd.NSL_KDD,
    "kddcup99": kdd.KDDCUP99,
    "n-baiot": n_baiot.PROFILE,
    "cicids2017": cicids2017.PROFILE,
    "edge-iiotset": edge_iiotset.PROFILE,
    "bot-iot": bot_iot.PROFILE,
}
_UNKNOWN = Profile("table")


def get_profile(key: str | None) -> Profile:
    """The profile with this key, or that of an unknown table."""
    return _UNKNOWN if key is None else PROFILES[key]


def recognise(columns: Iterable[str]) -> str | None:
    """The key of the first profile that these columns match."""
    present = set(map(name_key, columns))
    for key, profile in PROFILES.items():
        if any(present.issuperset(map(name_key, names)) for names in profile.signatures):
            return key
    return None


def name_headerless(row: Sequence[str]) -> list[str]:
    """Column names for a file that starts with the data row `row`."""
    for profile in PROFILES.values():
        # Some writers end each row with a separator.
        if names := profile.name_columns(row if row[-1] else row[:-1]):
            return [*names, *[""] * (len(row) - len(names))]
    return [f"column_{number}" for number in range(1, len(row) + 1)]
