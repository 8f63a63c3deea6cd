"""Holding a model's own way to score a catalogue against its scores of pairs."""

import numpy as np

from lkmnd import Queries
from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.window import Window
from tests.helpers import matrix_of


def assert_grid_equals_pairs(model, log, n_trained):
    """For trained, changed, empty and unknown histories, and a part of the items in any order."""
    rng = np.random.default_rng(0)
    matrix = matrix_of(log.take(slice(n_trained)))
    users = rng.integers(len(matrix.users), size=70)
    owners = np.where(np.arange(70) % 4, users, users[::-1])  # some bring another's history
    starts = matrix.user_starts[owners]
    ends = np.maximum(matrix.user_starts[owners + 1] - rng.choice([0, 0, 1, 1000], 70), starts)
    replayed = Queries(
        user_ids=matrix.users.ids.take(users),
        query_times=np.zeros(70),
        events=Window.of_matrix(matrix),
        starts=starts,
        ends=ends,
    )
    by_id = Queries.of_users(log.users.ids.take(rng.choice(log.user_codes, 70)), 0)
    items = log.items.take(rng.permutation(len(log.items))[20:300])
    query_codes, item_codes = np.indices((70, len(items))).reshape(2, -1)

    for queries in replayed, by_id:
        pairs = Pairs(
            users=Entities(queries.user_ids),
            queries=queries,
            items=items,
            user_codes=query_codes,
            item_codes=item_codes,
            times=None,
        )
        expected = model.score_batch(pairs).reshape(70, -1)
        assert len(np.unique(expected)) > 20
        grid = model.score_grid(queries, items)
        np.testing.assert_allclose(grid(0, 70), expected, rtol=1e-5, atol=1e-6)
        np.testing.assert_array_equal(np.vstack([grid(0, 3), grid(3, 70)]), grid(0, 70))
