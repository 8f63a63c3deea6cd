"""
The one reader behind every command: files, folders, data sets and frames into a log.

``sources`` finds the files, ``tables`` joins them into one table of batches, ``scan`` gives the
columns their roles, and ``decoding`` turns the chosen rows into events.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lkmnd.data.log import Events, Log
from lkmnd.data.reading.attributes import read_attributes, read_tags
from lkmnd.data.reading.columns import names_columns, parse_columns
from lkmnd.data.reading.decoding import decode, nothing_chosen
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.reading.parts import FramePart
from lkmnd.data.reading.scan import Scan
from lkmnd.data.reading.sources import File, Paths, Source, locate
from lkmnd.data.reading.tables import Table, open_table
from lkmnd.data.sampling import UserSample
from lkmnd.errors import InputError

if TYPE_CHECKING:
    from lenskit.data import Dataset

type Data = Paths | pd.DataFrame | pa.Table | Dataset | Events


def read_log(data: Data, **options: Any) -> Log:
    """
    Read interactions into a log sorted by time.

    Args:
        data: A file, a folder, a zip, a pattern such as ``"events/*.csv"`` or a list of files; a
            LensKit data set or its folder; or a pandas or Arrow table.
        options: The fields of :class:`~lkmnd.data.reading.options.ReadOptions`.

    Returns:
        The log, which can be passed wherever data is.

    Raises:
        InputError: If the data is unclear or has an invalid row. The message names the remedy.

    Example:
        >>> log = lkmnd.read_log("orders.csv", columns="item=sku", where="quantity > 0")
        >>> print(log.describe())
    """
    return read_events(data, ReadOptions.check(options)).sorted()


def read_events(
    data: Data,
    options: ReadOptions,
    *,
    conditions: Sequence[str] = (),
    user_sample: float = 1.0,
    seed: int = 42,
) -> Events:
    """
    Read interactions, leaving them in the order of their source.

    Args:
        data: Anything that :func:`read_log` takes.
        options: How to read it.
        conditions: SQL conditions, each of which becomes an entry of ``Events.marks``.
        user_sample: The share of the users whose rows are read. The others take no memory.
        seed: Which users those are.
    """
    sample = UserSample(user_sample, seed)
    if isinstance(data, Events):
        return _described(_choose(data, options, conditions, sample), {}, options)
    opened = open_data(data)
    events = decode(Scan(table_of(opened, options), options, conditions), sample)
    if not isinstance(opened, Source | pd.DataFrame | pa.Table):
        from lkmnd.data.datasets import dataset_entities

        events = replace(
            events,
            users=events.users.described_by(dataset_entities(opened, "user")),
            items=events.items.described_by(dataset_entities(opened, "item")),
            name=Path(data).name if isinstance(data, str | os.PathLike) else events.name,
        )
    return _described(events, opened.attributes if isinstance(opened, Source) else {}, options)


def open_data(data: Data) -> "Source | pd.DataFrame | pa.Table | Dataset":
    """The files that some data stands for, or the data itself if it is in memory."""
    if isinstance(data, pd.DataFrame | pa.Table):
        return data
    if isinstance(data, str | os.PathLike):
        is_dataset = Path(data, "schema.json").is_file()
        return _load_dataset(Path(data)) if is_dataset else locate(data)
    if isinstance(data, list | tuple) and all(isinstance(path, str | os.PathLike) for path in data):
        return open_data(data[0]) if len(data) == 1 else locate(data)

    from lenskit.data import Dataset

    if not isinstance(data, Dataset):
        raise InputError(f"cannot read a {type(data).__name__}; pass a path, Dataset or DataFrame")
    return data


def table_of(opened: "Source | pd.DataFrame | pa.Table | Dataset", options: ReadOptions) -> Table:
    """The records of what :func:`open_data` gave."""
    if isinstance(opened, Source):
        is_header = partial(names_columns, given=parse_columns(options.columns))
        return open_table(opened, is_header, drop_ragged=options.drop_invalid)
    if isinstance(opened, pd.DataFrame | pa.Table):
        return Table("data", [FramePart("data", opened)])
    interactions = opened.interactions().arrow(ids=True)
    return Table(opened.name or "the data set", [FramePart("data", interactions)])


def _load_dataset(folder: Path) -> "Dataset":
    from lenskit.data import Dataset

    try:
        return Dataset.load(folder)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the LensKit data set {folder}: {error}") from None


def _choose(
    events: Events, options: ReadOptions, conditions: Sequence[str], sample: UserSample
) -> Events:
    """Apply conditions and a sample to events that were read before."""
    for name in options.carried:
        if name not in events.columns:
            raise InputError(f"the log has no column {name!r}; give carry to read_log as well")
    wanted = [text for text in (*conditions, options.where) if text and text not in events.marks]
    marks = dict(events.marks)
    if wanted:
        table = Table(events.name, [FramePart("data", events.to_arrow())])
        roles = {"user": "user_id", "item": "item_id", "time": "timestamp"}
        roles["rating"] = "-" if events.ratings is None else "rating"
        scan = Scan(table, ReadOptions(columns=roles, null_ids="keep"), wanted)
        ((_, batch),) = scan.batches([], scan.conditions)
        marks |= {condition.text: scan.holds(condition, batch) for condition in scan.conditions}

    events = replace(events, marks={text: marks[text] for text in (*events.marks, *conditions)})
    if options.where:
        if not marks[options.where].any():
            raise nothing_chosen(events.name, options.where, UserSample())
        events = events.only(np.flatnonzero(marks[options.where]), f"where {options.where}")
    return events.sample_users(sample.share, sample.seed)


def _described(events: Events, found: dict[str, File], options: ReadOptions) -> Events:
    """Add the tags and attributes of the files that the options name, or else of those found."""
    tag_file = options.tag_file or found.get("tags")
    if tag_file:
        events = replace(events, tags=read_tags(tag_file, options.time_format))

    described = {"user": events.users, "item": events.items}
    for kind, given in (("user", options.user_file), ("item", options.item_file)):
        file = given or found.get(kind)
        if file is None:
            continue
        entities = described[kind]
        attributes = read_attributes(file, kind)
        if given and attributes.find(entities.ids).null_count == len(entities):
            raise InputError(
                f"{file} describes none of the {kind}s: its ids look like "
                f"{attributes.ids[0].as_py()!r}, the data's like {entities.ids[0].as_py()!r}"
            )
        described[kind] = entities.described_by(attributes)
    return replace(events, users=described["user"], items=described["item"])
