"""Text that a spreadsheet cannot mistake for a formula."""

import re

# Some spreadsheets trim a cell first, and some take the full-width signs too.
_FORMULA = re.compile(r"\s*[-+=@\uff0d\uff0b\uff1d\uff20].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+][\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


def as_cell(text: str) -> str:
    """`text` for a CSV file: `=1+1` gains the apostrophe that marks text, and `-1` is unchanged."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
