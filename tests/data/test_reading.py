"""A file as people really save it gives the clean file's log, or a message that names the cause."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from lenskit.data import from_interactions_df

import lkmnd


def csv(frame, **settings):
    return frame.to_csv(index=False, **settings)


def seconds(frame):
    return frame.assign(timestamp=frame.timestamp.astype(np.int64))


def timed(convert, **settings):
    return lambda frame: csv(frame.assign(timestamp=convert(frame.timestamp)), **settings)


def named(*names, **settings):
    return lambda frame: csv(seconds(frame), header=names, **settings)


FORMS = {
    "tabs": lambda f: csv(f, sep="\t"),
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=",", quoting=1),
    "double colons": lambda f: csv(seconds(f), header=False).replace(",", "::"),
    "no header": lambda f: csv(seconds(f), header=False, sep="\t"),
    "an index": lambda f: f.to_csv(),
    "other order": lambda f: csv(f[f.columns[::-1]].sample(frac=1, random_state=0)),
    "a BOM and CRLF": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "CR": lambda f: csv(f, lineterminator="\r"),
    "blank rows": lambda f: csv(f).replace("\n", "\n\n,,,\n", 9) + "\n \n",
    "a title": lambda f: "Ratings, exported 2020\n\n" + csv(f),
    "a padded title": lambda f: "Ratings,,,\n,,,\n" + csv(f),
    "spaces": lambda f: csv(f).replace(",", ", "),
    "reviews": lambda f: csv(f.assign(review='Good,\n"very" good')),
    "float ids": lambda f: csv(f.astype({"user_id": float})).replace(".0,", ","),
    "MovieLens names": named("userId", "movieId", "rating", "timestamp"),
    "Amazon names": named("user_id", "parent_asin", "rating", "time"),
    "old Amazon names": named("reviewerID", "asin", "overall", "unixReviewTime"),
    "capitals": named("USER ID", "Item-ID", "Rating", "Date"),
    "RecBole": named("user_id:token", "item_id:token", "rating:float", "timestamp:float", sep="\t"),
    "milliseconds": timed(lambda t: t.astype(np.int64) * 1000),
    "microseconds": timed(lambda t: t.astype(np.int64) * 10**6),
    "float seconds": timed(lambda t: t.astype(np.int64) * 1.0),
    "float milliseconds": timed(lambda t: t.astype(np.int64) * 1000.0),
    "exponents": timed(lambda t: t.astype(np.int64).map("{:.10e}".format)),
    "grouped digits": timed(lambda t: t.astype(np.int64).map("{:,}".format)),
    "Zulu": timed(lambda t: t.dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
    "UTC": timed(lambda t: t.dt.strftime("%Y-%m-%d %H:%M:%S UTC")),
    "offsets": timed(lambda t: t.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")),
    "slashes": timed(lambda t: t.dt.strftime("%Y/%m/%d %H:%M:%S")),
    "day first": timed(lambda t: t.dt.strftime("%d.%m.%Y %H:%M:%S")),
    "month first": timed(lambda t: t.dt.strftime("%m/%d/%Y %I:%M:%S %p")),
    "month names": timed(lambda t: t.dt.strftime("%d %b %Y %H:%M:%S")),
    "compact": timed(lambda t: t.dt.strftime("%Y%m%d%H%M%S")),
}


def assert_same(path, frame, **options):
    assert lkmnd.read_log(path, **options).fingerprint() == lkmnd.read_log(frame).fingerprint()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_the_same(clean, tmp_path, form):
    (tmp_path / "data.txt").write_bytes(FORMS[form](clean).encode())
    assert_same(tmp_path / "data.txt", clean)


def test_the_clean_form_is_what_pandas_has(clean):
    pd.testing.assert_frame_equal(lkmnd.read_log(clean).to_frame(), clean, check_dtype=False)


@pytest.mark.parametrize(("suffix", "module"), {"gz": gzip, "bz2": bz2, "xz": lzma}.items())
def test_compressed_files(clean, tmp_path, suffix, module):
    (file := tmp_path / f"data.csv.{suffix}").write_bytes(
        packed := module.compress(csv(clean).encode())
    )
    assert_same(file, clean)
    file.write_bytes(packed[:-200])
    with pytest.raises(lkmnd.InputError, match="cannot read"):
        lkmnd.read_log(file)


def test_parquet_and_lenskit_data_sets(clean, tmp_path):
    clean.to_parquet(tmp_path / "data.parquet")
    (dataset := from_interactions_df(clean)).save(tmp_path / "saved")
    for source in (tmp_path / "data.parquet", dataset, tmp_path / "saved"):
        assert_same(source, clean)


@pytest.mark.parametrize(
    ("ratings", "separator", "others"),
    [
        ("u.data", "\t", {"u.item": "{}|Up|||url" + "|0|1" + "|0" * 17}),
        (
            "ratings.dat",
            "::",
            {"movies.dat": "{}::Up::Action", "tags.dat": "1::{}::fun::1000000000"},
        ),
        ("ratings.csv", ",", {"movies.csv": 'movieId,title,genres\n{},"Up",Action'}),
    ],
)
def test_movielens_folders_and_zips(clean, tmp_path, ratings, separator, others):
    with zipfile.ZipFile(tmp_path / "ml.zip", "w") as archive:
        archive.writestr(
            f"ml/{ratings}", csv(seconds(clean), header=separator == ",").replace(",", separator)
        )
        for name, text in others.items():
            archive.writestr(f"ml/{name}", text.format(clean.item_id.min()) + "\n")
        archive.extractall(tmp_path)
    for source in (tmp_path / "ml.zip", tmp_path / "ml"):
        assert_same(source, clean)
        log = lkmnd.read_log(source)
        assert log.items.attributes["genres"][:2].to_pylist() == [["Action"], None]
        assert (log.tags is not None) == ("tags.dat" in others)


def read(tmp_path, text, **options):
    (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return lkmnd.read_log(tmp_path / "data.csv", **options)


def test_ids_stay_as_written(tmp_path):
    ids = ["007", "7", "NA", "null", "7.0", "99999999999999999999"]
    log = read(
        tmp_path,
        "user,item,time\n" + "".join(f"{n},{n},2020-01-01\n" for n in ids),
        null_ids="keep",
    )
    assert set(log.users.ids.to_pylist()) == set(log.items.ids.to_pylist()) == set(ids)
    assert (
        log.describe()
        == "data.csv: 6 interactions, 6 users, 6 items, 2020-01-01 to 2020-01-01, no ratings"
    )


def test_amazons_files_may_put_the_item_first(tmp_path):
    log = read(tmp_path, "0001,A1QKNX2RJ5ZLQ7,5.0,1400000000\nB00X,AZ9WTDBUC3OL42,4.0,1400086400\n")
    assert log.items.ids.to_pylist() == ["0001", "B00X"]


H = "user,item,rating,time\n"


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (
            H + "1,1,3,01/02/2020\n",
            "line 2 .*day-first or month-first.*--time-format",
            {"time_format": "day-first"},
        ),
        (H + "1,1,3,01/02/20\n", "two-digit year", {"time_format": "day-first"}),
        (H + "1,1,3,43862\n", "too small.*--time-format", {"time_format": "excel"}),
        ("2020-02-01,1,1,3\n", "order is unclear.*--columns", {"columns": "time,user,item,rating"}),
        (
            "who,item,rating,time\n1,1,3,2020-02-01\n",
            "no user column.*--columns",
            {"columns": "user=who"},
        ),
        (H + '1,1,"3,000",2020-02-01\n', "line 2 .*thousands.*--decimal", {"decimal": ","}),
        *(
            (
                H + f"1,1,3,2020-02-01\n\n{row}\n",
                f"line 4 has {cause}.*--drop-invalid",
                {"drop_invalid": True},
            )
            for row, cause in {
                "2,2,,2020-01-01": "a missing or non-finite rating",
                "2,2,inf,2020-01-01": "a missing or non-finite rating",
                "2,2,good,2020-01-01": "a missing or non-finite rating",
                ",2,3,2020-01-01": "no user",
                "2,2,3,": "a missing or unreadable time",
                "2,2,3,2020-02-31": "a missing or unreadable time",
                "2,2,3": "3 fields",
            }.items()
        ),
    ],
)
def test_each_doubt_names_the_option_that_settles_it(tmp_path, text, message, remedy):
    with pytest.raises(lkmnd.InputError, match=message):
        read(tmp_path, text)
    assert read(tmp_path, text, **remedy).to_frame().to_numpy().tolist() == [
        [1, 1, 3, pd.Timestamp("2020-02-01")]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (H, "no rows"),
        ((H + "1,1,3,2020-01-01\n").encode("utf-16"), "save it as UTF-8"),
        ((H + "é,1,3,2020-01-01\n").encode("latin-1"), "save it as UTF-8"),
        (H + "1,1,3,1.58E+09\n", "spreadsheet has rounded"),
        (H + "1,1,3,1580000000000\n2,2,3,1580000000000\n3,3,3,1580000000\n", "another unit"),
        (H + "1,1,3,13/01/2020\n1,2,3,01/13/2020\n", "one order"),
    ],
)
def test_unusable_files_are_explained(tmp_path, text, message):
    with pytest.raises(lkmnd.InputError, match=message):
        read(tmp_path, text)


def test_attribute_files(clean, tmp_path):
    first = clean.user_id.min()
    (tmp_path / "users.csv").write_text(f"\ufeffUser ID;Home town\r\n{first};Oslo\r\n")
    assert (
        lkmnd.read_log(clean, user_file=tmp_path / "users.csv")
        .users.attributes["Home_town"][0]
        .as_py()
        == "Oslo"
    )
    (tmp_path / "users.csv").write_text("user,town\nu1,Oslo\n")
    with pytest.raises(lkmnd.InputError, match="describes none of the users"):
        lkmnd.read_log(clean, user_file=tmp_path / "users.csv")
