"""What the fixture ``lkmnd_benchmark`` gives a test."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from lkmnd.analysis.panel import rows_of
from lkmnd.api.result import PathName, StudyResult
from lkmnd.api.timing import TimedStudy, time_study
from lkmnd.errors import InputError, LkmndError
from lkmnd.pytest_plugin import internals
from lkmnd.report.answers import Answer
from lkmnd.splitting.policies import RECENT
from lkmnd.study.spec import Study

if TYPE_CHECKING:
    from lkmnd.data.reading import Data


class HistoryBenchmark:
    """
    Runs a study, and gives pytest-benchmark a row for each model and length of history.

    Args:
        benchmark: The test's fixture of pytest-benchmark.
        data: The log that ``--data`` names, if any.
    """

    def __init__(self, benchmark: Any, *, data: Path | None) -> None:
        self._benchmark = benchmark
        self._data = data

    def __call__(
        self,
        data: "Data | None" = None,
        models: Any = None,
        *,
        config: PathName | None = None,
        **settings: Any,
    ) -> StudyResult:
        """
        Time each model at each length of history. Bad input fails the test, with its cause.

        Args:
            data: As for :func:`~lkmnd.history_curve`. ``--data`` replaces it.
            models: The same.
            config: The same.
            settings: Its other settings, but for ``output``, ``progress``, ``tune`` and ``ray``.

        Returns:
            What :func:`~lkmnd.history_curve` returns.

        Example:
            >>> def test_bmf(lkmnd_benchmark):
            ...     result = lkmnd_benchmark("ratings.csv", "bmf", history="1y,2y,all")
            ...     assert result.curves.query("metric == 'RMSE'")["value"].min() < 1
        """
        given = settings | {"data": data if self._data is None else self._data, "models": models}
        try:
            timed = self._time(config, given)
        except LkmndError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if self._benchmark.enabled:
            for answer in timed.result.answers:
                for length in answer.panel.lengths:
                    self._add_row(timed, answer, length)
        return timed.result

    def _time(self, config: PathName | None, given: dict[str, Any]) -> TimedStudy:
        if not internals.claim(self._benchmark):
            raise InputError("a test runs one benchmark; list several models, or parametrize it")
        if given["data"] is None and config is None:
            raise InputError("no data: give lkmnd_benchmark a log, or run pytest with --data PATH")
        if "output" in given:
            raise InputError("a benchmark takes no `output`; call save() on the result")
        study = Study.combine(config, given)
        return time_study(study, rounds=internals.rounds_of(self._benchmark))

    def _add_row(self, timed: TimedStudy, answer: Answer, length: str) -> None:
        panel = answer.panel
        times = rows_of(timed.times, panel, history=length)
        seconds = times["train_time"] + times["infer_time"]
        fastest = times.loc[seconds.idxmin()]
        points = rows_of(timed.result.curves, panel, history=length, population="all")
        data = timed.result.study["data"]
        about = {
            "test": self._benchmark.fullname,
            "data": data["name"],
            "task": answer.task,
            "model": answer.model,
            "policy": answer.policy,
            "history": length,
            "folds": len(panel.periods),
            "cores": timed.cores,
            "train_ratings": float(panel.rows.loc[length].mean()),
            "train_time": float(fastest["train_time"]),
            "infer_time": float(fastest["infer_time"]),
            "metric": answer.metric.name,
            "metrics": dict(zip(points["metric"], points["value"].tolist(), strict=True)),
            "test_identity": timed.test_identities[answer.task],
        }
        policy = "" if answer.policy == RECENT.name else f" {answer.policy}"
        internals.add_row(
            self._benchmark,
            label=f"{answer.model}{policy} {length}",
            group=f"{data['name']}, {answer.task} test {about['test_identity'][:6]}",
            params={name: about[name] for name in ("model", "policy", "history")},
            extra_info={"lkmnd": about},
            seconds=seconds,
        )
