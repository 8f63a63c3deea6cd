from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from lenskit.data import ItemList, RecQuery

import lkmnd
from lkmnd.data.log import DAY
from tests.helpers import error_on, fitted, held_out, matrix_of, rmse
from tests.models.suite import RatingSuite

TimeMF = lkmnd.TimeAwareMFScorer
SWITCHES = ["user_drift", "user_day_bias", "item_bin_bias", "user_scaling", "factor_drift"]


class TestTimeAwareMF(RatingSuite):
    component = TimeMF
    quick = {"epochs": 3}


@pytest.mark.twin
@pytest.mark.parametrize(
    ("size", "off"), [(0, None), (20, None), *((5, name) for name in SWITCHES)]
)
def test_an_epoch_equals_its_numpy_twin(frame, rng, size, off):
    frame["timestamp"] = frame.timestamp.dt.floor("20D")
    on = {name: name != off for name in SWITCHES}
    matrix = matrix_of(frame)
    model = TimeMF(embedding_size=size, half_life_days=3000, **on)
    trainer = model._start(matrix, rng)
    c = model.config
    rows = pd.DataFrame(
        {"u": matrix.user_codes, "i": matrix.item_codes, "day": matrix.times // DAY}
    )
    ages = rows.day.max() - rows.day
    rows["bin"] = ages // 70
    rows["w"] = 0.5 ** (ages / 3000)
    offset = rows.day - rows.groupby("u").day.transform("mean")
    rows["dev"] = np.sign(offset) * offset.abs() ** 0.4
    rows["dev"] /= np.sqrt((rows.dev**2).mean())
    for name, keys in {"nu": "u", "ni": "i", "nd": ["u", "day"], "nb": ["i", "bin"]}.items():
        rows[name] = rows.groupby(keys).day.transform("size")
    rows["d"] = rows.groupby(["u", "day"]).ngroup()
    rows["b"] = rows.groupby(["i", "bin"]).ngroup()
    bu = model.user_rows[:, 0].astype(float)
    bi = model.item_rows[:, 1].astype(float)
    p, q = (table[:, 2 : 2 + size].astype(float) for table in (model.user_rows, model.item_rows))
    a = np.zeros_like(bu)
    cu = np.zeros_like(bu)
    drift = np.zeros_like(p)
    bd, cd, bb = np.zeros((3, len(rows)))

    def parts(r):
        scale = 1 + cu[r.u] + cd[r.d]
        bias = bi[r.i] + bb[r.b]
        taste = p[r.u] + r.dev * drift[r.u]
        return (
            scale,
            bias,
            taste,
            bu[r.u] + a[r.u] * r.dev + bd[r.d] + scale * bias + taste @ q[r.i],
        )

    def step(table, at, slope, penalty, speed=1):
        rate = speed * c.learning_rate
        table[at] = max(1 - rate * penalty, 0) * table[at] + rate * slope

    by_pair = {(r.u, r.i): r for r in rows.itertuples()}
    records = trainer.grid.records
    for (u, i), rating in zip(records[:, :2], records.view(np.float32)[:, 2], strict=True):
        r = by_pair[u, i]
        scale, bias, taste, guess = parts(r)
        e = r.w * (rating - guess)
        settled = bias * max(1 - 10 / r.ni, 0)
        shared = c.regularization * r.w
        step(bu, u, e, c.damping / r.nu)
        step(a, u, e * r.dev, c.drift_damping / r.nu, c.user_drift / 4)
        step(bd, r.d, e, c.day_damping / r.nd, c.user_day_bias)
        step(cu, u, e * settled, c.scaling_damping / r.nu, c.user_scaling)
        step(cd, r.d, e * settled, c.scaling_damping / r.nd, c.user_scaling and c.user_day_bias)
        step(bi, i, e * scale, c.damping / r.ni)
        step(bb, r.b, e * scale, c.bin_damping / r.nb, c.item_bin_bias)
        step(p, u, e * q[i], shared + c.factor_damping / r.nu)
        step(drift, u, e * r.dev * q[i], shared + c.drift_damping / r.nu, c.factor_drift / 4)
        step(q, i, e * taste, shared + c.factor_damping / r.ni)
    trainer.train_epoch()
    trainer.finalize()

    expected = model.scale.restore(np.array([parts(r)[-1] for r in rows.itertuples()]))
    np.testing.assert_allclose(model.score_batch(matrix.blinded()), expected, atol=2e-4)


def test_planted_drift_is_recovered_and_beats_bmf():
    planted = lkmnd.generate_log(100_000, n_users=400, n_items=600, drift=1, stay=0.5, noise=0.5)
    train, test = held_out(planted.log)
    model = fitted(TimeMF, train, factor_drift=True)
    assert np.corrcoef(model.drift_rows[:-1, 0], planted.user_drifts)[0, 1] > 0.8
    assert error_on(model, test) < 0.93 * error_on(fitted(lkmnd.BiasedSGDScorer, train), test)


def test_it_is_no_worse_than_bmf_in_the_future_of_real_ratings(movielens):
    curves = lkmnd.history_curve(
        movielens, ["bmf", "time-mf"], history="1,4,all", progress=False
    ).curves
    static, timed = (
        curves.query("population == 'all' and metric == 'RMSE'").value.to_numpy().reshape(2, 3)
    )
    assert (timed < 1.003 * static).all()


def test_the_time_is_the_items_or_the_querys_or_the_end_of_training(frame):
    model = fitted(TimeMF, matrix_of(frame))
    row = frame.iloc[1500]

    def score(when=None, **fields):
        query = RecQuery(user_id=row.user_id, query_time=when)
        return model(query, ItemList([row.item_id], **fields)).scores().item()

    def stamped(time):
        return {"timestamp": np.array([time], "datetime64[s]")}

    then = row.timestamp.to_pydatetime()
    far = datetime(9000, 1, 1, tzinfo=UTC)
    assert score(then) == pytest.approx(score(far, **stamped(then))) != score()
    assert (
        score() == pytest.approx(score(**stamped(frame.timestamp.max()))) == score(**stamped("NaT"))
    )
    assert score(far) == pytest.approx(score(datetime(2200, 1, 1)), abs=1e-5)


def test_far_times_give_sane_scores(frame):
    model = fitted(TimeMF, matrix_of(frame), factor_drift=True)
    for year in ("1700", "2250"):
        times = np.full(len(frame), year, "datetime64[s]")
        assert rmse(model.score_pairs(frame.user_id, frame.item_id, times), frame.rating) < 0.85


def test_memory_follows_the_observed_days_and_bins(frame):
    matrix = matrix_of(frame)
    times = np.append(pd.Timestamp("1700-01-01").value, matrix.times[1:])
    model = fitted(TimeMF, replace(matrix, times=times), bin_days=1, epochs=1)
    days = pd.DataFrame(
        {"user_id": matrix.user_codes, "item_id": matrix.item_codes, "day": times // DAY}
    )
    assert len(model.user_days.rows) == days.groupby(["user_id", "day"]).ngroups
    assert len(model.item_bins.rows) == days.groupby(["item_id", "day"]).ngroups
