"""A log's table with the roles of its columns, and the user's conditions on its rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lkmnd.data.reading import values
from lkmnd.data.reading.columns import (
    REQUIRED,
    Roles,
    columns_called,
    find_roles,
    headerless_order,
    parse_columns,
)
from lkmnd.data.reading.conditions import Expression
from lkmnd.data.reading.delimited import DelimitedPart
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.tables import Table, partition_of
from lkmnd.data.reading.times import TimeParser, are_numbers
from lkmnd.data.reading.values import Column
from lkmnd.errors import InputError, unknown

_LOG_NAMES = {"user": "user_id", "item": "item_id", "time": "timestamp"}
"""What a log calls the column of a role, where that is not the role's own name."""
_RESERVED = (
    *_LOG_NAMES.values(),
    "rating",
    "query",
    "count",
    "event",
    "weight",
    "session",
    "user_num",
    "item_num",
)
_SAMPLED_TIMES = 20_000
"""How many times of each batch go into settling their format."""


class Scan:
    """Passes over a log that may be larger than memory."""

    def __init__(self, table: Table, options: ReadOptions, conditions: Sequence[str] = ()) -> None:
        self.table = table
        self.options = options
        self.notes: list[str] = []
        """What was assumed."""
        self.roles = self._find_roles()
        self.carried = [self._carried_column(name) for name in options.carried]

        self._time: Expression | None = None
        if self.roles["time"] not in table.names:
            self._time = Expression(self.roles["time"], table.names)
        self._aliases = {_LOG_NAMES.get(role, role): column for role, column in self.roles.items()}
        usable = [*table.names, *self._aliases]
        self.where = Expression(options.where, usable) if options.where else None
        self.conditions = [Expression(text, usable) for text in dict.fromkeys(conditions)]
        self._written_types: dict[str, pa.DataType] = {}
        self._check_parts()
        for part in table.parts:
            part.repetitive = frozenset(self.roles.values()) - {self.roles["time"]}

    def batches(
        self, columns: Sequence[str], conditions: Sequence[Expression] = ()
    ) -> Iterator[tuple[int, pa.Table]]:
        """
        Each batch's first position, and its columns: those named and those the conditions use.

        If the time is an expression, its values are the column of that name.
        """
        used = [self._column(name) for condition in conditions for name in condition.names]
        time = self.roles["time"]
        if time in used:
            # Its own pass must not start within this one. Numbers can be compared without it.
            with suppress(InputError):
                _ = self.time_parser
        names = [*columns, *used]
        computed = self._time if time in names else None
        if computed:
            names = [name for name in (*names, *computed.names) if name != time]
        self._find_types([*used, *(computed.names if computed else [])])

        for start, batch in self.table.batches(list(dict.fromkeys(names)) or self.table.names[:1]):
            if computed:
                typed = {name: self._typed(name, batch) for name in computed.names}
                batch = batch.append_column(time, computed.values(typed, len(batch)))
            yield start, batch

    def holds(self, condition: Expression, batch: pa.Table) -> NDArray[np.bool_]:
        """The rows of a batch that meet a condition."""
        time = self.roles["time"]
        columns = {name: self._typed(self._column(name), batch) for name in condition.names}
        times = [name for name in columns if self._column(name) == time]
        if not times:
            return condition.holds(columns, len(batch))

        # A column of Unix times may be compared with a number or with a date.
        if are_numbers(batch[time]):
            numbers = {name: _time_numbers(columns[name]) for name in times}
            with suppress(InputError):
                return condition.holds(columns | numbers, len(batch))
        problems = Problems(self.table.name, len(batch), dropping=True)
        parsed = self.time_parser.parse(batch[time], problems)
        dates = pa.array(parsed.view("datetime64[ns]"), mask=problems.dropped)
        return condition.holds(columns | dict.fromkeys(times, dates), len(batch))

    def problems(self, positions: Sequence[int] | NDArray[np.integer]) -> Problems:
        """Where to report the bad rows among the records at these positions."""
        return Problems(
            self.table.name,
            len(positions),
            where=lambda row: self.table.place(int(positions[row])),
            dropping=self.options.drop_invalid,
        )

    def is_null_id(self, ids: Column) -> NDArray[np.bool_]:
        """Which ids, such as ``NA``, may stand for none."""
        if self.options.null_ids == "keep" or not values.is_text(ids):
            return np.zeros(len(ids), np.bool_)
        return np.asarray(values.is_null_word(ids))

    def names_nobody(self, ids: pa.Array) -> NDArray[np.bool_]:
        """Which ids are missing, or may stand for a missing one."""
        return np.asarray(ids.is_null()) | self.is_null_id(ids)

    @cached_property
    def time_parser(self) -> TimeParser:
        """A parser for batches, whose format a sample from the whole log has settled."""
        time = self.roles["time"]
        samples = []
        positions = []
        for start, batch in self.batches([time]):
            rows = np.arange(0, len(batch), -(-len(batch) // _SAMPLED_TIMES))
            samples.append(values.decoded(batch[time].take(rows)))
            positions.append(start + rows)
        parser = TimeParser(self.options.time_format, time)
        if samples:  # their invalid rows are left to their own batches
            problems = replace(self.problems(np.concatenate(positions)), dropping=True)
            parser.parse(values.joined(samples), problems)
        return parser

    def _find_roles(self) -> Roles:
        table = self.table
        given = parse_columns(self.options.columns)
        first = table.parts[0]
        if isinstance(first, DelimitedPart) and first.layout.header is None:
            if not given:
                given = headerless_order(first.layout.sample, first.name)
                self.notes.append(f"no header, read as {', '.join(given)}")
            elif not isinstance(given, list) and not set(given.values()) & set(table.names):
                raise InputError(
                    f"{first.name} has no header; list its columns, as in --columns user,item,time"
                )
        roles = find_roles(table.names, given, table.name)
        if "event" in roles and "event" not in given:
            self.notes.append(f"{roles['event']!r} is the type of event")
        spare = [name for name in table.names if name not in roles.values()]
        if spare and not given and roles.keys().isdisjoint({"rating", "event"}):
            listed = ", ".join(map(repr, spare[:8]))
            self.notes.append(f"if one of {listed} is the rating, add --columns rating=NAME")
        return roles

    def _carried_column(self, name: str) -> str:
        found = columns_called(name, self.table.names)
        if len(found) != 1:
            raise InputError(f"--carry: {unknown('column', name, self.table.names)}")
        if found[0] in _RESERVED:
            raise InputError(
                f"--carry: the name {found[0]!r} has its own meaning for models; give the column "
                "a role with --columns, or rename it"
            )
        return found[0]

    def _check_parts(self) -> None:
        for part in self.table.parts:
            names = {*part.names, *partition_of(part)}
            for role in REQUIRED:
                if self.roles[role] in self.table.names and self.roles[role] not in names:
                    raise InputError(
                        f"{part.name} lacks the {role} column {self.roles[role]!r} of the other "
                        "files; name only the log's files, as with 'folder/events-*.csv'"
                    )

    def _column(self, name: str) -> str:
        """The column that a name in a condition stands for. The source's own names come first."""
        return name if name in self.table.names else self._aliases[name]

    def _find_types(self, names: Sequence[str]) -> None:
        """Settle, from all their values, which of these columns of text hold numbers."""
        stored = [name for name in dict.fromkeys(names) if name in self.table.names]
        kinds: Mapping[str, set[pa.DataType]] = {
            name: {pa.null()} for name in stored if name not in self._written_types
        }
        if not kinds:
            return
        for _, batch in self.table.batches(list(kinds)):
            texts = [name for name in kinds if values.is_text(values.decoded(batch[name][:0]))]
            for name in texts:
                distinct = values.trimmed(values.decoded(batch[name].unique()))
                kinds[name].add(values.written_type(distinct, self.options.decimal))
            if not texts and len(self.table.parts) == 1:
                break
        self._written_types |= {name: values.common_type(list(kinds[name])) for name in kinds}

    def _typed(self, name: str, batch: pa.Table) -> Column:
        """A column as conditions see it: text is trimmed, and becomes numbers if it spells them."""
        column = values.decoded(batch[name])
        if pa.types.is_floating(column.type):
            return pc.if_else(pc.is_nan(column.cast(pa.float64())), None, column)
        if not values.is_text(column):
            return column
        text = values.trimmed(column)
        if name in (self.roles.get("rating"), self.roles.get("weight")):
            return values.as_numbers(text, self.options.decimal)
        if name in (self.roles["user"], self.roles["item"]):
            text = pc.if_else(self.is_null_id(text), None, text)
        kind = self._written_types.get(name, pa.string())
        if kind == pa.null():
            return pa.nulls(len(text))
        return values.as_type(text, kind, self.options.decimal)


def _time_numbers(column: Column) -> Column:
    """Unix times as numbers, even if a few are unreadable."""
    return values.as_numbers(column, None) if values.is_text(column) else column
