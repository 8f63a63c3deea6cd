"""The output of ``minimize`` is exactly the kept rows, and holds nothing of the others."""

import csv
import gzip
import io
import json
import signal
import subprocess
import sys
from datetime import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import load_workbook
from pyarrow import parquet

import lkmnd
from tests.data.test_sources import NETFLIX

AWKWARD = ["", " x ", 'a "b"', '"', "a,b;c\td|e", "two\nlines", "u1,i1,2023-06-01,x\r\n" * 2, "é=1"]


def minimize(data, output, **options):
    return lkmnd.minimize_log(data, output, keep="1y", as_of="2024-01-01", **options)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("lkmnd.data.reading.text.BLOCK_BYTES", 200)
    monkeypatch.setattr("lkmnd.data.reading.parts.BATCH_ROWS", 7)


def random_log(rng, size=40):
    """Rows whose values say SECRET if the period deletes them."""
    old = np.append(rng.random(size - 2) < 0.5, [True, False])
    words = np.where(old, "SECRET", "kept")
    return old, {
        "user": [f"{word}{rng.integers(5)}" for word in words],
        "item": [f"{rng.integers(20):03}" for _ in words],
        "time": [f"{2015 if gone else 2023}-06-{rng.integers(1, 29):02}" for gone in old],
        "note": [rng.choice(AWKWARD) + (word if rng.random() < 0.5 else "") for word in words],
    }


def files_of(output):
    return sorted(file for file in [output, *output.rglob("*")] if file.is_file())


@pytest.mark.parametrize("seed", range(15))
def test_text_is_the_kept_records_byte_for_byte(tmp_path, seed):
    rng = np.random.default_rng(seed)
    old, columns = random_log(rng)
    ending = rng.choice(["\n", "\r\n"])
    dialect = {"delimiter": str(rng.choice(list(",;\t|"))), "quoting": int(rng.integers(2))}

    def record(cells):
        text = io.StringIO()
        csv.writer(text, lineterminator=ending, **dialect).writerow(cells)
        return text.getvalue()

    rows = list(zip(*columns.values(), strict=True))
    above = rng.choice(["", "\ufeff", f"An export{ending}"]) + record(columns)
    records = [record(row) for row in rows]
    if seed % 5 == 0:
        above = ""
        records = [json.dumps(dict(zip(columns, row, strict=True))) + ending for row in rows]

    (tmp_path / "in").mkdir()
    expected = {}
    for number, part in enumerate(np.array_split(np.arange(len(rows)), rng.integers(1, 4))):
        text = above + "".join(records[n] for n in part)
        (tmp_path / f"in/{number}.txt.gz").write_bytes(gzip.compress(text.encode()))
        expected[f"{number}.txt.gz"] = "".join(records[n] for n in part if not old[n])

    assert minimize(tmp_path / "in", tmp_path / "out").rows.tolist() == list(np.flatnonzero(~old))
    found = {f.name: gzip.decompress(f.read_bytes()).decode() for f in files_of(tmp_path / "out")}
    assert found == {name: above + text for name, text in expected.items() if text}
    minimize(tmp_path / "in", tmp_path / "one.txt")
    assert (tmp_path / "one.txt").read_bytes().decode() == above + "".join(expected.values())


def test_any_jumble_of_quotes_is_copied_rightly_or_refused(tmp_path, rng):
    copied = 0
    for number in range(60):
        delimiter = rng.choice([",", "\t"])
        pieces = ['"', '"', '""', delimiter, "\n", "\r\n", "\r", "x", " "]
        notes = ["".join(rng.choice(pieces, rng.integers(4))) for _ in range(4)]
        rows = [f"{n},1,{2015 + 8 * (n % 2)}-06-01,".replace(",", delimiter) for n in range(4)]
        lines = [row + note for row, note in zip(rows, notes, strict=True)]
        header = "user,item,time,note".replace(",", delimiter)
        (tmp_path / "in.txt").write_bytes("\n".join([header, *lines]).encode())
        try:
            log = lkmnd.read_log(tmp_path / "in.txt", drop_invalid=True).to_frame()
        except lkmnd.InputError:
            continue
        expected = log[log.timestamp > "2023"].user_id.tolist()
        if expected:
            kept = minimize(tmp_path / "in.txt", tmp_path / f"{number}.txt", drop_invalid=True)
            assert kept.rows_kept == len(expected)
            copy = lkmnd.read_log(tmp_path / f"{number}.txt").to_frame()
            assert copy.user_id.tolist() == expected
            copied += 1
    assert copied > 20


