"""
A folder that lkmnd writes. It touches no file that it did not write itself, and follows no link.

A manifest lists lkmnd's files. New ones are staged in ``.partial``, which is renamed to ``.ready``
once whole, and then moved into place. If that move is cut short, readers look in ``.ready`` first
and the next writer finishes it, so the folder always shows all of the old files or all of the new.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lkmnd.errors import InputError

FORMATS = {"study.json": 2, "cutoffs.json": 1, "comparison.json": 1}
"""The format that each kind of manifest is written in. Every earlier one can be read."""

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700

CELL_FILE = re.compile(r"[0-9a-f]{32}(-outputs)?\.(cell|parquet|partial|running)")
"""The names of lkmnd's files in ``cells``."""

PLAN_FILE = ".plan.json"
"""The plan of a study that has not ended."""

_WORKING_FILE = re.compile(
    rf"\.lock|\.(partial|ready)/.*|cells/{CELL_FILE.pattern}|[^/]*\.receipt\.json"
    rf"|{re.escape(PLAN_FILE)}|(.*/)?(\.DS_Store|Thumbs\.db)"
)
_SHAREABLE_FILE = re.compile(r"figures/.*|[^/]*\.(csv|html|json|md|tex|toml)")
"""The files that hold no user id. Any other is for its owner alone."""


