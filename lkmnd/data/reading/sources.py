"""Finding the files of a log, and its attribute tables, in paths, patterns, folders and zips."""

import glob
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from xopen import xopen

from lkmnd.errors import InputError

type File = Path | zipfile.Path
type Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_MOVIELENS = {
    "ratings.csv": {"item": "movies.csv", "tags": "tags.csv"},
    "ratings.dat": {"item": "movies.dat", "user": "users.dat", "tags": "tags.dat"},
    "u.data": {"item": "u.item", "user": "u.user"},
}
_NETFLIX = re.compile(r"training_set|combined_data_\d\.txt")
_NOT_DATA = re.compile(r"[._][^=]*|~\$.*|(readme|licen[cs]e)(\..*)?|.*\.(md|crc)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """The files of one data set."""

    name: str
    files: dict[str, File]
    """The files with the log's rows, in order, by their paths below the folder that they share."""
    attributes: dict[str, File] = field(default_factory=dict)
    """By ``"user"``, ``"item"`` and ``"tags"``."""
    is_folder: bool = False
    """Whether a folder, a pattern or several files were named."""


def locate(paths: Paths) -> Source:
    """The files that a path, a pattern, or several of them stand for."""
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = [path for pattern in named for path in _expand(Path(pattern))]
    if not found:
        raise InputError("no data: the list of files is empty")
    if len(named) == 1 and found == [Path(named[0])]:
        return _locate_one(found[0])

    files = [file for path in found for file in _files_in(path)]
    if not files:
        raise InputError(f"{found[0]} holds no data")
    distinct = list(dict.fromkeys(Path(os.path.abspath(str(file))) for file in files))
    folder = Path(os.path.commonpath([file.parent for file in distinct]))
    while "=" in folder.name:  # a partition's value belongs to its rows
        folder = folder.parent
    return Source(folder.name, _by_path(distinct, folder), is_folder=True)


@contextmanager
def open_bytes(file: File) -> Iterator[BinaryIO]:
    """The content of a file, decompressed."""
    try:
        with xopen(file, "rb", threads=0) if isinstance(file, Path) else file.open("rb") as stream:
            yield cast(BinaryIO, stream)
    except (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {file}: {cause}") from None


def _expand(path: Path) -> list[Path]:
    found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))
    if not found:
        raise InputError(f"{path} does not exist")
    if not all(match.is_file() or match.is_dir() for match in found):
        raise InputError(f"{path} is a pipe or a device; save the data to a file first")
    return found if path.exists() else [m for m in found if not _NOT_DATA.fullmatch(m.name)]


def _locate_one(path: Path) -> Source:
    try:
        if path.is_dir():
            return _search(path.resolve().name, path)
        if path.suffix.lower() == ".zip":
            return _search(path.name, zipfile.Path(path))
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return Source(path.name, {path.name: path})


def _search(name: str, folder: File) -> Source:
    """A data set in a well-known layout, or else all the files below a folder."""
    entries = {entry.name: entry for entry in _entries(folder)}
    on_disk = isinstance(folder, Path)
    layouts = dict(_MOVIELENS)
    stems = [entry.removesuffix(".inter") for entry in entries if entry.endswith(".inter")]
    if len(stems) == 1:
        layouts[f"{stems[0]}.inter"] = {kind: f"{stems[0]}.{kind}" for kind in ("user", "item")}
    for ratings, others in layouts.items():
        if ratings in entries and entries[ratings].is_file():
            attributes = {kind: entries[file] for kind, file in others.items() if file in entries}
            return Source(name, {ratings: entries[ratings]}, attributes, is_folder=on_disk)

    chosen = [entries[entry] for entry in entries if _NETFLIX.fullmatch(entry)]
    chosen = chosen or list(entries.values())
    if len(chosen) == 1 and chosen[0].is_dir() and "=" not in chosen[0].name:
        return _search(name, chosen[0])
    if len(chosen) == 1 and isinstance(chosen[0], Path) and chosen[0].suffix.lower() == ".zip":
        return _search(name, zipfile.Path(chosen[0]))
    files = [file for entry in chosen for file in _files_in(entry)]
    if not files:
        raise InputError(f"{name} holds no data")
    return Source(name, _by_path(files, folder), is_folder=on_disk or len(files) > 1)


def _entries(folder: File) -> list[File]:
    if (folder / "_delta_log").exists() or (folder / ".hoodie").exists():
        raise InputError(
            f"{folder} is a Delta or Hudi table, whose files also hold replaced and deleted rows; "
            "export its current rows as Parquet"
        )
    entries: list[File] = [e for e in folder.iterdir() if not _NOT_DATA.fullmatch(e.name)]
    return sorted(entries, key=lambda entry: entry.name)


def _files_in(entry: File) -> list[File]:
    if not entry.is_dir():
        return [entry]
    return [file for child in _entries(entry) for file in _files_in(child)]


def _by_path(files: Sequence[File], folder: File) -> dict[str, File]:
    return {Path(str(file)).relative_to(str(folder)).as_posix(): file for file in files}
