"""What a report says is what its folder's tables hold, and what ``minimize`` does."""

import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.helpers import study
from tests.report.reading import cards, command_of, section, shares, tables, text_of

pytestmark = pytest.mark.usefixtures("undrawn")
OTHERS = ["random", "per-user", "active-users", "training-only", "profile-only"]
POLICIES = ["recent", *(pytest.param(name, marks=pytest.mark.system) for name in OTHERS)]
DESIGN = {"history": "6mo,1y,40y,all", "test_period": "90d", "folds": 3}
ROUNDING = {"abs": 6e-5, "rel": 6e-3}


def ratings(*, flips):
    """Four years of users who come and go. If the items' merits flip, old rows mislead."""
    rng = np.random.default_rng(0)
    n_rows = 24_000
    days = np.sort(rng.uniform(0, 1460, n_rows))
    users = (days * 1.5 + rng.uniform(0, 900, n_rows)).astype(int)
    items = rng.integers(0, 400, n_rows)
    merits = rng.normal(0, 1, 400)[items] * np.where(flips & (days < 700), -0.5, 1)
    values = 5 + merits + rng.normal(0, 0.4, 4000)[users] + rng.normal(0, 0.3, n_rows)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D").round("s")
    return pd.DataFrame({"user_id": users, "item_id": items, "rating": values, "timestamp": times})


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    for name in ("steady", "humped"):
        ratings(flips=name == "humped").to_parquet(folder / f"{name}.parquet")
    return folder


@pytest.fixture(scope="module", params=POLICIES)
def studies(request, logs):
    return {
        file.stem: study(file, "bias", policy=request.param, **DESIGN) for file in logs.iterdir()
    }


def judged(studies, case):
    """The study of a case, and its log's name."""
    if case == "humped":
        return studies["humped"].judge(tolerance=0.3), "humped"
    steady = studies["steady"]
    if case == "inconclusive":  # its cost is the tolerance itself
        return steady.judge(tolerance=max(steady.answers[0].curve()["cost"]["1y"], 1e-4)), "steady"
    if case == "refused":
        filled = steady.user_metrics.assign(n_fallback=steady.user_metrics.n_test)
        steady = replace(steady, user_metrics=filled)
    return steady.judge(tolerance=1e-4 if case == "costly" else 0.5), "steady"


def assert_cost(cell, cost, high):
    expected = [number for number in (cost, high) if number > 0]
    assert shares(cell) == approx(expected, **ROUNDING), cell
    assert cell.startswith("none") == (cost <= 0)


def assert_change(text, loss):
    if "no change" in text:
        assert abs(loss) < 1e-4
    else:
        size, side = re.search(r"([\d.]+)% (worse|better)", text).groups()
        assert float(size) / 100 * (1 if side == "worse" else -1) == approx(loss, **ROUNDING)