class Folder:
    """
    A results folder, or a split's.

    Args:
        path: Where it is, or is to be.
        manifest: The name of the JSON file that marks the folder as lkmnd's.
    """

    def __init__(self, path: str | os.PathLike[str], manifest: str = "study.json") -> None:
        self.path = Path(path)
        self.manifest = manifest
        self._partial = self.path / ".partial"
        self._ready = self.path / ".ready"

    def file(self, name: str) -> Path:
        """Where to read one of the folder's files."""
        staged = self._inside(f".ready/{name}")
        return staged if staged.exists() else self._inside(name)

    def read_manifest(self) -> dict[str, Any]:
        """The manifest, if this release can read the folder."""
        manifest = self._load_manifest(self.file(self.manifest))
        if manifest is not None:
            return manifest
        problem = f"{self.path} holds no {self.manifest} written by lkmnd"
        if not (self.path / "cells").is_dir():
            raise InputError(problem)
        if self._foreign_files():
            raise InputError(f"{problem}; {self._how_to_start_again()}")
        raise InputError(f"{problem}; run the study again to finish it")

    def check(self) -> None:
        """Refuse a folder that holds anything but lkmnd's files."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; name a new or empty folder")
        self._check_working_files()
        foreign = self._foreign_files()
        if foreign:
            raise InputError(
                f"{self.path} holds {foreign[0]}, which is not part of these results; "
                "name a new or empty folder"
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. A new folder is removed again if nothing was written."""
        is_new = not self.path.exists()
        try:
            self._check_working_files()
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".lock", blocking=False):
                try:
                    shutil.rmtree(self._partial, ignore_errors=True)
                    self._move_into_place()
                    yield
                finally:
                    if is_new and _files(self.path) == [".lock"]:
                        shutil.rmtree(self.path, ignore_errors=True)
        except Timeout:
            raise InputError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror or error}") from error

    @contextmanager
    def replacing(self, manifest: dict[str, Any]) -> Iterator[Path]:
        """Yield a folder to fill, whose files then replace the earlier ones. Hold the lock."""
        try:
            self._partial.mkdir(PRIVATE_FOLDER)
            yield self._partial
            names = _files(self._partial)
            self._check_room_for(names)

            header = {"format": FORMATS[self.manifest], "written_by": "lkmnd"}
            text = json.dumps(header | manifest | {"files": names}, indent=2, allow_nan=False)
            (self._partial / self.manifest).write_text(text + "\n", "utf-8")
            for name in [*names, self.manifest]:
                if not _SHAREABLE_FILE.fullmatch(name):
                    (self._partial / name).chmod(PRIVATE_FILE)
                sync(self._partial / name)
            self._partial.rename(self._ready)
        finally:
            shutil.rmtree(self._partial, ignore_errors=True)
        self._move_into_place()

    def _move_into_place(self) -> None:
        """Replace the folder's files by those of ``.ready``, the manifest last."""
        new = self._listed(self._ready)
        if new:
            staged = new.intersection(_files(self._ready)) - {self.manifest}
            self._check_room_for(sorted(staged))
            outdated = self._listed(self.path) - new
            for name in outdated.intersection(_files(self.path)):
                self._remove(name)
            for name in [*sorted(staged), self.manifest]:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self._ready / name).replace(self.path / name)
        shutil.rmtree(self._ready, ignore_errors=True)

    def _remove(self, name: str) -> None:
        """Delete a file, and the folders that this leaves empty."""
        (self.path / name).unlink()
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    def _inside(self, name: str) -> Path:
        """The path of a file, which must not lead out of the folder."""
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{self.path / self.manifest} lists {name}, outside its folder")
        path = self.path
        for part in Path(name).parts:
            path /= part
            refuse_link(path)
        return path

    def _check_working_files(self) -> None:
        for name in (".lock", ".partial", ".ready", "cells", PLAN_FILE, self.manifest):
            refuse_link(self.path / name)
        for name in _files(self._ready):
            refuse_link(self._ready / name)

    def _check_room_for(self, names: list[str]) -> None:
        own = self._listed(self.path)
        for name in names:
            if self._inside(name).exists() and name not in own:
                raise InputError(f"{self.path / name} is in the way; move it elsewhere")

    def _foreign_files(self) -> list[str]:
        own = self._listed(self.path) | self._listed(self._ready)
        unlisted = [name for name in _files(self.path) if name not in own]
        return [name for name in unlisted if not _WORKING_FILE.fullmatch(name)]

    def _listed(self, folder: Path) -> set[str]:
        manifest = self._load_manifest(folder / self.manifest)
        return set() if manifest is None else {self.manifest, *manifest["files"]}

    def _load_manifest(self, file: Path) -> dict[str, Any] | None:
        """A manifest's content, or ``None`` if it is missing or not lkmnd's."""
        try:
            content = json.loads(file.read_bytes())
        except PermissionError:
            raise InputError(f"cannot read {file}: permission denied") from None
        except OSError:
            return None
        except ValueError:
            raise InputError(f"{file} is damaged; {self._how_to_start_again()}") from None
        if not isinstance(content, dict) or content.get("written_by") != "lkmnd":
            return None
        version = content.get("format")
        if version not in range(1, FORMATS[self.manifest] + 1):
            raise InputError(f"{file} is in format {version}; upgrade lkmnd to open it")
        names = content.get("files")
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{file} is damaged; {self._how_to_start_again()}")
        return content

    def _how_to_start_again(self) -> str:
        """Without a manifest, lkmnd cannot tell its own files from the user's."""
        cells = self.path / "cells"
        if cells.is_dir():
            return f"move {cells} into a new folder, and run the study again with that as output"
        return "write the results again, to a new folder"


def refuse_link(path: Path) -> None:
    """A link in a folder that someone sent could lead to any of the user's files."""
    if os.path.islink(path):
        raise InputError(
            f"{path} is a symbolic link, which lkmnd does not follow; remove it, or put a copy "
            "in its place"
        )


def sync(file: Path) -> None:
    """Wait until a file is on the disk, so that a rename cannot get there before its content."""
    with file.open("ab") as stream:
        os.fsync(stream.fileno())


def _files(folder: Path) -> list[str]:
    """Every file under a folder, in order. A link counts as a file, and is not followed."""
    paths = [parent / name for parent, _, names in folder.walk() for name in names]
    return sorted(path.relative_to(folder).as_posix() for path in paths)
