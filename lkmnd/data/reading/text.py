"""Text files. DuckDB parses them; ``records`` finds each record's bytes, to name or copy it."""

import io
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from lkmnd.data.reading.columns import distinct_names
from lkmnd.data.reading.engine import BATCH_ROWS, connect, first_line, identifier, literal, piped
from lkmnd.data.reading.layout import Layout
from lkmnd.data.reading.parts import Part
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.sources import File, open_bytes
from lkmnd.errors import InputError

type Record = tuple[str, bool]
"""Some whole lines, with a character for each byte, and whether they are a record of the table."""

BOM = "\xef\xbb\xbf"
_MAX_RECORD_BYTES = 8 << 20
_BLOCK_BYTES = 1 << 20


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return connect(files=True)


class TextPart(Part):
    """A file with a record on each line, unless quotes join lines."""

    skipped = 0
    """The lines above the first record."""

    def __init__(self, name: str, file: File) -> None:
        self.name = name
        self.file = file

    @abstractmethod
    def records(self, lines: Iterator[str]) -> Iterator[Record]:
        """Divide the lines below the header as DuckDB does."""

    @property
    def dialect(self) -> object:
        """What files must share for their records to stand in one."""
        return type(self)

    def in_file(self, file: Path) -> Self:
        """Another file, which is written as this one is."""
        other = copy(self)
        other.file = file
        vars(other).pop("_line_end", None)
        return other

    @contextmanager
    def lines(self, newline: str | None = "") -> Iterator[io.TextIOWrapper]:
        """The file's lines, with a character for each byte."""
        with open_bytes(self.file) as stream:
            yield io.TextIOWrapper(stream, "latin-1", newline=newline)

    def place(self, record: int) -> str:
        numbers = (line for line, (_, whole) in self._numbered() if whole)
        return f"line {next(islice(numbers, record, None), '?')}"

    def _numbered(self) -> Iterator[tuple[int, Record]]:
        line = self.skipped + 1
        with self.lines(newline=None) as lines:
            for text, whole in self.records(islice(lines, self.skipped, None)):
                yield line, (text, whole)
                line += text.count("\n")

    def _blocks(self) -> Iterator[bytes]:
        """What is below the header, decompressed, and with one kind of line end."""
        with self.lines(newline=None) as lines:
            for _ in range(self.skipped):
                lines.readline()
            block = lines.read(_BLOCK_BYTES).removeprefix(BOM)
            while block:
                yield block.encode("latin-1")
                block = lines.read(_BLOCK_BYTES)

    @contextmanager
    def _scanning(self, direct: bool = False) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
        """A connection, and the SQL for the path from which it can read the file."""
        source = nullcontext(str(Path(str(self.file)).absolute())) if direct else None
        try:
            with source or piped(self._blocks()) as path, _database().cursor() as cursor:
                yield cursor, literal(path)
        except (duckdb.Error, OSError) as error:
            cause = re.sub(r' in file "/dev/fd/\d+"', "", first_line(error))
            raise InputError(f"cannot read {self.name}: {cause}") from None


