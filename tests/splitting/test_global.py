import tomllib
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lenskit.data import Dataset, ItemListCollection
from pydantic import BaseModel, ValidationError

import lkmnd
from tests.helpers import study

T = pd.Timestamp


def log_at(times):
    rows = np.arange(len(times))
    return pd.DataFrame({"user": rows % 3, "item": rows, "time": times})


def test_the_codexs_quantiles_give_the_codexs_cutoffs():
    knots = pd.to_datetime(["1995-01-09", "2015-01-22", "2017-03-24", "2019-11-21"]).as_unit("s")
    seconds = np.interp(np.arange(2001), [0, 1400, 1700, 2000], knots.astype(np.int64))
    found = lkmnd.find_cutoffs(log_at(seconds.astype(np.int64)), round="quarter")
    assert found.parts["quantile"][1:].tolist() == [T("2015-01-22"), T("2017-03-24")]
    assert (found.tune, found.test) == (T("2015-01-01"), T("2017-04-01"))


def test_real_quantiles_and_counts_equal_pandas(movielens):
    frame, found = movielens.to_frame(), lkmnd.find_cutoffs(movielens, min_train=5)
    gaps = frame.timestamp.quantile([0.7, 0.85]).to_numpy() - found.parts["quantile"][1:]
    assert gaps.abs().max() < pd.Timedelta("1ms")
    part = (frame.timestamp >= found.tune) * 1 + (frame.timestamp >= found.test)
    counts = frame.groupby(part).agg({"rating": "size", "user_id": "nunique", "item_id": "nunique"})
    assert (
        found.parts[["n_ratings", "n_users", "n_items"]].to_numpy().tolist()
        == counts.to_numpy().tolist()
    )
    assert np.abs(found.parts.share - [0.7, 0.15, 0.15]).max() <= 0.01
    for number, tested in enumerate(found.tested.itertuples(), 1):
        train, test = frame[part < number], frame[part == number]
        sizes = test.user_id.map(train.user_id.value_counts()).fillna(0)
        assert (tested.n_users, tested.n_ratings) == (
            test.user_id[sizes >= 5].nunique(),
            (sizes >= 5).sum(),
        )
        assert tested.cold_user_ratings == pytest.approx((sizes == 0).mean())
        assert tested.cold_items == pytest.approx(
            1 - test.item_id.drop_duplicates().isin(train.item_id).mean()
        )
        lost = found.training_sizes.query("part == @tested.part and min_train == 50").users_lost
        assert lost.item() == pytest.approx(
            test.user_id[sizes < 50].nunique() / test.user_id.nunique()
        )


@pytest.mark.parametrize(("days", "unit"), [(7305, "year"), (100, "day"), (0.1, "none")])
def test_the_default_unit_is_the_coarsest_that_fits(days, unit):
    times = T("2000-01-01") + pd.to_timedelta(np.linspace(0, days, 1001), "D")
    assert lkmnd.find_cutoffs(log_at(times)).unit == unit


@given(st.lists(st.integers(0, 60), min_size=12, max_size=60), st.randoms(use_true_random=False))
def test_each_row_is_in_one_part_however_it_is_written(hours, random):
    frame = log_at(T("2020-03-08") + pd.to_timedelta(hours, "h"))
    try:
        found = lkmnd.find_cutoffs(frame, (0.5, 0.25, 0.25), min_train=0)
    except lkmnd.InputError as error:
        assert "too few distinct times" in str(error)
        return
    tune, test = lkmnd.split_global(frame, found)
    parts = [tune.train.items.ids(), tune.test_df.item_id, test.test_df.item_id]
    assert sorted(np.concatenate(parts)) == frame.item.tolist()
    assert sorted(test.train.items.ids()) == sorted(np.concatenate(parts[:2]))
    times = [frame.time[list(items)] for items in parts]
    assert (
        times[0].max()
        < found.tune
        <= times[1].min()
        <= times[1].max()
        < found.test
        <= times[2].min()
    )

    shuffled = frame.sample(frac=1, random_state=random.randrange(99))
    zoned = shuffled.time.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    for written in (zoned, zoned.astype(str), zoned.dt.as_unit("ms").astype(np.int64)):
        assert lkmnd.find_cutoffs(shuffled.assign(time=written), "50/25/25", min_train=0) == found


