"""The forms in which services keep their logs, and the ways in which those go wrong."""

import gzip
import json
import uuid
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import lkmnd
from tests.data.test_reading import assert_same, csv, read, seconds


def test_a_log_may_be_spread_over_files(clean, tmp_path):
    folder = tmp_path / "events"
    (folder / "late").mkdir(parents=True)
    (folder / "a.csv").write_text(csv(clean[:100]))
    (folder / "b.csv.gz").write_bytes(gzip.compress(csv(clean[100:200].iloc[:, ::-1]).encode()))
    (folder / "header only.csv").write_text(csv(clean[:0]))
    clean[200:].to_parquet(folder / "late/c.parquet")
    for name in ("_SUCCESS", ".a.csv.crc", "README.md"):
        (folder / name).write_text("not data")
    assert_same(folder, clean)
    assert_same(f"{folder}/*.csv*", clean[:200])
    assert_same([folder / "a.csv", folder / "late", folder / "a.csv"], clean.drop(range(100, 200)))

    (folder / "d.csv").write_text(csv(clean[:2]) + "1,,3,2005-01-01\n")
    with pytest.raises(lkmnd.InputError, match=r"line 4 of d\.csv has no item"):
        lkmnd.read_log(folder)
    (folder / "d.csv").write_text("item_id,title,year\n1,Up,2009\n")
    with pytest.raises(lkmnd.InputError, match=r"d\.csv lacks the user column"):
        lkmnd.read_log(folder)
    (folder / "_delta_log").mkdir()
    with pytest.raises(lkmnd.InputError, match="Delta"):
        lkmnd.read_log(folder)


def test_rows_that_gained_a_column_are_not_offered_for_dropping(tmp_path):
    text = "user,item,time\n1,1,2020-01-01\n" + "2,2,2021-01-01,web\n" * 3
    with pytest.raises(lkmnd.InputError, match=r"line 3 has 4 fields.*the same columns$"):
        read(tmp_path, text)


def test_parts_may_change_their_types(tmp_path):
    first = {"user": [1], "item": [7], "rating": [4], "time": [1_600_000_000]}
    second = {"user": ["007"], "item": [7.0], "rating": [3.5], "time": [1_600_000_001]}
    for store, columns in (("007", first), ("010", second)):
        (tmp_path / f"store={store}").mkdir()
        parquet.write_table(pa.table(columns), tmp_path / f"store={store}/part-0.parquet")
    frame = lkmnd.read_log(tmp_path, carry="store").to_frame().drop(columns="timestamp")
    assert frame.to_numpy().tolist() == [["1", 7, 4, "007"], ["007", 7, 3.5, "010"]]


@pytest.mark.parametrize("kind", [pa.binary(16), pa.uuid(), pa.string_view()])
def test_ids_of_unusual_types(tmp_path, kind):
    ids = [uuid.UUID(int=2**127 + n) for n in range(3)]
    stored = [str(one) if kind == pa.string_view() else one.bytes for one in ids]
    table = pa.table({"user": pa.array(stored, kind), "item": [1] * 3, "time": [10**9] * 3})
    parquet.write_table(table, tmp_path / "log.parquet")
    assert lkmnd.read_log(tmp_path / "log.parquet").users.ids.to_pylist() == list(map(str, ids))


def test_json_lines(clean, tmp_path):
    rows = seconds(clean).to_dict("records")
    rows[-1]["late/key"] = {"mood": "good"}
    file = tmp_path / "reviews.json"
    file.write_text("".join(json.dumps(row) + "\n\n" for row in rows))
    assert_same(file, clean)
    assert_same(file, clean[-1:], where="""("late/key" ->> 'mood') = 'good'""")
    file.write_text(json.dumps(rows[0]) + '\n\n{"user_id": 1,\n')
    with pytest.raises(lkmnd.InputError, match="line 3 is not one JSON object"):
        lkmnd.read_log(file)


@pytest.mark.parametrize("heading", ["```json", "# exported on Monday, by the shop, in full"])
def test_a_heading_above_json_lines_is_named(clean, tmp_path, heading):
    file = tmp_path / "reviews.json"
    file.write_text(f"{heading}\n" + seconds(clean).to_json(orient="records", lines=True))
    with pytest.raises(lkmnd.InputError, match="line 1 is not one JSON object"):
        lkmnd.read_log(file)


def test_a_table_may_begin_and_end_its_lines_with_json(clean, tmp_path):
    rows = seconds(clean).assign(after='{"b": 2}')
    rows.insert(0, "before", '{"a": 1}')
    rows.to_csv(tmp_path / "log.tsv", sep="\t", index=False, quotechar="'")
    assert_same(tmp_path / "log.tsv", clean)