class DelimitedPart(TextPart):
    """A file of fields between delimiters."""

    def __init__(self, name: str, file: File, layout: Layout, *, drop_ragged: bool) -> None:
        super().__init__(name, file)
        self.layout = layout
        self.skipped = layout.skipped
        self.names = distinct_names(layout.header or [""] * len(layout.sample[0]))
        self._drop_ragged = drop_ragged

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        fields = ", ".join(f"c{self.names.index(name)}" for name in names)
        quoted = self.quoted
        with self._scanning(direct=self._line_end is not None) as (cursor, path):
            table = self._read_csv(path, quoted=quoted, errors="store_rejects")
            for batch in cursor.sql(f"SELECT {fields} FROM {table}").to_arrow_reader(BATCH_ROWS):
                yield pa.table(batch.columns, names=list(names))
            blank = literal(f" \t\r\n\x1a{self.layout.delimiter}")
            rejected = cursor.sql(
                "SELECT error_type::VARCHAR, min(line), count(DISTINCT line) FROM reject_errors "
                f"WHERE trim(csv_line, {blank}) <> '' GROUP BY ALL ORDER BY 2, 1 DESC"
            ).fetchall()
        self.ragged = sum(count for _, _, count in rejected)
        for cause, record, _ in rejected:
            self._refuse(cause, record)

    def records(self, lines: Iterator[str]) -> Iterator[Record]:
        delimiter = self.layout.delimiter
        quoted = self.quoted
        last = len(self.names) - 1
        for line in lines:
            text = bare = line
            if quoted and '"' in line:
                text, bare = self._join_quoted(line, lines)
            count = bare.count(delimiter)
            if count > last:  # empty fields beyond the last column are harmless
                yield text, not any(bare.rstrip("\r\n").split(delimiter)[last + 1 :])
            else:
                yield text, count == last

    @property
    def dialect(self) -> object:
        return self.names, self.layout.delimiter, self.quoted

    @cached_property
    def quoted(self) -> bool:
        """
        Whether quotes enclose fields, or are only text.

        Many tab-separated files know no quoting, and a field that happens to start with a quote
        would swallow the rows below it. Such a file has more whole records if read without quotes.
        """
        if self.layout.delimiter not in ("\t", "|"):
            return self.layout.delimiter != "::"
        with self.lines() as lines:
            if any('"' in line for line in islice(lines, self.skipped)):
                return True
        if not any(b'"' in block for block in self._blocks()):
            return True
        counts = {}
        for quoted in (True, False):
            with self._scanning(direct=self._line_end is not None) as (cursor, path):
                table = self._read_csv(path, quoted=quoted, errors="ignore_errors")
                counts[quoted] = cursor.sql(f"SELECT count(c0) FROM {table}").fetchall()[0][0]
        return bool(counts[True] >= counts[False])

    @cached_property
    def _line_end(self) -> str | None:
        """The file's one kind of line end, if DuckDB can read it in place and so on all cores."""
        if not isinstance(self.file, Path) or self.skipped > 1 or set("*?[") & set(str(self.file)):
            return None
        found = set()
        with open_bytes(self.file) as stream:
            if not isinstance(getattr(stream, "raw", None), io.FileIO):
                return None
            while block := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES):
                if b"\r" not in block:
                    found.add(r"\n")
                elif block.count(b"\r") == block.count(b"\r\n") == block.count(b"\n"):
                    found.add(r"\r\n")
                else:
                    return None
        return found.pop() if len(found) == 1 else None

    def _read_csv(self, path: str, *, quoted: bool, errors: str) -> str:
        quote = literal('"' if quoted else "")
        columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(len(self.names)))
        header = self._line_end is not None and self.skipped == 1
        return (
            f"read_csv({path}, auto_detect=false, columns={{{columns}}}, header={header}, "
            f"delim={literal(self.layout.delimiter)}, quote={quote}, escape={quote}, "
            f"new_line='{self._line_end or r'\n'}', compression='none', hive_partitioning=false, "
            f"max_line_size={_MAX_RECORD_BYTES}, buffer_size={2 * _MAX_RECORD_BYTES}, "
            f"{errors}=true)"
        )

    @cached_property
    def _quoted_field(self) -> re.Pattern[str]:
        delimiter = re.escape(self.layout.delimiter)
        padding = "" if self.layout.delimiter == " " else " ?"
        return re.compile(rf'(?:^(?:{BOM})?|(?<={delimiter})){padding}"((?:[^"]+|"")*+)("?)')

    def _join_quoted(self, line: str, lines: Iterator[str]) -> tuple[str, str]:
        """A record whose quotes may span lines, and the same with ``x`` for each quoted text."""
        taken = [line]
        bare = ""
        while True:
            fields = self._quoted_field.findall(line)
            bare += self._quoted_field.sub(lambda field: "x" if field[1] else "", line)
            closed = not fields or fields[-1][1]
            following = None if closed else next(lines, None)
            if following is None:
                return "".join(taken), bare
            taken.append(following)
            line = f'"{following}'

    def _refuse(self, cause: str, record: int) -> None:
        """Explain the first record that DuckDB rejected for a cause, unless it may be dropped."""
        ragged = cause in ("MISSING COLUMNS", "TOO MANY COLUMNS")
        if ragged and self._drop_ragged:
            return
        above = self.skipped if self._line_end else 0
        line, (text, _) = next(islice(self._numbered(), record - above - 1, None), (0, ("", True)))
        shown = text.strip()[:80].encode("latin-1").decode(errors="replace")
        if cause == "INVALID ENCODING":
            what = "is not UTF-8 text; save it as UTF-8"
        elif ragged:
            bare = self._join_quoted(text, iter(()))[1] if self.quoted else text
            count = bare.count(self.layout.delimiter) + 1
            what = f"has {count} fields, not {len(self.names)} ({shown!r}); {Problems.remedy}"
        else:
            what = (
                f"has a quote that does not close its field, or is over {_MAX_RECORD_BYTES >> 20} "
                f'MB long ({shown!r}); inside quotes, write a quote as ""'
            )
        raise InputError(f"{self.name}: line {line} {what}")


