"""A decision applies to the same service's log as it grows, as a copy or in SQL."""

import json
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import lkmnd
from lkmnd.minimizing.outline import Outline
from tests.helpers import study

LASTING = ["recent", "per-user", "active-users"]
STUDIED_UNTIL = pd.Timestamp("2011-01-01")
USER = 'who "is" it'
"""A name that must stay text in SQL."""
READING = {"columns": {"user": USER}, "where": "quantity > 0 -- it's no return"}


def service(seed):
    """Sales and returns, some without a user, and many at the same time."""
    log = lkmnd.generate_log(24_000, n_users=1200, n_items=100, stay=0.3, seed=seed).log.to_frame()
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            USER: ("person" + log.user_id.astype(str)).mask(rng.random(len(log)) < 0.02),
            "item_id": log.item_id,
            "rating": log.rating,
            "timestamp": log.timestamp.dt.floor("10D"),
            "quantity": np.where(rng.random(len(log)) < 0.1, -1, 1),
            "row": log.index,
        }
    ).assign(quantity=lambda rows: rows.quantity.where(rows[USER].notna(), 0))


@pytest.fixture(scope="module")
def grown():
    return service(0)


@pytest.fixture(scope="module")
def studied(grown):
    return grown[grown.timestamp < STUDIED_UNTIL]


@pytest.fixture(scope="module")
def result(studied):
    settings = {"history": "3y,all", "test_period": "180d", "folds": 4, "tolerance": 0.3}
    return study(studied, policy=[*LASTING, "random", "training-only"], **settings, **READING)


def applied(data, result, policy, as_of="2014-01-01"):
    return lkmnd.minimize_log(data, decision=result.decision, policy=policy, as_of=as_of)


@pytest.mark.parametrize("policy", [*LASTING, "random"])
def test_the_figures_are_what_minimize_deletes(studied, result, policy):
    (choice,) = (c for c in result.decision["choices"] if c["policy"] == policy)
    runs = [lkmnd.minimize_log(studied, results=result, policy=policy)]
    if policy != "random":
        runs.append(applied(studied, result, policy, result.decision["as_of"]))
    for kept in runs:
        people = studied[USER].nunique()
        assert (choice["rows"], choice["people"]) == (len(studied), people)
        assert choice["rows_deleted"] == len(studied) - len(kept.rows) > 0
        assert choice["people_deleted"] == people - studied[USER].iloc[kept.rows].nunique()
        assert not kept.warnings
    row = result.deletions.set_index("policy").loc[policy]
    assert row.rows_deleted == choice["rows_deleted"] and row.rule == choice["rule"]
    assert "person" not in json.dumps(result.decision)


@pytest.mark.parametrize("policy", LASTING)
@pytest.mark.parametrize("erased", [False, True])
def test_it_applies_to_a_grown_log(grown, studied, result, policy, erased):
    rows = grown[grown[USER] != studied[USER][-300:].mode()[0]] if erased else grown
    kept = applied(rows, result, policy)
    expected = rows.timestamp >= "2011-01-01"
    if policy == "active-users":
        expected |= rows[USER].isin(rows[USER][expected].dropna())
    if policy == "per-user":
        places = rows.groupby([USER, "quantity"]).timestamp.rank(method="min", ascending=False)
        expected = expected.where(rows[USER].isna(), places <= int(kept.rule.split()[-2]))
    assert kept.kept.tolist() == expected.tolist() and not expected.all()
    assert applied(rows[kept.kept], result, policy).rows_left_out == 0


def test_another_services_log_is_refused(grown, result):
    later = grown[grown.timestamp >= "2012"]
    others = {
        "are not those that were studied": service(1),
        "before the studied log did": grown[grown.timestamp < "2005"],
        "only one of the two has ratings": later.drop(columns="rating"),
        "item ids are of another kind": later.assign(item_id="sku" + later.item_id.astype(str)),
    }
    for difference, other in others.items():
        with pytest.raises(lkmnd.RefusalError, match=difference):
            applied(other, result, "recent")
    assert "too few rows" in applied(later, result, "recent").warnings[0]


def test_it_warns_once_its_review_date_has_passed(grown, result):
    due = pd.Timestamp(result.decision["review_by"])
    assert due.year == 2011 and due.month == 12
    assert applied(grown, result, "recent", due).warnings == []
    (warning,) = applied(grown, result, "recent", due + pd.Timedelta("2D")).warnings
    assert f"due for review on {due:%F}" in warning


@pytest.mark.parametrize(
    ("policy", "reason"), [("random", "no lasting rule"), ("training-only", "one use of history")]
)
def test_some_policies_are_refused(grown, result, policy, reason):
    with pytest.raises(lkmnd.RefusalError, match=reason):
        applied(grown, result, policy)


