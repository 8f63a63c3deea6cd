import re
from dataclasses import replace

import numpy as np
import pytest

from lkmnd.api.result import conclude
from lkmnd.results.criteria import Criteria
from tests.analysis.planted import judged


def headline(result):
    return result.verdicts.set_index("population").loc["headline"]


def test_saturation_is_found_where_it_was_planted():
    result = judged({"1": 0.05, "2": 0.02, "3": 0.005, "4": 0.001})
    row = headline(result)
    assert (row.status, row.sufficient_history, row.estimated_history) == ("saturated", "3", "3")
    assert (row.best_history, row.data_share, row.train_ratings, row.train_days) == (
        "all",
        0.6,
        300,
        303,
    )
    assert (row.cost, row.cost_against) == (pytest.approx(0.005), "all")
    assert result.headlines[0].startswith(
        "m: 3 segments (about 10 months) is confirmed to be enough, within 1% of RMSE. Against "
        "the best longer history it costs 0.5%, at most 0.5"
    )


def test_a_longer_length_that_fails_blocks_no_shorter_one():
    row = headline(judged({"1": 0.0, "2": 0.03, "3": 0.0}))
    assert (row.sufficient_history, row.estimated_history) == ("1", "1")


def test_the_cost_is_counted_from_the_best_longer_length():
    result = judged({"1": -0.1, "2": -0.2, "3": -0.15})
    assert headline(result).sufficient_history == headline(result).best_history == "2"
    curve = result.curves.query("population == 'all'")
    np.testing.assert_allclose(curve.cost, [0.9 / 0.8 - 1, 0.8 / 0.85 - 1, -0.15, 0])
    assert curve.cost_against.tolist() == ["2", "3", "all", ""]
    assert "with 2 segments (about 7 months) it does best, 20% better" in result.headlines[0]
    assert result.who_pays.loss.tolist() == pytest.approx([0.8 / 0.85 - 1] * 3)


def test_more_history_helps_only_if_every_length_is_shown_to_cost_too_much():
    result = judged({"1": 0.05, "2": 0.03})
    row = headline(result)
    assert (row.status, row.sufficient_history, row.cost_history) == ("not-saturated", "all", "2")
    assert "more history still helps" in result.headlines[0]
    assert re.search(r"keeping 2 segments \(.*\) costs 3%, and at least 2.9", result.headlines[0])
    assert headline(judged({"1": 0.0101, "2": 0.03})).status == "inconclusive"


def test_a_length_must_pass_for_both_populations_at_once():
    def harms_new_users(_, back):
        return np.where(back, -0.03, 0.05)

    result = judged({"1": harms_new_users, "2": lambda _, back: np.where(back, 0.02, -0.1)})
    sufficient = result.verdicts.set_index("population").sufficient_history
    assert sufficient[["all", "returning", "headline"]].tolist() == ["2", "1", "all"]


@pytest.mark.parametrize(
    ("loss", "settings", "reason"),
    [
        (0.0, {"users": 150}, "too few returning users (75)"),
        (0.0, {"returning": 0}, "no returning users"),
        (0.0099, {}, "costs 0.99%, at most 1.07%"),
        (lambda fold, _: 0.012 if fold == 0 else 0, {"folds": 2}, "1.2% in the newest fold"),
        (lambda fold, _: 0.02 if fold == 2 else 0, {}, "costs 0.5%, at most 2."),
        (lambda fold, _: 0.012 - fold / 700, {"folds": 12}, "by the end of a rising trend"),
        (0.0, {"longest": "2"}, "nothing longer than 2 segments was tried"),
        (0.0, {"baseline": 0.8}, "errs 25% more than predicting the mean"),
    ],
)
def test_no_significant_difference_is_not_a_pass(loss, settings, reason):
    row = headline(judged({"1": loss}, **settings))
    assert (row.status, row.estimated_history) == ("inconclusive", "1")
    assert row.sufficient_history == settings.get("longest", "all")
    assert reason in row.reason


def test_new_users_cannot_hide_a_loss_to_returning_ones():
    result = judged({"1": lambda _, back: 0.04 * back, "2": 0.0}, returning=0.1)
    sufficient = result.verdicts.set_index("population").sufficient_history.to_dict()
    assert sufficient == {"all": "1", "returning": "2", "new": "1", "headline": "2"}


