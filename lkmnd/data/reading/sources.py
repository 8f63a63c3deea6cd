"""Finding the ratings and the attribute tables in a file, a folder or a zip."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from xopen import xopen

from lkmnd.errors import InputError

type File = Path | zipfile.Path

_MOVIELENS = {
    "ratings.csv": {"item": "movies.csv", "tags": "tags.csv"},
    "ratings.dat": {"item": "movies.dat", "user": "users.dat", "tags": "tags.dat"},
    "u.data": {"item": "u.item", "user": "u.user"},
}


@dataclass(frozen=True)
class Source:
    """The files of one data set."""

    name: str
    ratings: File
    attributes: dict[str, File] = field(default_factory=dict)
    """By ``"user"``, ``"item"`` and ``"tags"``."""


def locate(path: Path) -> Source:
    """The files that a path stands for."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise InputError(f"{path} is a spreadsheet; save it as CSV")
    if path.suffix.lower() == ".zip":
        try:
            return _search(path.name, zipfile.Path(path))
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {path}: {error}") from None
    if path.is_dir() and path.suffix.lower() != ".parquet":
        return _search(path.resolve().name, path)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device; save the data to a file first")
    return Source(path.name, path)


@contextmanager
def open_bytes(file: File) -> Iterator[BinaryIO]:
    """The content of a file, decompressed."""
    try:
        with xopen(file, "rb", threads=0) if isinstance(file, Path) else file.open("rb") as stream:
            yield cast(BinaryIO, stream)
    except (OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"cannot read {file}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _search(name: str, folder: File) -> Source:
    entries = {e.name: e for e in folder.iterdir() if not e.name.startswith((".", "__MACOSX"))}
    layouts = dict(_MOVIELENS)
    if len(recbole := [n.removesuffix(".inter") for n in entries if n.endswith(".inter")]) == 1:
        layouts[f"{recbole[0]}.inter"] = {kind: f"{recbole[0]}.{kind}" for kind in ("user", "item")}
    for ratings, others in layouts.items():
        if ratings in entries:
            found = {kind: entries[file] for kind, file in others.items() if file in entries}
            return Source(name, entries[ratings], found)
    if len(entries) == 1:
        (only,) = entries.values()
        return _search(name, only) if only.is_dir() else Source(name, only)
    raise InputError(f"{name} holds none of {', '.join(_MOVIELENS)}; name the ratings file itself")
