"""Choosing users by a hash of their ids, so that a scan can choose them one batch at a time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)


@dataclass(frozen=True)
class UserSample:
    """A share of the users. A larger share holds every user of a smaller one with the same seed."""

    share: float = 1.0
    seed: int = 42

    @property
    def description(self) -> str:
        return f"a sample of {100 * self.share:g}% of the users"

    def has(self, ids: pa.Array) -> NDArray[np.bool_]:
        """Which of these users are in the sample. Stored studies rely on this never changing."""
        salt = mixed(np.array([self.seed % 2**64], np.uint64) + _FNV_OFFSET)
        lots = mixed(id_hashes(ids) ^ salt) >> np.uint64(11)
        return lots < self.share * 2**53


def id_hashes(ids: pa.Array) -> NDArray[np.uint64]:
    """The 64-bit FNV-1a hash of each id's text, so that 7 and "7" are the same."""
    text = ids.cast(pa.large_string()).fill_null("")
    _, offsets, characters = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    data = np.frombuffer(characters or b"", np.uint8)

    # Each step takes in the next byte of every id that still has one.
    hashes = np.full(len(text), _FNV_OFFSET)
    unfinished = np.flatnonzero(np.diff(ends))
    step = 0
    while len(unfinished):
        positions = ends[unfinished] + step
        hashes[unfinished] = (hashes[unfinished] ^ data[positions]) * _FNV_PRIME
        unfinished = unfinished[positions + 1 < ends[unfinished + 1]]
        step += 1
    return hashes


def mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's last step, after which each bit depends on all."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))
