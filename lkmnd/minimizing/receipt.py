"""The record that a run of ``minimize`` leaves. It holds no user id."""

import json
from itertools import count
from pathlib import Path
from typing import Any

from lkmnd.errors import InputError


def write_receipt(content: dict[str, Any], stem: Path) -> Path:
    """Write ``STEM.receipt.json`` or, if that is taken, ``STEM.2.receipt.json`` and so on."""
    for number in count(1):
        suffix = ".receipt.json" if number == 1 else f".{number}.receipt.json"
        file = stem.with_name(stem.name + suffix)
        try:
            with file.open("x", encoding="utf-8") as stream:
                stream.write(json.dumps(content, indent=2) + "\n")
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot write the receipt {file}: {error.strerror}") from None
        break
    return file
