"""Copying text, byte for byte."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from xopen import xopen

from lkmnd.data.reading.parts import Part
from lkmnd.data.reading.tables import partition_of
from lkmnd.data.reading.text import BOM, NetflixPart, TextPart, is_blank
from lkmnd.errors import InputError
from lkmnd.minimizing.copying.base import Copier, Piece, same_rows


class TextCopier(Copier):
    """Copies the lines above the table, and those of each kept record."""

    def check_target(self, parts: Sequence[Part], target: Path) -> None:
        if target.suffix.lower() in (".parquet", ".zip", ".xlsx"):
            raise InputError(
                f"this data is text, and stays text; do not end the name in {target.suffix}"
            )
        for part in parts:
            if partition_of(part) or _text(part).dialect != _text(parts[0]).dialect:
                raise InputError(
                    f"{part.name} has columns of its own, or in its folder's name, so the files "
                    f"cannot become one; name a folder, such as {target.name.partition('.')[0]}"
                )

    def write(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> None:
        with io.TextIOWrapper(xopen(file, "wb", threads=0), "latin-1", newline="") as output:
            last = "\n"
            for piece in pieces:
                gap = "" if last.endswith(("\n", "\r", BOM)) else "\n"
                for last in _kept_text(piece, with_header=piece is pieces[0]):
                    output.write(gap + last)
                    gap = ""

    def reads_back(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> bool:
        names = pieces[0].part.names
        expected = (
            batch.filter(marks)
            for piece in pieces
            for batch, marks in piece.marked(_text(piece.part).exact_batches(names))
        )
        return same_rows(expected, _text(pieces[0].part).in_file(file).exact_batches(names))


def _text(part: Part) -> TextPart:
    assert isinstance(part, TextPart)
    return part


def _kept_text(piece: Piece, *, with_header: bool) -> Iterator[str]:
    part = _text(piece.part)
    marks = piece.kept.tobytes()
    with part.lines() as (above, lines):
        if with_header and above:
            yield above

        count = 0
        film = ""
        for text, is_record in part.divide(lines):
            if is_record:
                if count < len(marks) and marks[count]:
                    yield film + text
                    film = ""
                count += 1
            elif isinstance(part, NetflixPart) and not is_blank(text):
                film = text
    piece.check_count(count)