def test_a_workbook(clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as writer:
        pd.DataFrame({"About": ["An export"]}).to_excel(writer, sheet_name="Notes")
        clean.to_excel(writer, index=False, startrow=2)
    assert_same(tmp_path / "log.xlsx", clean)
    clean.assign(rating=clean.rating.drop(1)).to_excel(tmp_path / "log.xlsx", index=False)
    with pytest.raises(lkmnd.InputError, match="row 3 has a missing or non-finite rating"):
        lkmnd.read_log(tmp_path / "log.xlsx")
    (tmp_path / "log.xlsx").write_text("user,item,time")
    with pytest.raises(lkmnd.InputError, match="cannot read"):
        lkmnd.read_log(tmp_path / "log.xlsx")


NETFLIX = ["1:\n6,3,2005-09-06\n7,5,2001-05-13\n", "2:\n6,4,2001-10-19\n", "30:\n8,1,2005-12-26\n"]


@pytest.mark.parametrize("files", ["training_set/mv_000000{}.txt", "combined_data_1.txt"])
def test_the_netflix_prize(tmp_path, files):
    (tmp_path / "training_set").mkdir()
    (tmp_path / "probe.txt").write_text("1:\n6\n")
    for number, text in enumerate(NETFLIX):
        with open(tmp_path / files.format(number), "a") as file:
            file.write(text)
    frame = lkmnd.read_log(tmp_path).to_frame()
    assert frame.iloc[:, :3].to_numpy().tolist() == [[7, 1, 5], [6, 2, 4], [6, 1, 3], [8, 30, 1]]


def test_a_folder_with_one_zip(clean, tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("log.csv", csv(clean))
    assert_same(tmp_path, clean)


def test_corrupt_compression_is_explained(tmp_path):
    (tmp_path / "log.csv.xz").write_bytes(b"\xfd7zXZ\0" + bytes(range(200)))
    with pytest.raises(lkmnd.InputError, match="cannot read"):
        lkmnd.read_log(tmp_path / "log.csv.xz")


@pytest.mark.parametrize("later", ["fine", 'my 32" TV', 'my 32"'])
def test_a_stray_quote_swallows_no_rows(tmp_path, later):
    rows = ["user,item,time,review", '1,1,2020-01-01,"Best', "2,2,2020-01-02,ok"]
    text = "\n".join([*rows, f"3,3,2020-01-03,{later}", "4,4,2020-01-04,ok\n"])
    assert len(read(tmp_path, text.replace(",", "\t"))) == 4
    if not later.endswith('"'):  # with commas, that is a well-formed field of three lines
        with pytest.raises(lkmnd.InputError, match="line 2 has a quote that does not close"):
            read(tmp_path, text, drop_invalid=True)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("row", "cause"), [('2,2,2020-01-02,"Best', "a quote"), ('2,"2,3",2020-01-02', "3 fields")]
)
def test_lines_are_counted_across_blocks_and_quotes(tmp_path, monkeypatch, ending, row, cause):
    monkeypatch.setattr("lkmnd.data.reading.text.BLOCK_BYTES", 50)
    text = "\ufeffTitle\nuser,item,time,review\n" + '1,1,2020-01-01,"a,\nb"\n' * 9 + f"{row}\n"
    with pytest.raises(lkmnd.InputError, match=f"line 21 has {cause}"):
        read(tmp_path, text.replace("\n", ending, 15))


@pytest.mark.parametrize(
    ("times", "shown"),
    [
        (["20150102", "20230601", "0"], "'0'"),
        (["2015010203", "2023060103", "0"], "'0'"),
        (["1600000000", "1600036000", "16"], "on 1970-01-01"),
        (["2020-01-01", "2020-06-01", "1899-12-30"], "on 1899-12-30"),
        (["2020-01-01", "2020-06-01", "2199-01-01"], "on 2199-01-01"),
    ],
)
def test_a_time_that_cannot_belong_is_named(tmp_path, times, shown):
    lines = ["user,item,time\n", *(f"1,1,{time}\n" for time in times)]
    with pytest.raises(lkmnd.InputError, match=f"line 4 .*{shown}.*--drop-invalid"):
        read(tmp_path, "".join(lines))
    rest = read(tmp_path, "".join(lines[:-1])).times
    assert rest.min() > pd.Timestamp("2015").value
    assert read(tmp_path, "".join(lines), drop_invalid=True).times.tolist() == rest.tolist()


def test_zeros_are_the_strays_even_if_they_are_many(tmp_path):
    text = "user,item,time\n" + "1,1,0\n" * 9 + "2,2,1600000000000\n"
    assert read(tmp_path, text, drop_invalid=True).times.tolist() == [16 * 10**17]


@pytest.mark.parametrize(
    "times", [["1996-05-20", "2014-07-23"], ["1970-01-01", "1971-01-01"], ["2150-01-01"] * 2]
)
def test_an_old_or_shifted_log_has_no_strays(tmp_path, times):
    assert len(read(tmp_path, "user,item,time\n" + "".join(f"1,1,{t}\n" for t in times))) == 2


@pytest.mark.parametrize("n_seconds", [1, 3])
def test_two_units_are_named_and_the_advice_keeps_both(tmp_path, n_seconds):
    text = "user,item,ts\n" + "1,1,1400000000\n" * n_seconds + "2,2,1700000000000\n" * 2
    with pytest.raises(lkmnd.InputError, match=r"seconds, another unit.*seconds") as error:
        read(tmp_path, text, drop_invalid=True)
    log = read(tmp_path, text, columns=str(error.value).split("--columns ")[1].strip("'"))
    assert log.times.tolist() == [14 * 10**17] * n_seconds + [17 * 10**17] * 2


@pytest.mark.parametrize(
    "times", [["2020-01-01"] * 2 + [1600000000], [1600000000] * 2 + ["2020-01-01"]]
)
def test_good_times_in_another_form_are_never_dropped(tmp_path, times):
    text = "user,item,time\n" + "".join(f"1,1,{time}\n" for time in times)
    with pytest.raises(lkmnd.InputError, match="line 4 has a time in another form"):
        read(tmp_path, text, drop_invalid=True)


def test_twelve_hour_clocks(tmp_path):
    clocks = {"12:04 am": "00:04", "3:04 pm": "15:04", "12:30 PM": "12:30", "9:15a.m.": "09:15"}
    log = read(tmp_path, "user,item,time\n" + "".join(f"1,1,6/13/2023 {c}\n" for c in clocks))
    assert log.to_frame().timestamp.dt.strftime("%H:%M").tolist() == sorted(clocks.values())


@pytest.mark.parametrize("word", ["NA", "NULL", "\\N"])
def test_the_user_says_whether_a_word_means_no_user(tmp_path, word):
    text = f"user,item,time\n5,1,2020-01-01\n{word},1,2020-01-01\n"
    with pytest.raises(lkmnd.InputError, match=r"line 3 .*--null-ids missing.*--null-ids keep"):
        read(tmp_path, text)
    assert read(tmp_path, text, null_ids="missing").users.ids.to_pylist() == [5]
    assert read(tmp_path, text, where="user IS NOT NULL").users.ids.to_pylist() == [5]
    assert read(tmp_path, text, null_ids="keep").users.ids.to_pylist() == ["5", word]


@pytest.mark.parametrize(
    ("ids", "message"), [(["123.0", "123"], "both 123.0 and 123"), (["1.23457E+15"], "rounded")]
)
def test_damaged_ids_are_refused(tmp_path, ids, message):
    with pytest.raises(lkmnd.InputError, match=message):
        read(tmp_path, "user,item,time\n" + "".join(f"{n},1,2020-01-01\n" for n in ids))


def test_all_missing_columns_are_named_at_once(tmp_path):
    text = "Buyer,Code,When\n1,1,2020-01-01\n"
    with pytest.raises(
        lkmnd.InputError, match=r"'Buyer', 'Code', 'When'.*user=Buyer,item=NAME,time=NAME"
    ):
        read(tmp_path, text, columns="user=Buyer")


def test_one_short_reviewer_id_does_not_swap_users_and_items(tmp_path):
    reviewers = ["A1QKNX2RJ5ZLQ7", "AZ9WTDBUC3OL42", "A2ZQ7"]
    log = read(tmp_path, "".join(f"B00X,{user},5.0,1400000000\n" for user in reviewers))
    assert log.items.ids.to_pylist() == ["B00X"]


def test_a_first_row_is_never_taken_for_a_title(tmp_path):
    rows = "".join(f"u{n},{200 + n},1690000000\n" for n in range(9))
    for first, cause in (("old,,1400000000", "no item"), ("old,1400000000", "2 fields")):
        with pytest.raises(lkmnd.InputError, match=f"line 1 has {cause}"):
            read(tmp_path, f"{first}\n{rows}")
    with pytest.raises(lkmnd.InputError, match="line 10 has a missing or unreadable time"):
        read(tmp_path, f"{rows}user,item,time\n{rows}")
    text = "ann,book,Jan 5 2015\nbob,1984,Jun 1 2023\n"
    assert len(read(tmp_path, text, columns="user,item,time")) == 2


def test_item_attributes_get_their_types(tmp_path):
    items = tmp_path / "items.tsv"
    items.write_text(
        "item_id\tcategory_id\tprice\tnew\tzip\ttitle\n"
        '1\t12\t2.5\tTrue\t01234\t"Slow tide\n2\t13\tNA\tFalse\t99999\t1984\n'
    )
    text = "user,item,time\n1,1,2020-01-01\n1,2,2020-01-01\n"
    assert pa.table(read(tmp_path, text, item_file=items).items.attributes).to_pydict() == {
        "category_id": [12, 13],
        "price": [2.5, None],
        "new": [True, False],
        "zip": ["01234", "99999"],
        "title": ['"Slow tide', "1984"],
    }

    genres = pa.ListArray.from_arrays([0, 1, 2], pa.array(["a", "b"]).dictionary_encode())
    parquet.write_table(pa.table({"item": np.array([1, 2]), "genres": genres}), items)
    found = read(tmp_path, text, item_file=items).items.attributes["genres"]
    assert found.equals(pa.array([["a"], ["b"]]))