class JsonPart(TextPart):
    """A file with a JSON object on each line."""

    def __init__(self, name: str, file: File) -> None:
        super().__init__(name, file)
        with self._scanning() as (cursor, path):
            keys = cursor.sql(
                f"SELECT DISTINCT json_keys(json) AS keys FROM read_ndjson_objects({path}) "
                "ORDER BY len(keys) DESC, keys"
            ).fetchall()
        self.names = list(dict.fromkeys(key for (listed,) in keys for key in listed if key))

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        columns = ", ".join(f"{identifier(name)}: 'VARCHAR'" for name in names)
        with self._scanning() as (cursor, path):
            rows = cursor.sql(f"FROM read_ndjson({path}, columns={{{columns}}}, records=true)")
            for batch in rows.to_arrow_reader(BATCH_ROWS):
                yield pa.table(batch.columns, names=list(names))

    def records(self, lines: Iterator[str]) -> Iterator[Record]:
        return ((line, bool(line.removeprefix(BOM).strip())) for line in lines)


class NetflixPart(TextPart):
    """A file of the Netflix Prize: a line ``film:``, and then that film's ``user,rating,date``."""

    START = re.compile(rb"\d+:\r?\n\d+,\d,\d{4}-")
    _FIELDS = ("user", "rating", "time")

    def __init__(self, name: str, file: File) -> None:
        super().__init__(name, file)
        self.names = ["item", *self._FIELDS]

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        film = None
        with self._scanning() as (cursor, path):
            lines = cursor.sql(
                "SELECT if(line LIKE '%:', rtrim(line, ':'), NULL) AS item, "
                + ", ".join(
                    f"split_part(line, ',', {n}) {f}" for n, f in enumerate(self._FIELDS, 1)
                )
                + f" FROM read_csv({path}, auto_detect=false, header=false, delim='\x1f', quote='',"
                " columns={line: 'VARCHAR'}) WHERE trim(line) <> ''"
            )
            for batch in lines.to_arrow_reader(BATCH_ROWS):
                films = pc.fill_null_forward(batch["item"])
                films = pc.coalesce(films, pa.scalar(film, films.type))
                film = films[-1].as_py()
                rows = pa.table(batch).set_column(0, "item", films)
                yield rows.filter(batch["item"].is_null()).select(names)

    def records(self, lines: Iterator[str]) -> Iterator[Record]:
        """A film's line is no record. Whoever copies its ratings must put it before them."""
        return ((line, not line.rstrip().endswith(":") and bool(line.strip())) for line in lines)
