"""Between lkmnd's arrays and LensKit's ``Dataset``."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from lenskit.data import Dataset, DatasetBuilder
from lenskit.data.schema import AllowableTroolean, AttrLayout, ColumnSpec
from numpy.typing import NDArray

from lkmnd.data.entities import Entities, decoded
from lkmnd.data.matrix import Matrix
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.times import parse_times
from lkmnd.data.window import Window
from lkmnd.errors import InputError

EVENTS = "event"
"""The relationship that holds every event, in a data set whose pairs repeat."""
_INTERACTIONS = "rating"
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
    if repeats:
        return window.sorted()
    if "count" in table.column_names:
        return _with_counts(window, table["count"].fill_null(1).to_numpy())
    return window


def _with_counts(window: Window, counts: NDArray[Any]) -> Window:
    """A window of distinct pairs, whose matrix says how many events each stands for."""
    if counts.max() <= 1:
        return window
    window = replace(window, columns=window.columns | {"count": pa.array(counts)})
    matrix = window.matrix
    return window.with_matrix(replace(matrix, counts=np.maximum(counts[matrix.latest], 1)))


def to_dataset(rows: Window | Matrix, name: str | None = None) -> Dataset:
    """
    A data set that holds a window and nothing else.

    Its interactions have each pair once. If pairs repeat, the relationship ``event`` has them all.
    """
    window = rows if isinstance(rows, Window) else Window.of_matrix(rows)
    matrix = window.matrix
    tables = {_INTERACTIONS: _pair_table(window)}
    if matrix.counts is not None and len(window) > len(matrix):
        tables[EVENTS] = _event_table(window.sequences.events)

    # The builder would look up, check and sort every row again, so it only supplies the schema.
    builder = DatasetBuilder(name)
    entities = {"user": matrix.users, "item": matrix.items}
    for kind, members in entities.items():
        builder.add_entities(kind, members.ids[:1])
    builder.add_relationship_class(_INTERACTIONS, ["user", "item"], False, "default")
    if EVENTS in tables:
        builder.add_relationship_class(EVENTS, ["user", "item"], True, False)
    container = builder.build_container()

    for kind, table in tables.items():
        container.tables[kind] = table
        relationship = container.schema.relationships[kind]
        relationship.attributes = {name: ColumnSpec() for name in table.column_names[2:]}
        relationship.repeats = (
            AllowableTroolean.PRESENT if kind == EVENTS else AllowableTroolean.FORBIDDEN
        )
    for kind, members in entities.items():
        container.tables[kind] = pa.table({f"{kind}_id": members.ids, **members.attributes})
        container.schema.entities[kind].attributes = {
            name: members.specs.get(name) or _column_spec(values)
            for name, values in members.attributes.items()
        }
    return Dataset(container)  # type: ignore[abstract]


def _pair_table(window: Window) -> pa.Table:
    """Each pair with its latest event's columns, its count and its summed weight."""
    matrix = window.matrix
    columns = _basic_columns(matrix)
    if matrix.counts is not None:
        columns["count"] = matrix.counts
    elif matrix.ratings is None:
        columns["count"] = np.ones(len(matrix), np.int32)
    for name, values in window.columns.items():
        columns[name] = decoded(values.take(matrix.latest))
    if matrix.weights is not None:
        columns["weight"] = matrix.weights
    return pa.table(columns)


def _event_table(events: Window) -> pa.Table:
    others = {name: decoded(values) for name, values in events.columns.items()}
    return pa.table(_basic_columns(events) | others)


def _basic_columns(rows: Window | Matrix) -> dict[str, Any]:
    columns: dict[str, Any] = {"user_num": rows.user_codes, "item_num": rows.item_codes}
    if rows.ratings is not None:
        columns["rating"] = rows.ratings
    if rows.times is not None:
        columns["timestamp"] = rows.times.view("datetime64[ns]")
    return columns


def _column_spec(values: pa.Array) -> ColumnSpec:
    listed = pa.types.is_list(values.type) or pa.types.is_large_list(values.type)
    return ColumnSpec(layout=AttrLayout.LIST if listed else AttrLayout.SCALAR)
