"""The settings of a study, from a study file, the command line or Python."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lkmnd.data.log import format_time
from lkmnd.data.reading.options import FILE_OPTIONS, ReadOptions
from lkmnd.errors import InputError, unknown
from lkmnd.evaluation.protocol import ProtocolSettings, as_list
from lkmnd.evaluation.tasks import TASKS
from lkmnd.models.registry import is_pipeline_file
from lkmnd.results.criteria import Criteria
from lkmnd.splitting.cutoffs import given_cutoffs, names_cutoffs
from lkmnd.splitting.design import DesignSettings
from lkmnd.splitting.policies import POLICIES, RECENT

_SPELLINGS = {"model": "models", "policies": "policy", "extra_metric": "extra_metrics"}
_PATH_KEYS = ("data", "tune", *FILE_OPTIONS)


class Study(Criteria, DesignSettings, ProtocolSettings, ReadOptions):
    """Each field is a key of a study file, and an option of ``lkmnd curve``."""

    data: Any = Field(None, exclude=True)
    models: Annotated[list[Any], BeforeValidator(as_list)] | None = Field(
        None, min_length=1, exclude=True
    )
    task: str | None = None
    policy: Annotated[list[str], BeforeValidator(as_list)] = Field([RECENT.name], min_length=1)
    user_sample: float = Field(1.0, gt=0, le=1)
    seed: int = Field(42, ge=0)
    repeats: int = Field(1, ge=1, le=100)
    tune: bool | Path = False
    trials: int | None = Field(None, ge=2, le=1000)
    jobs: int | None = Field(None, ge=1, le=1024, exclude=True)
    ray: str | bool = Field(False, exclude=True)
    save_outputs: bool = False

    @field_validator("task")
    @classmethod
    def _check_task(cls, name: str | None) -> str | None:
        if name is not None and name not in TASKS:
            raise InputError(unknown("task", name, TASKS))
        return name

    @field_validator("policy")
    @classmethod
    def _check_policies(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in POLICIES:
                raise InputError(unknown("policy", name, POLICIES))
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _check_trials(self) -> Self:
        if self.trials is not None and not self.tune:
            raise InputError("--trials says how long to tune, so it needs --tune")
        return self

    @classmethod
    def combine(cls, file: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> Self:
        """The settings of a study file, overridden by those of ``settings`` that are not None."""
        stored = {} if file is None else _read_file(Path(file))
        given = _respelt({key: value for key, value in settings.items() if value is not None})
        study = cls.check(stored | given)
        if study.data is None and isinstance(study.tune, Path):
            raise InputError(f"no data: --tune took {study.tune} for its file; put the data first")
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
        settings = self.model_dump(mode="json", exclude={"split"})
        settings["split"] = self.split_name
        for key in ("tune", *FILE_OPTIONS):
            if isinstance(getattr(self, key), Path):
                settings[key] = getattr(self, key).name
        return settings


def _respelt(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings under their fields' names, such as ``models`` for ``model``."""
    respelt = {}
    for key, value in settings.items():
        name = key.replace("-", "_")
        name = _SPELLINGS.get(name, name)
        if name in respelt:
            raise InputError(f"{name} is given twice, in two spellings")
        respelt[name] = value
    return respelt


def _read_file(file: Path) -> dict[str, Any]:
    """A study file's settings. Its paths count from its own folder."""
    try:
        settings = _respelt(tomllib.loads(file.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the study file {file}: {cause}") from None

    def located(value: Any) -> Any:
        if isinstance(value, list):
            return [located(part) for part in value]
        return file.parent / Path(value).expanduser() if isinstance(value, str) else value

    for key in settings.keys() & _PATH_KEYS:
        settings[key] = located(settings[key])
    if str(settings.get("split")).endswith(".toml"):
        settings["split"] = located(settings["split"])
    if "models" in settings:
        models = as_list(settings["models"])
        settings["models"] = [located(m) if is_pipeline_file(m) else m for m in models]
    return settings
