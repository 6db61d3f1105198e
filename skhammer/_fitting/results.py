"""Fill ``cv_results_`` and ``pool_results_``. Nothing here steers a fit or enters a bound."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._certificate.claims import on_side
from .._certificate.draw import PoolDraw
from .._certificate.evidence import Evidence
from .._typing import Columns, Floats, Ints, Rows
from .candidates import Candidate
from .jobs import Evaluator, Failure, Outcome
from .wrappers import unwrap_frozen


class ExtraScore(NamedTuple):
    """A score that only ``cv_results_`` shows: a further scorer's, or one on the training rows."""

    name: str  # Such as "test_f1" or "train_score".
    evaluate: Evaluator
    score: Callable[[Outcome], float]
    on_train: bool


class ExtraScores:
    """Collects them. They run after a job's other tests, and no tuner or draw hears of them."""

    def __init__(self, extras: Sequence[ExtraScore] = ()) -> None:
        self._extras = extras
        # By extra, member and candidate, and then by fold.
        self._scores: dict[tuple[str, int, int], dict[int, float]] = defaultdict(dict)

    def tests(
        self, train: Rows | None, test_rows: Sequence[Rows | None]
    ) -> list[tuple[Rows | None, Evaluator]]:
        """Return the tests to add to a fit, given the test rows of each member that it serves."""
        tests = []
        for extra in self._extras:
            parts = [train] if extra.on_train else test_rows
            tests += [(rows, extra.evaluate) for rows in parts]
        return tests

    def record(
        self, members: list[int], fold: int, candidate: int, outcomes: list[Outcome]
    ) -> None:
        """Note the outcomes of `tests`."""
        remaining = iter(outcomes)
        for extra in self._extras:
            for member in members:
                if member == members[0] or not extra.on_train:  # They share the training rows.
                    outcome = next(remaining)
                self._scores[extra.name, member, candidate][fold] = extra.score(outcome)

    def tables(self, n_members: int, n_candidates: int) -> dict[str, Floats]:
        """Return each score by member and candidate, as its mean over the folds."""
        tables = {}
        for extra in self._extras:
            tables[extra.name] = np.full((n_members, n_candidates), np.nan)
        for (name, member, candidate), by_fold in self._scores.items():
            scores = [by_fold[fold] for fold in sorted(by_fold)]
            tables[name][member, candidate] = sum(scores) / len(scores)
        return tables


def _parameter_column(values: dict[int, object], size: int) -> np.ma.MaskedArray:
    """Spread one parameter as ``cv_results_`` does, masked at the positions that have no value."""
    if all(isinstance(value, int | float | np.number) for value in values.values()):
        numbers = np.array(list(values.values()))
        column = np.zeros(size, numbers.dtype)
    else:
        column = np.empty(size, object)
    missing = np.ones(size, dtype=bool)
    for position, value in values.items():
        column[position] = value
        missing[position] = False
    return np.ma.MaskedArray(column, missing)


def _candidate_columns(candidates: list[Candidate]) -> Columns:
    """Describe the candidates, with a row for each."""
    names = []
    params = []
    values: dict[str, dict[int, object]] = {}
    for row, candidate in enumerate(candidates):
        names.append(type(unwrap_frozen(candidate.estimator)).__name__)
        params.append(dict(candidate.params))
        for name, value in candidate.params.items():
            values.setdefault(name, {})[row] = value
    columns: Columns = {"estimator": names}
    for name, by_row in values.items():
        columns[f"param_{name}"] = _parameter_column(by_row, len(candidates))
    columns["params"] = params
    return columns


def member_columns(
    candidates: list[Candidate], outcomes: list[Outcome], evidence: Evidence
) -> Columns:
    """Describe the members, given each one's candidate and outcome."""
    draw = evidence.selection
    assert isinstance(draw, PoolDraw)
    scored = draw.pool
    uppers = draw.uppers_if_drawn()
    uppers[draw.member] = evidence.upper(evidence.lead).item()  # Else its last digit may differ.
    score_times = np.zeros(len(outcomes))
    errors = [""] * len(outcomes)
    for member, outcome in enumerate(outcomes):
        if isinstance(outcome, Failure):
            errors[member] = str(outcome)
        else:
            score_times[member] = outcome.score_time
    return {
        **_candidate_columns(candidates),
        "n_samples": scored.counts.sizes.copy(),
        "empirical_risk": scored.metric.observed_loss(scored.counts),
        "prior": scored.prior.copy(),
        "posterior": draw.posterior.copy(),
        "bound_if_drawn": on_side(uppers, scored.metric.side),
        "drawn": np.arange(scored.prior.size) == draw.member,
        "fit_time": np.array([outcome.fit_time for outcome in outcomes]),
        "score_time": score_times,
        "error": errors,
    }


def _mean_and_std(name: str, table: Floats, scores: Floats, *, skip_failures: bool) -> Columns:
    """Sum up a table by member and candidate, whose entries go with these scores.

    A score of NaN makes its candidate's mean NaN, as in scikit-learn, unless failures are skipped.
    A split on which no candidate has a score is always left out.
    """
    unscored = np.isnan(scores)
    useful_splits = ~unscored.all(axis=1) | unscored.all()
    counted = np.ma.masked_where(unscored, table) if skip_failures else table[useful_splits]
    with np.errstate(invalid="ignore"):
        return {
            f"mean_{name}": np.ma.filled(counted.mean(axis=0), np.nan),
            f"std_{name}": np.ma.filled(counted.std(axis=0), np.nan),
        }


def cv_results(
    candidates: list[Candidate],
    winners: Ints,
    first_rounds: Floats,
    tuned_by: str,
    extras: ExtraScores,
    *,
    skip_failures: bool,
) -> Columns:
    """Return ``cv_results_``, with a row per candidate and a split per member."""
    scores, fit_times, score_times = first_rounds
    results = _candidate_columns(candidates)
    tables = {f"test_{tuned_by}": scores} | extras.tables(*scores.shape)
    for name, table in tables.items():
        for split, row in enumerate(table):
            results[f"split{split}_{name}"] = row.copy()
        results |= _mean_and_std(name, table, table, skip_failures=skip_failures)
        if name.startswith("test_"):
            worst_last = np.nan_to_num(-results[f"mean_{name}"], nan=np.inf)
            results[f"rank_{name}"] = rankdata(worst_last, method="min").astype(np.int32)
    results |= _mean_and_std("fit_time", fit_times, scores, skip_failures=skip_failures)
    results |= _mean_and_std("score_time", score_times, scores, skip_failures=skip_failures)
    results["n_wins"] = np.bincount(winners, minlength=len(candidates))
    return results
