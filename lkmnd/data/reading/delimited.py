"""Delimited text. Arrow parses it a block at a time, once the block's quotes are known to close."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import islice

import pyarrow as pa
from pyarrow import csv

from lkmnd.data.reading.columns import distinct_names
from lkmnd.data.reading.layout import DOUBLE_COLON, Layout
from lkmnd.data.reading.parts import ahead
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.sources import File
from lkmnd.data.reading.text import BLANK, Lines, TextPart, count_lines
from lkmnd.data.reading.values import matches
from lkmnd.errors import InputError

_CODES = pa.dictionary(pa.int32(), pa.string())
_MAX_OPEN_BYTES = 256 << 20


class _BrokenQuoteError(InputError):
    """A quote that would swallow the rows below it."""


class DelimitedPart(TextPart):
    """A file of fields between delimiters."""

    def __init__(
        self, name: str, file: File, start: bytes, layout: Layout, *, drop_ragged: bool
    ) -> None:
        super().__init__(name, file, start, layout.skipped)
        self.layout = layout
        self.names = distinct_names(layout.header or [""] * len(layout.sample[0]))
        self._drop_ragged = drop_ragged
        self._delimiter = layout.delimiter.replace("::", DOUBLE_COLON)

        # A field is plain or quoted. Text may follow its closing quote only if that is on the
        # line of the opening one: otherwise the two were probably never meant as a pair.
        ends = rf"\x{ord(self._delimiter):02x}\r\n"
        plain = f'[^"{ends}][^{ends}]*'
        padding = "" if self._delimiter == " " else " *"
        field = rf'(?:{plain}|"(?:[^"]|"")*"{padding}|"(?:[^"\r\n]|"")*"{plain}|)'
        self._whole_fields = f"(?:{field}[{ends}])*"
        self._closed = self._whole_fields + field
        self._left_open = self._whole_fields + '"(?:[^"]|"")*'

        # Once the quotes are known to close, a record ends at the first line end outside them.
        quoted_text = f'(?<![^{ends}])"(?:[^"]+|"")*+"'
        self._quoted_text = re.compile(quoted_text.encode())
        self._record = re.compile(rf'(?!\Z)(?:{quoted_text}|[^"\r\n]+|")*+\r?\n?'.encode())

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
            return self._delimiter != DOUBLE_COLON
        if b'"' in self.above or not any(b'"' in block for block in self._blocks()):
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

    def divided(self) -> Iterator[Lines]:
        delimiter = self.layout.delimiter.encode()
        n_delimiters = len(self.names) - 1
        for block in self._closed_blocks() if self.quoted else self._blocks():
            masked = self._masked(block)
            lines = masked.splitlines(keepends=True)
            texts = lines if masked == block else self._record.findall(block)
            for text, line in zip(texts, lines, strict=True):
                yield text, line.count(delimiter) == n_delimiters

    def _masked(self, text: bytes) -> bytes:
        """Text in which a letter stands for each quoted field, so that a record is one line."""
        return self._quoted_text.sub(b"q", text) if self.quoted and b'"' in text else text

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
            if row.text.encode().strip(BLANK + self._delimiter.encode()):
                ragged.append(row.number)
            return "skip"

        if self._delimiter == DOUBLE_COLON:
            block = block.replace(b"::", DOUBLE_COLON.encode())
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
        n_closed = 0
        for block in self._blocks():
            text = b'"' + block if taken else block
            taken.append(block)
            if b'"' not in text or matches(pa.array([text]), self._closed).all():
                yield b"".join(taken)
                n_closed += len(taken)
                taken = []
            elif (
                sum(map(len, taken)) > _MAX_OPEN_BYTES
                or not matches(pa.array([text]), self._left_open).all()
            ):
                break
        if taken:
            raise self._quote_error(n_closed, b"".join(taken))

    def _ragged_error(self, *, are_many: bool) -> InputError:
        """Many such lines are good rows in another layout, which no advice should drop."""
        remedy = (
            "so have many others; give every line the same columns" if are_many else Problems.remedy
        )
        delimiter = self.layout.delimiter.encode()
        for number, text, is_record in self._numbered():
            if not is_record and text.strip(BLANK + delimiter):
                width = self._masked(text).count(delimiter) + 1
                return InputError(
                    f"{self.name}: line {number} has {width} fields, not {len(self.names)} "
                    f"({_excerpt(text)}); {remedy}"
                )
        return InputError(f"{self.name} changed while it was read")

    def _quote_error(self, n_closed: int, text: bytes) -> InputError:
        """The error for ``text``, which follows ``n_closed`` blocks."""
        whole = re.match(f"{self._whole_fields}+".encode(), text)
        quote = whole.end() if whole else 0
        number = 1 + count_lines(self.above) + count_lines(text[:quote])
        number += sum(map(count_lines, islice(self._blocks(), n_closed)))
        return _BrokenQuoteError(
            f"{self.name}: line {number} has a quote that does not close its field "
            f"({_excerpt(text[quote:])}); put such a field in quotes, and write each of its own "
            'quotes as ""'
        )


def _excerpt(text: bytes) -> str:
    return repr(text[:80].strip().decode(errors="replace"))
