"""Causes, the ranking of models and who pays, on planted truth."""

import numpy as np
import pandas as pd
import pytest

import lkmnd
from lkmnd.api.result import conclude
from lkmnd.results.criteria import Criteria
from lkmnd.results.tables import Measurements
from tests.analysis.planted import judged
from tests.helpers import study

PLANTED = {
    "redundancy": {"n_users": 500, "n_items": 4000, "stay": 50.0, "factors": 0},
    "drift": {"n_users": 500, "n_items": 4000, "stay": 50.0, "factors": 0, "drift": 1.5},
    "departed-users": {"n_users": 8000, "n_items": 300, "stay": 0.06, "factors": 0},
}


@pytest.mark.parametrize("cause", PLANTED)
def test_the_planted_cause_is_named(cause):
    log = lkmnd.generate_log(400_000, **PLANTED[cause]).log
    policies = ["recent", "random", "active-users"]
    result = study(log, "bias", segments=11, history="1..7,all", policy=policies)
    found = result.causes.set_index("population").loc["returning"]
    assert found.cause == cause
    assert found.loss == pytest.approx(found.volume + found.departed + found.recency)
    headline = result.verdicts.query("population == 'headline' and policy == 'recent'").iloc[0]
    assert cause != "drift" or (
        headline.best_history != "all" and "Old rows harm it" in result.headlines[0]
    )


def together(**models):
    """One study of models given as (error of the reference, losses)."""
    summaries, users = [], []
    for seconds, (name, (error, losses)) in enumerate(models.items(), 1):
        one = judged(losses)
        summaries.append(one.summary.assign(model=name, train_time=seconds))
        users.append(one.user_metrics.assign(model=name, RMSE=one.user_metrics.RMSE * error))
    found = Measurements(
        study=one.study, summary=pd.concat(summaries), user_metrics=pd.concat(users)
    )
    return conclude(found, Criteria())


def test_a_weak_model_that_flattens_early_does_not_win():
    result = together(
        weak=(1.05, {"1": 0, "2": 0}),
        hungry=(1, {"1": 0.2, "2": 0.1}),
        frugal=(1.002, {"1": 0.02, "2": 0.001}),
        unfair=(1.003, {"1": lambda _, back: np.where(back, 0.012, 0), "2": 0.02}),
    )
    ranking = result.model_ranking
    assert ranking.model.tolist() == ["frugal", "hungry", "unfair", "weak"]
    assert ranking.history[:3].tolist() == ["2", "all", "all"]
    assert ranking["rank"].isna().tolist() == (~ranking.confirmed).tolist() == [False] * 3 + [True]
    points = result.frontier.set_index(["model", "history"])
    assert set(points.index[points.least_data]) == {
        ("unfair", "1"),
        ("frugal", "2"),
        ("hungry", "all"),
    }
    assert set(points.index[points.least_time].get_level_values("model")) == {"weak", "hungry"}


def test_the_loss_is_traced_to_the_group_that_bears_it():
    def loss(_, back):
        return np.where(np.arange(len(back)) < 200, 0.02, 0)

    found = judged({"1": loss}).who_pays.set_index("activity")
    assert found.worse_off.to_dict() == {"0": 0, "10-99": 0.1, "all": 0.05}
    assert found.loss["10-99"] == pytest.approx(0.002, rel=0.05)
    assert found.confirmed.all() and found.worse_off_by_seed.isna().all()


def test_a_change_of_seed_is_the_yardstick(frame):
    found = study(frame, ["bias", "bmf"], repeats=2, tolerance=0.005, history="4,all", segments=8)
    found = found.judge(tolerance=0.02).who_pays.query("activity == 'all'").set_index("model")
    assert found.worse_off_by_seed["bias"] == 0 < found.worse_off_by_seed["bmf"]
