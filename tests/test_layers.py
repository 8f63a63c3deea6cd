"""The packages import each other only in the order that docs/architecture.md gives."""

import ast
import re

from tests.helpers import CONFIGS

ROOT = CONFIGS.parent


def imported_packages(file):
    """Those of lkmnd, also where they are imported in a function or for annotations."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lkmnd."):
            yield node.module.split(".")[1]


def test_a_package_imports_only_from_those_above_it():
    manual = (ROOT / "docs/architecture.md").read_text()
    order = re.findall(r"^\| (?:`errors.py`, )?`(\w+)/` \|", manual, re.M)
    assert {"support", "report", "api"} <= set(order)
    against = [
        (str(file.relative_to(ROOT)), imported)
        for place, package in enumerate(order)
        for file in (ROOT / "lkmnd" / package).rglob("*.py")
        for imported in imported_packages(file)
        if imported in order[place + 1 :]
    ]
    assert against == []