@pytest.mark.parametrize("case", ["confirmed", "refused", "inconclusive", "costly", "humped"])
def test_a_report_agrees_with_its_tables_and_with_minimize(
    cli, studies, logs, case, tmp_path, monkeypatch
):
    result, name = judged(studies, case)
    folder = tmp_path / "my results"
    result.save(folder)
    monkeypatch.chdir(folder)
    html = (folder / "report.html").read_text()
    verdict = pd.read_csv("verdicts.csv").query("population == 'headline'").iloc[0]
    curves = pd.read_csv("curves.csv").query("metric == 'RMSE'")
    curves = curves.set_index(["population", "history"])
    deletes = verdict.policy not in ("training-only", "profile-only")
    (card,) = cards(html)
    words = text_of(card.partition('<dl class="lkmnd-terms')[0])

    # The case is what it is meant to be, and the decision says so.
    if case in ("confirmed", "refused", "humped"):
        assert verdict.status == "saturated"
    elif case == "inconclusive":
        assert verdict.status == "inconclusive"
    acts = deletes and case in ("confirmed", "humped")
    assert ("Keep everything" not in words) == acts
    assert ("no ground for deleting" in words) == (verdict.status == "saturated" and not acts)
    assert ("more history still helps" in words) == (verdict.status == "not-saturated")
    assert words.count("No shorter history is confirmed") == (verdict.status == "inconclusive")
    assert ("the fallback, not the model" in words) == (case == "refused")
    assert ("no retention period" in words) == (acts and verdict.policy != "recent")
    if case == "humped" and verdict.policy in ("recent", "training-only"):
        gain = -curves.loss["all", verdict.best_history]
        assert shares(words.partition("Old rows harm it")[2])[0] == approx(gain, **ROUNDING)
    else:
        assert case == "humped" or "Old rows harm it" not in words

    # Its cost is the verdict's.
    cost, high = re.search(r"Cost in accuracy (\S+) at most (\S+),", words).groups()
    assert_cost(cost, verdict.cost, 0)
    assert shares(high) == approx([max(verdict.cost_high, 0)], **ROUNDING)

    # Its command does what it says.
    log = logs / f"{name}.parquet"
    command = command_of(card)
    if acts:
        paths = {"DATA": log, "OUT": tmp_path / "kept.parquet"}
        cli(*(paths.get(word, word) for word in shlex.split(command)[1:]))
        before = pd.read_parquet(log)
        after = pd.read_parquet(paths["OUT"])
        people = before.user_id.nunique()
        assert f"{len(before) - len(after):,} of {len(before):,} People deleted" in words
        assert f" {people - after.user_id.nunique():,} of {people:,} " in words
        assert (
            f"Keep {json.loads((folder / 'decision.json').read_text())['choices'][0]['rule']} "
            in words
        )
    else:
        cli("minimize", log, "--decision", "decision.json", "--dry-run", status=3)

    # Every length has the curve's numbers, and the counts of minimize.
    (lengths,) = tables(section(html, "what-each-period-costs"))
    for row, length in zip(lengths, ["6mo", "1y", "40y", "all"], strict=True):
        if length == "40y":
            assert row["Finding"] == "not tested" and not row["RMSE"]
            continue
        assert float(row["RMSE"]) == approx(curves.value["all", length], abs=5e-5)
        if length == "all":
            continue
        points = [curves.loc[population, length] for population in ("all", "returning")]
        for population, point in zip(("all", "returning"), points, strict=True):
            assert_cost(row[f"Cost for {population} users"], point.cost, point.cost_high)
        passes = all(point.cost_high <= verdict.tolerance for point in points)
        fails = any(point.cost_low > verdict.tolerance for point in points)
        assert (
            row["Finding"]
            == {1: "confirmed", 2: "costs too much", 0: "cannot tell"}[passes + 2 * fails]
        )
        if deletes:
            counts = pd.read_csv("deletions.csv").set_index("history").loc[length]
            for noun in ("rows", "people"):
                share = counts[f"{noun}_deleted"] / counts[noun]
                assert shares(row[f"{noun.title()} deleted"]) == approx([share], abs=0.00501)
        else:
            assert "Rows deleted" not in row

    # The worst period and who pays are about that same length.
    worst = text_of(section(html, "the-worst-test-period"))
    assert f"was {verdict.worst_fold_start[:10]} to " in worst
    assert_change(worst, verdict.worst_fold_loss)
    groups = pd.read_csv("who-pays.csv").query("activity != 'all'")
    assert set(groups.history) == {verdict.cost_history}
    (burden,) = tables(section(html, "who-pays"))
    for row, group in zip(burden, groups.itertuples(), strict=True):
        assert (row["Rows that a user had"], row["Users"]) == (group.activity, f"{group.n_users:,}")
        assert_change(row["Accuracy"], group.loss)
        assert shares(row["Users worse off"]) == approx([group.worse_off], abs=0.00501)
    large = groups[groups.n_users >= 30]
    payers = f"users who had {large.activity[large.loss.idxmax()]} rows pay most"
    assert (payers in text_of(html)) == (large.loss.max() > verdict.tolerance)

    # So is the record.
    record = text_of(section(html, "for-the-record"))
    title = text_of(re.search('class="decision".*?>(.*?)</p>', card)[1])
    assert f"Decision {title}." in record and f"Cost in accuracy: {cost} (at most {high}" in record
    assert f"Review by {result.decision['review_by']}" in record
    for choice in result.decision["choices"]:
        assert f"Tested dates {choice['tested_from']} to {choice['tested_until']}" in record

    # A tolerance that is offered does confirm a length.
    if command and not acts:
        output = cli(*shlex.split(command)[1:], "--json").stdout
        assert json.loads(output)["verdicts"][0]["status"] == "saturated"


