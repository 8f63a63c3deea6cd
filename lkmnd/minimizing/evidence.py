"""Whether a study justifies deleting anything."""

import numpy as np

from lkmnd.analysis.panel import Panel, panels
from lkmnd.analysis.sentences import MOSTLY, fallback_share
from lkmnd.analysis.verdicts import verdict_rows
from lkmnd.data.log import Log
from lkmnd.errors import InputError
from lkmnd.evaluation.metrics import ONE_PLUS_RANDOM
from lkmnd.results.criteria import Criteria
from lkmnd.results.tables import Measurements
from lkmnd.splitting.lengths import Length


def choose_panel(found: Measurements, model: str | None, policy: str | None) -> Panel:
    left = list(panels(found))
    for option, wanted in (("model", model), ("policy", policy)):
        names = [panel.label if option == "model" else panel.key["policy"] for panel in left]
        choices = list(dict.fromkeys(names))
        if wanted is None and len(choices) == 1:
            continue
        if wanted not in choices:
            problem = "has several" if wanted is None else f"has no verdict for {wanted!r}"
            raise InputError(
                f"the study {problem}; choose with --{option} from {', '.join(choices)}"
            )
        left = [panel for panel, name in zip(left, names, strict=True) if name == wanted]
    return left[0]


def sufficient_history(found: Measurements, panel: Panel) -> str:
    """The length that may be kept, if the verdict can bear the weight."""
    criteria = Criteria.check({name: found.study["study"][name] for name in Criteria.model_fields})
    verdict = list(verdict_rows(panel, criteria))[-1]
    length, why = verdict["sufficient_history"], ""
    if verdict["status"] != "saturated":
        why = f"its headline is {verdict['status']}: {verdict['reason']}"
    elif panel.reference != "all":
        why = (
            f"it was compared with {Length.parse(panel.reference).in_words()} only; add all to "
            "--history"
        )
    elif panel.key["task"] == "topn" and found.study["study"]["exclude_seen"] == "all":
        why = (
            "--exclude-seen all filters on history that would be deleted; run it with kept or none"
        )
    elif verdict["metric"].startswith(ONE_PLUS_RANDOM):
        why = (
            f"{verdict['metric']} filters on history that would be deleted; judge by another "
            "--metric"
        )
    elif (share := fallback_share(panel, length)) > MOSTLY:
        why = f"the fallback, not the model, scored {share:.0%} of returning users' tests"
    if why:
        raise InputError(f"the verdict for {panel.label} does not justify deleting data: {why}")
    return str(length)


def check_data(found: Measurements, panel: Panel, log: Log) -> None:
    """Refuse lists of format 1 that hid the items which a user came back to in this log."""
    if found.study.get("format") != 1 or panel.key["task"] != "topn":
        return
    if found.study["study"]["exclude_seen"] == "none":
        return
    pairs = log.user_codes.astype(np.int64) * len(log.items) + log.item_codes
    if len(np.unique(pairs)) < len(pairs):
        raise InputError(
            f"the verdict for {panel.label} does not justify deleting data: lkmnd 0.1.0 hid the "
            "items that users came back to, which favours a short history; run the study again"
        )
