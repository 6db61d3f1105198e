"""Fit a pool's members, and keep the models that may be drawn."""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import ClassVar, cast

import numpy as np
from sklearn.exceptions import FitFailedWarning

from .. import _validation as validation
from .._certificate.draw import DrawRule, ScoredPool
from .._certificate.evidence import Evidence
from .._data.dataset import Dataset
from .._metrics.base import Metric
from .._metrics.counts import Counts
from .._stats.posteriors import share_among_lowest
from .._stats.size_priors import FractionPrior, SizePrior
from .._typing import Bools, Classifier, Columns, Rows
from .candidates import Candidate
from .jobs import (
    PRE_DISPATCH,
    Evaluation,
    Evaluator,
    Failure,
    Fitted,
    Job,
    Outcome,
    Workers,
    evaluate_all,
    fit_job,
    run_job,
    start_workers,
)
from .results import ExtraScores, member_columns
from .schedules import Fold, Member, Schedule

TOP_FRACTION = 0.2


class Models:
    """Keeps every model in memory."""

    def __init__(self) -> None:
        self._outcomes: dict[int, Outcome] = {}

    def add(self, member: Member, outcome: Outcome) -> None:
        self._outcomes[member.number] = outcome

    @property
    def outcomes(self) -> list[Outcome]:
        return [self._outcomes[member] for member in sorted(self._outcomes)]

    def get(self, member: int) -> Classifier | None:
        """Return a member's model, or None if it failed, is frozen or was let go."""
        outcome = self._outcomes[member]
        if isinstance(outcome, Failure):
            return None
        return outcome.model


class TopModels(Models):
    """Keeps a model only while it is among the best `fraction`.

    Lower keys are better, and members with equal keys share a place. What is left at the end does
    not depend on the order in which they came.
    """

    def __init__(
        self, n_members: int, key: Callable[[Evaluation], float], fraction: float = TOP_FRACTION
    ) -> None:
        super().__init__()
        self.size_prior = FractionPrior(max(fraction, 1 / n_members))
        self.size = math.ceil(self.size_prior.fraction * n_members * (1 - 1e-15))
        self._key = key
        self._keys = np.full(n_members, math.inf)
        self._kept: list[tuple[float, int]] = []  # Keys and members, with the best first.

    def add(self, member: Member, outcome: Outcome) -> None:
        """Add a member, and let go of the models that can no longer be drawn."""
        super().add(member, outcome)
        if isinstance(outcome, Failure):
            return
        key = self._key(outcome.evaluation)
        self._keys[member.number] = key
        bisect.insort(self._kept, (key, member.number))
        while len(self._kept) > self.size and self._kept[-1][0] > self._kept[self.size - 1][0]:
            _, number = self._kept.pop()
            beaten = self._outcomes[number]
            assert isinstance(beaten, Fitted)
            self._outcomes[number] = replace(beaten, model=None, columns=None)

    def shared_rule(self, delta: float) -> DrawRule:
        """Return the draw among those that are left at the end, where ties share their mass."""
        prior = np.full(self._keys.size, 1 / self._keys.size)
        weights = share_among_lowest(self._keys, prior, self.size_prior.fraction)
        return DrawRule(delta, self.size_prior, weights)


@dataclass
class Tuner:
    """Decides from a member's inner folds how it is fitted and evaluated. This one has none."""

    raises: bool = False  # Whether an error ends the fit.

    has_scorer: bool = False  # Whether a test runs the user's scorer, beside the model.
    is_adaptive: ClassVar[bool] = False  # Whether a round's fits depend on the rounds before it.

    def count_fits(self, folds_per_round: Sequence[int]) -> int:
        """Count the inner fits, for the progress bar."""
        return sum(folds_per_round)

    def entrants(self, fold: Fold) -> dict[int, list[int]]:
        """Return each candidate that a fold must fit, with the places of the members that ask."""
        return {0: list(range(len(fold.members)))}

    def inner_evaluator(self) -> Evaluator:
        raise NotImplementedError

    def record(self, member: int, fold: int, candidate: int, outcome: Outcome) -> None:
        """Note one result on one of a member's inner folds."""
        raise NotImplementedError

    def close_round(self, members: Iterable[int]) -> None:
        """Draw the consequences of a round that these members have run."""

    def choose(self, member: Member, *, tuned: bool) -> tuple[int, list[Evaluator]]:
        """Return a member's candidate, and what to run on its held-out rows. The first counts."""
        return member.candidate, [evaluate_all]

    def finish(self, member: int, outcomes: list[Outcome], *, tuned: bool) -> None:
        """Take note of a member's own results."""

    def word_unscored(self) -> str:
        """Say, for a warning, how many scores were undefined, if any were."""
        return ""


