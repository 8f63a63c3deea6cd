"""Settings are chosen for each length, before the folds, and only for a clear gain."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lenskit import topn_pipeline
from lenskit.basic import BiasScorer

import lkmnd
from lkmnd.evaluation.metrics import Metric
from lkmnd.study.model_settings import parse_settings
from lkmnd.study.tuning.comparing import TrialScores
from lkmnd.study.tuning.sampling import Sampler
from lkmnd.study.tuning.spaces import Range, read_space
from tests.helpers import CONFIGS, assert_same_results, study

CALLS = []


class ItemMeans:
    """Shrinks the items' mean ratings by a factor. Few rows call for a small one."""

    def __init__(self, trust=1.0):
        self.trust = trust

    def fit(self, events, seed):
        if self.trust < 0:
            raise ValueError("user 7 is to blame")
        self.mean = events.rating.mean()
        self.effects = events.groupby("item_id").rating.mean() - self.mean
        self.latest = events.timestamp.max()

    def predict(self, queries, items):
        CALLS.append(
            (self.trust, self.latest, queries.times.max(), queries.history.timestamp.max())
        )
        return self.mean + self.trust * self.effects.reindex(items, fill_value=0).to_numpy()


def grid(*values):
    return {"name": ItemMeans, "grid": {"trust": list(values)}}


def tuning_of(result, model=0):
    return result.study["study"]["models"][model]["tuning"]


def choices(result):
    return {found["history"]: found["settings"] for found in tuning_of(result)["lengths"]}


@pytest.fixture
def hourly(rng):
    """Item effects under noise. Two days hold two ratings of an item, and the whole log 100."""
    n_rows = 12_000
    items = rng.integers(100, size=n_rows)
    return pd.DataFrame(
        {
            "user_id": rng.integers(2000, size=n_rows),
            "item_id": items,
            "rating": rng.normal(0, 0.5, 100)[items] + rng.normal(3, 1, n_rows),
            "timestamp": pd.date_range("2020-01-01", periods=n_rows, freq="15min"),
        }
    )


def by_days(data, models, **settings):
    return study(data, models, history="2d,all", test_period="7d", **settings)


def search_file(folder, text, setting="trust"):
    (folder / "space.toml").write_text(f"[space.scorer.{setting}]\n" + text.replace("; ", "\n"))
    return folder / "space.toml"


def test_each_length_gets_its_own_settings_in_one_curve(hourly):
    result = by_days(hourly, grid(0.3, 2.0), tune=True)
    assert choices(result) == {"2d": "trust=0.3", "all": "default"}
    assert set(result.summary.variant) == {"tuned"}
    for history, trust in ("2d", 0.3), ("all", 1.0):
        plain = by_days(hourly, ItemMeans(trust)).summary.set_index("history")["RMSE.global"]
        tuned = result.summary.set_index("history")["RMSE.global"]
        assert tuned[history].tolist() == plain[history].tolist()


@pytest.mark.parametrize("serve", ["frozen", "fresh"])
def test_a_trial_sees_nothing_from_the_oldest_fold_on(hourly, serve):
    CALLS.clear()
    result = by_days(hourly, grid(0.3, 2.0), tune=True, serve=serve, policy=["recent", "random"])
    cutoff = result.summary.test_start.min().tz_localize(None)
    rejected = [times for trust, *times in CALLS if trust == 2.0]
    assert len(rejected) >= 9
    assert pd.to_datetime(pd.Series(np.ravel(rejected))).max() < cutoff
    assert max(asked for _, _, asked, _ in CALLS) >= cutoff


@pytest.mark.parametrize("model", ["bias", "bpr:epochs=2"])
def test_altering_the_tested_rows_changes_no_trial(frame, rng, model):
    settings = {"tune": True, "trials": 3, "history": "1,all", "serve": "fresh"}
    result = study(frame, model, **settings)
    tested = frame.timestamp >= result.summary.test_start.min().tz_localize(None)
    altered = frame.copy()
    for name in ("user_id", "item_id", "rating"):
        altered.loc[tested, name] = rng.permutation(frame.loc[tested, name].to_numpy())
    other = study(altered, model, exclude_seen="kept", **settings)
    assert tuning_of(other) == tuning_of(result)
    assert all(trial["value"] > 0 for trial in tuning_of(result)["lengths"][0]["trials"])
    assert not other.curves.value.equals(result.curves.value)


