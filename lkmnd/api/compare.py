"""Several studies side by side."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lkmnd.analysis.pairs import Contender, differences
from lkmnd.api.result import PathName, StudyResult, load_results
from lkmnd.errors import InputError
from lkmnd.results.folder import Folder
from lkmnd.results.tables import write_csv

if TYPE_CHECKING:
    from plotnine import ggplot

MANIFEST = "comparison.json"


@dataclass(frozen=True, repr=False)
class StudyComparison:
    """
    Several studies, and how their models differ.

    Example:
        >>> comparison = lkmnd.compare_results(["frozen", "fresh"])  # doctest: +SKIP
        >>> comparison.differences.query("at == 'best'")  # doctest: +SKIP
    """

    studies: dict[str, StudyResult]
    """By name."""

    @cached_property
    def models(self) -> pd.DataFrame:
        """A row for each study, model and policy: its best value, verdict and deletions."""
        rows = []
        for name, result in self.studies.items():
            for answer in result.answers:
                row = {"study": name, "best_value": answer.best_value} | dict(answer.verdict)
                row["justifies_deleting"] = answer.choice is not None
                if answer.length in answer.deletions.index:
                    row |= dict(answer.deletions.loc[answer.length])
                rows.append(row)
        return pd.DataFrame(rows).drop(columns="population")

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each pair of models and lengths, with an interval if they are paired."""
        contenders = [
            Contender(
                name=name,
                study=result.study,
                panel=answer.panel,
                metric=answer.metric,
                values=answer.curve()["value"].drop(answer.panel.untested),
            )
            for name, result in self.studies.items()
            for answer in result.answers
        ]
        confidence = max(result.criteria.confidence for result in self.studies.values())
        return differences(contenders, confidence)

    def plot(self) -> "ggplot":
        """
        Every model's accuracy against history.

        Returns:
            A plotnine figure, which can be restyled and saved.

        Example:
            >>> comparison.plot().save("models.pdf")  # doctest: +SKIP
        """
        from lkmnd.report.comparison_page import comparison_figure

        return comparison_figure(self)

    def to_latex(self) -> str:
        """
        The table of models and that of their differences.

        Returns:
            A ``tabular`` for each, which needs the package ``booktabs``.

        Example:
            >>> print(comparison.to_latex())  # doctest: +SKIP
        """
        from lkmnd.report.comparison_page import differences_table, models_table
        from lkmnd.report.latex import latex_table

        tables = [models_table(self), differences_table(self)]
        return "\n".join(latex_table(table) for table in tables if len(table))

    def save(self, path: PathName) -> None:
        """
        Write the page, its figure, and the tables as CSV and LaTeX.

        Args:
            path: A folder that is new or empty, or that holds only an earlier comparison.

        Example:
            >>> comparison.save("comparison")  # doctest: +SKIP
        """
        from lkmnd.report.comparison_page import comparison_page
        from lkmnd.report.page import write_page

        folder = Folder(path, MANIFEST)
        folder.check()
        manifest = {"studies": {name: one.study["data"] for name, one in self.studies.items()}}
        with folder.locked(), folder.replacing(manifest) as target:
            write_csv(self.models, target / "models.csv")
            write_csv(self.differences, target / "differences.csv")
            (target / "tables.tex").write_text(self.to_latex(), "utf-8")
            write_page(comparison_page(self), target)

    def __repr__(self) -> str:
        from lkmnd.report.comparison_page import models_table

        return str(models_table(self).to_string(index=False))


def compare_results(
    studies: Iterable[PathName] | Mapping[str, PathName | StudyResult],
) -> StudyComparison:
    """
    Put several studies side by side. Nothing is trained, and no folder is altered.

    Args:
        studies: Results folders; or folders or results, by the names to give them.

    Returns:
        Their verdicts in one table, and the differences between their models.

    Raises:
        InputError: If a folder cannot be read, or is named twice.

    Example:
        >>> comparison = lkmnd.compare_results(["baselines", "mine"])  # doctest: +SKIP
        >>> comparison.save("comparison")  # doctest: +SKIP
    """
    if isinstance(studies, str | os.PathLike):
        studies = [studies]
    named = studies if isinstance(studies, Mapping) else _by_name(list(map(Path, studies)))
    if not named:
        raise InputError("name the results folders to compare")
    results = {}
    for name, study in named.items():
        result = study if isinstance(study, StudyResult) else load_results(study)
        results[name] = result if result.has_costs else result.judge()
    return StudyComparison(results)


def _by_name(folders: list[Path]) -> Mapping[str, PathName | StudyResult]:
    """Each folder by as much of the end of its path as tells them all apart."""
    paths = [folder.resolve() for folder in folders]
    for folder, path in zip(folders, paths, strict=True):
        if paths.count(path) > 1:
            raise InputError(f"{folder} is named twice")
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
    return dict(zip(names, folders, strict=True))
