import gzip

import numpy as np
import pandas as pd
import pytest
from lenskit.data import from_interactions_df

import lkmnd
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import POLICIES
from tests.data.test_reading import FORMS
from tests.helpers import Silent, study

DELETING = [name for name, policy in POLICIES.items() if policy.justifies_deleting]


@pytest.fixture(scope="module")
def data():
    return lkmnd.generate_log(30_000, n_users=1500, n_items=100, stay=0.3).log.to_frame()


@pytest.fixture(scope="module")
def result(data):
    return study(data, policy=DELETING, history="2,all", tolerance=0.2)


@pytest.mark.parametrize("policy", DELETING)
def test_rows_are_chosen_by_the_studys_own_code(data, result, policy):
    cells = result.summary.query("policy == @policy and history == '2'")
    log, end = lkmnd.read_log(data), data.timestamp.max() + pd.Timedelta("1s")
    longest = (data.timestamp < end - (cells.test_start - cells.train_start).max()).sum()
    rows = POLICIES[policy].keep(Past(log, end.value, 42), min(longest, len(data) - 10_000))
    if policy == "per-user":  # never fewer of a user's rows than any fold kept
        quota = max(
            Past(log, c.test_start.value, 42).quota(log.position(c.train_start.value))
            for c in cells.itertuples()
        )
        rows = np.union1d(rows, Past(log, end.value, 42).latest_rows(quota))
    kept = lkmnd.minimize_log(data, results=result, policy=policy)
    assert kept.rows.tolist() == sorted(log.source_rows[rows])
    assert kept.users_left_out == 1500 - data.user_id[kept.rows].nunique()
    assert 0.9 * cells.train_ratings.max() < len(kept.rows) < len(data)


@pytest.mark.parametrize("pace", [0.01, 20])
def test_whichever_retains_more_is_kept(data, pace):
    last = data.timestamp[25_000]
    paced = data.assign(
        timestamp=data.timestamp.where(data.timestamp < last, last + (data.timestamp - last) * pace)
    )
    found = study(paced, history="2,all", tolerance=0.2)
    verdict, kept = found.verdicts.iloc[-1], lkmnd.minimize_log(paced, results=found).rows
    days = (paced.timestamp.max() - paced.timestamp[kept[0] - 1]) / pd.Timedelta("1D")
    assert len(kept) >= verdict.train_ratings and days >= verdict.train_days - 1e-4
    assert (len(kept) == verdict.train_ratings) == (pace > 1)


def test_the_command_applies_a_stored_verdict(cli, data, result, tmp_path, no_pictures):
    result.save(tmp_path / "results")
    data.assign(note="x").sample(frac=1, random_state=0).to_csv(tmp_path / "in.csv", index=False)
    before = (tmp_path / "in.csv").read_bytes()
    command = ["minimize", tmp_path / "in.csv", "--results", tmp_path / "results", "-o"]
    assert "--policy from recent, random" in cli(*command, tmp_path / "out.csv", status=2).stderr
    output = cli(*command, tmp_path / "out.csv", "--policy", "recent").stdout
    kept = pd.read_csv(tmp_path / "out.csv")
    assert (
        f"Left out {len(data) - len(kept):,} rows, and {1500 - kept.user_id.nunique()} users"
        in output
    )
    assert set(kept.note) == {"x"}
    for target in ("out.csv", "in.csv"):
        assert "exists" in cli(*command, tmp_path / target, "--policy", "recent", status=2).stderr
    assert (tmp_path / "in.csv").read_bytes() == before
    assert {file.name for file in tmp_path.iterdir()} == {
        "in.csv",
        "out.csv",
        "out.csv.receipt.json",
        "results",
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerance": 0.0001}, "its headline is"),
        ({"history": "2,3"}, "add all to --history"),
        ({"models": "popular", "exclude_seen": "all"}, "--exclude-seen all"),
        ({"models": "popular", "metric": "OnePlusRandomMRR"}, "judge by another --metric"),
        ({"models": Silent()}, "the fallback, not the model"),
        ({"models": ["bias", "bmf:epochs=1"]}, "--model from bias, bmf:epochs=1"),
    ],
)
def test_a_verdict_that_cannot_bear_deletion_is_refused(data, tmp_path, settings, message):
    found = study(data, **{"history": "2,all", "tolerance": 0.5} | settings)
    with pytest.raises(lkmnd.InputError, match=message):
        lkmnd.minimize_log(data, tmp_path / "out.parquet", results=found)
    assert not list(tmp_path.iterdir())


def test_other_data_is_refused(data, result):
    with pytest.raises(lkmnd.InputError, match="not the study's data"):
        lkmnd.minimize_log(data[1:], results=result, policy="recent")


def test_a_study_of_a_user_sample_keeps_the_same_share_of_everyone(data):
    found = study(data, history="2,all", tolerance=0.5, user_sample=0.5)
    assert found.study["data"]["users"] == len(lkmnd.read_log(data).sample_users(0.5, 42).users)
    assert 1 / 3 <= len(lkmnd.minimize_log(data, results=found).rows) / len(data) < 0.5


def test_a_period_counts_from_today_not_from_the_last_row():
    times = pd.Timestamp.now() + pd.to_timedelta([-800, -700, -1, 20], "D")
    frame = pd.DataFrame({"user": [1, 2, 2, 3], "item": range(4), "time": times})
    assert lkmnd.minimize_log(frame, keep="2y").rows.tolist() == [1, 2, 3]
    with pytest.raises(lkmnd.InputError, match=r"nothing would be kept.*--as-of"):
        lkmnd.minimize_log(frame[:1], keep="2y")


