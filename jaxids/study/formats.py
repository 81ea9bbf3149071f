"""Tables as CSV, Markdown and LaTeX, in which the user's names stay text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxids.spreadsheets import as_cell
from jaxids.study.tables import Table
from jaxids.terminal import printable, shown

_PRECISIONS = {
    **dict.fromkeys(("t", "corrected_t", "effect_size", "mean_rank", "chi_square"), ".2f"),
    **dict.fromkeys(("p", "t_p", "wilcoxon_p"), ".2g"),
    **dict.fromkeys(("wilcoxon_w", "features", "seconds"), ".1f"),
    "evaluations": ",.0f",
}
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # At the start of a row, these would be arguments of the `\\` before it.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "\N{EN DASH}": "--",
    }
)


class Part(NamedTuple):
    """The rows of a table that share a heading, as a person reads them."""

    heading: str
    columns: list[str]
    rows: list[list[str]]


def parts(table: Table) -> Iterator[Part]:
    if table.frame.empty:
        return
    for names, frame in table.frame.groupby(list(table.parted_by), sort=False):
        frame = frame.drop(columns=list(table.parted_by))
        rows = [
            [printable(shown(value, _PRECISIONS.get(name, ".4f"))) for name, value in row.items()]
            for row in frame.to_dict("records")
        ]
        yield Part(printable(": ".join(names)), list(map(printable, frame.columns)), rows)


def as_csv(table: Table) -> str:
    cells = table.frame.map(lambda value: as_cell(value) if isinstance(value, str) else value)
    return cells.to_csv(index=False, lineterminator="\r\n")


def as_markdown(table: Table, cautions: Sequence[str]) -> str:
    def text(words: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(words))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    blocks = [f"# {table.title}", text(table.caption), *(f"> {text(one)}" for one in cautions)]
    for heading, columns, rows in parts(table):
        rule = "|---|" + "--:|" * (len(columns) - 1)
        blocks += [f"## {text(heading)}", "\n".join([line(columns), rule, *map(line, rows)])]
    return "\n\n".join(blocks) + "\n"


def as_latex(table: Table, cautions: Sequence[str]) -> str:
    def text(words: str) -> str:
        return printable(words).translate(_LATEX)

    def line(cells: Sequence[str]) -> str:
        return rf"{' & '.join(map(text, cells))} \\"

    lines = [r"% Needs \usepackage{booktabs}.", *(f"% {printable(one)}" for one in cautions)]
    for heading, columns, rows in parts(table):
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{text(f'{heading}. {table.caption}')}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}",
            *(r"\toprule", line(columns), r"\midrule", *map(line, rows), r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"
