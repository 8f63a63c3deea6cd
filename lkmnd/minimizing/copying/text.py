"""Copying text, byte for byte."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path

from xopen import xopen

from lkmnd.data.reading.parts import Part
from lkmnd.data.reading.tables import partition_of
from lkmnd.data.reading.text import BLANK, NetflixPart, TextPart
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
        with xopen(file, "wb", threads=0) as output:
            last = b"\n"
            for piece in pieces:
                gap = b"" if last.endswith((b"\n", b"\r", BOM_UTF8)) else b"\n"
                for last in _kept_text(piece, with_header=piece is pieces[0]):
                    output.write(gap + last)
                    gap = b""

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


def _kept_text(piece: Piece, *, with_header: bool) -> Iterator[bytes]:
    part = _text(piece.part)
    if with_header and part.above:
        yield part.above

    marks = piece.kept.tobytes()
    count = 0
    film = b""
    for text, is_record in part.divided():
        if is_record:
            if count < len(marks) and marks[count]:
                yield film + text
                film = b""
            count += 1
        elif isinstance(part, NetflixPart) and text.strip(BLANK):
            film = text
    piece.check_count(count)
