"""Lengths of time as people write them."""

import re

_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*(d|h|min|m|s)\s*"


def parse_duration(duration: object) -> object:
    """Read `90s`, `10m` or `1h30m` as seconds. A bare number is seconds already."""
    if not isinstance(duration, str) or re.fullmatch(r"[\d.]+", duration):
        return duration
    text = duration.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("write a length of time such as 90s, 10m or 1h30m")
    return sum(float(count) * _UNIT_SECONDS[unit[0]] for count, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"
