"""Where the table sits in a text file: its separator, header and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxids.data.cells import as_numbers, parse_cells
from jaxids.data.profiles import name_headerless
from jaxids.data.settings import Decimal
from jaxids.errors import InputError

# The comma goes last: beside another separator it is a decimal mark.
_SEPARATORS = ["\t", ";", "|", ","]
_SNIFFED_LINES = 20
_COMMA_DECIMAL = re.compile(r"[+-]?[\d. ]*\d,\d+(e[+-]?\d+)?", re.IGNORECASE)
_POINT_DECIMAL = re.compile(r"[+-]?[\d, ]*\.\d+(e[+-]?\d+)?", re.IGNORECASE)
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ARFF_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """How to parse a delimited file, once its first `skipped` lines are passed."""

    header: list[str]
    skipped: int
    separator: str
    quote: str | None = '"'
    comment: str = "#"
    decimal: Decimal = "."
    title: str | None = None


def find_layout(name: str, lines: list[str], decimal: Decimal | None) -> Layout:
    """Work out the layout of the file `name` from its first lines."""
    if lines[0].startswith("#separator"):
        return _zeek_layout(name, lines)
    if any(line.lower().startswith("@relation") for line in lines):
        return _arff_layout(name, lines)
    return _csv_layout(name, lines, decimal)


def _zeek_layout(name: str, lines: list[str]) -> Layout:
    for number, line in enumerate(lines, start=1):
        if line.startswith("#fields"):
            return Layout(line.rstrip("\r\n").split("\t")[1:], number, "\t", quote=None)
    raise InputError(f"{name}: this Zeek log has no #fields line. Restore its header.")


def _arff_layout(name: str, lines: list[str]) -> Layout:
    header = []
    for number, line in enumerate(lines, start=1):
        if attribute := _ARFF_ATTRIBUTE.match(line.strip()):
            header.append("".join(attribute.groups("")))
        elif line.strip().lower() == "@data":
            quote = '"' if any('"' in row for row in lines[number:]) else "'"
            return Layout(header, number, ",", quote, comment="%")
    raise InputError(f"{name}: this ARFF file has no @data line. Add one above the rows.")


def _csv_layout(name: str, lines: list[str], decimal: Decimal | None) -> Layout:
    separator = _sniff_separator(name, lines)
    rows = dict(_numbered_rows(lines, separator))
    filled = {line: row for line, row in rows.items() if any(row)}
    width = Counter(map(len, filled.values())).most_common(1)[0][0]
    usual_cells = float(np.median([sum(map(bool, row)) for row in filled.values()]))
    titles = {line for line, row in filled.items() if _is_title(row, width, usual_cells)}
    start = min(filled.keys() - titles or filled)
    first = filled[start]
    body = {line: row for line, row in filled.items() if line > start and len(row) == width}
    decimal = decimal or _decimal_mark(name, body)
    title = next((row[0] for line, row in filled.items() if line < start), None)
    if _is_header(first, list(body.values())[:_SNIFFED_LINES], decimal):
        header, skipped = _fit_header(first, width, list(body.values())), start
    else:
        header = name_headerless(first)
        skipped = max((line for line in rows if line < start), default=0)
    return Layout(header, skipped, separator, decimal=decimal, title=title)


def _numbered_rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's trimmed cells, after the number of its last line."""
    reader = csv.reader(lines, delimiter=separator)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def _is_title(row: list[str], width: int, usual_cells: float) -> bool:
    """A title is short, or mostly empty where a spreadsheet padded it to the table's width."""
    return len(row) < width - 1 or sum(map(bool, row)) <= usual_cells / 2


def _fit_header(header: list[str], width: int, body: list[list[str]]) -> list[str]:
    """Allow for rows that end with a separator, and for R's unnamed first column."""
    if len(header) != width - 1:
        return header
    return ["", *header] if any(row[-1] for row in body) else [*header, ""]


def _sniff_separator(name: str, lines: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = _SEPARATORS
    # Titles come first, so the last lines are the fairest sample. Quoted text is no evidence.
    unquoted = re.sub(r'"[^"]*"', "x", "".join(lines)).splitlines()
    rows = [line for line in unquoted if re.search(r"\w", line) and not line.startswith("#")]
    for count in (_SNIFFED_LINES, 1):
        try:
            return sniffer.sniff("\n".join(rows[-count:]), "".join(_SEPARATORS)).delimiter
        except csv.Error:
            continue
    raise InputError(
        f"{name}: found no columns. Separate them with commas, semicolons, tabs or bars."
    )


def _decimal_mark(name: str, body: dict[int, list[str]]) -> Decimal:
    """The mark that the file's unambiguous numbers use."""
    commas = {
        cell: line
        for line, row in reversed(body.items())
        for cell in row
        if "," in cell and _COMMA_DECIMAL.fullmatch(cell)
    }
    if not commas:
        return "."
    cells = {cell for row in body.values() for cell in row if not _EITHER_MARK.fullmatch(cell)}
    for_comma = sum(cell in commas for cell in cells)
    for_point = sum(
        bool(_POINT_DECIMAL.fullmatch(cell) or re.fullmatch(r"[+-]?\d+(,\d{3}){2,}", cell))
        for cell in cells
    )
    if for_comma == for_point:
        cell = min(commas, key=commas.__getitem__)
        raise InputError(
            f"{name}, line {commas[cell]}: the comma in {cell!r} may mark decimals or thousands. "
            "Say which mark the decimals have: --set data.decimal=, or --set data.decimal=."
        )
    return "," if for_comma > for_point else "."


def _is_header(first: list[str], body: list[list[str]], decimal: Decimal) -> bool:
    """A header has no numbers, or counts 0, 1, 2 as pandas does, or tops numbers with text."""
    counts = [cell for cell in first if cell.isdigit()]
    if len(counts) > 2 and counts == [str(number) for number in range(len(counts))]:
        return True
    cells = parse_cells(pa.array(first), decimal)
    numbers = ~np.isnan(as_numbers(cells))
    if not numbers.any():
        return True
    texts = np.flatnonzero(~numbers & ~pd.isna(cells))
    below = [pa.array([row[i] for row in body if i < len(row)], pa.string()) for i in texts]
    topped = sum(isinstance(parse_cells(column, decimal), np.ndarray) for column in below)
    return bool(body) and bool(topped >= numbers.sum())