@pytest.mark.parametrize(
    ("days", "settings", "message"),
    [
        ([0] * 9, {}, "9 of the 9 rows are at 2020-03-01"),
        ([0, 1, *[2] * 30], {}, "too few distinct times"),
        (range(50), {"round": "year"}, "use a finer --round"),
        (range(50), {"fractions": "70/20/20"}, "add up to 100"),
        (range(50), {"fractions": "a/b"}, "such as 70/15/15"),
        (range(50), {"dates": "2020-03-09,2020-03-05"}, "must come before"),
        (range(50), {"dates": "2021-01-01"}, "leaves the test part empty"),
        (range(50), {"dates": "03/04/2020"}, "write it as 2015-01-31"),
    ],
)
def test_impossible_splits_are_explained(days, settings, message):
    with pytest.raises(lkmnd.InputError, match=message):
        lkmnd.find_cutoffs(log_at(T("2020-03-01") + pd.to_timedelta(days, "D")), **settings)


def test_two_parts_have_no_tuning_split(frame):
    tune, test = lkmnd.split_global(frame, lkmnd.find_cutoffs(frame, "80/20", round="none"))
    assert (tune, test.train.interaction_count) == (None, 2640)


@pytest.mark.parametrize("unit", ["none", "month"])
def test_the_command_writes_a_split_that_lenskit_and_a_study_read(
    cli, ratings_file, tmp_path, unit
):
    output = cli(
        "cutoffs", ratings_file, "-o", tmp_path / "out", "--round", unit, "--min-train", 9
    ).stdout
    found = lkmnd.find_cutoffs(ratings_file, round=unit, min_train=9)
    assert f"{found.test:%Y-%m-%d}" in output
    assert f"{found.tested.n_ratings[1]:,} ratings" in (tmp_path / "out/report.html").read_text()
    sizes = pd.read_csv(tmp_path / "out/parts.csv").n_ratings
    assert Dataset.load(tmp_path / "out/test/train").interaction_count == sizes[:2].sum()
    assert (
        len(ItemListCollection.load_parquet(tmp_path / "out/tune/test.parquet"))
        == found.tested.n_users[0]
    )

    cells = study(ratings_file, split=tmp_path / "out/temporal.toml").summary.query(
        "history == 'all'"
    )
    assert cells.part.tolist() == ["test", "tune"]
    assert cells.test_ratings.tolist() == found.tested.n_ratings.tolist()[::-1]
    assert cells.test_start.dt.tz_localize(None).tolist() == [found.test, found.tune]


def test_a_global_study_drops_no_test_row(frame):
    cells = study(frame, split="global").summary
    assert cells.query("history == '1'").train_ratings.tolist() == [550, 550]
    assert (
        cells.query("history == '1'").test_ratings.tolist()
        == lkmnd.find_cutoffs(frame).parts.n_ratings.tolist()[:0:-1]
    )


class CodexDates(BaseModel):
    """What the LensKit Codex asks of the table ``[temporal]``."""

    tune: date
    test: date


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ([], None),
        (["--fractions", "80/20"], "needs a tuning part"),
        (["--round", "none"], "whole days only"),
    ],
)
def test_the_command_warns_just_when_the_codex_would_refuse_the_file(
    cli, ratings_file, tmp_path, monkeypatch, options, warning
):
    monkeypatch.setattr("lkmnd.api.splits.write_page", lambda *_: None)
    messages = cli("cutoffs", ratings_file, "-o", tmp_path / "out", *options).stderr
    table = tomllib.loads((tmp_path / "out/temporal.toml").read_text())["temporal"]
    if warning is None:
        CodexDates(**table)
        assert "Codex" not in messages
    else:
        with pytest.raises(ValidationError):
            CodexDates(**table)
        assert warning in messages
