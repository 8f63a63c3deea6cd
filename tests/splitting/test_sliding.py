import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from lenskit.splitting import TTSplit

import lkmnd
from lkmnd.splitting.lengths import Length, parse_history
from lkmnd.splitting.registry import make_folds


def rows(table):
    return set(zip(table.user_id, table.item_id, table.rating, table.timestamp, strict=True))


def log_at(seconds):
    times = pd.to_datetime(seconds, unit="s")
    return lkmnd.read_log(pd.DataFrame({"user": 1, "item": range(len(times)), "time": times}))


def test_splits_equal_a_pandas_computation(frame):
    cuts = [*(frame.timestamp[j * len(frame) // 11] for j in range(11)), pd.Timestamp("2200")]
    splits = list(lkmnd.split_sliding(frame.sample(frac=1, random_state=0), history=3))
    assert len(splits) == 4
    for fold, split in enumerate(splits):
        start, cutoff, end = (cuts[j - fold] for j in (7, 10, 11))
        train = frame[frame.timestamp.between(start, cutoff, "left")]
        assert isinstance(split, TTSplit)
        assert rows(split.train.interactions().pandas(ids=True)) == rows(train)
        assert rows(split.test_df) == rows(frame[frame.timestamp.between(cutoff, end, "left")])
        assert set(split.train.items.ids()) == set(train.item_id)
        assert set(split.train.users.ids()) == set(train.user_id)


def test_the_latest_repeat_within_each_window_counts():
    times = pd.date_range("2020-01-01", periods=6)
    frame = pd.DataFrame({"user": 1, "item": 7, "rating": [1, 2, 3, 4, 5, 6], "time": times})
    (split,) = lkmnd.split_sliding(frame[::-1], segments=3, folds=1)
    assert (split.train.interactions().pandas().rating.tolist(), split.test_df.rating.tolist()) == (
        [4],
        [6],
    )


@given(
    st.lists(st.integers(-30, 30), min_size=8, max_size=60),
    st.sampled_from(["sliding", "equal-duration"]),
)
def test_segments_cover_every_row_once_and_never_part_a_tie(seconds, split):
    log = log_at(seconds)
    try:
        folds = make_folds(log, split, 4, 3)
    except lkmnd.InputError:
        assume(False)
    parts = [log.times[fold.test_rows(log)] for fold in folds]
    parts.append(log.times[log.window(Length.parse(1).start(folds[-1]), folds[-1].test_start)])
    assert sum(map(len, parts)) == len(seconds)
    assert sum(len(set(part)) for part in parts) == len(set(seconds))


def test_calendar_folds_follow_the_calendar():
    days = pd.date_range("2020-01-01", "2020-12-31 23:59:59", freq="1D").shift(86_399, "s")
    folds = make_folds(log_at(days), "sliding", 11, 3, "1mo")
    assert [str(pd.Timestamp(f.test_start).date()) for f in folds] == [
        "2020-12-01",
        "2020-11-01",
        "2020-10-01",
    ]
    assert pd.Timestamp(Length.parse("6mo").start(folds[0])) == pd.Timestamp("2020-06-01")
    assert Length.parse("900y").start(folds[0]) < days[0].value


@pytest.mark.parametrize(
    ("seconds", "settings", "message"),
    [
        ([5] * 20, {}, "20 of the 20 rows have the same time"),
        (range(5), {}, "5 rows are too few"),
        (range(50), {"segments": 4}, "4 folds need at least 5 segments"),
        (range(50), {"test_period": "30d"}, "leave nothing to train on"),
        ([*range(50), 10**8], {"test_period": "1d"}, "fold 1 .* has no rows to test on"),
        (range(50), {"segments": 10**9}, "takes 2 to 1,000 segments"),
    ],
)
def test_impossible_designs_are_explained(seconds, settings, message):
    with pytest.raises(lkmnd.InputError, match=message):
        lkmnd.split_sliding(log_at(np.array(seconds)), **settings)


def test_history_is_sorted_and_distinct():
    assert list(map(str, parse_history("all, 3,1..3"))) == ["1", "2", "3", "all"]
    assert list(map(str, parse_history(["1y", "90 days", "1..2mo"]))) == ["1mo", "2mo", "90d", "1y"]


@pytest.mark.parametrize(
    "text", ["", "0", "-1", "1.5", "3m", "7..1", "1..all", "1,90d", "1..999999"]
)
def test_bad_history_is_refused(text):
    with pytest.raises(lkmnd.InputError):
        parse_history(text)


@pytest.mark.parametrize("unit", ["hours", "days", "weeks", "months", "years"])
@pytest.mark.parametrize("count", [1, 4, 13, 30])
def test_a_duration_goes_back_as_in_pandas(unit, count):
    times = pd.date_range("1967-12-01", "1972-04-01", freq="19h7min", unit="ns")
    earlier = Length.parse(f"{count} {unit}").before_each(times.asi8)
    assert np.array_equal(earlier, (times - pd.DateOffset(**{unit: count})).asi8)


@pytest.mark.parametrize("length", ["999999d", "999999w", "999999y"])
def test_a_duration_stops_at_the_first_time_there_is(length):
    assert Length.parse(length).before(10**18) == pd.Timestamp.min.value
