"""The one reader behind every command: files, folders, data sets and frames into a log."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from lkmnd.data.log import Events, Log
from lkmnd.data.reading.attributes import read_attributes, read_tags
from lkmnd.data.reading.decoding import decode
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.reading.sources import locate
from lkmnd.data.reading.tables import frame_table, read_table
from lkmnd.errors import InputError

if TYPE_CHECKING:
    from lenskit.data import Dataset

type Data = str | os.PathLike[str] | pd.DataFrame | pa.Table | Dataset | Events


def read_log(data: Data, **options: Any) -> Log:
    """
    Read interactions into a log sorted by time.

    Args:
        data: A file, a MovieLens folder or zip, a LensKit data set or its folder, or a frame.
        options: The fields of :class:`~lkmnd.data.reading.options.ReadOptions`.
    """
    return read_events(data, ReadOptions.check(options)).sorted()


def read_events(data: Data, options: ReadOptions) -> Events:
    """Read interactions, leaving them in the order of their source."""
    described: dict[str, Any] = {}
    if isinstance(data, Events):
        events = data
    elif isinstance(data, pd.DataFrame | pa.Table):
        events = decode(frame_table(data, options), options)
    elif not isinstance(data, str | os.PathLike):
        events = _read_dataset(data, options)
    elif is_dataset_folder(Path(data)):
        events = replace(_read_dataset(load_dataset(Path(data)), options), name=Path(data).name)
    else:
        source = locate(Path(data))
        events = replace(decode(read_table(source.ratings, options), options), name=source.name)
        described = dict(source.attributes)

    if tags := options.tag_file or described.get("tags"):
        events = replace(events, tags=read_tags(tags, options.time_format))
    described.pop("tags", None)

    given = {"user": options.user_file, "item": options.item_file}
    for kind, file in (described | {k: file for k, file in given.items() if file}).items():
        entities, attributes = getattr(events, f"{kind}s"), read_attributes(file, kind)
        if given[kind] and attributes.find(entities.ids).null_count == len(entities):
            raise InputError(
                f"{file} describes none of the {kind}s: its ids look like "
                f"{attributes.ids[0].as_py()!r}, the data's like {entities.ids[0].as_py()!r}"
            )
        events = replace(events, **{f"{kind}s": entities.described_by(attributes)})
    return events


def is_dataset_folder(path: Path) -> bool:
    """Whether a path holds a saved LensKit data set."""
    return (path / "schema.json").is_file()


def load_dataset(folder: Path) -> "Dataset":
    """A saved LensKit data set."""
    from lenskit.data import Dataset

    try:
        return Dataset.load(folder)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the LensKit data set {folder}: {error}") from None


def _read_dataset(data: Any, options: ReadOptions) -> Events:
    from lenskit.data import Dataset

    from lkmnd.data.datasets import dataset_entities

    if not isinstance(data, Dataset):
        raise InputError(f"cannot read a {type(data).__name__}; pass a path, Dataset or DataFrame")
    table = frame_table(data.interactions().arrow(ids=True), options, data.name or "the data set")
    events = decode(table, options)
    return replace(
        events,
        users=events.users.described_by(dataset_entities(data, "user")),
        items=events.items.described_by(dataset_entities(data, "item")),
    )
