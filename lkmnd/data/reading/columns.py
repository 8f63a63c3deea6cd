"""Which column is which: by the usual names, by ``--columns``, or by a well-known layout."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from lkmnd.errors import InputError, unknown

type Roles = dict[str, str]
"""The column of each role that a log has. That of ``time`` may be an SQL expression."""

REQUIRED = ("user", "item", "time")
ROLES = ("user", "item", "rating", "time", "event", "weight", "session")

# For each role, patterns of names from the surest to the least sure. A weight or a session is
# never assumed: a shop's "weight" may be in kilograms, and a "session" may last all day.
_USUAL_NAMES = {
    "user": [
        "userid|user|uid|reviewerid|customerid|visitorid|memberid",
        "customer|username",
        "personid",
    ],
    "item": [
        "itemid|item|iid|movieid|parentasin",
        "asin|isbn|sku|(product|book|business|track|song|artist|video|game|article|recipe|anime)id",
        "movie|product",
        "contentid",
    ],
    "rating": ["rating|ratings", "overall|stars|score|starrating|userrating|bookrating"],
    "time": [
        "timestamp|unixreviewtime|unixtime|ts|datetime|unixtimestamp",
        "time|date|ratedat|createdat|eventtime|ratingdate|reviewdate",
    ],
    "event": ["eventtype", "event", "(action|behaviou?r|interaction)type", "action"],
}
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_TIME = re.compile(r"\d{8}|\d[-/.]\d+[-/.]\d|[A-Za-z]{3}.{0,9}\d,? \d{4}|\d [A-Za-z]{3,9} \d{4}")
_AMAZON_USER = re.compile(r"A[A-Z0-9]{10,}")
_NEXT_ROLE = re.compile(r",(?=\s*\w+\s*=)")


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without case, punctuation or RecBole's ``:type``."""
    return re.sub(r"[^a-z0-9]", "", re.sub(r":(token|float)(_seq)?$", "", name.strip().lower()))


def distinct_names(header: Sequence[object]) -> list[str]:
    """A name for each column: a repeated one gains a ``_``, and a blank one is ``columnN``."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = str(cell).strip() or f"column{position}"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def columns_called(name: str, header: Sequence[str]) -> list[str]:
    """The column with exactly this name, or else those that differ in case or punctuation."""
    if name in header:
        return [name]
    return [column for column in header if plain(column) == plain(name) != ""]


def usual_columns(role: str, header: Sequence[str]) -> list[str]:
    """The columns that have the surest of a role's usual names."""
    for pattern in _USUAL_NAMES.get(role, []):
        found = [column for column in header if re.fullmatch(pattern, plain(column))]
        if found:
            return found
    return []


def parse_columns(given: str | Mapping[str, str] | None) -> dict[str, str] | list[str]:
    """``--columns`` as a name for each role, or as a role for each position."""
    if isinstance(given, str) and "=" not in given:
        listed = ["" if word.strip() in ("", "-") else _role(word) for word in given.split(",")]
        for role in ROLES:
            if listed.count(role) > 1 or (role in REQUIRED and role not in listed):
                raise InputError(f"--columns {given} must name {role} once")
        return listed
    if isinstance(given, str):
        given = dict(entry.partition("=")[::2] for entry in _entries(given))
    return {_role(role): name.strip() for role, name in (given or {}).items()}


def names_columns(row: Sequence[str], given: Mapping[str, str] | list[str]) -> bool:
    """Whether a row names at least two of the columns sought."""
    named = {} if isinstance(given, list) else given
    cells = [cell.strip() for cell in row]
    return sum(bool(_candidates(role, cells, named)) for role in (*REQUIRED, "rating")) >= 2


def looks_like_time(cell: str) -> bool:
    """Whether some text holds a date or a Unix time."""
    return bool(_TIME.search(cell))


