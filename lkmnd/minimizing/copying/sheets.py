"""Copying a sheet's values into a new workbook, which holds nothing else of the old one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lkmnd.data.reading.parts import Part, SheetPart
from lkmnd.errors import InputError
from lkmnd.minimizing.copying.base import Copier, Piece


class SheetCopier(Copier):
    """Copies the rows down to the header, and each kept row."""

    def check_target(self, parts: Sequence[Part], target: Path) -> None:
        if len(parts) > 1:
            raise InputError(f"workbooks are not merged; name a folder, such as {target.stem}")
        if target.suffix.lower() != ".xlsx":
            raise InputError(f"this data is written as a workbook; end {target.name} in .xlsx")

    def write(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> None:
        from openpyxl import Workbook

        workbook = Workbook()
        sheet = workbook.active
        sheet.title = _sheet(pieces).title
        for row, cells in enumerate(_kept_cells(pieces), 1):
            for column, value in enumerate(cells, 1):
                cell = sheet.cell(row, column, value)
                if isinstance(value, str):
                    cell.data_type = "s"  # text that starts with = is no formula
        workbook.save(file)

    def reads_back(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> bool:
        from openpyxl import load_workbook

        return list(map(list, load_workbook(file).active.values)) == _kept_cells(pieces)


def _sheet(pieces: Sequence[Piece]) -> SheetPart:
    assert isinstance(pieces[0].part, SheetPart)
    return pieces[0].part


def _kept_cells(pieces: Sequence[Piece]) -> list[list[Any]]:
    sheet = _sheet(pieces)
    cells = sheet.cells[[True] * sheet.skipped + pieces[0].kept.tolist()]
    cells = cells.loc[:, : cells.columns[cells.notna().any()][-1]]
    return list(cells.where(cells.notna(), None).to_numpy().tolist())
