"""``decision.json``: the rules that a study confirmed, in a form that outlasts its log."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field

from lkmnd.analysis.panel import Panel, rows_of
from lkmnd.data.log import format_date, format_time
from lkmnd.data.reading.options import ReadOptions
from lkmnd.errors import InputError, RefusalError
from lkmnd.minimizing.deletions import COUNTS, KEYS, stored_options
from lkmnd.minimizing.evidence import choose_series, objection, refusal
from lkmnd.minimizing.outline import Outline
from lkmnd.minimizing.rules import Rule
from lkmnd.results.tables import Measurements, series_label
from lkmnd.splitting.cutoffs import parse_moment
from lkmnd.support.settings import Settings

DECISION_FILE = "decision.json"
FORMAT = 1

_SOONEST_REVIEW = pd.Timedelta(days=90)
_LATEST_REVIEW = pd.Timedelta(days=365)
_NOT_COUNTED = "lkmnd 0.1.0 took the measurements; run the study again"


def decide(found: Measurements, panels: Sequence[Panel], verdicts: pd.DataFrame) -> dict[str, Any]:
    """The content of ``decision.json``. ``verdicts`` must follow from ``found`` by today's rule."""
    settings = found.study["study"]
    survey = found.study.get("deletions", {})
    lengths = {tuple(row[key] for key in KEYS): row for row in survey.get("lengths", [])}

    choices = []
    refused = []
    for panel in panels:
        series = {"model": panel.label, "task": panel.key["task"], "policy": panel.key["policy"]}
        verdict = dict(rows_of(verdicts, panel, population="headline").iloc[0])
        reason = objection(found, panel, verdict) if survey else _NOT_COUNTED
        if reason:
            refused.append(series | {"reason": reason})
        else:
            length = lengths[series["task"], series["policy"], verdict["sufficient_history"]]
            choices.append(series | _choice(panel, verdict, length) | _tuned(found, panel, length))

    tested_from = found.summary["test_start"].min()
    tested_until = found.summary["test_end"].max()
    # Evidence from a few months has not seen every season, and is good for no longer than that.
    lifetime = min(max(tested_until - tested_from, _SOONEST_REVIEW), _LATEST_REVIEW)
    data = found.study["data"]
    return {
        "format": FORMAT,
        "written_by": "lkmnd",
        "date": survey.get("date"),
        "as_of": survey.get("as_of", format_time(tested_until.value)),
        "review_by": format_date((tested_until + lifetime).value),
        "tolerance": found.criteria.tolerance,
        "confidence": found.criteria.confidence,
        "choices": choices,
        "refused": refused,
        "data": {
            "name": data["name"],
            "description": data["description"],
            "reading": stored_options(settings).model_dump(mode="json", exclude_defaults=True),
            "user_sample": settings["user_sample"],
            "seed": settings["seed"],
            "outline": survey.get("outline"),
        },
    }


def _choice(panel: Panel, verdict: dict[str, Any], length: dict[str, Any]) -> dict[str, Any]:
    return {
        "history": length["history"],
        "rule": length["rule"],
        "keeps": length["keeps"],
        "metric": verdict["metric"],
        "cost": float(verdict["cost"]),
        "cost_high": float(verdict["cost_high"]),
        "tested_from": format_date(panel.periods["test_start"].min().value),
        "tested_until": format_date(panel.periods["test_end"].max().value - 1),
    } | {name: length[name] for name in COUNTS}


def _tuned(found: Measurements, panel: Panel, length: dict[str, Any]) -> dict[str, str]:
    """The settings that were chosen for a length, if the model was tuned."""
    for model in found.study["study"]["models"]:
        if series_label(model["model"], model["variant"]) != panel.label:
            continue
        for chosen in model.get("tuning", {}).get("lengths", []):
            if (chosen["policy"], chosen["history"]) == (length["policy"], length["history"]):
                return {"settings": chosen["settings"]}
    return {}


class Series(Settings, extra="ignore"):
    """One model and policy: what it keeps, or else why it justifies no deleting."""

    model: str
    policy: str
    keeps: Rule | None = None
    reason: str = ""


class _Data(Settings, extra="ignore"):
    reading: ReadOptions
    user_sample: float = Field(gt=0, le=1)
    seed: int = Field(ge=0)
    outline: Outline | None


class Decision(Settings, extra="ignore"):
    """What ``minimize`` needs of a ``decision.json``."""

    written_by: Literal["lkmnd"]
    review_by: str
    choices: list[Series]
    refused: list[Series]
    data: _Data

    @classmethod
    def read(cls, given: "str | os.PathLike[str] | dict[str, Any]") -> "Decision":
        """A decision from its file, its results folder or its content."""
        if isinstance(given, dict):
            return cls.check(given)
        file = decision_file(given)
        try:
            content = json.loads(file.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {file} ({cause}); `lkmnd report` writes it") from None
        if not isinstance(content, dict) or "choices" not in content:
            raise InputError(f"{file} is not a decision; name a study's {DECISION_FILE}")
        if content.get("format") != FORMAT:
            raise InputError(f"{file} is in format {content.get('format')}; upgrade lkmnd")
        try:
            return cls.check(content)
        except InputError as error:
            raise InputError(f"{file} is damaged: {error}") from None

    def choice(self, model: str | None, policy: str | None) -> Series:
        """The confirmed entry of a model and policy. The only one need not be named."""
        entries = [*self.choices, *self.refused]
        chosen = entries[choose_series([(e.model, e.policy) for e in entries], model, policy)]
        if chosen.keeps is None or self.data.outline is None:
            raise refusal(chosen.model, chosen.reason)
        if chosen.keeps.keeps == "sample":
            raise RefusalError(
                "a random sample is no lasting rule, since each run would shrink the log again; "
                "apply it once, with --results"
            )
        return chosen

    def review_warnings(self, now: int) -> list[str]:
        """A warning, if the review date has passed."""
        if now <= (parse_moment(self.review_by) + pd.Timedelta(days=1)).value:
            return []
        return [f"this decision was due for review on {self.review_by}; run the study again"]


def decision_file(path: str | os.PathLike[str]) -> Path:
    """The file that a path stands for: itself, or the decision of a results folder."""
    return Path(path, DECISION_FILE) if Path(path).is_dir() else Path(path)
