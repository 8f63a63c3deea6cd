"""Measuring rating prediction."""

from dataclasses import replace

import numpy as np

from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.evaluation.exam import Exam, Measurement
from lkmnd.evaluation.routes import Route
from lkmnd.splitting.folds import Fold


class RatingExam(Exam):
    """Every test rating is predicted: by the model, or else by the fallback."""

    def __init__(self, log: Log, fold: Fold) -> None:
        super().__init__(log, fold)
        self.test = Matrix.from_log(log, fold.test_rows(log))
        assert log.ratings is not None
        self._scale = log.ratings[self.past].min(), log.ratings[self.past].max()

    def measure(self, route: Route, *, keep_outputs: bool) -> Measurement:
        test, window = self.test, route.window
        scores, filled = route.predict(replace(test.blinded(), items=window.described(test.items)))
        if (missing := ~np.isfinite(scores)).any():
            users = window.numbers("user", test.users)[test.user_codes[missing]]
            items = window.numbers("item", test.items)[test.item_codes[missing]]
            scores[missing] = window.fallback(users, items)
        scores = np.clip(scores, *self._scale)

        errors = scores.astype(np.float64) - test.require_ratings()
        starts, counts = test.user_starts[:-1], test.user_counts
        metrics = {
            "RMSE": np.sqrt(np.add.reduceat(errors**2, starts) / counts),
            "MAE": np.add.reduceat(np.abs(errors), starts) / counts,
        }
        n_fallback = np.add.reduceat(missing | filled, starts, dtype=np.int32)
        outputs = test.item_lists(score=scores, rating=test.ratings) if keep_outputs else None
        return self._measurement(metrics, n_fallback, outputs)
