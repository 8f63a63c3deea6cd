import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lkmnd
from lkmnd.cli.studies import curve

BIN = Path(sys.executable).parent


def test_curve_prints_verdicts_and_draws_figures(cli, ratings_file, tmp_path):
    output = cli("curve", ratings_file, "-m", "bias", "-o", tmp_path / "out").output
    assert "ratings.csv: 3,300 ratings, 80 users" in output
    assert "No shorter history is confirmed to be within the tolerance, 1% of RMSE: too" in output
    assert (tmp_path / "out/figures/history.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (tmp_path / "out/figures/history.svg").read_text()


def test_the_command_line_overrides_the_study_file(cli, ratings_file, tmp_path, no_pictures):
    (tmp_path / "mine.toml").write_text(
        '[options]\nbase = "std:topn-predict"\n[components.scorer]\nclass = "lkmnd.BiasedSGDScorer"'
    )
    (tmp_path / "study.toml").write_text(
        '\ufeffdata = "ratings.csv"\nmodels = ["bias", "mine.toml"]\nfolds = 3\n'
        'history = [1, "all"]\nsave-outputs = true'
    )
    cli("curve", "-c", tmp_path / "study.toml", "--folds", 1, "-o", tmp_path / "out")
    result = lkmnd.load_results(tmp_path / "out")
    cells = result.summary[["model", "fold", "history"]].to_numpy().tolist()
    assert cells == [[model, 0, history] for model in ("bias", "mine") for history in ("1", "all")]
    assert result.outputs


def test_report_judges_again_and_records_how(cli, ratings_file, tmp_path, no_pictures):
    cli(
        "curve",
        ratings_file,
        "-m",
        "bias",
        "-o",
        tmp_path / "out",
        "--confidence",
        0.9,
        "--segments",
        6,
    )
    (tmp_path / "out/notes.txt").write_text("mine")
    cli("report", tmp_path / "out", "--metric", "MAE", "--tolerance", 0.5)
    cli("report", tmp_path / "out")
    verdicts = lkmnd.load_results(tmp_path / "out").verdicts
    judged_by = verdicts[
        ["metric", "tolerance", "confidence", "estimated_history"]
    ].drop_duplicates()
    assert judged_by.to_numpy().tolist() == [["MAE", 0.5, 0.9, "1"]]
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
    assert (
        "did you mean 'RMSE'" in cli("report", tmp_path / "out", "--metric", "RMS", status=2).output
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-m bfm", "did you mean 'bmf'"),
        ("--folds 0", "folds = 0"),
        ("--folds 11 --segments 11", "need at least 12 segments"),
        ("--test-span 40y", "leaves nothing to train on"),
        ("--test-span 1y --history 1,all", "does not go with --segments"),
        ("--history 1,90d", "mixes segments and durations"),
        ("--tolerance 5", "tolerance = 5"),
        ("--metric RSME", "did you mean 'RMSE'"),
        ("--split slidng", "did you mean 'sliding'"),
        ("--policy recnt", "did you mean 'recent'"),
        ("-m fm-mcmc:item_attributes=genres", "unknown item attribute"),
        ("-c nowhere.toml", "cannot read the study file"),
    ],
)
def test_bad_settings_are_explained_and_leave_nothing(
    cli, ratings_file, tmp_path, options, message
):
    result = cli("curve", ratings_file, "-o", tmp_path / "out", *options.split(), status=2)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_divergence_fails_with_the_remedy(cli, ratings_file, tmp_path):
    model = "bmf:learning_rate=5,regularization=0,factor_damping=0"
    result = cli("curve", ratings_file, "-m", model, "-o", tmp_path / "out", status=1)
    assert "lower learning_rate" in result.stderr


def test_it_runs_as_a_lenskit_command(ratings_file, tmp_path):
    command = [BIN / "lenskit", "mnd", "curve", ratings_file, "-m", "bias", "-o", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Predicting ratings with bias\nKeep everything for now." in done.stdout


def test_the_help_has_every_option_once_and_the_common_ones_first(cli):
    text = cli("curve", "--help").stdout
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M)
    assert sorted(listed) == sorted(["--help", *(max(p.opts, key=len) for p in curve.params[1:])])
    assert listed[:3] == ["--output", "--model", "--history"] and "Top-N lists:" in text


def test_json_is_all_that_a_command_prints(cli, ratings_file, tmp_path, no_pictures):
    command = ["curve", ratings_file, "-m", "bias", "--folds", 2, "-o", tmp_path / "out"]
    plan = json.loads(cli(*command, "--dry-run", "--json").stdout)
    assert all(line in cli(*command, "--dry-run").stdout for line in plan["design"][:2])
    assert plan["design"][1].startswith("Design: 2 test periods")

    printed = json.loads(cli(*command, "--json").stdout)
    result = lkmnd.load_results(tmp_path / "out")
    assert len(plan["cells"]) == len(result.summary)
    assert printed["decision"] == json.loads((tmp_path / "out/decision.json").read_text())
    assert printed["verdicts"][0]["cost"] == pytest.approx(result.verdicts.cost.iloc[-1])
    assert json.loads(cli("report", tmp_path / "out", "--json").stdout) == printed
    assert "bmf" in [row["model"] for row in json.loads(cli("models", "--json").stdout)]


def test_loading_the_commands_imports_nothing_heavy():
    code = "import sys, lkmnd.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "lenskit", "pydantic", "rich"} & set(loaded)


def test_cutoffs_imports_neither_models_nor_figures(tmp_path):
    file = tmp_path / "log.csv"
    rows = [f"{row % 7},{row % 11},{10**9 + row * 10**5}" for row in range(70)]
    file.write_text("\n".join(["user,item,timestamp", *rows]))
    code = (
        "import sys; from lkmnd.cli.data import cutoffs; "
        "cutoffs.main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, file], text=True).split()
    assert "lkmnd.splitting.summary" in loaded
    assert not {"lenskit", "plotnine", "scipy.special"} & set(loaded)
