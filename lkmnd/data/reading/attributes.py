"""Tables of user or item attributes."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lkmnd.data.entities import Entities
from lkmnd.data.reading.columns import plain, usual_columns
from lkmnd.data.reading.decoding import as_ids, encode
from lkmnd.data.reading.delimited import find_layout
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.sources import File, open_bytes
from lkmnd.data.reading.tables import is_parquet, read_parquet
from lkmnd.data.reading.times import parse_times
from lkmnd.data.tags import Tags
from lkmnd.errors import InputError

_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
).split()
_HEADERLESS = {
    "movies.dat": ("::", ["id", "title", "genres"]),
    "users.dat": ("::", ["id", "gender", "age", "occupation", "zip"]),
    "tags.dat": ("::", ["user", "id", "tag", "timestamp"]),
    "u.item": ("|", ["id", "title", "released", "video", "url", *_GENRES_100K]),
    "u.user": ("|", ["id", "age", "gender", "occupation", "zip"]),
}


def read_attributes(file: File, kind: str) -> Entities:
    """The entities that a table describes. Values separated by ``|`` become lists."""
    table = _read(file, kind)
    keys = _id_columns(table.column_names, kind)
    if len(keys) != 1 or not table.num_rows:
        raise InputError(f"{file.name} needs rows, and one column of ids named {kind}_id")
    ids = encode(table.column(keys[0])).dictionary_decode()
    table = table.remove_column(keys[0]).filter(ids.is_valid())
    ids = as_ids(ids.drop_null(), f"{file.name}: the ids")
    attributes = {
        re.sub(r"\W+", "_", name.split(":")[0].strip()).strip("_"): _typed(
            name, column.combine_chunks()
        )
        for name, column in zip(table.column_names, table.columns, strict=True)
        if plain(name) and not name.endswith(("_id", "_num"))
    }
    firsts = np.asarray(pc.index_in(ids, ids))
    for row in np.flatnonzero(firsts != np.arange(len(ids))):
        if any(values[row] != values[firsts[row]] for values in attributes.values()):
            raise InputError(f"{file.name} describes {kind} {ids[row].as_py()!r} in two ways")
    return Entities(ids, attributes)


def read_tags(file: File, time_format: str | None) -> Tags | None:
    """The tags of a table that has an item, a ``tag`` and a time in each row."""
    table = _read(file, "item")
    header = table.column_names
    texts = [n for n, name in enumerate(header) if plain(name) == "tag"]
    places = _id_columns(header, "item"), texts, usual_columns("time", header)
    if any(len(found) != 1 for found in places):
        raise InputError(f"{file.name} needs the columns item_id, tag and timestamp")
    ids, tags, times = (table.column(n) for (n,) in places)
    ids, tags = encode(ids).dictionary_decode(), encode(tags).dictionary_decode().cast(pa.string())
    if not (kept := np.asarray(pc.and_(ids.is_valid(), tags.is_valid()))).any():
        return None
    moments = parse_times(times, time_format, Problems(file.name, len(times), "fix such rows"))
    return Tags(as_ids(ids.filter(kept), f"{file.name}: the ids"), tags.filter(kept), moments[kept])


def _id_columns(header: list[str], kind: str) -> list[int]:
    return usual_columns(kind, header) or [
        n for n, name in enumerate(header) if plain(name) == "id"
    ]


def _read(file: File, kind: str) -> pa.Table:
    if file.name in _HEADERLESS:
        return _read_movielens(file)
    if is_parquet(file):
        return read_parquet(file)
    layout = find_layout(file, lambda row: bool(_id_columns(list(row), kind)), least=2)
    if layout.header is None:
        raise InputError(f"{file.name} needs a header that names its attributes and {kind}_id")
    return layout.read(dict.fromkeys(range(layout.n_columns), pa.string()))[0].rename_columns(
        layout.header
    )


def _read_movielens(file: File) -> pa.Table:
    separator, names = _HEADERLESS[file.name]
    with open_bytes(file) as stream:  # old editions' titles are Latin-1, and lose their accents
        lines = stream.read().decode("utf-8-sig", "replace").splitlines()
    frame = pd.DataFrame([line.split(separator) for line in lines if line.strip()])
    if frame.shape[1] != len(names):  # another data set that shares the file's name
        return pa.table({"id": frame.iloc[:, :1].to_numpy().ravel()})
    frame.columns = pd.Index(names)
    if file.name == "u.item":
        flags = frame[_GENRES_100K].to_numpy() == "1"
        genres = ["|".join(np.compress(row, _GENRES_100K)) for row in flags]
        frame = frame[["id", "title"]].assign(genres=genres)
    return pa.Table.from_pandas(frame, preserve_index=False)


def _typed(name: str, values: pa.Array) -> pa.Array:
    if values.type not in (pa.string(), pa.large_string()):
        return values
    values = pc.utf8_trim_whitespace(values.cast(pa.string()))
    values = pc.if_else(pc.equal(values, ""), None, values)
    if name.endswith(":token_seq"):
        return pc.utf8_split_whitespace(values)
    if plain(name) == "genres" or (
        plain(name) != "title" and pc.any(pc.match_substring(values, "|")).as_py()
    ):
        return pc.split_pattern(values, "|")
    return values
