"""Fit every candidate on every split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._theory import checks
from .._theory.checks import Floats, Ints
from .._theory.seeds import Stream, integer_seeds
from .candidates import Candidate
from .members import Failure, Job, Outcome, run_job
from .splits import Splits
from .workers import Workers


@dataclass(frozen=True)
class FittedPool:
    """Each member's candidate, split (-1 for none), prior mass and outcome."""

    candidates: list[Candidate]
    candidate_of: Ints
    split_of: Ints
    prior: Floats
    outcomes: list[Outcome]
    failures: list[Failure]  # Of all fits, those made while tuning included.
    n_fits: int
    caveats: tuple[str, ...] = ()


def members_per_candidate(candidates: list[Candidate], splits: Splits | None) -> Ints:
    return np.array([1 if each.frozen or not splits else splits.count for each in candidates])


def fit_product(
    candidates: list[Candidate],
    weights: Floats,
    splits: Splits | None,
    workers: Workers,
    seed: int,
    *,
    raise_errors: bool,
) -> FittedPool:
    """Members are ordered by candidate, then by split."""
    counts = members_per_candidate(candidates, splits)
    first = (np.cumsum(counts) - counts).tolist()
    seeds = integer_seeds(seed, Stream.MEMBERS, int(counts.sum()))
    split_of = np.full(len(seeds), -1)

    def jobs() -> Iterator[tuple[int, Job]]:
        for split, parts in enumerate([(None, None)] if splits is None else splits):
            for start, candidate in zip(first, candidates, strict=True):
                if candidate.frozen and split:
                    continue
                member = start + split
                train, test = (None, None) if candidate.frozen else parts
                split_of[member] = -1 if candidate.frozen else split
                name = f"member {member}"
                yield member, Job(name, candidate, seeds[member], train, test, True, raise_errors)

    done = dict(workers.map(run_job, jobs()))
    outcomes = [done[member] for member in range(len(seeds))]
    return FittedPool(
        candidates,
        candidate_of=np.repeat(np.arange(len(candidates)), counts),
        split_of=split_of,
        prior=checks.normalize(np.repeat(weights / counts, counts)),
        outcomes=outcomes,
        failures=[outcome.failure for outcome in outcomes if outcome.failure],
        n_fits=len(outcomes),
        caveats=splits.caveats if splits else (),
    )
