"""Delimited text. Arrow parses it a block at a time, once the block's quotes are known to close."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import pyarrow as pa
from pyarrow import csv

from lkmnd.data.reading.columns import distinct_names
from lkmnd.data.reading.layout import Layout
from lkmnd.data.reading.parts import ahead
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.sources import File
from lkmnd.data.reading.text import Lines, TextPart, is_blank
from lkmnd.data.reading.values import matches
from lkmnd.errors import InputError

_DOUBLE_COLON = "\x1f"
"""Arrow takes delimiters of one character, so ``::`` is turned into this one while reading."""
_CODES = pa.dictionary(pa.int32(), pa.string())
_MAX_OPEN_BYTES = 256 << 20


class _BrokenQuoteError(InputError):
    """A quote that would swallow the rows below it."""


class DelimitedPart(TextPart):
    """A file of fields between delimiters."""

    def __init__(self, name: str, file: File, layout: Layout, *, drop_ragged: bool) -> None:
        super().__init__(name, file)
        self.layout = layout
        self.skipped = layout.skipped
        self.names = distinct_names(layout.header or [""] * len(layout.sample[0]))
        self._drop_ragged = drop_ragged
        self._delimiter = layout.delimiter.replace("::", _DOUBLE_COLON)

        # A field is plain or quoted. Text may follow its closing quote only if that is on the
        # line of the opening one: otherwise the two were probably never meant as a pair.
        ends = rf"\x{ord(self._delimiter):02x}\r\n"
        plain = f'[^"{ends}][^{ends}]*'
        padding = "" if self._delimiter == " " else " *"
        field = rf'(?:{plain}|"(?:[^"]|"")*"{padding}|"(?:[^"\r\n]|"")*"{plain}|)'
        self._whole_fields = f"(?:{field}[{ends}])*"
        self._closed = self._whole_fields + field
        self._left_open = self._whole_fields + '"(?:[^"]|"")*'
        self._quoted_text = re.compile(rf'(?<![^{ends}])"(?:[^"]+|"")*+("?)')

    @property
    def dialect(self) -> object:
        return self.names, self._delimiter, self.quoted

    @cached_property
    def quoted(self) -> bool:
        """
        Whether quotes enclose fields, or are only text.

        Many tab-separated files know no quoting, and a field that happens to start with a quote
        would swallow the rows below it. Such a file has more whole records if read without quotes.
        """
        if self._delimiter not in "\t|":
            return self._delimiter != _DOUBLE_COLON
        with self.lines() as (above, _):
            if '"' in above or not any(b'"' in block for block in self._blocks()):
                return True

        def count(quoted: bool) -> int:
            parsed = self._parsed({self.names[0]: pa.binary()}, quoted=quoted)
            return sum(len(batch) for batch, _ in parsed)

        try:
            return count(quoted=True) >= count(quoted=False)
        except _BrokenQuoteError:
            return False

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        self.ragged = 0
        kinds = {name: _CODES if name in self.repetitive else pa.string() for name in names}
        for batch, ragged in self._parsed(kinds, quoted=self.quoted):
            if ragged and not self._drop_ragged:
                raise self._ragged_error(are_many=ragged > max(len(batch) / 100, 2))
            self.ragged += ragged
            yield batch

    def exact_batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        kinds = dict.fromkeys(names, pa.binary())
        return (batch for batch, _ in self._parsed(kinds, quoted=self.quoted))

    def divide(self, lines: Iterator[str]) -> Iterator[Lines]:
        delimiter = self.layout.delimiter
        quoted = self.quoted
        between = len(self.names) - 1
        for line in lines:
            if quoted and '"' in line:
                text, width = self._join_quoted(line, lines)
                yield text, width == between + 1
            else:
                yield line, line.count(delimiter) == between

    def _parsed(
        self, kinds: dict[str, pa.DataType], *, quoted: bool
    ) -> Iterator[tuple[pa.Table, int]]:
        """Each block's records, and how many of its lines have too few or too many fields."""
        blocks = self._closed_blocks() if quoted else self._blocks()
        return ahead(partial(self._parse, kinds=kinds, quoted=quoted), blocks)

    def _parse(
        self, block: bytes, kinds: dict[str, pa.DataType], quoted: bool
    ) -> tuple[pa.Table, int]:
        ragged = []

        def skip(row: csv.InvalidRow) -> str:
            if not is_blank(row.text, self._delimiter):
                ragged.append(row.number)
            return "skip"

        if self._delimiter == _DOUBLE_COLON:
            block = block.replace(b"::", _DOUBLE_COLON.encode())
        quote = '"' if quoted and b'"' in block else False
        try:
            table = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(
                    column_names=self.names, block_size=len(block) + 1, use_threads=False
                ),
                csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=quote,
                    newlines_in_values=bool(quote),
                    invalid_row_handler=skip,
                ),
                csv.ConvertOptions(column_types=kinds, include_columns=list(kinds)),
            )
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise self._not_utf8() from None
            raise InputError(f"cannot read {self.name}: {error}") from None
        return table, len(ragged)

    def _closed_blocks(self) -> Iterator[bytes]:
        """Blocks that end outside quotes. Arrow itself would take any quote for a good one."""
        taken: list[bytes] = []
        start = 0
        for block in self._blocks():
            text = b'"' + block if taken else block
            taken.append(block)
            if b'"' not in text or matches(pa.array([text]), self._closed).all():
                block = b"".join(taken)
                taken = []
                start += len(block)
                yield block
            elif (
                sum(map(len, taken)) > _MAX_OPEN_BYTES
                or not matches(pa.array([text]), self._left_open).all()
            ):
                break
        if taken:
            raise self._quote_error(start, b"".join(taken).decode("latin-1"))

    def _join_quoted(self, line: str, lines: Iterator[str]) -> tuple[str, int]:
        """A record whose quotes may span lines, and its number of fields."""
        taken = [line]
        width = 1
        while True:
            pieces = self._quoted_text.split(line)  # outside, closing quote, outside, ...
            width += "".join(pieces).count(self._delimiter)
            following = None if all(pieces[1::2]) else next(lines, None)
            if following is None:
                return "".join(taken), width
            taken.append(following)
            line = f'"{following}'

    def _ragged_error(self, *, are_many: bool) -> InputError:
        """Many such lines are good rows in another layout, which no advice should drop."""
        remedy = (
            "so have many others; give every line the same columns" if are_many else Problems.remedy
        )
        delimiter = self.layout.delimiter
        for number, text, is_record in self._numbered():
            if not (is_record or is_blank(text, delimiter)):
                width = text.count(delimiter) + 1
                if self.quoted:
                    _, width = self._join_quoted(text, iter(()))
                return InputError(
                    f"{self.name}: line {number} has {width} fields, not {len(self.names)} "
                    f"({_excerpt(text)}); {remedy}"
                )
        return InputError(f"{self.name} changed while it was read")

    def _quote_error(self, start: int, text: str) -> InputError:
        """The error for ``text``, which begins ``start`` bytes below the header."""
        good = re.match(self._whole_fields + "+", text)
        offset = good.end() if good else 0
        number = self.skipped
        with self.lines() as (_, lines):
            remaining = start + offset
            while remaining >= 0:
                remaining -= len(next(lines))
                number += 1
        return _BrokenQuoteError(
            f"{self.name}: line {number} has a quote that does not close its field "
            f"({_excerpt(text[offset : offset + 80])}); put such a field in quotes, and write each "
            'of its own quotes as ""'
        )


def _excerpt(text: str) -> str:
    return repr(text.strip()[:80].encode("latin-1").decode(errors="replace"))
