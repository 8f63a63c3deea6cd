"""What a page is made of. All its text is plain, and is escaped when the page is written."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO

import matplotlib
import pandas as pd
from plotnine import ggplot

FIGURE_FORMATS = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""Each format, with the metadata that leaves the date out, so that a file can be reproduced."""


@dataclass(frozen=True)
class Lead:
    """A finding that stands out. A ``label`` stands above it."""

    text: str
    label: str = ""


@dataclass(frozen=True)
class Heading:
    """A heading within a section."""

    text: str


@dataclass(frozen=True)
class Code:
    """Text in a fixed font."""

    text: str


@dataclass(frozen=True)
class Fact:
    """A number in large type, between its name and a line of detail."""

    name: str
    value: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Card:
    """A decision."""

    about: str
    """The task and the model."""
    title: str
    deletes: bool
    reasons: list[str]
    facts_title: str = ""
    """What the facts are of, if it is not what the title says."""
    facts: list[Fact] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    next_step: str = ""
    command: str = ""


@dataclass(frozen=True)
class Fields:
    """Names and their values. An empty value is a line to write on."""

    values: Mapping[str, str]


@dataclass(frozen=True)
class Definitions:
    """Words and what they mean."""

    meanings: Mapping[str, str]


@dataclass(frozen=True)
class Links:
    """Files beside the page, with what each holds."""

    files: Mapping[str, str]


@dataclass(frozen=True)
class Table:
    """Cells that are already text."""

    cells: pd.DataFrame
    caption: str = ""
    marked: Sequence[int] = ()
    """The positions of the rows that stand out."""
    colours: Mapping[str, str] = field(default_factory=dict)
    """A cell of the first column that is listed here gets a dot of that colour."""


@dataclass(frozen=True)
class Figure:
    """A plot. ``name`` is that of its files."""

    name: str
    plot: ggplot
    caption: str

    def draw(self, *formats: str) -> dict[str, bytes]:
        """The figure in each format. It is laid out once."""
        files = {}
        settings = {"svg.fonttype": "none", "svg.hashsalt": "lkmnd", "pdf.fonttype": 42}
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a browser will find a font that has it
            figure = self.plot.draw()
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine(None)
            for name in formats:
                stream = BytesIO()
                figure.savefig(stream, format=name, metadata=FIGURE_FORMATS[name])
                files[name] = stream.getvalue()
        return files


@dataclass(frozen=True)
class Folded:
    """Text or tables that a reader opens by their heading. They are not printed."""

    heading: str
    elements: "list[Element]"


type Element = (
    str | Lead | Heading | Code | Card | Fields | Definitions | Links | Table | Figure | Folded
)
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it."""

    title: str
    elements: list[Element]
    own_page: bool = False
    """Whether it starts a new page in print."""

    @property
    def anchor(self) -> str:
        """Its name in a link."""
        return "-".join(re.findall("[a-z0-9]+", self.title.lower()))


@dataclass(frozen=True)
class Page:
    """A whole page. The ``opening`` is its first screen, above the contents."""

    title: str
    subtitle: str
    opening: list[Element]
    sections: list[Section]

    @property
    def figures(self) -> list[Figure]:
        elements = [
            *self.opening,
            *(element for part in self.sections for element in part.elements),
        ]
        return [element for element in elements if isinstance(element, Figure)]


def texts_of(element: Element) -> Iterator[str]:
    """What a reader sees of an element without opening it."""
    match element:
        case str():
            yield element
        case Lead() | Heading():
            yield element.text
        case Card():
            yield from (element.about, element.title, *element.reasons, element.facts_title)
            for fact in element.facts:
                yield from (fact.name, fact.value, fact.detail)
            yield from (*element.remarks, element.next_step)
        case Fields():
            yield from element.values.values()
        case Table():
            yield element.caption
            yield from element.cells.columns
            yield from map(str, element.cells.to_numpy().ravel())
        case Figure():
            yield element.caption