def typed_columns(rng, words):
    """Columns of the types that Parquet files have, each with the rows' words in it if it can."""
    size = len(words)
    coded = pa.array(words).dictionary_encode()
    missing = rng.random(size) < 0.2
    return {
        "category": pa.DictionaryArray.from_arrays(
            coded.indices.cast("int8"), coded.dictionary, ordered=True
        ),
        "categories": pa.ListArray.from_arrays(
            np.cumsum([0, *~missing]), coded.filter(~missing), mask=pa.array(missing)
        ),
        "record": pa.StructArray.from_arrays([coded, pa.array([np.nan] * size)], ["word", "x"]),
        "view": pa.array(words, pa.string_view()),
        "bytes": pa.array([b"\xff" + word.encode() for word in words]),
        "map": pa.array([[(word, 1)] for word in words], pa.map_(pa.string(), pa.int8())),
        "uuid": pa.array([word.encode().ljust(16) for word in words], pa.uuid()),
        "float": pa.array(rng.choice([np.nan, -0.0, 0.1], size).astype("f4"), mask=missing),
        "unsigned": pa.array([2**64 - 1] * size, pa.uint64()),
        "decimal": pa.array([Decimal("1.10")] * size),
        "zoned": pa.array(rng.integers(10**18, size=size), pa.timestamp("ns", "Asia/Tokyo")),
        "nothing": pa.nulls(size),
    }


def everything_in(file):
    """A Parquet file's bytes, metadata, values and whole dictionaries, as text."""
    stream = pa.BufferOutputStream()
    opened = parquet.ParquetFile(file)
    with pa.ipc.new_stream(stream, opened.schema_arrow) as writer:
        for group in range(opened.num_row_groups):
            writer.write_table(opened.read_row_group(group))
    return repr([str(file.parent), file.read_bytes(), stream.getvalue().to_pybytes()])


@pytest.mark.parametrize("seed", range(12))
def test_parquet_keeps_every_value_of_the_kept_rows_and_no_other(tmp_path, seed):
    rng = np.random.default_rng(seed)
    old, columns = random_log(rng)
    typed = typed_columns(rng, columns["user"])
    table = pa.table(columns | {name: typed[name] for name in typed if rng.random() < 0.7})
    key = [None, "user", "item"][seed % 3]
    labels = np.array(columns[key] if key else [""] * len(old))
    for label in set(labels):
        folder = tmp_path / "in" / (f"{key}={label}" if key else "")
        folder.mkdir(parents=True)
        part = pa.concat_tables(table[n : n + 1] for n in np.flatnonzero(labels == label))
        parquet.write_table(part.drop_columns(key or []).combine_chunks(), folder / "0.parquet")

    def described(path, where="true"):
        files = list(map(str, files_of(path)))
        rows = duckdb.sql(
            f"FROM read_parquet({files}, hive_partitioning=true, hive_types_autocast=false) "
            f"WHERE {where}"
        )
        names = ", ".join(f'"{name}"::TEXT' for name in table.column_names)
        return dict(zip(rows.columns, rows.types, strict=True)), rows.select(names).fetchall()

    for output in (tmp_path / "out", tmp_path / "out.parquet"):
        minimize(tmp_path / "in", output)
        assert described(output) == described(tmp_path / "in", "time > '2023'")
        assert not any("SECRET" in everything_in(file) for file in files_of(output))
    source = parquet.read_schema(files_of(tmp_path / "in")[0])
    assert parquet.read_schema(files_of(tmp_path / "out")[0]) == source


def test_a_frame_keeps_its_index_and_loses_its_unused_categories(tmp_path, rng):
    old, columns = random_log(rng)
    frame = pd.DataFrame(columns, pd.RangeIndex(100, 180, 2, name="event_id"), dtype="category")
    frame.to_parquet(tmp_path / "in.parquet")
    for number, source in enumerate([frame, tmp_path / "in.parquet"]):
        output = tmp_path / f"{number}.parquet"
        minimize(source, output)
        assert pd.read_parquet(output).astype(str).equals(frame[~old].astype(str))
        assert "SECRET" not in everything_in(output)


def test_parts_that_differ_become_one_file(tmp_path):
    row = {"user": [1], "item": [1], "time": ["2023-06-01"]}
    parts = {
        "c=DE": row | {"zip": [99999], "blank": pa.nulls(1)},
        "c=__HIVE_DEFAULT_PARTITION__": row | {"zip": ["01234"], "blank": ["x"], "rating": [4.5]},
    }
    for name, columns in parts.items():
        (tmp_path / "in" / name).mkdir(parents=True)
        parquet.write_table(pa.table(columns), tmp_path / "in" / name / "0.parquet")
    minimize(tmp_path / "in", tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet").drop_columns(list(row)).to_pydict() == {
        "zip": ["99999", "01234"],
        "blank": [None, "x"],
        "c": ["DE", None],
        "rating": [None, 4.5],
    }


