import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lenskit.pipeline import predict_pipeline

import lkmnd
from tests.helpers import Constant, study

WEAK = "bias:damping=500"


@pytest.fixture(scope="module")
def log():
    return lkmnd.generate_log(12_000, n_users=800, n_items=100, stay=0.3).log


def rmse_by_hand(result, history):
    """The pooled RMSE, and each user's squared error."""
    rows = result.user_metrics.query("history == @history and repeat == 0")
    squares = (rows.RMSE.astype(float) ** 2 * rows.n_test).groupby(rows.user_id).sum()
    return np.sqrt(squares.sum() / rows.n_test.sum()), squares


def test_models_of_two_studies_are_paired_user_by_user(log):
    good = study(log, "bias")
    weak = study(log, WEAK, repeats=2)
    # The order of the users in a folder is no part of the pairing.
    weak = replace(weak, user_metrics=weak.user_metrics[::-1].reset_index(drop=True))

    rows = lkmnd.compare_results({"a": weak, "b": good}).differences
    assert rows["at"].tolist() == ["best", "same", "same", "same"]
    assert set(rows.model) == {WEAK} and rows.paired.all()
    row = rows.iloc[-1]
    own, own_squares = rmse_by_hand(weak, "all")
    other, other_squares = rmse_by_hand(good, "all")
    assert row.loss == pytest.approx(own / other - 1, rel=1e-5)

    # The interval holds that of a paired bootstrap, and is not much wider.
    drawn = np.random.default_rng(0).integers(len(own_squares), size=(2000, len(own_squares)))
    ratios = own_squares.to_numpy()[drawn].sum(1) / other_squares.to_numpy()[drawn].sum(1)
    low, high = np.quantile(np.sqrt(ratios) - 1, [0.025, 0.975])
    assert 0 < row.loss_low < low < high < row.loss_high
    assert row.loss_high - row.loss_low < 1.8 * (high - low)

    # It is what one study of both gives.
    together = lkmnd.compare_results({"both": study(log, [WEAK, "bias"])}).differences
    columns = ["loss", "loss_low", "loss_high"]
    pd.testing.assert_frame_equal(rows[columns], together[columns], rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"folds": 3}, "the test periods differ"),
        ({"user_sample": 0.5}, "the data differ"),
        ({"relevant": "rating >= 5"}, "the test users or their targets differ"),
    ],
)
def test_other_tests_are_not_paired(frame, settings, reason):
    studies = {"a": study(frame, "popular"), "b": study(frame, "popular", **settings)}
    comparison = lkmnd.compare_results(studies)
    rows = comparison.differences
    assert len(rows) and not rows.paired.any() and rows.loss_low.isna().all()
    assert rows.note.str.contains(f"not paired: {reason}").all()
    assert reason in comparison.to_latex()


def test_the_command_writes_names_as_text(cli, frame, tmp_path, monkeypatch):
    names = [r"[x] \input{a} 5% & $b_c^d# ~<script>", "=1+1"]
    folders = [tmp_path / "=a/out", tmp_path / "b/out"]
    with monkeypatch.context() as patch:
        patch.setattr("lkmnd.report.page.write_page", lambda *_: None)
        for name, folder in zip(names, folders, strict=True):
            study(frame, predict_pipeline(Constant(), name=name), output=folder)
    old = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/results", tmp_path / "c/old")
    before = (old / "study.json").read_bytes()

    latex = cli("compare", *folders, old, "--latex", "-o", tmp_path / "both").stdout
    assert latex == (tmp_path / "both/tables.tex").read_text()
    assert (
        r"{[}x{]} \textbackslash{}input\{a\} 5\% \& \$b\_c\textasciicircum{}d\# "
        r"\textasciitilde{}\textless{}script\textgreater{} & "
    ) in latex
    for name in ("models.csv", "differences.csv"):
        text = (tmp_path / "both" / name).read_text()
        assert "'=a/out" in text and "'=1+1" in text and not re.search('(^|,)"?=', text, re.M)
    assert "<script" not in (tmp_path / "both/report.html").read_text()
    assert (tmp_path / "both/figures/history.pdf").is_file()
    assert (old / "study.json").read_bytes() == before

    content = json.loads(cli("compare", *folders, "--json").stdout)
    assert [row["model"] for row in content["models"]] == names
    assert content["differences"][0]["loss"] == 0
    assert "=1+1" in cli("compare", *folders).stdout
    assert "named twice" in cli("compare", old, old, status=2).stderr
    assert "holds no study.json" in cli("compare", old, tmp_path, status=2).stderr
    assert "not part of" in cli("compare", *folders, "-o", folders[0], status=2).stderr
