"""Tables as LaTeX, in which no text is ever a command."""

import pandas as pd

from lkmnd.report.plain_text import is_numeric

# Brackets and a star would be taken for options of the line break before them.
_ESCAPES = str.maketrans(
    dict.fromkeys(map(chr, [*range(32), 127]), " ")
    | {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex_table(cells: pd.DataFrame) -> str:
    """A ``tabular`` of cells that are already text. It needs the package ``booktabs``."""
    sides = "".join("r" if is_numeric(cells[name]) else "l" for name in cells.columns)
    lines = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        _row(list(cells.columns)),
        r"\midrule",
        *map(_row, cells.to_numpy().tolist()),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: list[str]) -> str:
    return " & ".join(cell.translate(_ESCAPES) for cell in cells) + r" \\"
