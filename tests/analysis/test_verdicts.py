import numpy as np
import pytest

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
    assert result.headlines == [
        "m levels off at 3 segments (about 10 months). Confirmed: with 3 segments "
        "(about 10 months), 60% of the data, RMSE is within 1% of all history."
    ]


def test_testing_stops_at_the_first_length_that_fails():
    row = headline(judged({"1": 0.0, "2": 0.03, "3": 0.0}))
    assert (row.sufficient_history, row.estimated_history) == ("3", "3")


def test_a_clear_loss_is_not_saturated():
    result = judged({"1": 0.05, "2": 0.03})
    assert (headline(result).status, headline(result).sufficient_history) == (
        "not-saturated",
        "all",
    )
    assert "More history still helps: at 2 segments the loss" in result.headlines[0]


@pytest.mark.parametrize(
    ("loss", "settings", "reason"),
    [
        (0.0, {"users": 150}, "too few returning users (75)"),
        (0.0, {"returning": 0}, "no returning users"),
        (0.0099, {}, "is 0.99%, and could be as high as"),
        (lambda fold, _: 0.012 if fold == 0 else 0, {}, "1.2% in the newest fold"),
        (lambda fold, _: 0.02 if fold == 2 else 0, {}, "varies between folds"),
    ],
)
def test_no_significant_difference_is_not_a_pass(loss, settings, reason):
    row = headline(judged({"1": loss}, **settings))
    assert (row.status, row.sufficient_history, row.estimated_history) == (
        "inconclusive",
        "all",
        "1",
    )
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


def test_a_shorter_history_that_is_better_is_pointed_out():
    result = judged({"1": 0.02, "2": -0.03, "3": -0.01})
    assert headline(result).best_history == "2"
    assert (
        "Less can be better: with 2 segments (about 7 months), it is 3% better"
        in result.headlines[0]
    )


def test_one_length_alone_is_inconclusive():
    assert headline(judged({})).reason == "no length trains on less than the reference"
