"""The scores that only fill ``cv_results_``: of further scorers, and on the training rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .. import _validation as validation
from .._typing import Floats, Rows
from .jobs import Evaluator, Failure, Outcome


class Report(NamedTuple):
    """One such score."""

    name: str  # Such as "test_f1" or "train_score".
    evaluate: Evaluator
    score: Callable[[Outcome], float]
    on_train: bool


class Reports:
    """Collects them. They run after a job's other tests, and no tuner or draw hears of them."""

    def __init__(self, reports: Sequence[Report] = ()) -> None:
        self._reports = reports
        # By report, member and candidate, and then by fold.
        self._scores: dict[tuple[str, int, int], dict[int, float]] = defaultdict(dict)
        self._failures: dict[tuple[str, int, int, int], Failure] = {}

    def tests(
        self, train: Rows | None, test_rows: Sequence[Rows | None]
    ) -> list[tuple[Rows | None, Evaluator]]:
        """Return the tests to add to a fit, given the test rows of each member that it serves."""
        tests = []
        for report in self._reports:
            parts = [train] if report.on_train else test_rows
            tests += [(rows, report.evaluate) for rows in parts]
        return tests

    def record(
        self, members: list[int], fold: int, candidate: int, outcomes: list[Outcome]
    ) -> None:
        """Note the outcomes of `tests`."""
        remaining = iter(outcomes)
        for report in self._reports:
            for member in members:
                if member == members[0] or not report.on_train:  # They share the training rows.
                    outcome = next(remaining)
                self._scores[report.name, member, candidate][fold] = report.score(outcome)
                if isinstance(outcome, Failure) and outcome.was_fitted:
                    self._failures[report.name, member, candidate, fold] = outcome

    def warn_of_failures(self) -> None:
        if not self._failures:
            return
        names = sorted({name for name, *_ in self._failures})
        validation.warn(
            f"Scoring failed for {len(self._failures)} of the scores {validation.brief(names)} in "
            "cv_results_, which got error_score. They play no part in the tuning or the bound. "
            f"The first error was:\n{self._failures[min(self._failures)]}"
        )

    def tables(self, n_members: int, n_candidates: int) -> dict[str, Floats]:
        """Return each score by member and candidate, as its mean over the folds."""
        tables = {}
        for report in self._reports:
            tables[report.name] = np.full((n_members, n_candidates), np.nan)
        for (name, member, candidate), by_fold in self._scores.items():
            scores = [by_fold[fold] for fold in sorted(by_fold)]
            tables[name][member, candidate] = sum(scores) / len(scores)
        return tables
