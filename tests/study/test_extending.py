"""A new policy and a new task each take one definition and its registration."""

import inspect

import numpy as np
import pytest

import lkmnd
from lkmnd.evaluation.evaluator import Evaluator
from lkmnd.evaluation.rating import RatingEvaluator
from lkmnd.evaluation.tasks import PREDICTING, TASKS, Task
from lkmnd.splitting.policies import POLICIES, Policy
from lkmnd.study.spec import Study
from tests.helpers import study


class Oldest(Policy):
    """As many rows as the window holds, but the oldest."""

    name = "oldest"

    def keep(self, past, first):
        return slice(0, past.size - first)


class HighRatingEvaluator(RatingEvaluator):
    """Tests only the ratings of 4 or more."""

    @classmethod
    def choose_visits(cls, index, fold, protocol):
        visits = Evaluator.choose_visits(index, fold, protocol)
        return visits.only(index.log.ratings[visits.rows] >= 4)


HIGH_RATINGS = Task(
    name="high-ratings",
    ability=PREDICTING,
    evaluator_path=f"{__name__}:HighRatingEvaluator",
    default_metric="MAE",
    error_metrics=("RMSE", "MAE"),
    target_noun="high ratings",
    default_models=("bias",),
)


def test_a_new_policy_is_studied_and_reported_but_deletes_nothing(frame, monkeypatch, tmp_path):
    monkeypatch.setitem(POLICIES, "oldest", Oldest())
    result = study(frame, ["bias", "popular"], policy="oldest", folds=1, output=tmp_path)
    cell = result.summary.iloc[0]
    rows = np.r_[: cell.train_ratings, len(frame) - cell.test_ratings : len(frame)]
    cutoff = cell.test_start.tz_localize(None)
    expected = study(frame.iloc[rows], split=cutoff, history="all").summary["RMSE.global"]
    assert cell["RMSE.global"] == pytest.approx(expected.item(), rel=1e-3)
    with pytest.raises(lkmnd.InputError, match="does not justify deleting"):
        lkmnd.minimize_log(frame, results=result, model="bias")


def test_a_new_task_is_studied_and_reported(cli, frame, ratings_file, monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "high-ratings", HIGH_RATINGS)
    options = ["--task", "high-ratings", "--segments", 6, "--folds", 1]
    cli("curve", ratings_file, *options, "-o", tmp_path / "out")
    result = lkmnd.load_results(tmp_path / "out")
    assert set(result.summary.test_ratings) == {(frame.rating[2750:] >= 4).sum()}
    assert set(result.verdicts.metric) == {"MAE"}


def test_every_setting_is_in_the_signature_and_the_help():
    parameters = inspect.signature(lkmnd.history_curve).parameters
    for name in Study.model_fields:
        assert name in parameters and f" {name}: " in lkmnd.history_curve.__doc__
