"""Replay as a slow loop over single queries, in pandas, with LensKit's own metrics."""

import numpy as np
import pandas as pd
from lenskit.data import ItemList
from lenskit.metrics import NDCG, RecipRank

DAY = pd.Timedelta("1D")
START = pd.Timestamp("2021-01-01")


def shop_log(seed=0, n_rows=900, n_users=14, n_items=40):
    """Events with repeats, ties in time, sessions, weights, and items that come and go."""
    rng = np.random.default_rng(seed)
    hours = np.sort(rng.integers(0, 60 * 4, n_rows)) * 6
    users = rng.integers(0, n_users, n_rows)
    users = np.where((users < 4) & (hours // 240 % 2 == 1), users + 4, users)  # some take breaks
    items = np.minimum(rng.geometric(0.12, n_rows) + hours // 120, n_items)
    frame = pd.DataFrame(
        {
            "user_id": users,
            "item_id": items,
            "timestamp": (START + pd.to_timedelta(hours, "h")).as_unit("ns"),
            "event": rng.choice(["view", "buy"], n_rows, p=[0.6, 0.4]),
            "weight": rng.integers(1, 4, n_rows).astype(np.float32),
            "session": np.where(rng.random(n_rows) < 0.8, (hours // 48).astype(str), None),
        }
    )
    frame = frame.drop_duplicates(["timestamp", "user_id", "item_id"])
    return frame.sort_values(["timestamp", "user_id", "item_id"], ignore_index=True)


def kept_at_cutoff(policy, past, start):
    in_window = past[past.timestamp >= start]
    if policy == "per-user":
        return past.groupby("user_id").tail(quota_of(past, start))
    if policy == "active-users":
        return past[past.user_id.isin(in_window.user_id)]
    return past if policy == "profile-only" else in_window


def quota_of(past, start):
    counts = past.user_id.value_counts()
    budget = (past.timestamp >= start).sum()
    return max(n for n in range(counts.max() + 1) if counts.clip(upper=n).sum() <= budget)


def kept_history(policy, earlier, time, length, past, cutoff):
    """What a policy has left by some time of a user's earlier rows."""
    if length is None or policy == "training-only":
        return earlier
    if policy == "per-user":
        return earlier.tail(quota_of(past, cutoff - length))
    if policy != "active-users":
        return earlier[earlier.timestamp >= time - length]
    kept = earlier[earlier.timestamp < cutoff]
    for moment in [*earlier.timestamp[earlier.timestamp >= cutoff].unique(), time]:
        if not (kept.timestamp >= moment - length).any():
            kept = kept[:0]
        kept = pd.concat([kept, earlier[earlier.timestamp == moment]])
    return kept


def candidates_at(frame, time, rule):
    earlier = frame[frame.timestamp < time]
    if rule == "all":
        return sorted(set(earlier.item_id))
    if rule != "live":
        return sorted(set(earlier.item_id[earlier.timestamp >= time - pd.Timedelta(rule.upper())]))
    live = []
    for item, times in earlier.groupby("item_id").timestamp:
        places = earlier.timestamp.searchsorted(times.unique(), "right")
        gaps = np.diff(places)[-10:]
        if len(gaps) < 10 or len(earlier) - places[-1] <= 20 * gaps.mean():
            live.append(item)
    return live


def visits_of(tested, cutoff, serve):
    """The time and the rows of each visit."""
    if serve == "frozen":
        return [(cutoff, rows) for _, rows in tested.groupby("user_id")]
    occasions = tested.timestamp.astype(str)
    if "session" in tested:
        occasions = tested.session.fillna(occasions)
    return [(rows.timestamp.min(), rows) for _, rows in tested.groupby(["user_id", occasions])]


def replay(frame, cell, train, *, serve, candidates, exclude_seen, relevant=None):
    """
    Each user's metrics in one cell of a study.

    ``train(events)`` gives a function from a user, a time, a history and items to their scores.
    """
    cutoff = cell.test_start.tz_localize(None)
    end = cell.test_end.tz_localize(None)
    length = None if cell.history == "all" else int(cell.history[:-1]) * DAY
    past = frame[frame.timestamp < cutoff]
    score = train(past if length is None else kept_at_cutoff(cell.policy, past, cutoff - length))

    rows = []
    for time, visit in visits_of(
        frame[frame.timestamp.between(cutoff, end, "left")], cutoff, serve
    ):
        user = visit.user_id.iloc[0]
        earlier = frame[(frame.user_id == user) & (frame.timestamp < time)]
        history = kept_history(cell.policy, earlier, time, length, past, cutoff)
        targets = set((visit if relevant is None else visit.query(relevant)).item_id)
        hidden = set()
        if exclude_seen != "none":
            targets -= set(earlier.item_id)
            hidden = set((history if exclude_seen == "kept" else earlier).item_id)
        if not targets:
            continue
        items = np.array(
            [i for i in candidates_at(frame, time, candidates) if i not in hidden], int
        )
        order = np.argsort(-score(user, time, history, items))
        listed = ItemList(items[order], ordered=True)

        def measured(metric, wanted, listed=listed):
            return metric.measure_list(listed, ItemList(sorted(wanted))) if wanted else np.nan

        rows.append(
            {
                "user_id": user,
                "NDCG@10": measured(NDCG(n=10), targets),
                "RecipRank": measured(RecipRank(), targets),
                "RepeatNDCG@10": measured(NDCG(n=10), targets & set(earlier.item_id)),
                "NewNDCG@10": measured(NDCG(n=10), targets - set(earlier.item_id)),
            }
        )
    return pd.DataFrame(rows).groupby("user_id").mean()