class Pool:
    """The members of one fit: each one's candidate, split (-1 for none), prior mass and outcome."""

    def __init__(
        self,
        candidates: list[Candidate],
        schedule: Schedule,
        tuner: Tuner,
        models: Models,
        extras: ExtraScores | None = None,
    ) -> None:
        self.candidates = candidates
        self._extras = ExtraScores() if extras is None else extras
        self.prior = schedule.prior
        self.splits = schedule.splits
        self.candidate_of = np.zeros(self.prior.size, dtype=np.int64)
        self.split_of = np.zeros(self.prior.size, dtype=np.int64)
        self.outcomes: list[Outcome] = []
        self._schedule = schedule
        self._tuner = tuner
        self._models = models
        self._seeds = [0] * self.prior.size
        self._n_inner_fits = 0
        # Of inner fits and of scorers. The keys give them an order that no worker changes.
        self._failures: dict[tuple[int, ...], Failure] = {}

    def fit(
        self,
        data: Dataset,
        n_jobs: int | None,
        verbose: int,
        fewest: int = 1,
        pre_dispatch: int | str = PRE_DISPATCH,
    ) -> None:
        """Carry out the schedule, which must leave at least `fewest` members to draw among."""
        tuner = self._tuner
        n_fits = self.prior.size + tuner.count_fits(self._schedule.folds_per_round)
        with start_workers(data, n_jobs, verbose, n_fits, pre_dispatch) as workers:
            for members, rounds in self._schedule.waves(workers.count):
                if rounds and not tuner.is_adaptive:
                    rounds = [list(chain(*rounds))]
                for number, folds in enumerate(rounds):
                    self._run_round(number, folds, workers)
                self._fit_members(members, workers, tuned=bool(rounds))
        self.outcomes = self._models.outcomes
        self._raise_if_too_few(fewest)
        self._warn_of_failures()

    def _run_round(self, number: int, folds: list[Fold], workers: Workers) -> None:
        """Fit the candidates that each fold's members ask for, and tell the tuner the results."""
        tuner = self._tuner
        entrants = [tuner.entrants(fold) for fold in folds]
        evaluate = tuner.inner_evaluator()
        # Later rounds lack some candidates.
        extras = self._extras if number == 0 else ExtraScores()

        def jobs() -> Iterator[tuple[tuple[int, int], Job]]:
            for at, fold in enumerate(folds):
                train, test_rows = fold.rows()
                for index, places in entrants[at].items():
                    parts = [test_rows[place] for place in places]
                    tests = [(rows, evaluate) for rows in parts]
                    job = Job(
                        name=f"the inner search of member {fold.members[places[0]]}",
                        candidate=self.candidates[index],
                        seed=fold.seed,
                        train=train,
                        tests=[*tests, *extras.tests(train, parts)],
                        keep_model=False,
                        raise_errors=tuner.raises,
                    )
                    yield (at, index), job

        n_fits = sum(map(len, entrants))
        self._n_inner_fits += n_fits
        n_announced = tuner.count_fits([0] * number + [len(folds)])
        workers.expect(n_fits - n_announced)
        for (at, index), outcomes in workers.map(run_job, jobs()):
            members = [folds[at].members[place] for place in entrants[at][index]]
            extras.record(members, at, index, outcomes[len(members) :])
            for member, outcome in zip(members, outcomes[: len(members)], strict=True):
                tuner.record(member, at, index, outcome)
            self._note_failures((members[0], number, at, index), outcomes)
        tuner.close_round({member for fold in folds for member in fold.members})

    def _fit_members(self, members: Iterable[Member], workers: Workers, *, tuned: bool) -> None:
        """Fit each member on its training rows, and evaluate it on its held-out rows."""
        extras = ExtraScores() if tuned else self._extras

        def jobs() -> Iterator[tuple[tuple[Member, int], Job]]:
            for member in members:
                index, evaluators = self._tuner.choose(member, tuned=tuned)
                self._seeds[member.number] = member.seed
                self.candidate_of[member.number] = index
                self.split_of[member.number] = member.split
                tests = [(member.test, evaluate) for evaluate in evaluators]
                job = Job(
                    name=f"member {member.number}",
                    candidate=self.candidates[index],
                    seed=member.seed,
                    train=member.train,
                    tests=[*tests, *extras.tests(member.train, [member.test])],
                    raise_errors=self._tuner.raises,
                )
                yield (member, len(tests)), job

        for (member, n_tests), outcomes in workers.map(run_job, jobs()):
            candidate = int(self.candidate_of[member.number])
            extras.record([member.number], 0, candidate, outcomes[n_tests:])
            self._models.add(member, outcomes[0])
            self._tuner.finish(member.number, outcomes[:n_tests], tuned=tuned)
            if isinstance(outcomes[0], Fitted):
                self._note_failures((member.number,), outcomes)
            outcomes.clear()  # Loops on the way here would hold the model during the next fit.

    def candidate(self, member: int) -> Candidate:
        return self.candidates[self.candidate_of[member]]

    def refit(self, member: int, data: Dataset, train: Rows) -> tuple[Classifier, Rows | None]:
        """Fit a new model with a member's candidate and seed, but on other rows."""
        job = Job("a refit", self.candidate(member), self._seeds[member], train, ())
        model, _, columns = fit_job(job, data)
        return model, columns

    def evaluations(self) -> list[Evaluation | None]:
        """Return each member's evaluation, or None where it failed."""
        evaluations: list[Evaluation | None] = []
        for outcome in self.outcomes:
            evaluations.append(outcome.evaluation if isinstance(outcome, Fitted) else None)
        return evaluations

    def model(self, member: int) -> Classifier | None:
        """Return a member's fitted model, or None if it failed or was let go."""
        if isinstance(self.outcomes[member], Failure):
            return None
        candidate = self.candidate(member)
        if candidate.frozen:
            return candidate.estimator
        return self._models.get(member)

    def masks(self, member: int) -> tuple[Bools, Bools] | None:
        """Return masks of a member's training and held-out rows, or None if it has no split."""
        split = self.split_of[member]
        if self.splits is None or split < 0:
            return None
        return self.splits.masks(split)

    def scored(self, metric: Metric, method: str, size_prior: SizePrior) -> ScoredPool:
        """Return what a draw sees of the members: their counts of the leading metric."""
        counts: list[Counts | None] = []
        for evaluation in self.evaluations():
            counts.append(None if evaluation is None else evaluation.counts[0])
        return ScoredPool.of(metric, method, size_prior, self.prior, counts)

    def results(self, evidence: Evidence) -> Columns:
        """Return ``pool_results_``, with a row per member."""
        candidates = [self.candidates[index] for index in self.candidate_of]
        columns = member_columns(candidates, self.outcomes, evidence)
        return {"candidate": self.candidate_of, "split": self.split_of, **columns}

    def _note_failures(self, place: tuple[int, ...], outcomes: list[Outcome]) -> None:
        """Keep one fit's first failure. `place` orders the fits, whichever worker ends first."""
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                self._failures.setdefault(place, outcome)

    def _raise_if_too_few(self, fewest: int) -> None:
        """Raise the first member's own error, if too few are left to draw among."""
        failed = np.array([isinstance(outcome, Failure) for outcome in self.outcomes])
        n_left = np.count_nonzero(self.prior[~failed])
        if n_left < fewest:
            first = cast(Failure, self.outcomes[failed.argmax()])
            which = f"All but {n_left} of the members" if n_left else "Every member"
            where = RuntimeError(f"{which} failed. The first did so at:\n{first.frames}")
            raise first.error from where

    def _warn_of_failures(self) -> None:
        """Warn once of the fits that failed, and once of the scores."""
        of_fits = [outcome for outcome in self.outcomes if isinstance(outcome, Failure)]
        of_scorers = []
        for _, failure in sorted(self._failures.items()):
            if failure.was_fitted and self._tuner.has_scorer:
                of_scorers.append(failure)
            else:
                of_fits.append(failure)
        unscored = self._tuner.word_unscored()
        if of_fits:
            validation.warn(
                f"{len(of_fits)} of {len(self.outcomes) + self._n_inner_fits} fits failed, and "
                f"none of them can be drawn. {unscored}The bound still holds. The first error "
                f"was:\n{of_fits[0]}",
                FitFailedWarning,
            )
        if of_scorers:
            validation.warn(
                f"Scoring failed for {len(of_scorers)} of the fitted models. "
                f"{unscored}The bound still holds. The first error was:\n{of_scorers[0]}"
            )
        if unscored and not (of_fits or of_scorers):
            validation.warn(
                f"{unscored}The rows or the predictions may lack a class. The bound still holds."
            )