TIMES = {
    "seconds": lambda times: times.dt.as_unit("s").astype("int64"),
    "milliseconds": lambda times: times.dt.as_unit("ms").astype("int64"),
    "text": lambda times: times.dt.strftime("%Y-%m-%d %H:%M:%S"),
    "Zulu": lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    "dates": lambda times: times.dt.strftime("%Y-%m-%d"),
    "compact": lambda times: times.dt.strftime("%Y%m%d").astype("int64"),
    "typed": lambda times: times,
}


def remaining_rows(rows, table, condition):
    """After the DELETE in SQLite, and in DuckDB."""
    name = '"' + table.replace('"', '""') + '"'
    lite = sqlite3.connect(":memory:")
    rows.to_sql(table, lite, index=False)
    duck = duckdb.connect(config={"autoinstall_known_extensions": False})
    duck.register("given", rows)
    duck.execute(f"CREATE TABLE {name} AS SELECT * FROM given")
    for database in (lite, duck):
        database.execute(f"DELETE FROM {name} WHERE {condition}")
        found = database.execute(f'SELECT "row" FROM {name} ORDER BY 1').fetchall()
        yield [row for (row,) in found]
        database.close()


@pytest.mark.parametrize(
    ("policy", "form"), [*((p, "text") for p in LASTING[1:]), *(("recent", form) for form in TIMES)]
)
def test_its_sql_deletes_exactly_the_rows_that_a_copy_leaves_out(grown, result, policy, form):
    rows = grown.assign(timestamp=TIMES[form](grown.timestamp))
    on_a_row = grown.timestamp[15_000] + pd.DateOffset(years=3)
    for as_of in (on_a_row, on_a_row + pd.Timedelta("1s")):
        kept = applied(rows, result, policy, as_of)
        table = 'events"; DROP TABLE x; --'
        for remaining in remaining_rows(rows, table, kept.sql(table)):
            assert remaining == kept.rows.tolist()


def test_the_sql_names_the_periods_start_and_not_the_next_row():
    times = ["2020-01-01T10:00:00Z", "2021-06-01T10:00:00Z"]
    rows = pd.DataFrame({"user": [1, 2], "item": 1, "time": times})
    kept = lkmnd.minimize_log(rows, keep="1y", as_of="2022-01-01")
    assert kept.sql("t") == "\"time\" < '2021-01-01T00:00:00Z'"
    unsortable = rows.assign(time=["31/01/2020", "15/06/2021"])
    with pytest.raises(lkmnd.InputError, match="do not sort in the order of time"):
        lkmnd.minimize_log(unsortable, keep="1y", as_of="2022-01-01").sql("t")


def test_the_command_copies_counts_or_prints_sql(cli, grown, result, tmp_path, no_pictures):
    result.save(tmp_path / "out")
    grown.to_csv(tmp_path / "events.csv", index=False)
    command = ["minimize", tmp_path / "events.csv", "--decision", tmp_path / "out/decision.json"]
    assert "--policy from recent" in cli(*command, "--dry-run", status=2).stderr
    command += ["--policy", "active-users", "--as-of", "2014-01-01"]
    before = set(tmp_path.rglob("*"))
    dry = json.loads(cli(*command, "--dry-run", "--json").stdout)
    assert set(tmp_path.rglob("*")) == before

    assert "due for review" in cli(*command, "-o", tmp_path / "kept.csv").stderr
    kept = pd.read_csv(tmp_path / "kept.csv")
    receipt = json.loads((tmp_path / "kept.csv.receipt.json").read_text())
    assert receipt["rows_deleted"] == dry["rows_deleted"] == len(grown) - len(kept)
    assert (receipt["model"], receipt["as_of"]) == ("bias", "2014-01-01")

    condition = cli(*command, "--sql").stdout
    rows = pd.read_csv(tmp_path / "events.csv")
    assert list(remaining_rows(rows, "events", condition)) == [kept.row.tolist()] * 2
    (left,) = tmp_path.glob("out/*.receipt.json")
    assert json.loads(left.read_text())["sql"] == condition.strip()
    result.save(tmp_path / "out")
    assert left.exists()


def test_a_refusal_has_status_3_and_a_damaged_decision_2(cli, ratings_file, tmp_path, no_pictures):
    study(ratings_file, output=tmp_path / "out")
    decision = tmp_path / "out/decision.json"
    for option, path in (("--decision", decision), ("--results", tmp_path / "out")):
        refused = cli("minimize", ratings_file, option, path, "--dry-run", status=3)
        assert "does not justify deleting" in refused.stderr
    decision.write_text(decision.read_text()[:99])
    damaged = cli("minimize", ratings_file, "--decision", decision, "--sql", status=2)
    assert "`lkmnd report` writes it" in damaged.stderr


