"""How a target is proved: each member sets a threshold, and one is drawn."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._certificate.draw import ScoredPool
from .._certificate.threshold_draw import ThresholdDraw, planned_log_level
from .._checks.recount import check_answers
from .._data.dataset import Dataset
from .._fitting.blocks import Blocks, BlocksLike, Design, block_schedule
from .._fitting.candidates import Candidate, expand, is_collection
from .._fitting.jobs import Evaluation
from .._fitting.pool import Pool, TopModels
from .._fitting.predictions import Response
from .._fitting.schedules import Schedule, product_schedule
from .._fitting.thresholds import Thresholded, ThresholdSelector, ThresholdTuner
from .._metrics.base import Metric
from .._metrics.counts import Counts, Predictions
from .._metrics.measurements import Measurement, MetricSet, count_if_possible
from .._metrics.methods import FIXED_SEQUENCE, ORDER_STATISTIC, TRIVIAL
from .._metrics.targets import TARGETS, Confusion, Target
from .._stats.thresholds import ThresholdSequence, fewest_rows
from .._typing import Bools, Columns, Json, Labels, RandomStateLike, Table
from .base import BaseHammer, FitCall, check_metrics, seed_or_splitters

_MANY_ROWS = 20_000  # From here on, half as many members on more rows each do as well.


class TargetClassifier(BaseHammer):
    """A classifier with a proved threshold. A subclass names the target, and the score to cut."""

    metrics: str | Sequence[str] | None
    pos_label: object
    cv: BlocksLike
    n_test_folds: int | None
    n_repeats: int
    delta: float

    threshold_: float
    # As they were at the fit: the target's keyword, the scoring method and the positive class.
    _fitted_for: tuple[str, str, int | None]

    def _fit(self, call: FitCall) -> None:
        # Check.
        if is_collection(self.estimator):
            wanted = "one classifier (to choose among several, pass a search over them)"
            raise validation.invalid("estimator", self.estimator, wanted)
        keyword = self._keyword()
        target = TARGETS[keyword]
        value = validation.check_share(keyword, getattr(self, keyword))
        delta = validation.check_delta(self.delta)
        candidates = expand(call.estimators, [{}])
        data = self._check_data(call, candidates)
        response = self._response(data.classes)
        data = self._with_metrics(data, candidates, target)

        # Split. A frozen model is the only member, and gets every row.
        if candidates[0].frozen:
            schedule = product_schedule(candidates, np.ones(1), None, call.seed)
            n_jobs: int | None = 1
        else:
            schedule = self._schedule(data, call.seed, tunes=target.method == FIXED_SEQUENCE)
            n_jobs = self.n_jobs

        # Fit the pool. Each member sets its threshold at the level that the draw will give it.
        top = TopModels(schedule.prior.size, partial(_price, target))
        level = planned_log_level(top.size_prior, delta)
        tuner = ThresholdTuner(ThresholdSelector(target, target.loss_limit(value), level, response))
        pool = Pool(candidates, schedule, tuner, top)
        pool.fit(data, n_jobs, self.verbose, fewest=top.size)
        members = cast(list[Thresholded | None], pool.evaluations())

        # Draw.
        counts = [None if cut is None else cut.confusion.counts(target.claim) for cut in members]
        scored = ScoredPool.of(target.claim, "binomial", top.size_prior, pool.prior, counts)
        drawn = top.shared_rule(delta).draw(scored, call.seed)
        cut = cast(Thresholded, members[drawn.member])
        self.threshold_ = cut.threshold
        self._fitted_for = (keyword, cut.method, response.positive)

        # Certify.
        label = None
        if response.positive is not None:
            label = data.metrics.classes[response.positive]
        draw = ThresholdDraw(
            pool=scored,
            posterior=drawn.posterior,
            member=drawn.member,
            delta=delta,
            target=target,
            promised=target.measure(cut.confusion, label, {"target": value, **cut.proof}),
        )
        self._certify_threshold(pool, data, draw, cut, response.positive)
        self.pool_results_ |= _threshold_columns(members, target.price)

    def _keyword(self) -> str:
        """Return the name of the parameter that holds the target."""
        raise NotImplementedError

    def _response(self, classes: Labels) -> Response:
        """Return the score to set the threshold on."""
        raise NotImplementedError

    @property
    def _positive(self) -> int | None:
        """The position of the positive class, or None for a classifier that abstains."""
        _, _, positive = self._fitted_for
        return positive

    def _random_state(self) -> RandomStateLike:
        return seed_or_splitters(self.random_state, self.cv)

    def _check_data(self, call: FitCall, candidates: list[Candidate]) -> Dataset:
        data = super()._check_data(call, candidates)
        if data.unit == "group":
            raise ValueError(
                f"{type(self).__name__} cannot take groups of several rows: its threshold is "
                "proved by counting independent rows. Keep one random row of each group, or bound "
                "a new group's mean loss with HammerGridSearchCV."
            )
        return data

    def _with_metrics(self, data: Dataset, candidates: list[Candidate], target: Target) -> Dataset:
        """Add the user's metrics, none of which leads."""
        requested = check_metrics(self.metrics, data, candidates)
        pos_label = None  # Unless a metric shares it, it is the target's alone.
        if target.abstains or any(metric.takes_class for metric in requested):
            pos_label = self.pos_label
        return data.asking(requested, pos_label, leads=False)

    def _schedule(self, data: Dataset, seed: int, *, tunes: bool) -> Schedule:
        automatic = (6, 3) if data.n_rows < _MANY_ROWS else (5, 2)
        design = Design.check(self.cv, self.n_test_folds, self.n_repeats, data, automatic)
        return block_schedule(Blocks(design, data, seed), data, tunes=tunes)

    def _certify_threshold(
        self, pool: Pool, data: Dataset, draw: ThresholdDraw, cut: Thresholded, positive: int | None
    ) -> None:
        """Certify the member. Its threshold has seen the uncopied rows, so they get no claim."""
        checked = self._adopt(pool, data, draw)
        data, predictions, doubts = self._add_scores(data, checked.predictions)
        measurements = list(draw.promised)
        if draw.target.abstains:  # `predict` has no threshold, so it gets the usual claims.
            measurements += data.metrics.measure(checked.counts, predictions, draw.log_level)
        else:
            measurements += _beside_threshold(data.metrics, draw, predictions)

        caveats = list(checked.caveats)
        answered = None
        if draw.target.abstains and predictions is not None and not caveats:
            answered, caveats = check_answers(self, data, predictions, cut.confusion)
        caveats += self._find_copies(pool, data, draw, predictions, answered).caveats
        caveats += doubts
        if cut.proof["proved"]:
            caveats += _useless_threshold(draw.target, cut.confusion)
        else:
            caveats.append(_unproved_target(draw, cut.confusion, data, positive))
        self._issue(pool, data, draw, measurements, predictions, caveats, _details(cut, positive))

    def _passes(self, X: Table) -> Bools:
        """Tell for each row whether its score is at or above the threshold."""
        X = self._member_input(X)
        _, method, positive = self._fitted_for
        scores = Response((method,), positive).scores(self.estimator_, X, self.classes_)
        return scores >= self.threshold_