def test_a_search_file_is_searched_and_the_study_resumes(hourly, tmp_path, no_pictures):
    file = search_file(tmp_path, 'type = "float"; min = 0.0; max = 3.0')
    settings = {"tune": file, "trials": 13, "output": tmp_path / "out"}
    design = {"history": "2d,all", "test_period": "7d", "folds": 2}
    planned = lkmnd.plan_study(hourly, ItemMeans, **design, **settings)
    assert planned.trial.count() == 2 * 13 * 3
    assert not planned.stored.any()

    result = by_days(hourly, ItemMeans, **settings)
    assert 0.1 < parse_settings(choices(result)["2d"])["trust"] < 0.6
    recorded = json.loads((tmp_path / "out/study.json").read_text())["study"]
    assert recorded["tune"] == "space.toml"
    assert recorded["models"][0]["tuning"] == tuning_of(result)
    assert lkmnd.plan_study(hourly, ItemMeans, **design, **settings).stored.all()

    CALLS.clear()
    assert_same_results(by_days(hourly, ItemMeans, **settings), result)
    assert not CALLS
    for cell in sorted((tmp_path / "out/cells").iterdir())[::3]:
        cell.unlink()
    assert tuning_of(by_days(hourly, ItemMeans, **settings)) == tuning_of(result)


def test_a_failing_trial_is_recorded_and_stops_nothing(hourly):
    result = by_days(hourly, grid(-1.0, 0.3), tune=True)
    assert choices(result)["2d"] == "trust=0.3"
    failed = tuning_of(result)["lengths"][0]["trials"][1]
    assert failed == {"settings": "trust=-1.0", "value": None, "error": "ValueError"}
    assert "1 of 3 trials failed" in result.study["notes"][-1]


def test_defaults_that_fail_give_way(hourly):
    result = by_days(hourly, grid(0.3, 0.9) | {"trust": -1.0}, tune=True)
    assert choices(result) == {"2d": "trust=0.3", "all": "trust=0.9"}


@pytest.mark.parametrize(
    "model",
    [
        "bias",
        BiasScorer,
        BiasScorer(),
        topn_pipeline(BiasScorer(damping=5), predicts_ratings=True),
    ],
    ids=["name", "class", "component", "pipeline"],
)
def test_a_model_in_any_form_is_tried_with_the_same_settings(frame, model):
    result = study(frame, model, tune=True, trials=2, history="all")
    _, trial = tuning_of(result)["lengths"][0]["trials"]
    named = study(frame, "bias", tune=True, trials=2, history="all")
    default, expected = tuning_of(named)["lengths"][0]["trials"]
    assert trial["settings"] == expected["settings"]
    assert trial["value"] == pytest.approx(expected["value"], rel=1e-6)
    assert trial["value"] != default["value"]


@pytest.mark.parametrize(
    "model",
    [
        "bmf:epochs=2,embedding_size=3",
        {"name": "bmf:epochs=2", "embedding_size": 3},
        lkmnd.BiasedSGDScorer(epochs=2, embedding_size=3),
    ],
)
def test_a_given_setting_is_not_searched(frame, model):
    result = study(frame, [model, "popular"], tune=True, trials=2, history="all")
    tried = parse_settings(tuning_of(result)["lengths"][0]["trials"][1]["settings"])
    assert set(tried) == {"learning_rate", "regularization", "factor_damping"}
    assert "popular has no settings to search, and is not tuned" in result.study["notes"]


def test_two_grids_of_one_model_are_two_curves(hourly):
    result = by_days(hourly, [grid(0.3), grid(2.0), grid(0.3)], tune=True)
    assert result.summary.model.unique().tolist() == ["ItemMeans", "ItemMeans (2)"]


def scores_of(errors):
    tables = [
        pa.table({"user_id": np.arange(len(row)), "n_test": np.ones(len(row)), "MAE": row})
        for row in errors
    ]
    return TrialScores.of(Metric("MAE"), tables)


