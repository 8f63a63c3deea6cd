"""The output of ``minimize``: written in private, read back, and only then given its name."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from lkmnd.data.reading import Data
from lkmnd.data.reading.parts import Part, SheetPart
from lkmnd.data.reading.tables import Table
from lkmnd.data.reading.text import TextPart
from lkmnd.errors import InputError
from lkmnd.minimizing.copying.base import Copier, Piece
from lkmnd.minimizing.copying.parquet import ParquetCopier
from lkmnd.minimizing.copying.sheets import SheetCopier
from lkmnd.minimizing.copying.text import TextCopier

_UNFINISHED = ".lkmnd-minimize-"
_LOCK = ".lock"
_FILE_NAME = re.compile(
    r"\.(csv|tsv|txt|dat|data|inter|(nd)?jsonl?|parquet|pq|xlsx|gz|bz2|xz|zst|zip)"
)


class Output:
    """Where the kept records of a table go. Making one checks the name and writes nothing."""

    def __init__(self, target: Path, data: Data, table: Table) -> None:
        self.target = target
        self.table = table
        _check_place(target, data)
        self.is_folder = table.is_folder and not _FILE_NAME.fullmatch(target.suffix.lower())
        if not self.is_folder:
            if len({type(_copier(part)) for part in table.parts}) > 1:
                raise InputError(f"{table.name} has files of several formats; name a folder")
            _copier(table.parts[0]).check_target(table.parts, target)

    def write(self, kept: NDArray[np.bool_]) -> None:
        """Write the marked records. The output appears whole and checked, or not at all."""
        parts = self.table.parts
        pieces = list(map(Piece, parts, np.split(kept, self.table.starts[1:])))
        try:
            with _workplace(self.target.parent) as folder:
                partial = folder / "output" / self.target.name
                if self.is_folder:
                    for piece in pieces:
                        if piece.kept.any():  # even a folder's name may hold a deleted value
                            _copy([piece], partial / piece.part.name, merged=False)
                else:
                    _copy(pieces, partial, merged=True)
                self.table.check_unchanged()
                for path in folder.rglob("*"):
                    path.chmod(0o700 if path.is_dir() else 0o600)

                # Taking the name first fails if something else has taken it since the check.
                if self.is_folder:
                    self.target.mkdir(0o700)
                else:
                    self.target.touch(0o600, exist_ok=False)
                partial.replace(self.target)
        except OSError as error:
            raise InputError(f"cannot write {self.target}: {error.strerror or error}") from None


def _copier(part: Part) -> Copier:
    if isinstance(part, TextPart):
        return TextCopier()
    return SheetCopier() if isinstance(part, SheetPart) else ParquetCopier()


def _copy(pieces: Sequence[Piece], file: Path, *, merged: bool) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    copier = _copier(pieces[0].part)
    copier.write(pieces, file, merged=merged)
    with file.open("rb+") as written:  # the source may be deleted next
        os.fsync(written.fileno())
    if not copier.reads_back(pieces, file, merged=merged):
        raise InputError(
            f"the copy of {pieces[0].part.name} does not read back as the kept rows, so nothing "
            "was written"
        )


def _check_place(target: Path, data: Data) -> None:
    """Refuse a name that is taken, or that would become part of the source."""
    if target.exists() or target.is_symlink():
        raise InputError(f"{target} exists; name a new file")
    if not target.parent.is_dir():
        raise InputError(f"the folder {target.parent} does not exist")
    for path in data if isinstance(data, list | tuple) else [data]:
        if isinstance(path, str | os.PathLike):
            if target.resolve().is_relative_to(Path(path).resolve()):
                raise InputError(f"{target} is inside the data's own folder; put it elsewhere")
            if target.resolve().match(str(Path(path).resolve())):
                raise InputError(f"{target} would be one of {path}; give it another name")


@contextmanager
def _workplace(parent: Path) -> Iterator[Path]:
    """A folder for its owner alone. Those that killed runs left beside it are removed."""
    for lock in parent.glob(f"{_UNFINISHED}*/{_LOCK}"):
        if not lock.parent.is_symlink():
            with suppress(OSError), FileLock(lock, blocking=False):  # a live run holds its lock
                shutil.rmtree(lock.parent)
    with TemporaryDirectory(prefix=_UNFINISHED, dir=parent) as name, FileLock(Path(name, _LOCK)):
        yield Path(name)
