from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lkmnd
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import POLICIES

EVENTS = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9), st.integers(0, 20)), min_size=2)


def log_of(events):
    frame = pd.DataFrame(events, columns=["user", "item", "time"])
    return lkmnd.read_log(frame, time_format="s")


@pytest.mark.parametrize("policy", POLICIES)
@given(events=EVENTS, cutoff=st.integers(1, 21))
def test_kept_rows_are_earlier_nested_and_within_budget(policy, events, cutoff):
    log, cutoff = log_of(events), cutoff * 10**9
    past = Past(log, cutoff, seed=1)
    kept = [
        np.arange(len(log))[POLICIES[policy].keep(past, first)] for first in range(past.size + 1)
    ]
    assert len(kept[0]) == np.sum(log.times < cutoff)
    for first, rows in enumerate(kept):
        assert np.all(log.times[rows] < cutoff)
        assert np.all(np.diff(rows) > 0)
        assert len(rows) == POLICIES[policy].count(past, first)
        assert policy == "active-users" or len(rows) <= past.size - first
    assert all(set(shorter) <= set(longer) for longer, shorter in pairwise(kept))


def test_policies_equal_a_pandas_computation(frame):
    log = lkmnd.read_log(frame)
    past, before = Past(log, log.times[3000], seed=1), frame[:3000]
    active = before[before.user_id.isin(before.user_id[2400:])]
    assert POLICIES["active-users"].keep(past, 2400).tolist() == active.index.tolist()
    tails = [before.groupby("user_id").tail(n) for n in range(1, 50)]
    largest = [tail for tail in tails if len(tail) <= 600][-1]
    assert POLICIES["per-user"].keep(past, 2400).tolist() == largest.index.tolist()
    sample = POLICIES["random"].keep(past, 2400)
    assert len(sample) == 600
    assert sample.mean() == pytest.approx(1500, abs=100)
    assert set(sample) != set(
        POLICIES["random"].keep(Past(log, log.times[3000], seed=1, repeat=1), 2400)
    )