def test_folds_that_train_on_the_same_rows_do_not_dilute_a_loss():
    sizes = {("1", fold): 300 for fold in (1, 2, 3)} | {("2", fold): 300 for fold in range(4)}
    result = judged({"1": lambda fold, _: 0.03 * (fold == 0), "2": 0.0}, sizes=sizes)
    losses = result.curves.query("population == 'all'").loss
    np.testing.assert_allclose(losses, [0.03, np.nan, 0])
    assert headline(result).status == "not-saturated"
    assert "Not tested: 2 segments, which kept the same rows as all history." in result.headlines[0]


def test_with_many_folds_the_newest_alone_does_not_decide():
    result = judged({"1": lambda fold, _: 0.012 * (fold in (0, 10))}, folds=12, baseline=1.2)
    assert headline(result).status == "saturated"


def test_the_worst_fold_is_named_with_its_dates():
    result = judged({"1": lambda fold, _: 0.08 * (fold == 2)})
    assert "in the worst, 2019-12-18 to 2019-12-24, it lost 8%." in result.headlines[0]


@pytest.mark.parametrize("loss", [0.0099, 0.05, lambda fold, _: 0.02 * (fold == 2)])
def test_the_tolerance_that_is_said_to_be_confirmed_is(loss):
    result = judged({"1": 0.2, "2": loss})
    tolerance = headline(result).confirmed_tolerance
    assert headline(result.judge(tolerance=tolerance)).sufficient_history == "2"
    assert headline(result.judge(tolerance=0.9 * tolerance)).status != "saturated"


def test_as_many_users_or_folds_as_are_asked_for_settle_it():
    def asked(**settings):
        remedy = headline(judged(**settings)).remedy
        return float(re.fullmatch(r"about ([\d.]+) (times as many test users|folds)", remedy)[1])

    noisy = {"1": lambda _, back: np.resize([0.1, -0.1], len(back))}
    factor = asked(losses=noisy, users=800, folds=1)
    assert headline(judged(noisy, users=int(1.2 * 800 * factor), folds=1)).status == "saturated"
    assert headline(judged(noisy, users=int(0.5 * 800 * factor), folds=1)).status != "saturated"

    uneven = {"1": lambda fold, _: 0.012 * (fold % 2)}
    folds = int(asked(losses=uneven, folds=4))
    assert headline(judged(uneven, folds=folds)).status == "saturated"
    assert headline(judged(uneven, folds=folds // 2)).status != "saturated"


def test_a_user_without_a_value_is_left_out():
    result = judged({"1": 0.02})
    users = result.user_metrics
    scores = users.RMSE.mask((users.user_id % 3 == 0) | (users.RMSE > 1.1))
    result = conclude(replace(result, user_metrics=users.assign(Mine=scores)), Criteria())
    curve = result.curves.query("population == 'all' and metric == 'Mine'")
    means = scores.groupby(users.history).mean()
    np.testing.assert_allclose(curve.value, means)
    assert curve.cost.iloc[0] == pytest.approx(1 - means["1"] / means["all"])
    assert curve.n_users.tolist() == [2666, 2666]


def test_a_fold_that_had_nothing_to_test_leaves_no_hole():
    result = judged({"1": lambda fold, _: 0.08 * (fold == 3)})
    tables = {
        "summary": result.summary.query("fold != 1"),
        "user_metrics": result.user_metrics.query("fold != 1"),
    }
    row = headline(conclude(replace(result, **tables), Criteria()))
    assert row.cost == pytest.approx(0.08 / 3, rel=0.05)
    assert str(row.worst_fold_start.date()) == "2019-12-11"


def test_two_lengths_that_score_almost_nothing_do_not_hide_that_history_helps():
    result = judged({"1": 0, "2": 0})
    users = result.user_metrics
    hits = users.user_id < users.history.map({"1": 10, "2": 20, "all": 1000})
    measured = replace(result, user_metrics=users.assign(Hit=hits * 1.0))
    assert headline(conclude(measured, Criteria(metric="Hit"))).status == "not-saturated"


def test_one_length_alone_is_inconclusive():
    assert headline(judged({})).reason == "no length trains on less than the reference"
