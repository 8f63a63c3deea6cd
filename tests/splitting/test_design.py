"""The design that is chosen from a log."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import lkmnd
from lkmnd.data.log import DAY
from lkmnd.splitting.design import DesignSettings, choose_design
from lkmnd.splitting.folds import check_folds
from lkmnd.splitting.registry import make_folds

START = pd.Timestamp("2000-01-03")


def log_of(days, *, life=None, users=3000):
    """Rows at some days since the start. An item lasts ``life`` days, or for ever."""
    rng = np.random.default_rng(0)
    items = rng.integers(50, size=len(days))
    if life is not None:
        items += 50 * (days / life + items / 50).astype(int)
    rows = {"user_id": rng.integers(users, size=len(days)), "item_id": items}
    return lkmnd.read_log(pd.DataFrame(rows | {"timestamp": START + pd.to_timedelta(days, "D")}))


def evenly(days, rows=60_000):
    return np.linspace(0, days, rows)


def design(log, **settings):
    return choose_design(log, DesignSettings(**settings))


def days_back(found):
    return (found.folds[0].test_end - found.folds[-1].test_start) / DAY


@pytest.mark.parametrize(("life", "period"), [(None, "30d"), (100, "14d"), (2, "1d")])
def test_a_long_log_is_tested_in_every_season_as_often_as_its_items_turn_over(life, period):
    found = design(log_of(evenly(3 * 365, 300_000), life=life))
    assert found.by_calendar and found.settings["test_period"] == period
    assert {"1y", "all"} <= set(map(str, found.lengths)) and 6 <= len(found.lengths) <= 8
    assert len(found.folds) >= 12
    starts = np.sort([fold.test_start / DAY % 365 for fold in found.folds])
    assert np.diff(starts, append=starts[0] + 365).max() <= 35


@pytest.mark.parametrize("days", [2, 10, 45, 240])
def test_a_short_log_is_tested_over_its_newest_third(days):
    found = design(log_of(evenly(days)))
    assert len(found.folds) >= 12 and 0.28 <= days_back(found) / days <= 0.4
    assert len(found.lengths) >= 4 and days / 4 <= found.lengths[-2].size <= 0.6 * days


@pytest.mark.parametrize("span", ["84d", "90d", "168d", "1y"])
def test_daily_folds_fall_on_every_weekday(span):
    found = design(log_of(evenly(800, 2_000_000 // 2)), test_period="1d", test_span=span)
    weekdays = Counter(fold.test_start // DAY % 7 for fold in found.folds)
    assert len(weekdays) == 7 and max(weekdays.values()) - min(weekdays.values()) <= 1


def test_closed_days_and_stray_dates_are_passed_over():
    days = evenly(300)
    open_days = days[(days % 7 < 5) & ~((days > 250) & (days < 262))]
    log = log_of(np.concatenate([[-5000], open_days, [2000]]), life=2)
    found = design(log)
    assert 90 <= days_back(found) <= 101
    for fold in found.folds:
        assert len(log.times[fold.test_rows(log)]) >= 20
        assert log.position(found.lengths[0].start(fold)) < log.position(fold.test_start)


@pytest.mark.parametrize("history", [None, "1,all"])
def test_a_named_period_without_rows_is_passed_over(history):
    days = evenly(100)
    found = design(log_of(days[abs(days - 95) > 1.2]), test_period="1d", folds=10, history=history)
    assert len(found.folds) == 8 and days_back(found) == 10


def test_the_span_grows_while_that_finds_more_users(movielens):
    assert days_back(design(movielens)) > 5 * 365
    assert days_back(design(log_of(evenly(20 * 365), users=100))) <= 365


def test_times_that_only_give_an_order_are_cut_into_segments():
    found = design(log_of(evenly(0.1)))
    assert not found.by_calendar and "too close" in found.description


@pytest.mark.parametrize("grain", [1e-5, 1, 30, 365])
def test_any_log_gets_a_sound_design_or_a_clear_error(rng, grain):
    chosen = 0
    for _ in range(25):
        days = rng.beta(*rng.uniform(0.2, 5, 2), int(10 ** rng.uniform(0.3, 3.7)))
        log = log_of(np.sort(days * 10 ** rng.uniform(0, 3.9)) // grain * grain)
        try:
            found = design(log)
        except lkmnd.InputError as error:
            assert "segments" in str(error)
            continue
        chosen += 1
        assert len(found.folds) >= 4 and len(found.lengths) >= 2
        assert check_folds(found.folds, log) == found.folds
    assert chosen or grain == 365


def test_what_is_named_keeps_its_meaning():
    log = log_of(evenly(1000))
    papers = make_folds(log, "sliding", 11, 4)
    for settings in ({"history": "1..4"}, {"segments": 11}, {"split": "sliding"}):
        assert design(log, **settings).folds == papers
    assert design(log, segments=11).settings["history"] == "1,2,3,4,5,6,7,all"
    assert design(log, folds=5, test_period="7d").folds == make_folds(log, "sliding", 11, 5, "7d")

    found = design(log, folds=5, test_period="7d", test_span="70d", history="1y,all")
    assert found.description == (
        "Design: 5 test periods of 7 days, spread from 2002-07-28 to 2002-09-29. Before each, "
        "models are trained on these lengths of history: 1y, all."
    )
