"""Tune inside each split, on its training rows alone, and fit the winner there.

The candidates race through the inner folds: all of them run the first, and the best third so
far go on to each next one. Held-out rows play no part, so the winner is one member as far as
the bound is concerned, however many candidates it beat.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._theory.checks import Floats, Ints
from .._theory.seeds import Stream, generator, integer_seeds
from .candidates import Candidate
from .dataset import Dataset, Rows
from .members import Failure, Job, Outcome, run_job
from .product import FittedPool
from .splits import Splits
from .workers import Workers


@dataclass(frozen=True, slots=True)
class _Course:
    """One split, and the race to run on its training rows."""

    index: int
    train: Rows
    test: Rows
    candidates: list[Candidate]
    n_folds: int
    seed: int


@dataclass
class Race:
    """How the race on one split went."""

    alive: Ints  # The candidates still in it, best first.
    losses: Floats
    first_fold: Floats  # Risk, fit time and score time, on the one fold that all candidates run.
    failures: dict[tuple[int, int], Failure] = field(default_factory=dict)
    n_fits: int = 1
    outcome: Outcome = field(default_factory=Outcome)


def _survivors(count: int) -> int:
    return max(2, math.ceil(count / 3))


def fits_per_split(n_candidates: int, n_folds: int) -> int:
    counts = [n_candidates]
    while n_candidates > 1 and len(counts) < min(n_folds, 1000):
        counts.append(_survivors(counts[-1]))
    return sum(counts) + 1


def _folds(course: _Course, data: Dataset) -> list[Rows]:
    """Deal the training units into folds, class by class."""
    units = generator(course.seed, Stream.FOLDS).permutation(data.units_of(course.train))
    units = units[np.argsort(data.unit_codes()[units], kind="stable")]
    count = min(course.n_folds, units.size) if units.size > 1 else 0
    return [data.rows_of(units[fold::count]) for fold in range(count)]


def _run_races(courses: list[_Course], workers: Workers) -> list[Race]:
    size = len(courses[0].candidates)
    races = [Race(np.arange(size), np.zeros(size), np.full((3, size), np.nan)) for _ in courses]
    folds = [_folds(course, workers.data) for course in courses]

    def heats(fold: int) -> Iterator[tuple[tuple[int, int], Job]]:
        for i, course in enumerate(courses):
            test = folds[i][fold]
            train = course.train[~np.isin(course.train, test)]
            name = f"the inner search of member {course.index}"
            for j in races[i].alive.tolist():
                yield (i, j), Job(name, course.candidates[j], course.seed, train, test, False)

    for fold in range(min(len(folds[0]), 1) if size == 1 else len(folds[0])):
        for (i, j), outcome in workers.map(run_job, heats(fold)):
            _record(races[i], fold, j, outcome, workers.data)
        for race in races:
            race.alive = race.alive[np.lexsort((race.alive, race.losses[race.alive]))]
            # A fold on which all fail, for want of a class perhaps, says nothing about any.
            if any((fold, j) not in race.failures for j in race.alive.tolist()):
                race.alive = race.alive[: _survivors(race.alive.size)]

    finals = (
        (race, Job(f"member {c.index}", c.candidates[race.alive[0]], c.seed, c.train, c.test))
        for race, c in zip(races, courses, strict=True)
    )
    for race, outcome in workers.map(run_job, finals):
        race.outcome = outcome
    return races


def _record(race: Race, fold: int, candidate: int, outcome: Outcome, data: Dataset) -> None:
    race.n_fits += 1
    if outcome.failure:
        race.failures[fold, candidate] = outcome.failure
        race.losses[candidate] += data.n_rows * data.max_loss  # Worse than any score.
    elif (score := outcome.score) is not None:
        race.losses[candidate] += score.loss
        if fold == 0:
            risk = score.loss / score.samples
            race.first_fold[:, candidate] = risk, outcome.fit_time, outcome.score_time


def _run_alone(course: _Course, data: Dataset) -> Race:
    return _run_races([course], Workers(data))[0]


def fit_winners(
    candidates: list[Candidate], splits: Splits, n_folds: int, workers: Workers, seed: int
) -> tuple[FittedPool, list[Race]]:
    """Return the pool of each split's winner, and the races."""
    seeds = integer_seeds(seed, Stream.MEMBERS, splits.count)
    courses = (
        _Course(i, train, test, candidates, n_folds, seeds[i])
        for i, (train, test) in enumerate(splits)
    )
    if workers.count == 1:
        races = [_run_races([course], workers)[0] for course in courses]
    elif splits.count >= 2 * workers.count:  # Enough whole races to keep every worker busy.
        steps = fits_per_split(len(candidates), n_folds)
        done = dict(workers.map(_run_alone, enumerate(courses), steps))
        races = [done[i] for i in range(splits.count)]
    else:
        races = _run_races(list(courses), workers)
    outcomes = [race.outcome for race in races]
    failures = [outcome.failure for outcome in outcomes if outcome.failure]
    pool = FittedPool(
        candidates,
        candidate_of=np.array([race.alive[0] for race in races]),
        split_of=np.arange(splits.count),
        prior=np.full(splits.count, 1 / splits.count),
        outcomes=outcomes,
        failures=failures + [race.failures[key] for race in races for key in sorted(race.failures)],
        n_fits=sum(race.n_fits for race in races),
    )
    return pool, races
