"""Between lkmnd's arrays and LensKit's ``Dataset``."""

from typing import Any

import numpy as np
import pyarrow as pa
from lenskit.data import Dataset, DatasetBuilder
from lenskit.data.schema import AllowableTroolean, AttrLayout, ColumnSpec

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Matrix
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.times import parse_times
from lkmnd.data.window import Window
from lkmnd.errors import InputError

EVENTS = "event"
"""The relationship that holds every event, in a data set whose pairs repeat."""
_WHOLE_LOG_SUMMARIES = ("tag_counts", "tag_genome")
"""Item attributes that LensKit's MovieLens loader computes from all time, the future included."""


def dataset_entities(data: Dataset, kind: str) -> Entities:
    """Every ``"user"`` or ``"item"`` of a data set, with its static attributes."""
    entities = data.entities(kind)
    table = entities.arrow()
    specs = {
        name: spec
        for name, spec in entities.schema.attributes.items()
        if name not in _WHOLE_LOG_SUMMARIES
    }
    attributes = {name: table[name].combine_chunks() for name in specs}
    return Entities(table[f"{kind}_id"].combine_chunks(), attributes, specs)


def dataset_window(data: Dataset, *, timed: bool) -> Window:
    """A data set's events; with their times if they repeat, or if ``timed``."""
    has_events = EVENTS in data.schema.relationships
    interactions = data.relationships(EVENTS) if has_events else data.interactions()
    table = interactions.arrow()
    if not table.num_rows:
        raise InputError("the training data has no interactions")
    repeats = interactions.schema.repeats.is_present
    problems = Problems("the training data", table.num_rows, remedy="remove such rows")

    ratings = None
    if "rating" in table.column_names:
        ratings = table["rating"].to_numpy().astype(np.float32, copy=False)
        problems.reject(~np.isfinite(ratings), "a missing or non-finite rating", table["rating"])
    times = None
    if "timestamp" in table.column_names and (timed or repeats):
        times = parse_times(table["timestamp"], None, problems)
    names = [name for name in ("weight", "session") if name in table.column_names]
    window = Window(
        users=dataset_entities(data, "user"),
        items=dataset_entities(data, "item"),
        user_codes=table["user_num"].to_numpy(),
        item_codes=table["item_num"].to_numpy(),
        times=times,
        ratings=ratings,
        columns={name: table[name].combine_chunks() for name in names},
        describes_unrated=True,
        in_time_order=False,
    )
    return window.sorted() if repeats else window


def to_dataset(matrix: Matrix, name: str | None = None) -> Dataset:
    """A data set that holds the matrix and nothing else."""
    columns: dict[str, Any] = {"user_num": matrix.user_codes, "item_num": matrix.item_codes}
    if matrix.ratings is not None:
        columns["rating"] = matrix.ratings
    if matrix.times is not None:
        columns["timestamp"] = matrix.times.view("datetime64[ns]")

    # The builder would look up, check and sort every row again, so it only supplies the schema.
    builder = DatasetBuilder(name)
    for kind, entities in (("user", matrix.users), ("item", matrix.items)):
        builder.add_entities(kind, entities.ids[:1])
    builder.add_relationship_class("rating", ["user", "item"], False, "default")
    container = builder.build_container()
    relationship = container.schema.relationships["rating"]
    relationship.repeats = AllowableTroolean.FORBIDDEN
    relationship.attributes = {name: ColumnSpec() for name in list(columns)[2:]}
    container.tables["rating"] = pa.table(columns)
    for kind, entities in (("user", matrix.users), ("item", matrix.items)):
        container.tables[kind] = pa.table({f"{kind}_id": entities.ids, **entities.attributes})
        container.schema.entities[kind].attributes = {
            name: entities.specs.get(name) or _column_spec(values)
            for name, values in entities.attributes.items()
        }
    return Dataset(container)  # type: ignore[abstract]


def _column_spec(values: pa.Array) -> ColumnSpec:
    listed = pa.types.is_list(values.type) or pa.types.is_large_list(values.type)
    return ColumnSpec(layout=AttrLayout.LIST if listed else AttrLayout.SCALAR)
