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
from lkmnd.errors import InputError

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


def dataset_matrix(data: Dataset, *, timed: bool) -> Matrix:
    """The matrix of a data set's interactions; with their times if ``timed`` and it has any."""
    interactions = data.interactions()
    table = interactions.arrow()
    if not table.num_rows:
        raise InputError("the training data has no interactions")
    users, items = dataset_entities(data, "user"), dataset_entities(data, "item")
    repeats = interactions.schema.repeats.is_present
    problems = Problems("the training data", table.num_rows, remedy="remove such rows")

    ratings = times = None
    if "rating" in table.column_names:
        ratings = table["rating"].to_numpy().astype(np.float32, copy=False)
        problems.reject(~np.isfinite(ratings), "a missing or non-finite rating", table["rating"])
    if "timestamp" in table.column_names and (timed or repeats):
        times = parse_times(table["timestamp"], None, problems)
    columns: list[Any] = [
        table["user_num"].to_numpy(),
        table["item_num"].to_numpy(),
        ratings,
        times,
    ]
    if repeats and times is not None:
        keys = [times] if ratings is None else [ratings.view(np.uint32), times]
        order = np.lexsort(keys)
        columns = [None if column is None else column[order] for column in columns]
    matrix = Matrix.from_columns(users, items, *columns)
    for kind, listed, rated in (("user", users, matrix.users), ("item", items, matrix.items)):
        if listed.attributes and len(listed) > len(rated):
            matrix.unrated[kind] = listed.take(np.flatnonzero(rated.find(listed.ids).is_null()))
    return matrix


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
