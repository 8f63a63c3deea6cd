"""Choosing rows and users during the scan, and the columns that go along to models."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lenskit.data import from_interactions_df

import lkmnd
from lkmnd.data.reading import read_events, values
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.sampling import UserSample, id_hashes
from tests.data.test_reading import read

ROLES = "user=Buyer,item=Code,time=When,event=Kind,weight=Quantity,session=Basket"


@pytest.fixture
def shop(rng):
    size = 300
    return pd.DataFrame(
        {
            "Buyer": pd.Series(rng.integers(40, size=size), dtype="Int64").mask(lambda n: n < 4),
            "Code": rng.choice(["007", "7", "A1"], size),
            "When": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(20, size=size), "D"),
            "Kind": rng.choice(["view", "purchase"], size),
            "Quantity": rng.integers(-2, 12, size),
            "Basket": rng.choice(["a", "b", None], size),
            "Unit Price": rng.integers(1, 4000, size) / 100,
        }
    )


@pytest.fixture(params=["frame", "csv", "parquet", "json"])
def source(request, shop, tmp_path, monkeypatch):
    """The shop's log in each form, in batches of a few dozen rows."""
    monkeypatch.setattr("lkmnd.data.reading.text.BLOCK_BYTES", 4000)
    monkeypatch.setattr("lkmnd.data.reading.parts.BATCH_ROWS", 70)
    file = tmp_path / "log"
    if request.param == "csv":
        shop.to_csv(file, index=False, date_format="%d/%m/%Y")
    elif request.param == "parquet":
        shop.to_parquet(file)
    elif request.param == "json":
        shop.to_json(file, orient="records", lines=True, date_format="iso")
    return shop if request.param == "frame" else file


def test_conditions_choose_and_mark_the_rows_that_pandas_does(shop, source):
    options = ReadOptions(
        columns=ROLES, where="buyer IS NOT NULL AND Quantity > 0", carry="Unit Price"
    )
    expected = shop[shop.Buyer.notna() & (shop.Quantity > 0)]
    marks = {
        "event = 'purchase' AND weight > 9": (expected.Kind == "purchase")
        & (expected.Quantity > 9),
        '"Unit Price" > Quantity': expected["Unit Price"] > expected.Quantity,
        "timestamp >= '2020-01-09'": expected.When >= "2020-01-09",
        "item_id = '7' AND Basket <> 'a'": (expected.Code == "7") & (expected.Basket == "b"),
    }
    events = read_events(source, options, conditions=list(marks))
    assert events.source_rows.tolist() == expected.index.tolist()
    assert {text: marked.tolist() for text, marked in events.marks.items()} == {
        text: marked.tolist() for text, marked in marks.items()
    }
    assert events.columns["weight"].type == pa.float32()
    assert {name: values.to_pylist() for name, values in events.columns.items()} == {
        "event": expected.Kind.tolist(),
        "session": pa.array(expected.Basket, from_pandas=True).to_pylist(),
        "weight": expected.Quantity.tolist(),
        "Unit Price": expected["Unit Price"].tolist(),
    }


def test_a_scan_samples_the_users_that_a_whole_log_does(source):
    options = ReadOptions(columns=ROLES, where="Buyer > 0 AND Quantity > 0")
    whole = read_events(source, options).sorted()
    scanned = read_events(source, options, user_sample=0.3, seed=5).sorted()
    assert 0 < len(scanned) < len(whole)
    assert scanned.fingerprint() == whole.sample_users(0.3, 5).fingerprint()
    assert scanned.source_rows.tolist() == whole.sample_users(0.3, 5).source_rows.tolist()


def test_the_users_outside_a_sample_take_no_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("lkmnd.data.reading.text.BLOCK_BYTES", 20_000)
    file = tmp_path / "log.csv"
    file.write_text("user,item,time\n" + "".join(f"{n:0100},1,2020-01-01\n" for n in range(9000)))
    held = []
    join = values.joined
    monkeypatch.setattr(values, "joined", lambda parts: held.append(join(parts)) or held[-1])
    read_events(file, ReadOptions(), user_sample=0.02)
    assert 0 < sum(column.nbytes for column in held) < 0.05 * file.stat().st_size


