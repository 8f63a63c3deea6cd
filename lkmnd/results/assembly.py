"""From finished cells to a study's two tables of measurements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lkmnd.results.cells import CellResult
from lkmnd.results.tables import CELL_KEYS, SUMMARY_COLUMNS


def summary_table(cells: pd.DataFrame, results: Sequence[CellResult]) -> pd.DataFrame:
    """Some planned cells, each with what it measured."""
    measured = pd.DataFrame([result.summary for result in results])
    summary = cells.reset_index(drop=True).join(measured)
    return summary[[*SUMMARY_COLUMNS, *summary.columns.drop(SUMMARY_COLUMNS)]]


def user_table(summary: pd.DataFrame, results: Sequence[CellResult]) -> pd.DataFrame:
    """A row for each cell of the summary and each of its test users."""
    sizes = [len(result.users) for result in results]
    keys: dict[str, Any] = {}
    for name in CELL_KEYS:
        if name in ("fold", "repeat"):
            keys[name] = np.repeat(summary[name].to_numpy(np.int16), sizes)
        else:
            keys[name] = pd.Categorical(summary[name], summary[name].unique()).repeat(sizes)
    users = pa.concat_tables([result.users for result in results], promote_options="default")
    return pd.concat([pd.DataFrame(keys), users.to_pandas()], axis=1)
