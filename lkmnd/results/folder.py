"""
A folder that lkmnd writes. It never overwrites a file that it did not write itself.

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

FORMATS = {"study.json": 2, "cutoffs.json": 1}
"""The format that each kind of manifest is written in. Every earlier one can be read."""

_WORKING_FILES = re.compile(
    r"\.lock|\.(partial|ready)/.*|cells/[0-9a-f]{32}[-.][a-z.]+|(.*/)?(\.DS_Store|Thumbs\.db)"
)


class Folder:
    """``manifest`` names the JSON file that marks the folder as lkmnd's."""

    def __init__(self, path: str | os.PathLike[str], manifest: str = "study.json") -> None:
        self.path, self.manifest = Path(path), manifest
        self._partial, self._ready = self.path / ".partial", self.path / ".ready"

    def file(self, name: str) -> Path:
        """Where to read one of the folder's files."""
        return self._ready / name if (self._ready / name).exists() else self.path / name

    def read_manifest(self) -> dict[str, Any]:
        """The manifest, if this release can read the folder."""
        manifest = _manifest(self.file(self.manifest))
        if manifest is None:
            unfinished = "; run the study again to finish it" * (self.path / "cells").is_dir()
            raise InputError(f"{self.path} holds no {self.manifest} written by lkmnd{unfinished}")
        return manifest

    def check(self) -> None:
        """Refuse a folder that holds anything but lkmnd's files."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; name a new or empty folder")
        own = self._listed(self.path) | self._listed(self._ready)
        for name in _files(self.path):
            if name not in own and not _WORKING_FILES.fullmatch(name):
                raise InputError(
                    f"{self.path} holds {name}, which is not part of these results; "
                    "name a new or empty folder"
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. A new folder is removed again if nothing was written."""
        is_new, lock = not self.path.exists(), FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with lock:
                try:
                    shutil.rmtree(self._partial, ignore_errors=True)
                    self._finish()
                    yield
                finally:
                    if is_new and list(_files(self.path)) == [".lock"]:
                        shutil.rmtree(self.path, ignore_errors=True)
        except Timeout:
            raise InputError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror or error}") from error

    @contextmanager
    def replacing(self, manifest: dict[str, Any]) -> Iterator[Path]:
        """Yield a folder to fill, whose files then replace the earlier ones. Hold the lock."""
        try:
            self._partial.mkdir()
            yield self._partial
            names = sorted(_files(self._partial))
            for name in set(names) - self._listed(self.path):
                if (self.path / name).exists():
                    raise InputError(f"{self.path / name} is in the way; move it elsewhere")
            content = (
                {"format": FORMATS[self.manifest], "written_by": "lkmnd"}
                | manifest
                | {"files": names}
            )
            text = json.dumps(content, indent=2, allow_nan=False)
            (self._partial / self.manifest).write_text(text + "\n", "utf-8")
            for name in [*names, self.manifest]:
                sync(self._partial / name)
            self._partial.rename(self._ready)
        finally:
            shutil.rmtree(self._partial, ignore_errors=True)
        self._finish()

    def _finish(self) -> None:
        """Move the files of ``.ready`` into place, the manifest last."""
        if new := self._listed(self._ready):
            for name in (self._listed(self.path) - new) & set(_files(self.path)):
                (self.path / name).unlink()
                with suppress(OSError):
                    for parent in Path(name).parents[:-1]:
                        (self.path / parent).rmdir()
            for name in sorted(_files(self._ready), key=lambda name: name == self.manifest):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self._ready / name).replace(self.path / name)
        shutil.rmtree(self._ready, ignore_errors=True)

    def _listed(self, folder: Path) -> set[str]:
        manifest = _manifest(folder / self.manifest)
        return set() if manifest is None else {self.manifest, *manifest["files"]}


def sync(file: Path) -> None:
    """Wait until a file is on the disk, so that a rename cannot get there before its content."""
    with file.open("ab") as stream:
        os.fsync(stream.fileno())


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in folder.walk():
        yield from ((parent / name).relative_to(folder).as_posix() for name in names)


def _manifest(file: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(content, dict) or content.get("written_by") != "lkmnd":
        return None
    version = content.get("format")
    if version not in range(1, FORMATS[file.name] + 1):
        raise InputError(f"{file} is in format {version}; upgrade lkmnd to open it")
    return content if isinstance(content.get("files"), list) else None