def _price(target: Target, evaluation: Evaluation) -> float:
    """Return the loss that members are ranked by. One that proved nothing comes last."""
    assert isinstance(evaluation, Thresholded)
    counts = evaluation.confusion.counts(target.price)
    price = counts.mean if counts.size else 1.0
    if not evaluation.proof["proved"]:
        price += 1.0
    return price


def _threshold_columns(members: list[Thresholded | None], price: Metric) -> Columns:
    """Return the columns that a target adds to ``pool_results_``."""
    thresholds = np.full(len(members), np.nan)
    counts = [Counts.zeros(1)] * len(members)
    for number, member in enumerate(members):
        if member is not None:
            thresholds[number] = member.threshold
            counts[number] = member.confusion.counts(price)
    return {"threshold": thresholds, price.name: price.observed(Counts.join(counts))}


def _beside_threshold(
    metrics: MetricSet, draw: ThresholdDraw, predictions: Predictions | None
) -> Iterator[Measurement]:
    """Measure the user's metrics, other than those that the target claims by itself."""
    claimed = {measurement.metric.name for measurement in draw.promised}
    for metric in metrics.requested:
        if metric.name in claimed:
            continue
        method = draw.target.method_beside(metric)
        if method is None or metric in metrics.unproved:
            method = TRIVIAL
        yield metrics.measurement(metric, count_if_possible(metric, predictions), method)


