"""Whether a study justifies deleting anything."""

from lkmnd.analysis.findings import Findings
from lkmnd.analysis.panel import Panel, rows_of
from lkmnd.analysis.sentences import MOSTLY, fallback_share
from lkmnd.errors import InputError
from lkmnd.evaluation.metrics import ONE_PLUS_RANDOM
from lkmnd.splitting.lengths import Length


def choose_panel(found: Findings, model: str | None, policy: str | None) -> Panel:
    panels = found.panels
    for option, wanted in (("model", model), ("policy", policy)):
        names = [panel.label if option == "model" else panel.key["policy"] for panel in panels]
        choices = list(dict.fromkeys(names))
        if wanted is None and len(choices) == 1:
            continue
        if wanted not in choices:
            problem = "has several" if wanted is None else f"has no verdict for {wanted!r}"
            raise InputError(
                f"the study {problem}; choose with --{option} from {', '.join(choices)}"
            )
        panels = [panel for panel, name in zip(panels, names, strict=True) if name == wanted]
    return panels[0]


def sufficient_history(found: Findings, panel: Panel) -> str:
    """The length that may be kept, if the verdict can bear the weight."""
    verdict = rows_of(found.verdicts, panel, population="headline").iloc[0]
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