def test_sparks_far_times_stay(tmp_path):
    row = {"user": [1], "item": [1], "time": [datetime(2023, 6, 1)]}
    table = pa.table(row | {"valid_to": [datetime(9999, 12, 31)]})
    parquet.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True)
    minimize(tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert parquet.ParquetFile(tmp_path / "out.parquet").schema[3].physical_type == "INT96"
    assert duckdb.sql(f"SELECT year(valid_to) FROM '{tmp_path}/out.parquet'").fetchall() == [
        (9999,)
    ]


def test_a_workbook_stays_one(tmp_path):
    rows = [("user", "item", "time", "note"), ("007", 1, datetime(2023, 6, 1), "=1+1")]
    with pd.ExcelWriter(tmp_path / "in.xlsx") as writer:
        frame = pd.DataFrame([*rows, ("SECRET", 2, datetime(2015, 6, 1), None)])
        frame.to_excel(writer, sheet_name="Log", header=False, index=False)
        writer.sheets["Log"]["D2"].data_type = "s"
    minimize(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    sheet = load_workbook(tmp_path / "out.xlsx")["Log"]
    assert list(sheet.values) == rows
    assert sheet["D2"].data_type == "s"


def test_netflixs_ratings_stay_under_their_films(tmp_path):
    (tmp_path / "in.txt").write_text("".join(NETFLIX))
    lkmnd.minimize_log(tmp_path / "in.txt", tmp_path / "out.txt", keep="1y", as_of="2006-01-01")
    assert (tmp_path / "out.txt").read_text() == "1:\n6,3,2005-09-06\n30:\n8,1,2005-12-26\n"


@pytest.mark.parametrize("note", [b'"Best film', b"x" * 300_000, b"caf\xe9"], ids=len)
def test_odd_fields_are_copied_and_shift_nothing(tmp_path, note):
    lines = [
        b"user\titem\ttime\tnote\n",
        b"1\t1\t2023-06-01\t" + note + b"\n",
        b'2\t2\t2015-01-01\tmy 32" TV\n',
        b"3\t3\t2023-06-01\tok",
    ]
    (tmp_path / "in.tsv").write_bytes(b"".join(lines))
    minimize(tmp_path / "in.tsv", tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_bytes() == lines[0] + lines[1] + lines[3]


@pytest.fixture
def log_file(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("user,item,time\n1,1,2015-01-01\n2,2,2023-06-01\n")
    return tmp_path / "in/a.csv"


def test_a_copy_that_reads_back_wrong_gets_no_name(log_file, tmp_path, monkeypatch):
    wrong = [b"user,item,time\n1,1,2015-01-01\n"]
    monkeypatch.setattr("lkmnd.minimizing.copying.text._kept_text", lambda *_, **__: wrong)
    with pytest.raises(lkmnd.InputError, match="does not read back"):
        minimize(log_file, tmp_path / "out.csv")

    write = parquet.ParquetWriter.write_table
    monkeypatch.setattr(parquet.ParquetWriter, "write_table", lambda w, rows: write(w, rows[1:]))
    with pytest.raises(lkmnd.InputError, match="does not read back"):
        minimize(pd.read_csv(log_file), tmp_path / "out.parquet")
    assert [file.name for file in tmp_path.iterdir()] == ["in"]


def test_a_source_that_changes_meanwhile_is_refused(log_file, tmp_path, monkeypatch):
    from lkmnd.minimizing import minimize as module

    def select(*arguments, select=module.select):
        selection = select(*arguments)
        log_file.write_text("user,item,time\n2,2,2023-06-01\n11,1,2015-01-01\n")
        return selection

    monkeypatch.setattr(module, "select", select)
    with pytest.raises(lkmnd.InputError, match="changed while it was read"):
        minimize(log_file, tmp_path / "out.csv")


def test_the_output_is_for_its_owner_alone(log_file, tmp_path):
    minimize(log_file, tmp_path / "out.csv")
    minimize(log_file.parent, tmp_path / "out")
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in ("out.csv", "out", "out/a.csv")]
    assert modes == [0o600, 0o700, 0o600]


KILLED = """
import os, sys, lkmnd
os.fsync = lambda _: os.kill(os.getpid(), 9)
lkmnd.minimize_log(sys.argv[1], sys.argv[2], keep="99y")
"""


def test_the_next_run_clears_what_a_kill_left(log_file, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, log_file, tmp_path / "out.csv"])
    assert killed.returncode == -signal.SIGKILL
    (left,) = tmp_path.glob(".*")
    assert left.stat().st_mode & 0o777 == 0o700
    minimize(log_file, tmp_path / "out.csv")
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "in",
        "out.csv",
        "out.csv.receipt.json",
    ]