def _details(cut: Thresholded, positive: int | None) -> dict[str, Json]:
    """Return the facts about the threshold that enter no bound."""
    value = cut.threshold if math.isfinite(cut.threshold) else str(cut.threshold)
    facts: dict[str, Json] = {"value": value, "score": cut.method, "n_held_out": sum(cut.confusion)}
    if cut.method == "decision_function" and positive is not None:
        facts["negated"] = positive == 0
    curve: dict[str, Json] = {}
    for name in Confusion._fields:
        curve[name] = [getattr(point, name) for point in cut.curve]
    return {"threshold": {**facts, "curve": curve}}


def _unproved_target(
    draw: ThresholdDraw, confusion: Confusion, data: Dataset, positive: int | None
) -> Caveat:
    """Return the warning for a drawn member that fell back on the safe rule."""
    target = draw.target
    level = draw.planned_log_level
    held = sum(confusion)
    in_all = data.n_rows
    if target.method == FIXED_SEQUENCE and held == in_all:  # Frozen, so no start has all the level.
        level += math.log(ThresholdSequence.fixed(probabilities=False, lowest=None).shares.max())
    needed = fewest_rows(draw.loss_limit, level)
    in_y = math.ceil(needed * in_all / held)

    which = "rows"
    if positive is not None:  # The proof counts the rows of one class.
        n_positive = confusion.good_through + confusion.good_stopped
        if target.counts_negatives:
            code = 1 - positive
            held -= n_positive
        else:
            code = positive
            held = n_positive
        in_all = int(np.sum(data.codes == code))
        which = f"rows of class {validation.brief(data.classes[code])}"

    if held >= needed:
        reason = (
            f"No threshold passed its test: the model errs too often even where it is surest, or "
            f"too few rows lie there. It takes {needed:,} held-out rows above a threshold if none "
            "is wrong, and more if some are. Use a better model or more rows, or ask for less."
        )
    elif in_y > needed:
        reason = (
            f"It takes at least {needed:,} held-out {which}, or about {in_y:,} in all. The drawn "
            f"member has {held:,} of the {in_all:,} in y. Gather more, or ask for less."
        )
    else:
        reason = (
            f"It takes at least {needed:,} {which}, and y has {held:,}. Gather more, or ask for "
            "less."
        )
    asked = draw.proof["target"]
    text = f"{target.keyword}={asked} could not be proved, so the classifier {target.safe_rule}."
    return Caveat(f"{text} {reason}", "guaranteed", warns=True)


def _useless_threshold(target: Target, confusion: Confusion) -> Iterator[Caveat]:
    """Warn of an order statistic that is proved, but does no more than the safe rule."""
    n_through = confusion.good_through + confusion.bad_through
    as_if_safe = 0 if target.counts_negatives else sum(confusion)
    if target.method == ORDER_STATISTIC and n_through == as_if_safe:
        text = (
            f"To meet {target.keyword}, the classifier {target.safe_rule} of those held out. Its "
            "scores do not part the classes there, often because too many tie, as a tree's do. Use "
            "a model with finer scores, or ask for less."
        )
        yield Caveat(text, "guaranteed", warns=True)