@pytest.mark.parametrize("form", FORMS)
def test_kept_records_are_copied_byte_for_byte(frame, tmp_path, form):
    frame = frame[::10].assign(timestamp=frame.timestamp.dt.as_unit("s"))
    (tmp_path / "in.txt").write_bytes(text := FORMS[form](frame).encode())
    lkmnd.minimize_log(tmp_path / "in.txt", tmp_path / "out.txt.gz", keep="5y", as_of="2013-01-01")
    lines = iter(text.splitlines(True))
    assert all(
        line in lines
        for line in gzip.decompress((tmp_path / "out.txt.gz").read_bytes()).splitlines(True)
    )
    expected = lkmnd.read_log(frame[frame.timestamp >= "2008-01-01"])
    assert lkmnd.read_log(tmp_path / "out.txt.gz").fingerprint() == expected.fingerprint()


def test_invalid_rows_do_not_shift_the_others(tmp_path):
    rows = [
        "user,item,time",
        "1,1,2001-01-01",
        "2,2",
        "3,,2020-01-01",
        '4,5" disc,2020-01-01',
        "5,5,2002-01-01",
    ]
    (tmp_path / "in.csv").write_text("\n".join(rows))
    lkmnd.minimize_log(
        tmp_path / "in.csv", tmp_path / "out.csv", keep="1y", as_of="2020-06-01", drop_invalid=True
    )
    assert (tmp_path / "out.csv").read_text().splitlines() == [rows[0], rows[3], rows[4]]


def test_tables_are_written_as_parquet(frame, tmp_path):
    frame = frame.assign(note=np.arange(len(frame)))
    frame.to_parquet(tmp_path / "in.parquet")
    from_interactions_df(frame).save(tmp_path / "saved")
    for n, source in enumerate((frame, tmp_path / "in.parquet", tmp_path / "saved")):
        lkmnd.minimize_log(source, tmp_path / f"{n}.parquet", keep="5y", as_of="2013-01-01")
        assert (
            sorted(pd.read_parquet(tmp_path / f"{n}.parquet").note)
            == frame.note[frame.timestamp >= "2008"].tolist()
        )
    with pytest.raises(lkmnd.InputError, match="inside the data's own folder"):
        lkmnd.minimize_log(tmp_path / "saved", tmp_path / "saved/x.parquet", keep="99y")


@pytest.fixture(scope="module")
def with_returns(data):
    """The log, and as many rows again that a study leaves out: returns, and some without a user."""
    returns = data.assign(quantity=-1, timestamp=data.timestamp + pd.Timedelta("1h"))
    returns["user_id"] = returns.user_id.astype("Int64").mask(returns.index % 3 == 0)
    return pd.concat([data.assign(quantity=1), returns], ignore_index=True)


@pytest.fixture(scope="module", params=[1, 0.5])
def result_without_returns(with_returns, request):
    settings = {"where": "quantity > 0", "user_sample": request.param}
    return study(with_returns, policy=DELETING, history="2,all", tolerance=0.5, **settings)


@pytest.mark.parametrize("policy", DELETING)
def test_a_rule_holds_for_the_rows_that_were_not_studied(
    with_returns, result_without_returns, policy, tmp_path
):
    rows = with_returns.assign(row=with_returns.index)
    output = tmp_path / "out.parquet"
    found = lkmnd.minimize_log(rows, output, results=result_without_returns, policy=policy)
    assert pd.read_parquet(output).row.tolist() == found.rows.tolist()
    kept = pd.Series(found.kept)
    assert found.users_kept == rows.user_id[kept].nunique()

    nobody = rows.user_id.isna()
    if policy == "random":
        assert kept[nobody].mean() == pytest.approx(kept[rows.quantity > 0].mean(), abs=0.02)
        return
    recent = rows.timestamp >= rows.timestamp[kept & nobody].min()
    assert kept[nobody].equals(recent[nobody]) and not kept[nobody].all()
    if policy == "recent":
        assert rows.timestamp[~kept].max() < rows.timestamp[kept].min()
    elif policy == "active-users":
        last_times = rows.groupby("user_id").timestamp.transform("max")[~nobody]
        assert last_times[~kept].max() < last_times[kept].min()
    else:  # a return takes no purchase's place
        by_time = rows[~nobody].sort_values("timestamp")
        quota = int(found.rule.split()[-2])
        latest = by_time.groupby(["user_id", "quantity"]).tail(quota)
        assert sorted(latest.row) == rows.row[kept & ~nobody].tolist()


def test_a_row_without_a_time_is_deleted_only_on_request(data, tmp_path):
    rows = pd.concat([data, data[:1].assign(timestamp=pd.Timestamp("2099-01-01"))])
    rows.loc[len(data) - 1, "rating"] = np.nan
    found = study(rows, history="2,all", tolerance=0.5, drop_invalid=True)
    with pytest.raises(lkmnd.InputError, match=r"row 30001 .*2099.*--drop-invalid"):
        lkmnd.minimize_log(rows, results=found)
    kept = lkmnd.minimize_log(rows, results=found, drop_invalid=True)
    assert kept.rows[-1] == len(data) - 1  # a missing rating is no reason to delete a recent row
    assert kept.rows_invalid == 1


def test_a_study_of_format_1_finds_its_sample(data):
    chosen = np.random.default_rng(42).permutation(1500) < 750
    sample = data[chosen[data.user_id]]
    found = study(sample, history="2,all", tolerance=0.5)
    rule = lkmnd.minimize_log(sample, results=found).rule

    for key in ("where", "carry", "null_ids"):
        del found.study["study"][key]
    found.study["study"]["user_sample"] = 0.5
    found.study["format"] = 1
    found.study["data"]["fingerprint"] = lkmnd.read_log(data).fingerprint()
    assert lkmnd.minimize_log(data.assign(event="view"), results=found).rule == rule
