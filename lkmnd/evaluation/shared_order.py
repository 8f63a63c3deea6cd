"""A catalogue sorted once by a row of shared scores, and which of its items are present now."""

from typing import NamedTuple

import numpy as np

from lkmnd.evaluation.candidates import Changes
from lkmnd.evaluation.keys import level_of
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel


class SharedOrder(NamedTuple):
    """Items that tie form a group. Group ``g`` is ``items[starts[g] : starts[g + 1]]``."""

    scores: Floats
    """Of each item."""
    groups: Codes
    """Of each item."""
    levels: Codes
    """Of each group, descending."""
    starts: Longs
    items: Codes

    @classmethod
    def of(cls, scores: Floats, popularity: Codes) -> "SharedOrder":
        scores = frozen(scores, np.float32)
        keys = np.sort(_descending_keys(scores, popularity))
        items = keys.astype(np.int32)
        levels = ~(keys >> 32)
        is_first = np.append(True, levels[1:] != levels[:-1])
        groups = np.empty(len(items), np.int32)
        groups[items] = np.cumsum(is_first) - 1
        return cls(
            scores=scores,
            groups=frozen(groups, np.int32),
            levels=frozen(levels[is_first], np.int32),
            starts=frozen(np.append(np.flatnonzero(is_first), len(items)), np.int64),
            items=frozen(items, np.int32),
        )


class Presence(NamedTuple):
    """One thread's view of the items, which moves forward in time with its queries."""

    scores: Floats
    """The shared scores, with those of the current query written over them."""
    blocks: Codes
    """For each item, its number of absences, plus one while the query has set it aside."""
    retirements: Codes
    tree: Codes
    """A Fenwick tree of the number of present items in each group."""
    n_applied: Longs
    """How many changes of absence, and how many of retirement, are behind it."""

    @classmethod
    def of(cls, order: SharedOrder) -> "Presence":
        """Before the first moment, with every item present."""
        nodes = np.arange(len(order.starts))
        return cls(
            scores=order.scores.copy(),
            blocks=np.zeros(len(order.items), np.int32),
            retirements=np.zeros(len(order.items), np.int32),
            tree=(order.starts - order.starts[nodes & nodes - 1]).astype(np.int32),
            n_applied=np.zeros(2, np.int64),
        )


@kernel
def _descending_keys(scores: Floats, popularity: Codes) -> Longs:
    """The complement of each item's level, and then its number."""
    keys = np.empty(len(scores), np.int64)
    for item in range(len(scores)):
        keys[item] = ~np.int64(level_of(scores[item], popularity[item])) << 32 | item
    return keys


@inline
def advance(now: Presence, groups: Codes, absent: Changes, retired: Changes, moment: int) -> None:
    """Apply the changes up to a moment."""
    change = now.n_applied[0]
    while change < len(absent.items) and absent.moments[change] <= moment:
        item = absent.items[change]
        was_present = now.blocks[item] == 0
        now.blocks[item] += absent.steps[change]
        if was_present or now.blocks[item] == 0:
            node = groups[item] + 1
            while node < len(now.tree):
                now.tree[node] -= absent.steps[change]
                node += node & -node
        change += 1
    now.n_applied[0] = change

    change = now.n_applied[1]
    while change < len(retired.items) and retired.moments[change] <= moment:
        now.retirements[retired.items[change]] += retired.steps[change]
        change += 1
    now.n_applied[1] = change


@inline
def groups_above(levels: Codes, level: int) -> int:
    """How many groups are above a level."""
    low = 0
    high = len(levels)
    while low < high:
        middle = (low + high) // 2
        if levels[middle] > level:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def count_present(tree: Codes, n_groups: int) -> int:
    """How many items of the first groups are present."""
    count = 0
    while n_groups > 0:
        count += tree[n_groups]
        n_groups &= n_groups - 1
    return count
