"""Tune each member on its training rows alone, and fit its winner on them.

This is successive halving over the inner folds: every candidate runs the first round, and the best
third so far go on to each next one. Held-out rows play no part, so the winner is one member as far
as the bound is concerned, however many candidates it beat.

Members may share a fold, and so a fit. Which fits are made then depends on all rows, so a member
hears only of the candidates that are still in its own ranking, and only of results on its own rows.

A score steers the tuning, and never enters a bound. ``scoring`` is read as scikit-learn reads it.
"""

import inspect
import math
import reprlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import sklearn.metrics
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import check_scoring, get_scorer, make_scorer

from .. import _validation as validation
from .._data.agreement import LabelColumns
from .._data.columns import read_labels, read_output
from .._data.dataset import Dataset, take_params
from .._data.labels import LabelColumn, encode, read_target
from .._data.tables import take
from .._metrics.base import Metric
from .._metrics.counts import Counts
from .._metrics.rates import Rate
from .._typing import Classifier, Floats, Labels, Params, Rows, Table
from .jobs import Evaluation, Evaluator, Failure, Outcome, evaluate_all, evaluate_lead
from .pool import Tuner
from .predictions import Misuse
from .results import ExtraScore
from .schedules import Fold, Member
from .wrappers import describe

Scorer: TypeAlias = Callable[..., float]  # Of a model, X and y. Greater is better.
ScorerLike: TypeAlias = str | Scorer | None