def test_a_period_is_lengthened_if_the_traffic_has_collapsed(studied):
    last = studied.timestamp.max()
    quiet = studied[(studied.timestamp < last - pd.Timedelta("175D")) | (studied.row % 9 == 0)]
    settings = {"history": "180d,all", "test_period": "180d", "folds": 2} | READING
    assert study(studied, **settings).deletions.rule.item() == "the rows of the last 180 days"
    found = study(quiet, **settings)
    kept = found.deletions.rows - found.deletions.rows_deleted
    assert kept.item() >= found.summary.train_ratings.min() // 2
    assert found.deletions.rule.item() != "the rows of the last 180 days"


def test_a_tuned_verdict_names_its_settings(studied):
    model = {"name": "bias:damping=500", "grid": {"damping": [5]}}
    found = study(studied, [model], history="3,all", tune=True, tolerance=0.3, **READING)
    assert [choice["settings"] for choice in found.decision["choices"]] == ["damping=5"]


def test_cutoffs_prints_json(cli, ratings_file):
    printed = json.loads(cli("cutoffs", ratings_file, "--json").stdout)
    assert sum(part["n_ratings"] for part in printed["parts"]) == 3300


def test_unstudied_rows_take_no_place_in_the_quota_of_a_log_that_was_read_before(studied):
    rows = studied.dropna().rename(columns={USER: "user_id"})
    log = lkmnd.read_log(rows, carry="quantity")
    settings = {"history": "3y,all", "test_period": "180d", "folds": 4, "tolerance": 0.3}
    found = study(log, policy="per-user", where="quantity > 0", **settings)
    (choice,) = found.decision["choices"]
    places = rows.groupby(["user_id", "quantity"]).timestamp.rank(method="min", ascending=False)
    expected = places <= choice["keeps"]["latest"]
    assert lkmnd.minimize_log(log, results=found).kept.tolist() == expected.tolist()
    assert choice["rows_deleted"] == (~expected).sum() > 0


@pytest.mark.parametrize("policy", LASTING[1:])
def test_its_sql_takes_an_id_with_spaces_around_it_for_the_same_user(grown, result, policy):
    rows = grown.assign(**{USER: grown[USER].mask(grown.row % 50 == 0, grown[USER] + " ")})
    kept = applied(rows, result, policy)
    assert kept.rows.tolist() == applied(grown, result, policy).rows.tolist()
    assert list(remaining_rows(rows, "events", kept.sql("events"))) == [kept.rows.tolist()] * 2


def test_a_log_is_recognised_although_the_study_had_only_part_of_its_last_day():
    days = np.repeat(pd.date_range("2020-01-01", periods=3), 20_000)
    later = pd.DataFrame({"user": 1, "item": np.arange(len(days)), "time": days})
    outline = Outline.of(lkmnd.read_log(later[:46_000]))
    assert outline.recognise(lkmnd.read_log(later)) == []


@pytest.mark.parametrize(
    ("times", "form"),
    [(["01/15/2020", "12/30/2020"], None), (["01152020", "12302020"], "%m%d%Y")],
)
def test_sql_is_refused_for_dates_that_sort_only_until_the_year_ends(times, form):
    rows = pd.DataFrame({"user": [1, 2], "item": 1, "time": times})
    kept = lkmnd.minimize_log(rows, keep="1y", as_of="2021-02-01", time_format=form)
    with pytest.raises(lkmnd.InputError, match="do not sort in the order of time"):
        kept.sql("t")


@pytest.mark.parametrize("n_rows", [300, 3000])
def test_a_much_smaller_services_log_is_refused(n_rows):
    def log_of(size, first_item):
        times = pd.date_range("2020-01-01", "2021-01-01", periods=size).floor("s")
        return pd.DataFrame({"user": 1, "item": first_item + np.arange(size), "time": times})

    outline = Outline.of(lkmnd.read_log(log_of(200_000, 0)[:190_000]))
    with pytest.raises(lkmnd.RefusalError, match="none of the studied rows"):
        outline.recognise(lkmnd.read_log(log_of(n_rows, 10**6)))


def test_a_rule_that_keeps_old_rows_may_have_deleted_all_that_identify_the_log(grown, result):
    start = result.decision["data"]["outline"]["newest_from"]
    thinned = grown[~grown.timestamp.between(start, STUDIED_UNTIL)]
    assert "too few rows" in applied(thinned, result, "per-user").warnings[0]
    with pytest.raises(lkmnd.RefusalError, match="none of the studied rows"):
        applied(thinned, result, "recent")