def test_the_terminal_gives_the_reports_decision(cli, logs, tmp_path):
    options = ["-m", "bias", "--history", "1y,all", "--folds", 3, "--tolerance", 0.5]
    log = logs / "steady.parquet"
    output = cli("curve", log, *options, "-o", tmp_path / "my results").stdout
    words = text_of(cards((tmp_path / "my results/report.html").read_text())[0])
    assert "Keep the rows of the last year." in output
    for name, value, detail in re.findall(r"^  (\w[\w ]+): +(\S+) \((.*)\)$", output, re.M):
        assert f"{name} {value} {detail}" in words
    command = shlex.split(re.search("lkmnd minimize .*", output)[0])
    assert command[2:5] == [str(log), "--decision", str(tmp_path / "my results/decision.json")]
    cli(*command[1:-2], "--dry-run")


def test_a_weak_model_and_an_untried_gap_are_pointed_out(logs, tmp_path):
    log = logs / "steady.parquet"
    result = study(log, ["bias:damping=100000", "bias"], **DESIGN | {"history": "90d,all"})
    result.save(tmp_path)
    (card,) = cards((tmp_path / "report.html").read_text())
    best = result.curves.query("population == 'all' and metric == 'RMSE'").groupby("variant").value
    weak = best.min()["damping=100000"]
    assert (
        "bias:damping=100000 seems to need no more than 90 days, but its best RMSE is "
        f"{weak:.4f}, against {best.min()['default']:.4f}."
    ) in text_of(card)
    assert "Nothing between 90 days and all history (about 3.8 years) was tried." in text_of(card)

    # The weak model's own decision warns of the better one.
    result.judge(tolerance=0.04).save(tmp_path)
    folded = section((tmp_path / "report.html").read_text(), "accuracy-against-history")
    assert "The more accurate bias may need more than this" in text_of(folded)


def test_a_weak_model_seems_to_need_less_only_if_it_does_for_returning_users_too(logs, tmp_path):
    models = ["bias:damping=1000", "bias"]
    result = study(logs / "steady.parquet", models, **DESIGN | {"history": "90d,all"})
    weak = result.curves.query("variant != 'default' and metric == 'RMSE' and history == '90d'")
    costs = weak.set_index("population")["cost"]
    assert costs["all"] < costs["returning"]
    for population, is_said in [("all", False), ("returning", True)]:
        result.judge(tolerance=costs[population] + 1e-6).save(tmp_path / population)
        (card,) = cards((tmp_path / population / "report.html").read_text())
        assert ("A weaker model would hide this" in text_of(card)) == is_said


def test_models_and_policies_are_compared_as_the_tables_have_them(logs, tmp_path):
    models = ["bias:damping=100000", "bias"]
    policies = ["recent", "per-user"]
    design = DESIGN | {"history": "6mo,1y,all", "tolerance": 0.3}
    result = study(logs / "steady.parquet", models, policy=policies, **design)
    result.save(tmp_path)
    html = (tmp_path / "report.html").read_text()
    names = {"default": "bias", "damping=100000": "bias:damping=100000"}
    verdicts = result.verdicts.query("population == 'headline'")
    curves = result.curves.query("population == 'all' and metric == 'RMSE'")
    deletions = result.deletions.set_index(["policy", "history"])

    # Each model and policy has its own best score, cost and share of deleted rows.
    (comparison,) = [table for table in tables(html) if "Best RMSE" in table[0]]
    rows = {(row["Model"], row["Policy"]): row for row in comparison}
    assert len(rows) == len(verdicts) == 4
    for verdict in verdicts.itertuples():
        row = rows[names[verdict.variant], verdict.policy]
        own = curves[(curves.variant == verdict.variant) & (curves.policy == verdict.policy)]
        assert float(row["Best RMSE"]) == approx(own.value.min(), abs=5e-5)
        assert_cost(row["Cost"], verdict.cost, verdict.cost_high)
        counts = deletions.loc[verdict.policy, verdict.cost_history]
        share = counts["rows_deleted"] / counts["rows"]
        assert shares(row["Rows deleted"]) == approx([share], abs=0.00501)

    # The weak model never comes near the best, and the other does with a year.
    recent = curves.query("policy == 'recent'")
    near = recent[recent.value <= 1.3 * recent.value.min()]
    assert set(near.variant) == {"default"} and set(near.history) == {"1y", "all"}
    assert "bias seems to need least: the rows of the last year." in text_of(html)

    # The returning users' part of the tests is counted from the users' own rows.
    tests = result.user_metrics.query(
        "variant == 'default' and policy == 'recent' and history == 'all'"
    )
    share = tests.n_test[tests.n_history > 0].sum() / tests.n_test.sum()
    sentence = re.search(r"Returning users account for \S+", text_of(html))[0]
    assert shares(sentence) == approx([share], abs=0.00501)
