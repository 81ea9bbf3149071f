"""Recognising absolute times, and turning them into seconds."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from jaxids.data.cells import Column, as_numbers, as_text, category_numbers, spread
from jaxids.data.profiles.profile import Profile
from jaxids.errors import InputError

DAY = 86_400
_YEAR = 365 * DAY
# The years 1995 to 2037. Counters that stop at 2**31 stay outside.
_EPOCH_RANGE = (8e8, 2.14e9)
_EPOCH_UNITS = (1, 1e3, 1e6, 1e9)
# A spreadsheet counts days from 1899-12-30. These are the years 2010 to 2036.
_SPREADSHEET_RANGE = (40_179, 50_000)
_SPREADSHEET_EPOCH = 25_569
DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:$|[^.\d])|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d\b"
    r"|\d\d?[- /][A-Za-z]{3,9}[- ,/]+\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
CLOCK = r"(?:^|[ T])\d\d?:\d\d(?::\d\d)?(?:[.,Z +-]|$)"


def unix_share(numbers: np.ndarray) -> float:
    """The share of cells that are Unix times, in any unit, or a spreadsheet's serial dates.

    Sizes and rates reach such values too, but they do not crowd just below their maximum.
    """
    seconds = _as_unix(numbers[np.isfinite(numbers)])
    if not len(seconds) or not _EPOCH_RANGE[0] < seconds.max() < _EPOCH_RANGE[1]:
        return 0.0
    recent = seconds[seconds > seconds.max() - _YEAR]
    earlier = np.count_nonzero(seconds > seconds.max() - 10 * _YEAR) - len(recent)
    if len(recent) + earlier == len(seconds) and np.ptp(seconds) > 0:
        return 1.0
    crowded = len(pd.unique(recent)) >= 5 and len(recent) > 2 * earlier
    return len(recent) / len(seconds) if crowded else 0.0


def _as_unix(numbers: np.ndarray) -> np.ndarray:
    """Seconds since 1970, if the numbers' range suggests a known form. Otherwise the numbers."""
    numbers = numbers.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    low, high = finite.min(initial=np.inf), finite.max(initial=0)
    if _SPREADSHEET_RANGE[0] < low < high < _SPREADSHEET_RANGE[1] and (finite % 1).any():
        return (numbers - _SPREADSHEET_EPOCH) * DAY
    return numbers / next(
        (u for u in _EPOCH_UNITS if _EPOCH_RANGE[0] < high / u < _EPOCH_RANGE[1]), 1
    )


def to_seconds(column: Column, place: str, profile: Profile, time_format: str | None) -> np.ndarray:
    """Each cell as float64 seconds, or NaN. `place` names the column in messages."""
    if isinstance(column, np.ndarray) or np.isfinite(category_numbers(column)).mean() > 0.9:
        return _as_unix(as_numbers(column))
    texts = column.categories
    if time_format is not None:
        seconds = _parse(texts, time_format)
    elif profile.parse_times and (times := profile.parse_times(texts)).notna().any():
        seconds = _seconds(times)
    else:
        seconds = _parse_unknown(texts, place)
    if np.isnan(seconds).all():
        raise InputError(
            f"{place}: cannot read {texts[0]!r} as a time. Give its form, as in "
            "--set data.time_format='%d/%m/%Y %H:%M', or ignore times with --set data.time=none."
        )
    return spread(column, seconds, np.nan)


def iso_seconds(column: Column) -> np.ndarray:
    """Each ISO 8601 cell as seconds, or NaN. No other cell can change how such a one reads."""
    text = as_text(column)
    return spread(text, _parse(text.categories, "ISO8601"), np.nan)


def _parse_unknown(texts: pd.Index, place: str) -> np.ndarray:
    iso = _parse(texts, "ISO8601")
    if np.isfinite(iso).mean() > 0.9:
        return iso
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = {
            guess_datetime_format(text, dayfirst)
            for text in texts[:20]
            for dayfirst in (False, True)
        }
    forms = sorted(filter(None, guesses)) or ["mixed"]
    readings = [_parse(texts, form) for form in forms]
    most = max(np.isfinite(reading).sum() for reading in readings)
    best, *rivals = [reading for reading in readings if np.isfinite(reading).sum() == most]
    for rival in rivals:
        # Only the order matters, so two readings that agree on it are as good as one.
        if not np.array_equal(np.argsort(best), np.argsort(rival)):
            raise InputError(
                f"{place}: in {texts[np.argmax(best != rival)]!r} either the day or the month may "
                f"come first. Write the year first, or say which in the search, with "
                f"--set data.time_format='{forms[0]}' or '{forms[-1]}'."
            )
    return best


def _parse(texts: pd.Index, form: str) -> np.ndarray:
    try:
        return _seconds(pd.to_datetime(texts, format=form, errors="coerce", utc=True))
    except ValueError as error:
        raise InputError(f"data.time_format {form!r} is not a strftime format: {error}.") from error


def _seconds(times: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray(
        (times.tz_localize(None) - pd.Timestamp(0, unit="s")).total_seconds(), np.float64
    )


def fill_times(seconds: np.ndarray, source: np.ndarray) -> np.ndarray:
    """A row with no time takes that of the row before it in its file, or else the one after."""
    if np.isfinite(seconds).all():
        return seconds
    filled = pd.Series(seconds).groupby(source).ffill().groupby(source).bfill()
    return filled.fillna(0).to_numpy()
