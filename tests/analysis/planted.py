"""Measurements made up from known truth."""

import numpy as np
import pandas as pd

from lkmnd.api.result import conclude
from lkmnd.results.criteria import Criteria
from lkmnd.results.tables import Measurements

KEYS = {"model": "m", "variant": "default", "task": "rating", "policy": "recent", "repeat": 0}
START = pd.Timestamp("2020-01-01", tz="UTC")
WEEK = pd.Timedelta(days=7)


def judged(
    losses,
    *,
    users=4000,
    folds=4,
    returning=0.5,
    sizes=None,
    longest="all",
    baseline=None,
    **criteria,
):
    """
    Judge a study in which each length's errors are the reference's times one plus a known loss.

    A loss is a number, or a function of the fold and of which users are returning.
    """
    cells = []
    tables = []
    rng = np.random.default_rng(0)
    for fold in range(folds):
        start = START - fold * WEEK
        errors = rng.uniform(0.7, 1.1, users)
        back = np.arange(users) < returning * users
        for place, (history, loss) in enumerate((losses | {longest: 0}).items(), 1):
            key = KEYS | {"fold": fold, "history": history}
            rows = (sizes or {}).get((history, fold), 100 * place)
            days = pd.Timedelta(days=rows + fold)
            cells.append(
                key
                | {
                    "train_ratings": rows,
                    "train_start": start - days,
                    "test_start": start,
                    "test_end": start + WEEK,
                }
            )
            found = {
                "user_id": np.arange(users),
                "population": np.where(back, "returning", "new"),
                "n_test": 5,
                "n_fallback": 0,
                "n_history": np.where(back, 20, 0),
                "RMSE": errors * (1 + (loss(fold, back) if callable(loss) else loss)),
            }
            if baseline is not None:
                found["baseline_error"] = errors * baseline
            tables.append(pd.DataFrame(key | {"split": "s", "part": "test"} | found))
    found = Measurements(
        study={"study": {}},
        summary=pd.DataFrame(cells),
        user_metrics=pd.concat(tables).sample(frac=1, random_state=0),
    )
    return conclude(found, Criteria(**criteria))