def find_roles(header: Sequence[str], given: Mapping[str, str] | list[str], source: str) -> Roles:
    """The roles of the columns of a header. An error names every role that is unclear."""
    if isinstance(given, list):
        if len(given) > len(header):
            raise InputError(
                f"--columns lists {len(given)} columns, but {source} has {len(header)}"
            )
        return {role: column for role, column in zip(given, header, strict=False) if role}

    roles: Roles = {}
    doubts: dict[str, str] = {}
    for role in ROLES:
        found = _candidates(role, header, given)
        name = given.get(role, "-")
        if len(found) == 1:
            roles[role] = found[0]
        elif role == "event" and name == "-":
            continue
        elif found:
            doubts[role] = f"the {role} could be {' or '.join(map(repr, found))}"
        elif role == "time" and re.search(r"[(|*/+]|::", name):
            roles[role] = name
        elif name != "-":
            doubts[role] = f"no column {name!r} for the {role}"
        elif role in REQUIRED:
            doubts[role] = f"no {role} column"
    if doubts:
        wanted = {**given, **dict.fromkeys(doubts, "NAME")}
        raise InputError(
            f"{source}: {', '.join(doubts.values())}. Its columns are "
            f"{', '.join(map(repr, header[:40]))}; choose with --columns "
            + ",".join(f"{role}={name}" for role, name in wanted.items())
        )
    if len(set(roles.values())) < len(roles):
        raise InputError(f"--columns gives one column of {source} two roles")
    return roles


def headerless_order(rows: Sequence[Sequence[str]], source: str) -> list[str]:
    """
    The role of each column of a file without a header, if it has a layout of public data sets.

    These are MovieLens's (user, item, rating, time), the same without ratings, and Amazon's,
    whose reviewer ids give away whether the user or the item comes first.
    """
    columns = [
        [cell.strip() for cell in cells if cell.strip()] for cells in zip(*rows, strict=True)
    ]

    def are_times(cells: list[str]) -> bool:
        return sum(map(looks_like_time, cells)) > len(rows) / 2

    def are_ratings(cells: list[str], most_distinct: int) -> bool:
        numbers = [abs(float(cell.replace(",", "."))) for cell in cells if _NUMBER.fullmatch(cell)]
        if len(numbers) <= 0.9 * len(rows):
            return False
        return max(numbers) <= 100 and len(set(cells)) <= most_distinct

    def are_reviewers(cells: list[str]) -> bool:
        return sum(bool(_AMAZON_USER.fullmatch(cell)) for cell in cells) >= len(rows) / 2

    if len(columns) in (3, 4) and are_times(columns[-1]):
        item_first = are_reviewers(columns[1]) and not are_reviewers(columns[0])
        ids = ["item", "user"] if item_first else ["user", "item"]
        if len(columns) == 3 and not are_ratings(columns[1], 11):
            return [*ids, "time"]
        if len(columns) == 4 and are_ratings(columns[2], max(11, len(set(columns[1])))):
            return [*ids, "rating", "time"]
    raise InputError(
        f"{source} has no header that names its columns, and their order is unclear from its first "
        f"row ({', '.join(rows[0])[:80]}); give it as, say, --columns user,item,rating,time"
    )


def _entries(text: str) -> list[str]:
    """Split ``role=name,role=name`` at the commas that are outside brackets."""
    entries: list[str] = []
    for piece in _NEXT_ROLE.split(text.strip(", ")):
        if entries and entries[-1].count("(") > entries[-1].count(")"):
            entries[-1] += f",{piece}"
        else:
            entries.append(piece)
    return entries


def _role(word: str) -> str:
    """The role that a word stands for, such as ``time`` for ``timestamp``."""
    for role in ROLES:
        if plain(word) in (role, f"{role}id") or usual_columns(role, [word]):
            return role
    raise InputError(f"--columns: {unknown('role', word.strip(), ROLES)}")


def _candidates(role: str, header: Sequence[str], named: Mapping[str, str]) -> list[str]:
    if role in named:
        return [] if named[role] == "-" else columns_called(named[role], header)
    taken = {column for name in named.values() for column in columns_called(name, header)}
    return usual_columns(role, [column for column in header if column not in taken])