def test_noise_seldom_beats_the_defaults_and_a_real_gain_does(rng):
    def share_chosen(gain):
        pairs = rng.normal(5, 1, (200, 2, 3, 100))
        return np.mean([scores_of(a - gain).clearly_beat(scores_of(b)) for a, b in pairs])

    assert share_chosen(0) < 0.05
    assert share_chosen(0.4) > 0.95
    assert share_chosen(np.array([[1], [1], [-0.5]])) < 0.01


def test_the_sampler_learns_from_losses():
    space = {"x": Range(0.001, 1000, is_whole=False, is_logarithmic=True)}
    sampler = Sampler(space, defaults={}, n_trials=40, seed=0)
    losses = []
    for _ in range(8):
        losses.append([abs(np.log10(sampler.propose()["x"]) - 2) for _ in range(5)])
        sampler.learn(losses[-1])
    assert np.median(losses[-3:]) < 0.5 * np.median(losses[:2])


def test_every_kind_of_parameter_is_read(tmp_path):
    (tmp_path / "space.toml").write_text(
        """
        [space.ranker]
        size = { type = "int", min = 4, max = 16, scale = "pow2" }
        bias = { type = "bool" }
        loss = { type = "choice", choices = ["a", "b"] }
        damping.user = { type = "float", min = 1, max = 9, scale = "log" }
        """
    )
    damping = Range(1, 9, is_whole=False, is_logarithmic=True)
    space = {"size": [4, 8, 16], "bias": [False, True], "loss": ["a", "b"], "damping.user": damping}
    assert read_space(tmp_path / "space.toml") == ("ranker", space)


@pytest.mark.parametrize(
    ("setting", "text", "message"),
    [
        ("epochs", 'type = "int"; min = 1', "epochs: max must be provided"),
        ("epochs", 'type = "int"; min = 9; max = 1', "in order, not 9 and 1"),
        ("epochs", 'type = "int"; min = 0; max = 9; scale = "log"', "above 0"),
        ("epochs", 'type = "int"; min = 1; max = 9; scael = "log"', "scael"),
        ("epochs", 'type = "int"; min = -9; max = -1', "does not suit bmf"),
        ("epoks", 'type = "bool"', "suits no model here: none without a grid has epoks"),
        ("epochs", "type = ", "cannot read the search file"),
    ],
)
def test_a_bad_search_file_is_named(frame, tmp_path, setting, text, message):
    with pytest.raises(lkmnd.InputError, match=message):
        study(frame, "bmf", tune=search_file(tmp_path, text, setting))


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("popular", {"tune": True}, "nothing to tune in popular"),
        ("bmf", {"trials": 5}, "needs --tune"),
        (["bmf", "bias"], {"tune": True, "trials": 1000, "history": "1..20"}, "with its trials"),
    ],
)
def test_a_study_that_cannot_be_tuned_is_refused(frame, model, settings, message):
    with pytest.raises(lkmnd.InputError, match=message):
        study(frame, model, segments=30, **settings)


def test_the_command_counts_the_trials(cli, ratings_file, tmp_path):
    design = ["--segments", 6, "--folds", 2, "--history", "1,all", "--dry-run"]
    output = cli("curve", ratings_file, "-m", "bmf", "--tune", *design).output
    assert "4 cells, of which 0" in output
    assert "Tuning adds 120, of which 0" in output
    (tmp_path / "space.toml").write_text((CONFIGS / "search/bmf.toml").read_text())
    (tmp_path / "study.toml").write_text('models = "bmf"\ntune = "space.toml"\ntrials = 4')
    output = cli("curve", ratings_file, "-c", tmp_path / "study.toml", *design).output
    assert "Tuning adds 24," in output
    assert "put the data first" in cli("curve", "--tune", ratings_file, *design, status=2).output


@pytest.mark.system
@pytest.mark.parametrize("where", ["processes", "ray"])
def test_the_choice_does_not_depend_on_the_workers(frame, monkeypatch, where):
    settings = {"tune": True, "trials": 12, "history": "1,all"}
    alone = study(frame, "bmf:epochs=3", jobs=1, **settings)
    if where == "processes":
        monkeypatch.setattr("lkmnd.study.executors.local.ThisProcess.accepts", lambda *_: False)
    shared = study(frame, "bmf:epochs=3", jobs=2, ray=where == "ray", **settings)
    assert tuning_of(shared) == tuning_of(alone)
    assert_same_results(shared, alone)
