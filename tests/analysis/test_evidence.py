"""What ``minimize`` makes of stored measurements."""

from dataclasses import replace

import pandas as pd
import pytest

import lkmnd
from tests.helpers import Constant, study


@pytest.fixture(scope="module")
def ratings():
    log = lkmnd.generate_log(30_000, n_users=1500, n_items=100, stay=0.3).log.to_frame()
    return log.drop_duplicates(["user_id", "item_id"])


def of_format_1(result):
    """As 0.1.0 would have stored it."""
    users = result.user_metrics.drop(columns=["baseline_error", "n_queries"], errors="ignore")
    return replace(result, study=result.study | {"format": 1}, user_metrics=users)


def test_a_stored_verdict_is_not_taken_on_trust(ratings):
    result = study(ratings, tolerance=1e-6)
    claimed = result.verdicts.assign(status="saturated", sufficient_history="1")
    with pytest.raises(lkmnd.InputError, match="does not justify deleting"):
        lkmnd.minimize_log(ratings, results=replace(result, verdicts=claimed))


def test_old_lists_that_hid_repeats_are_refused(ratings):
    def old_study(log, exclude_seen):
        settings = {"tolerance": 0.5, "exclude_seen": exclude_seen}
        return of_format_1(study(log, "popular", **settings))

    repeating = pd.concat([ratings, ratings[:100].assign(timestamp=ratings.timestamp.max())])
    for log, exclude_seen in ((ratings, "kept"), (repeating, "none")):
        assert lkmnd.minimize_log(log, results=old_study(log, exclude_seen)).rows_left_out
    result = old_study(repeating, "kept")
    for stored in (result, result.judge()):
        with pytest.raises(lkmnd.InputError, match="hid the items that users came back to"):
            lkmnd.minimize_log(repeating, results=stored)


def test_a_model_that_errs_more_than_the_mean_justifies_nothing(ratings):
    class Low(Constant):
        config: None
        score = 1.0

    result = study(ratings, Low(), task="rating", tolerance=0.2)
    assert "saturated" not in set(result.verdicts.status)
    for stored in (result, of_format_1(result)):
        with pytest.raises(lkmnd.InputError, match="more than predicting the mean"):
            lkmnd.minimize_log(ratings, results=stored)
