"""Tables of user or item attributes, and of tags."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lkmnd.data.entities import Entities
from lkmnd.data.reading import values
from lkmnd.data.reading.columns import plain, usual_columns
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.sources import File, Source, locate, open_bytes
from lkmnd.data.reading.tables import open_table
from lkmnd.data.reading.times import parse_times
from lkmnd.data.tags import Tags
from lkmnd.errors import InputError

_GENRES_100K = [
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
]  # fmt: skip
_MOVIELENS = {
    "movies.dat": ("::", ["id", "title", "genres"]),
    "users.dat": ("::", ["id", "gender", "age", "occupation", "zip"]),
    "tags.dat": ("::", ["user", "id", "tag", "timestamp"]),
    "u.item": ("|", ["id", "title", "released", "video", "url", *_GENRES_100K]),
    "u.user": ("|", ["id", "age", "gender", "occupation", "zip"]),
}
"""The delimiter and the columns of each of MovieLens's tables that has no header."""


def read_attributes(file: File, kind: str) -> Entities:
    """The entities that a table describes. Values separated by ``|`` become lists."""
    table = _read(file, kind)
    keys = _id_columns(table.column_names, kind)
    if len(keys) != 1 or not table.num_rows:
        raise InputError(f"{file.name} needs rows, and one column of ids named {kind}_id")
    ids = values.encode(table[keys[0]]).dictionary_decode()
    table = table.drop_columns(keys).filter(ids.is_valid())
    ids = values.as_ids(ids.drop_null(), f"{file.name}: the ids")

    attributes = {}
    for column in table.column_names:
        name = re.sub(r"\W+", "_", column.split(":")[0]).strip("_")
        if not re.fullmatch(rf"|column\d+|index_level_\d+|{kind}_(id|num)", name):
            attributes[name] = _typed(column, table[column].combine_chunks())
    firsts = np.asarray(pc.index_in(ids, ids))
    for row in np.flatnonzero(firsts != np.arange(len(ids))):
        if any(column[row] != column[firsts[row]] for column in attributes.values()):
            raise InputError(f"{file.name} describes {kind} {ids[row].as_py()!r} in two ways")
    return Entities(ids, attributes)


def read_tags(file: File, time_format: str | None) -> Tags | None:
    """The tags of a table that has an item, a ``tag`` and a time in each row."""
    table = _read(file, "item")
    header = table.column_names
    texts = [name for name in header if plain(name) == "tag"]
    found = [_id_columns(header, "item"), texts, usual_columns("time", header)]
    if any(len(names) != 1 for names in found):
        raise InputError(f"{file.name} needs the columns item_id, tag and timestamp")
    ids, tags, written = (table[name] for (name,) in found)
    ids = values.encode(ids).dictionary_decode()
    tags = values.encode(tags).dictionary_decode().cast(pa.string())
    kept = np.asarray(pc.and_(ids.is_valid(), tags.is_valid()))
    if not kept.any():
        return None
    problems = Problems(file.name, int(kept.sum()), remedy="fix such rows")
    return Tags(
        item_ids=values.as_ids(ids.filter(kept), f"{file.name}: the ids"),
        texts=tags.filter(kept),
        times=parse_times(written.filter(kept), time_format, problems),
    )


def _id_columns(header: Sequence[str], kind: str) -> list[str]:
    return usual_columns(kind, header) or [name for name in header if plain(name) == "id"]


def _read(file: File, kind: str) -> pa.Table:
    if file.name in _MOVIELENS:
        return _read_movielens(file)
    source = locate(str(file)) if file.is_dir() else Source(file.name, {file.name: file})
    try:
        return open_table(source, lambda row: bool(_id_columns(row, kind)), least_width=2).read()
    except InputError as error:  # no option leaves out rows of these tables
        raise InputError(str(error).replace(Problems.remedy, "fix such rows")) from None


def _read_movielens(file: File) -> pa.Table:
    delimiter, names = _MOVIELENS[file.name]
    with open_bytes(file) as stream:  # old editions' titles are Latin-1, and lose their accents
        lines = stream.read().decode("utf-8-sig", "replace").splitlines()
    frame = pd.DataFrame([line.split(delimiter) for line in lines if line.strip()])
    if frame.shape[1] != len(names):  # another data set that shares the file's name
        return pa.table({"id": frame.iloc[:, :1].to_numpy().ravel()})
    frame.columns = pd.Index(names)
    if file.name == "u.item":
        flags = frame[_GENRES_100K].to_numpy() == "1"
        genres = ["|".join(np.compress(row, _GENRES_100K)) for row in flags]
        frame = frame[["id", "title"]].assign(genres=genres)
    return pa.Table.from_pandas(frame, preserve_index=False)


def _typed(name: str, column: pa.Array) -> pa.Array:
    """An attribute whose text has become lists, numbers or truth values, if it spells them."""
    column = values.decoded(column)
    if not values.is_text(column):
        return column
    text = values.trimmed(column)
    if name.endswith(":token_seq"):
        return pc.utf8_split_whitespace(text)
    if plain(name) == "title":
        return text
    if plain(name) == "genres" or pc.any(pc.match_substring(text, "|")).as_py():
        return pc.split_pattern(text, "|")
    return text if name.endswith(":token") else values.as_written(text)
