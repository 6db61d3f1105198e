"""The tables that a fitted estimator keeps, as dictionaries of columns."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._certificates.certificate import Certificate, bounds_if_drawn
from .._pool.candidates import Candidate
from .._pool.product import FittedPool
from .._pool.racing import Race


def _candidate_columns(candidates: list[Candidate]) -> dict[str, Any]:
    """Spread the parameters as ``cv_results_`` does, masked where a candidate lacks one."""
    columns: dict[str, Any] = {}
    for row, candidate in enumerate(candidates):
        for name, value in candidate.params.items():
            if name not in columns:
                columns[name] = np.ma.MaskedArray(np.empty(len(candidates), object), mask=True)
            columns[name][row] = value
    for name, column in columns.items():
        present = column.compressed()
        if all(isinstance(value, int | float | np.number) for value in present):
            columns[name] = np.ma.MaskedArray(
                np.array(column.filled(present[0]).tolist()), column.mask
            )
    spread = {f"param_{name}": column for name, column in columns.items()}
    models = (each.estimator.estimator if each.frozen else each.estimator for each in candidates)
    return {
        "estimator": [type(model).__name__ for model in models],
        **spread,
        "params": [dict(candidate.params) for candidate in candidates],
    }


def pool_results(pool: FittedPool, certificate: Certificate) -> dict[str, Any]:
    candidates = [pool.candidates[index] for index in pool.candidate_of]
    return {
        "candidate": pool.candidate_of,
        "split": pool.split_of,
        **_candidate_columns(candidates),
        "n_samples": certificate.member_samples.copy(),
        "empirical_risk": certificate.member_risks.copy(),
        "prior": certificate.prior.copy(),
        "posterior": certificate.posterior.copy(),
        "bound_if_drawn": bounds_if_drawn(certificate),
        "drawn": np.arange(certificate.n_members) == certificate.member,
        "fit_time": np.array([outcome.fit_time for outcome in pool.outcomes]),
        "score_time": np.array([outcome.score_time for outcome in pool.outcomes]),
        "error": [str(each.failure or "") for each in pool.outcomes],
    }


def cv_results(pool: FittedPool, races: list[Race], *, by_cost: bool) -> dict[str, Any]:
    risks, fit_times, score_times = np.stack([race.first_fold for race in races], axis=1)
    scores = -risks if by_cost else 1 - risks
    results = _candidate_columns(pool.candidates)
    results.update({f"split{i}_test_score": row for i, row in enumerate(scores)})
    for name, table in ("test_score", scores), ("fit_time", fit_times), ("score_time", score_times):
        finished = np.ma.masked_invalid(table)
        results[f"mean_{name}"] = np.ma.filled(finished.mean(axis=0), np.nan)
        results[f"std_{name}"] = np.ma.filled(finished.std(axis=0), np.nan)
    worst_last = np.nan_to_num(-results["mean_test_score"], nan=np.inf)
    results["rank_test_score"] = rankdata(worst_last, method="min").astype(np.int32)
    results["n_wins"] = np.bincount(pool.candidate_of, minlength=len(pool.candidates))
    return results
