"""Which column is which: by the usual names, by ``--columns``, or by a well-known layout."""

import re
from collections.abc import Mapping, Sequence

from lkmnd.errors import InputError, unknown

type Roles = dict[str, int]
"""The position of the ``user``, ``item``, ``time`` and, if there is one, ``rating`` column."""

# For each role, groups of names from the surest to the least sure.
_NAMES = {
    "user": ["userid user uid reviewerid customerid visitorid memberid", "customer username"],
    "item": ["itemid item iid movieid parentasin", "asin productid bookid businessid trackid "
             "songid artistid videoid gameid articleid recipeid animeid isbn sku", "movie product"],
    "rating": ["rating ratings", "overall stars score starrating userrating bookrating"],
    "time": ["timestamp unixreviewtime unixtime ts datetime unixtimestamp", "time date ratedat "
             "createdat eventtime ratingdate reviewdate"],
}  # fmt: skip
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_AMAZON_USER = re.compile(r"A[A-Z0-9]{10,}")


def plain(name: str) -> str:
    """A name without case, punctuation or RecBole's ``:type``."""
    return re.sub(r"[^a-z0-9]", "", re.sub(r":(token|float)(_seq)?$", "", name.strip().lower()))


def usual_columns(role: str, header: Sequence[str]) -> list[int]:
    """The columns that have the surest of a role's usual names."""
    names = [plain(name) for name in header]
    groups = ([n for n, name in enumerate(names) if name in g.split()] for g in _NAMES[role])
    return next(filter(None, groups), [])


def parse_columns(given: str | Mapping[str, str] | None) -> dict[str, str] | list[str]:
    """``--columns`` as a name for each role, or as a role for each position."""
    if isinstance(given, str) and "=" not in given:
        listed = [_role(part) if part.strip() not in ("", "-") else "" for part in given.split(",")]
        for role in _NAMES:
            if listed.count(role) > 1 or (role != "rating" and role not in listed):
                raise InputError(f"--columns {given} must name {role} once")
        return listed
    if isinstance(given, str):
        given = dict(part.partition("=")[::2] for part in given.split(","))
    return {_role(role): name.strip() for role, name in (given or {}).items()}


def is_header(row: Sequence[str], named: Mapping[str, str]) -> bool:
    """Whether a row names at least two of the columns sought."""
    return sum(bool(_candidates(role, row, named)) for role in _NAMES) >= 2


def named_roles(header: Sequence[str], named: Mapping[str, str], source: str) -> Roles:
    """The roles of the columns of a header."""
    roles = {}
    for role in _NAMES:
        found = _candidates(role, header, named)
        if len(found) == 1:
            roles[role] = found[0]
        elif found:
            choices = " or ".join(repr(header[n]) for n in found)
            raise InputError(
                f"{source}: the {role} could be {choices}; choose with --columns {role}=NAME"
            )
        elif named.get(role, "-") != "-":
            raise InputError(f"{source}: {unknown('column', named[role], header)}")
        elif role != "rating":
            raise InputError(
                f"{source} has no {role} column among {', '.join(map(repr, header[:20]))}; "
                f"name it with --columns {role}=NAME"
            )
    return roles


def listed_roles(listed: Sequence[str], n_columns: int, source: str) -> Roles:
    """The roles that ``--columns`` gives by position."""
    if len(listed) > n_columns:
        raise InputError(f"--columns lists {len(listed)} columns, but {source} has {n_columns}")
    return {role: n for n, role in enumerate(listed) if role}


def headerless_roles(rows: Sequence[Sequence[str]], source: str) -> Roles:
    """
    The roles in a file without a header, if it has a layout that public data sets use.

    These are MovieLens's (user, item, rating, time), the same without ratings, and Amazon's,
    whose reviewer ids give away whether the user or the item comes first.
    """
    columns = [
        [value.strip() for value in column if value.strip()] for column in zip(*rows, strict=True)
    ]

    def looks_like_times(values: list[str]) -> bool:
        return sum(bool(re.search(r"\d{8}|\d[-/.]\d+[-/.]\d", v)) for v in values) > 0.9 * len(rows)

    def looks_like_ratings(values: list[str]) -> bool:
        numbers = [abs(float(v.replace(",", "."))) for v in values if _NUMBER.fullmatch(v)]
        return len(numbers) > 0.9 * len(rows) and max(numbers) <= 100

    names = {3: ["user", "item", "time"], 4: ["user", "item", "rating", "time"]}.get(len(columns))
    if names and looks_like_times(columns[-1]) and not any(map(looks_like_times, columns[2:-1])):
        reviewers = [all(map(_AMAZON_USER.fullmatch, column)) for column in columns[:2]]
        if reviewers == [False, True]:
            names[:2] = "item", "user"
        if len(columns) == 3:
            clear = not (looks_like_ratings(columns[1]) and len(set(columns[1])) <= 11)
        else:
            clear = looks_like_ratings(columns[2]) and len(set(columns[2])) <= max(
                11, len(set(columns[1]))
            )
        if clear:
            return {role: n for n, role in enumerate(names)}
    raise InputError(
        f"{source} has no header that names its columns, and their order is unclear from its first "
        f"row ({', '.join(rows[0])[:80]}); give it as, say, --columns user,item,rating,time"
    )


def _role(word: str) -> str:
    """The role that a word stands for, such as ``time`` for ``timestamp``."""
    for role in _NAMES:
        if usual_columns(role, [word]):
            return role
    raise InputError(f"--columns: {unknown('role', word.strip(), _NAMES)}")


def _candidates(role: str, header: Sequence[str], named: Mapping[str, str]) -> list[int]:
    def called(name: str) -> list[int]:
        exact = [n for n, cell in enumerate(header) if cell.strip() == name]
        return exact or [n for n, cell in enumerate(header) if plain(cell) == plain(name) != ""]

    if role in named:
        return [] if named[role] == "-" else called(named[role])
    taken = {n for name in named.values() for n in called(name)}
    return usual_columns(role, ["" if n in taken else cell for n, cell in enumerate(header)])
