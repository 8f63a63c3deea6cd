"""trending, repeat and time-knn, as components."""

import lkmnd
from tests.models.suite import ModelSuite


class TestTrending(ModelSuite):
    component = lkmnd.TrendingScorer
    expected_ndcg = 0.03


class TestRepeat(TestTrending):
    component = lkmnd.RepeatScorer


class TestTimeKNN(TestTrending):
    component = lkmnd.TimeKNNScorer
