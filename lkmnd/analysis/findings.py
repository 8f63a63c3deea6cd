"""Results, with all that follows from them."""

from functools import cached_property

import pandas as pd

from lkmnd.analysis.burden import who_pays
from lkmnd.analysis.causes import causes
from lkmnd.analysis.frontier import frontier, model_ranking
from lkmnd.analysis.panel import Panel, panels
from lkmnd.analysis.sentences import headline
from lkmnd.results.storage import Results


class Findings(Results):
    """Each finding is computed when it is first asked for."""

    @cached_property
    def panels(self) -> list[Panel]:
        """The per-user results of each model and policy."""
        return list(panels(self))

    @cached_property
    def headlines(self) -> list[str]:
        """The verdict for each model and policy, in plain words."""
        return [headline(self, panel) for panel in self.panels]

    @cached_property
    def causes(self) -> pd.DataFrame:
        """Why each curve flattens. Empty unless ``recent`` and ``random`` both ran."""
        return causes(self)

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """Accuracy against data and against training time, for every model and length."""
        return frontier(self)

    @cached_property
    def model_ranking(self) -> pd.DataFrame:
        """Models by the least data with which each comes within the tolerance of the best."""
        return model_ranking(self, self.frontier, self.panels)

    @cached_property
    def who_pays(self) -> pd.DataFrame:
        """The loss by activity group, and the share of users who are worse off."""
        return who_pays(self, self.panels)