def test_the_sample_is_fair_and_never_changes():
    assert id_hashes(pa.array(["", "a", "foobar"])[1:]).tolist() == [
        0xAF63DC4C8601EC8C,  # FNV's published values
        0x85944171F73967E8,
    ]
    ids = pa.array(range(100_000))
    one = UserSample(0.1, seed=1).has(ids)
    assert one.mean() == pytest.approx(0.1, abs=0.003)
    assert (one & UserSample(0.1, seed=2).has(ids)).mean() == pytest.approx(0.01, abs=0.001)
    assert np.flatnonzero(one)[:6].tolist() == [1, 3, 9, 30, 40, 48]


def test_data_sets_and_logs_take_conditions_too(frame):
    log = lkmnd.read_log(frame)
    expected = lkmnd.read_log(frame[frame.rating > 2])
    for data in (log, from_interactions_df(frame)):
        options = ReadOptions(where="rating > 2")
        found = read_events(data, options, conditions=["user_id % 2 = 0"]).sorted()
        assert found.fingerprint() == expected.fingerprint()
        assert np.array_equal(found.marks["user_id % 2 = 0"], expected.to_frame().user_id % 2 == 0)


def test_the_order_of_a_file_does_not_matter(shop):
    options = ReadOptions(columns=ROLES, where="Buyer > 30 AND Quantity > 0", carry="Unit Price")
    one, other = (read_events(rows, options).sorted() for rows in (shop, shop[::-1]))
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())
    assert one.column_fingerprint() == other.column_fingerprint()

    changed = read_events(shop.replace("view", "look"), options).sorted()
    assert changed.fingerprint() == one.fingerprint()
    assert changed.column_fingerprint() != one.column_fingerprint()


def test_only_an_event_is_recognised_by_its_name(tmp_path):
    log = read(tmp_path, "user,item,time,EVENT_TYPE,weight,session_id\n1,1,2020-01-01,look,0,9\n")
    assert log.ratings is None
    assert list(log.columns) == ["event"]
    with pytest.raises(lkmnd.InputError, match="line 2 has no weight above 0"):
        lkmnd.read_log(tmp_path / "data.csv", columns="weight=weight")


def test_unix_times_compare_with_numbers_and_with_dates(tmp_path):
    text = "user,item,timestamp\n1,1,1500000000\n2,2,1600000000\n3,3,never\n"
    for where in ("timestamp > 1.55e9", "timestamp > '2020-01-01'", "year(timestamp) - 20 = 2000"):
        assert read(tmp_path, text, where=where).users.ids.to_pylist() == [2]


def test_a_time_may_be_an_expression(tmp_path):
    text = "who,item,year,month,day\n1,1,2020,02,01\n2,2,2020,13,01\n"
    columns = "time=make_date(year, month, day),user=who"
    with pytest.raises(lkmnd.InputError, match="line 3 has a missing or unreadable time"):
        read(tmp_path, text, columns=columns)
    log = read(tmp_path, text, columns=columns, where="timestamp < '2021-01-01'")
    assert log.times.tolist() == [pd.Timestamp("2020-02-01").value]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("user IN (FROM '{folder}/data.csv')", "only the columns of one row"),
        ("true; COPY (SELECT 1) TO '{folder}/new.csv'", "one expression"),
        ("true FROM log", "one expression"),
        ("true) OR (true", "syntax error"),
        ("row_number() OVER () < 2", "only the columns of one row"),
        ("rating > avg(rating)", r"avg\(\) depends"),
        ("random() < 0.5", r"random\(\)"),
        ("time < now()", r"now\(\)"),
        ("time < current_date", "no column 'current_date'"),
        ("current_setting('home_directory') <> ''", "current_setting"),
        ("nosuch(rating) > 3", "nosuch does not exist"),
        ("stars > 3", "no column 'stars' among user, item"),
        ("rating", "not true or false"),
        ("note > 3", "note holds text"),
        ("rating > 9", "no row of data.csv meets"),
    ],
)
def test_a_condition_is_one_expression_over_one_row(tmp_path, where, message):
    with pytest.raises(lkmnd.InputError, match=message):
        read(
            tmp_path,
            "user,item,rating,time,note\n1,1,3,2020-01-01,x\n",
            where=where.format(folder=tmp_path),
        )
    assert [file.name for file in tmp_path.iterdir()] == ["data.csv"]


@pytest.mark.parametrize(
    ("carry", "message"),
    [("count", "own meaning"), ("item_num", "own meaning"), ("prise", "'price'")],
)
def test_columns_that_cannot_be_carried(tmp_path, carry, message):
    with pytest.raises(lkmnd.InputError, match=message):
        read(tmp_path, "user,item,time,count,item_num,price\n1,1,2020-01-01,1,1,1\n", carry=carry)
