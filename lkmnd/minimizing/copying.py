"""Copying some of a source's rows to a new file, with all their columns as they were."""

import io
import shutil
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet
from xopen import xopen

from lkmnd.data.log import Events
from lkmnd.data.reading import Data, is_dataset_folder, load_dataset
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.reading.sources import File, locate
from lkmnd.data.reading.tables import is_parquet, log_layout, read_parquet
from lkmnd.errors import InputError


def check_target(data: Data, target: Path) -> None:
    """Refuse a file that exists, would become part of the source, or misnames its form."""
    if target.exists() or target.is_symlink():
        raise InputError(f"{target} exists; name a new file")
    if not target.parent.is_dir():
        raise InputError(f"the folder {target.parent} does not exist")
    if (path := _path(data)) and target.resolve().is_relative_to(path.resolve()):
        raise InputError(f"{target} is inside the data's own folder; put it elsewhere")
    if _text_file(data) is None:
        if target.suffix.lower() != ".parquet":
            raise InputError(f"this data is written as Parquet; end {target.name} in .parquet")
    elif target.suffix.lower() in (".parquet", ".zip", ".xlsx"):
        raise InputError(
            f"this data is text, and is written as it is; do not end the name in {target.suffix}"
        )


def copy_rows(data: Data, kept: NDArray[np.bool_], target: Path, options: ReadOptions) -> None:
    """Write the marked records. The file appears whole or not at all."""
    try:
        with TemporaryDirectory(prefix=".lkmnd-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            if (file := _text_file(data)) is not None:
                with io.TextIOWrapper(
                    xopen(partial, "wb", threads=0), "latin-1", newline=""
                ) as text:
                    text.writelines(log_layout(file, options).copy(kept))
            else:
                parquet.write_table(_table(data).filter(kept), partial, compression="zstd")
            if (path := _path(data)) and path.is_file():
                shutil.copymode(path, partial)
            target.touch(exist_ok=False)
            partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from None


def _path(data: Data) -> Path | None:
    return Path(data) if isinstance(data, str | PathLike) else None


def _text_file(data: Data) -> File | None:
    if (path := _path(data)) is None or is_dataset_folder(path):
        return None
    return None if is_parquet(file := locate(path).ratings) else file


def _table(data: Data) -> pa.Table:
    if path := _path(data):
        if not is_dataset_folder(path):
            return read_parquet(locate(path).ratings)
        data = load_dataset(path)
    if isinstance(data, pd.DataFrame):
        return pa.Table.from_pandas(data, preserve_index=any(data.index.names))
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, Events | str | PathLike):
        raise InputError("a log no longer has its source's other columns; pass the source itself")
    return data.interactions().arrow(ids=True)
