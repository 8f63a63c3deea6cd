"""What the copiers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.reading.parts import Part
from lkmnd.data.reading.values import decoded
from lkmnd.errors import InputError


@dataclass(frozen=True)
class Piece:
    """One part of a source, and which of its records are kept."""

    part: Part
    kept: NDArray[np.bool_]

    def marked(self, batches: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, NDArray[np.bool_]]]:
        """Each of the part's batches that has a kept record, and which those are."""
        end = 0
        for batch in batches:
            marks = self.kept[end : end + len(batch)]
            end += len(batch)
            if len(marks) == len(batch) and marks.any():
                yield batch, marks
        self.check_count(end)

    def check_count(self, count: int) -> None:
        """Refuse to go on if a pass over the part found other records than were judged."""
        if count != len(self.kept):
            raise InputError(
                f"{self.part.name} had {len(self.kept):,} rows and now has {count:,}, so nothing "
                "was written"
            )


class Copier(ABC):
    """
    Writes one format.

    A ``merged`` file is the whole output, and so must hold the columns that folders' names gave.
    """

    @abstractmethod
    def check_target(self, parts: Sequence[Part], target: Path) -> None:
        """Refuse parts that do not fit in one file, or a name that misstates the format."""

    @abstractmethod
    def write(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> None:
        """Write the kept records of the pieces."""

    @abstractmethod
    def reads_back(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> bool:
        """Whether the file holds the kept records, value for value, and no others."""


def same_rows(expected: Iterable[pa.Table], found: Iterable[pa.Table]) -> bool:
    """Whether two streams hold the same rows, wherever their batches end."""
    others = (batch for batch in found if len(batch))
    other = next(others, None)
    for batch in expected:
        while len(batch):
            if other is None or other.num_columns != batch.num_columns:
                return False
            size = min(len(batch), len(other))
            if not all(map(_same_values, batch[:size].columns, other[:size].columns)):
                return False
            batch = batch[size:]
            other = other[size:] if size < len(other) else next(others, None)
    return other is None


def _same_values(expected: pa.ChunkedArray, found: pa.ChunkedArray) -> bool:
    expected = decoded(expected)
    found = decoded(found).cast(expected.type)  # Parquet has no seconds, for one
    if expected.equals(found):
        return True
    # To Arrow, NaN differs from itself.
    if pa.types.is_floating(expected.type) and expected.is_null().equals(found.is_null()):
        return np.array_equal(expected.to_numpy(), found.to_numpy(), equal_nan=True)
    return pa.types.is_nested(found.type) and repr(expected.to_pylist()) == repr(found.to_pylist())
