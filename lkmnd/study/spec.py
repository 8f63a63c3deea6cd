"""The settings of a study, from a study file, the command line or Python."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from lkmnd.data.log import format_time
from lkmnd.data.reading.options import FILE_OPTIONS, ReadOptions
from lkmnd.errors import InputError, unknown
from lkmnd.models.registry import Task, is_pipeline_file
from lkmnd.results.criteria import Criteria
from lkmnd.splitting.cutoffs import given_cutoffs, names_cutoffs
from lkmnd.splitting.design import DesignSettings
from lkmnd.splitting.policies import POLICIES

_SPELLINGS = {"model": "models", "policies": "policy", "extra_metric": "extra_metrics"}
_PATH_KEYS = ("data", *FILE_OPTIONS)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


class Study(Criteria, DesignSettings, ReadOptions):
    """Each field is a key of a study file, and an option of ``lkmnd curve``."""

    data: Any = Field(None, exclude=True)
    models: Annotated[list[Any], BeforeValidator(_as_list)] | None = Field(
        None, min_length=1, exclude=True
    )
    task: Task | None = None
    policy: Annotated[list[str], BeforeValidator(_as_list)] = Field(["recent"], min_length=1)
    exclude_seen: Literal["kept", "all", "none"] = "kept"
    list_length: int = Field(100, ge=1, le=10_000)
    extra_metrics: Annotated[list[str], BeforeValidator(_as_list)] = []
    user_sample: float = Field(1.0, gt=0, le=1)
    seed: int = Field(42, ge=0)
    repeats: int = Field(1, ge=1, le=100)
    jobs: int | None = Field(None, ge=1, le=1024, exclude=True)
    ray: str | bool = Field(False, exclude=True)
    save_outputs: bool = False

    @field_validator("policy")
    @classmethod
    def _check_policies(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in POLICIES:
                raise InputError(unknown("policy", name, POLICIES))
        return list(dict.fromkeys(names))

    @classmethod
    def combine(cls, file: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> Self:
        """The settings of a study file, overridden by those of ``settings`` that are not None."""
        given = _respelt({key: value for key, value in settings.items() if value is not None})
        study = cls.check(({} if file is None else _read_file(Path(file))) | given)
        if study.data is None:
            raise InputError("no data: name it in the command, or as `data` in the study file")
        return study

    @property
    def split_name(self) -> str:
        """How results name the split."""
        if isinstance(self.split, str | os.PathLike):
            return Path(self.split).name
        if names_cutoffs(self.split):
            return ",".join(map(format_time, given_cutoffs(self.split).times.values()))
        return getattr(self.split, "__name__", type(self.split).__name__)

    def resolved(self) -> dict[str, Any]:
        """The settings as JSON data, without the paths of this machine."""
        files = {key: path.name for key in FILE_OPTIONS if (path := getattr(self, key))}
        return self.model_dump(mode="json", exclude={"split"}) | {"split": self.split_name} | files


def _respelt(settings: Mapping[str, Any]) -> dict[str, Any]:
    keys = [_SPELLINGS.get(name := key.replace("-", "_"), name) for key in settings]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{twice[0]} is given twice, in two spellings")
    return dict(zip(keys, settings.values(), strict=True))


def _read_file(file: Path) -> dict[str, Any]:
    """A study file's settings. Its paths count from its own folder."""
    try:
        settings = _respelt(tomllib.loads(file.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the study file {file}: {cause}") from None

    def located(value: Any) -> Any:
        return file.parent / Path(value).expanduser() if isinstance(value, str) else value

    for key in settings.keys() & _PATH_KEYS:
        settings[key] = located(settings[key])
    if str(settings.get("split")).endswith(".toml"):
        settings["split"] = located(settings["split"])
    if "models" in settings:
        models = _as_list(settings["models"])
        settings["models"] = [located(m) if is_pipeline_file(m) else m for m in models]
    return settings
