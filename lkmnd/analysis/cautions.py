"""What makes a verdict unfit to delete on, although its bounds hold."""

from lkmnd.analysis.panel import Panel

MAX_FALLBACK_SHARE = 0.5
"""If the fallback scored more than this share, a verdict is more about it than about the model."""
MAX_RETIRED_SHARE = 0.05
"""If retired items took more of the longest history's lists, they made old data look worthless."""


def cautions(panel: Panel, length: str) -> list[str]:
    """Each reason to doubt that the cost of a length is about the model and its history."""
    found = []
    returning = panel.members("returning")
    lengths = (length or panel.reference, panel.reference)
    filled = max(panel.fallback_share(name, returning) for name in lengths)
    if filled > MAX_FALLBACK_SHARE:
        found.append(f"the fallback, not the model, scored {filled:.0%} of returning users' tests")

    if "retired_share" in panel.cells:
        longest = panel.cells[panel.cells["history"] == panel.reference]
        tests = longest["test_ratings"]
        retired = (longest["retired_share"] * tests).sum() / tests.sum()
        if retired > MAX_RETIRED_SHARE:
            found.append(
                f"retired items took {retired:.1%} of the places in the longest history's lists, "
                "which favours a short one; run the study with --candidates live"
            )
    return found