@dataclass(frozen=True, eq=False)
class CostScorer:
    """Scores a model by minus its mean cost."""

    costs: Floats
    classes: Labels

    def __call__(
        self, model: Classifier, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        truth = read_target(y).among(self.classes)
        predicted = encode(np.ravel(model.predict(X)), self.classes)
        weights = None if sample_weight is None else np.broadcast_to(sample_weight, truth.shape)
        return -float(np.average(self.costs[truth, predicted], weights=weights))


@dataclass(frozen=True)
class RateScorer:
    """Scores a model by 1 minus the loss of a rate for which scikit-learn has no scorer."""

    rate: Rate
    pos_label: object

    def __call__(
        self, model: Classifier, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        positive = LabelColumn.listing("pos_label", [self.pos_label])
        columns = LabelColumns(read_target(y), read_output("model", np.ravel(model.predict(X))))
        predictions = read_labels(replace(columns, declared=positive)).predictions()
        counted, lost = self.rate.bind(0, ()).rows(predictions)
        weights = np.broadcast_to(1.0 if sample_weight is None else sample_weight, lost.shape)
        counts = Counts(weights[lost].sum(keepdims=True), weights[counted].sum(keepdims=True))
        return 1 - self.rate.observed_loss(counts).item()


def resolve_scorer(scoring: ScorerLike, estimators: list[Classifier]) -> Scorer:
    """Return the scorer that ``scoring`` stands for. None is the estimator's own ``score``."""
    if scoring is None:
        if estimators and all(hasattr(estimator, "score") for estimator in estimators):
            return check_scoring(estimators[0])
        return get_scorer("accuracy")
    if not (isinstance(scoring, str) or callable(scoring)):
        raise validation.invalid("Each of scoring", scoring, "a scorer or its name")
    return check_scoring(scoring=scoring)


def metric_scorer(metric: Metric, classes: Labels) -> Scorer | None:
    """Return scikit-learn's scorer of a metric, such as ``f1_score`` on its one class, if any."""
    function = getattr(sklearn.metrics, f"{metric.name}_score", None)
    if metric.per_class and function is not None:
        label = classes.tolist()[metric.positive]
        return make_scorer(
            function, labels=[label], average="macro", pos_label=None, zero_division=0
        )
    if "probabilities" in metric.needs:  # Its named scorer takes no text for labels.
        return make_scorer(
            getattr(sklearn.metrics, f"{metric.name}_score_loss"),
            pos_label=classes.tolist()[1],
            response_method="predict_proba",
            greater_is_better=False,
        )
    if metric.scorer is None:
        return None
    return get_scorer(metric.scorer)


def scores_by_accuracy(model: object) -> bool:
    """Tell whether a model has no ``score`` method of its own. A Pipeline counts as having one."""
    method = getattr(model, "score", None)
    return method is None or getattr(method, "__func__", method) is ClassifierMixin.score


def weights_for(scorer: Scorer, sample_weight: object) -> Params:
    """Return the scorer's parameters where routing is off: the weights, if it takes them."""
    if sample_weight is None:
        return {}
    # GridSearchCV asks this of a scorer through a private method, and no public one tells.
    function = getattr(getattr(scorer, "_estimator", None), "score", scorer)
    function = getattr(scorer, "_score_func", function)
    if "sample_weight" in inspect.signature(function).parameters:
        return {"sample_weight": sample_weight}
    validation.warn(
        f"The scoring {describe(scorer)} does not support sample_weight, so the candidates are "
        "fitted with the weights but scored without them. Give it a sample_weight parameter."
    )
    return {}


def params_of(name: str, data: Dataset) -> Params:
    """Return one scorer's parameters. Each is addressed to it, as in ``f1__sample_weight``."""
    params = {}
    for address, value in data.score_params.items():
        scorer_name, _, keyword = address.rpartition("__")
        if scorer_name == name:
            params[keyword] = value
    return params


def _evaluate_by_scorer(
    name: str, scorer: Scorer, model: Classifier, data: Dataset, rows: Rows
) -> Evaluation:
    """Evaluate a model by minus its score, as if that were the loss of one unit."""
    X = take(data.X, rows)
    params = take_params(params_of(name, data), rows, data.n_rows)
    with validation.explaining(f"It came from the scorer that cv_results_ calls {name!r}."):
        score: object = scorer(model, X, data.targets(rows), **params)
    if hasattr(score, "item") and np.size(score) == 1:  # type: ignore[arg-type]
        score = score.item()
    if not isinstance(score, Real):
        raise Misuse(
            f"scoring must return one number; got {reprlib.repr(score)}. For several scores, "
            "pass a dict that has a scorer for each, with the one to tune by first."
        )
    return Evaluation([Counts.of(-float(score), 1)])


class Mark(NamedTuple):
    """One candidate's result on one fold."""

    merit: float  # What adds to its sum. NaN ranks last, even where its score would be the best.
    score: float
    fit_time: float
    score_time: float


@dataclass(frozen=True)
class CandidateScorer:
    """How a fitted candidate is scored, and what one that failed gets."""

    evaluate: Evaluator
    perfect: float  # The score of a model with no loss.
    error_score: float = math.nan
    raises: bool = False
    by_total: bool = False  # Whether to add up losses over the folds, and not scores.

    @classmethod
    def of_metric(cls, metric: Metric) -> Self:
        """Score by 1 minus a rate, or by minus any other loss."""
        return cls(evaluate_lead, 1.0 if metric.is_share else 0.0)

    @classmethod
    def of_scorer(cls, name: str, scorer: Scorer) -> Self:
        return cls(partial(_evaluate_by_scorer, name, scorer), 0.0)

    def with_error_score(self, error_score: object) -> Self:
        """Take on the user's way of treating a candidate that fails."""
        if isinstance(error_score, str) and error_score == "raise":
            return replace(self, raises=True)
        if not validation.is_number(error_score):
            wanted = "'raise' or a number, such as np.nan"
            raise validation.invalid("error_score", error_score, wanted)
        return replace(self, error_score=float(error_score))

    @property
    def counts_the_metric(self) -> bool:
        """Whether a member's own counts give its score."""
        return self.evaluate is evaluate_lead

    def mark(self, outcome: Outcome) -> Mark:
        if isinstance(outcome, Failure):
            return Mark(math.nan, self.error_score, outcome.fit_time, 0.0)
        counts = outcome.evaluation.counts[0]
        score = self.perfect - counts.mean
        merit = -counts.total if self.by_total else score
        return Mark(merit, score, outcome.fit_time, outcome.score_time)

    def score(self, outcome: Outcome) -> float:
        return self.mark(outcome).score


def list_extra_scores(
    scorers: Mapping[str, CandidateScorer], *, with_train: bool
) -> list[ExtraScore]:
    """List the scores that ``cv_results_`` has beside the first scorer's, which tunes."""
    extras = []
    for name, scorer in list(scorers.items())[1:]:
        extras.append(ExtraScore(f"test_{name}", scorer.evaluate, scorer.score, on_train=False))
    if with_train:
        for name, scorer in scorers.items():
            extras.append(ExtraScore(f"train_{name}", scorer.evaluate, scorer.score, on_train=True))
    return extras


def _survivors(n_candidates: int) -> int:
    """Count those that go on to the next round."""
    return min(max(2, math.ceil(n_candidates / 3)), n_candidates)


class Ranking:
    """The order of the candidates for one member."""

    def __init__(self, n_candidates: int) -> None:
        self.alive = np.arange(n_candidates)  # Those still in it, best first.
        # Score, fit time and score time, in the one round that all candidates run.
        self.first_round = np.full((3, n_candidates), np.nan)
        self.n_unscored = 0
        self.is_informed = n_candidates == 1
        self._sums = np.zeros(n_candidates)  # Of the merits on the folds so far.
        self._gaps = np.zeros(n_candidates)  # The folds on which each has no score.
        self._marks: dict[int, Floats] = {}  # By fold, in the round that is being run.
        self._has_run = False

    def record(self, fold: int, candidate: int, mark: Mark) -> None:
        if fold not in self._marks:
            self._marks[fold] = np.full((len(mark), self._sums.size), np.nan)
        self._marks[fold][:, candidate] = mark
        if math.isnan(mark.merit):
            self.n_unscored += 1

    def close_round(self) -> None:
        """Add up the round, in an order that no worker's speed can change, and keep the best."""
        marks = np.stack([self._marks[fold] for fold in sorted(self._marks)])
        merits = marks[:, 0]
        with np.errstate(invalid="ignore"):
            self._sums += np.nansum(merits, axis=0)
            if not self._has_run:
                self.first_round = marks[:, 1:].mean(axis=0)
        self._gaps += np.isnan(merits).sum(axis=0)
        order = np.lexsort((self.alive, -self._sums[self.alive], self._gaps[self.alive]))
        self.alive = self.alive[order]
        # A round in which all fail, for want of a class perhaps, says nothing about any.
        if not np.isnan(merits).all():
            self.alive = self.alive[: _survivors(self.alive.size)]
            self.is_informed = True
        self._marks = {}
        self._has_run = True


class SuccessiveHalving(Tuner):
    """Ranks the candidates for each member, and gives it the winner."""

    is_adaptive = True

    def __init__(self, n_candidates: int, scorer: CandidateScorer) -> None:
        super().__init__(scorer.raises, has_scorer=not scorer.counts_the_metric)
        self._n_candidates = n_candidates
        self._scorer = scorer
        self._rankings: dict[int, Ranking] = defaultdict(lambda: Ranking(n_candidates))

    def count_fits(self, folds_per_round: Sequence[int]) -> int:
        """Count the inner fits if nothing fails, and members that share a fold agree."""
        total = 0
        n_candidates = self._n_candidates
        for n_folds in folds_per_round:
            total += n_folds * n_candidates
            n_candidates = _survivors(n_candidates)
        return total

    def entrants(self, fold: Fold) -> dict[int, list[int]]:
        asking: dict[int, list[int]] = {}
        for place, member in enumerate(fold.members):
            for candidate in self._rankings[member].alive.tolist():
                asking.setdefault(candidate, []).append(place)
        return asking

    def inner_evaluator(self) -> Evaluator:
        return self._scorer.evaluate

    def record(self, member: int, fold: int, candidate: int, outcome: Outcome) -> None:
        self._rankings[member].record(fold, candidate, self._scorer.mark(outcome))

    def close_round(self, members: Iterable[int]) -> None:
        for member in members:
            self._rankings[member].close_round()

    def choose(self, member: Member, *, tuned: bool) -> tuple[int, list[Evaluator]]:
        """With no inner folds, the held-out rows give the only score."""
        evaluators: list[Evaluator] = [evaluate_all]
        if not tuned and not self._scorer.counts_the_metric:
            evaluators.append(self._scorer.evaluate)
        winner = int(self._rankings[member.number].alive[0])
        return winner, evaluators

    def finish(self, member: int, outcomes: list[Outcome], *, tuned: bool) -> None:
        if not tuned and self._n_candidates == 1:
            self.record(member, 0, 0, outcomes[-1])
            self.close_round([member])

    def word_unscored(self) -> str:
        rankings = self._rankings.values()
        n_unscored = sum(ranking.n_unscored for ranking in rankings)
        untuned = [ranking for ranking in rankings if not ranking.is_informed]
        text = ""
        if n_unscored:
            text += f"{n_unscored} of the test scores are non-finite. "
        if untuned:
            text += (
                f"{len(untuned)} of the {len(rankings)} members had no score to tune by, and took "
                "the first candidate. "
            )
        return text

    @property
    def has_tuned(self) -> bool:
        """Whether a score chose the candidate of any member."""
        return any(ranking.is_informed for ranking in self._rankings.values())

    def first_rounds(self) -> Floats:
        """Return each `Ranking.first_round`, with the shape (3, n_members, n_candidates)."""
        return np.stack([self._rankings[i].first_round for i in sorted(self._rankings)], axis=1)
