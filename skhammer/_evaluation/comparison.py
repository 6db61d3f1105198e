"""Certify several models on the same rows, name the best, and find those that could still be."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.storage import provenance
from .._certificate.storage.migrations import VersionedPickle
from .._data.columns import CodedLabels, read_declared, read_labels, read_predictions
from .._data.labels import encode_groups
from .._data.scores import read_scores
from .._data.tables import check_index, check_lengths, column_names
from .._data.weights import MaxWeight
from .._display.leaderboard import leaderboard_of
from .._metrics import ROC_AUC_DIFFERENCE
from .._metrics.base import Level, Metric
from .._metrics.counts import Predictions
from .._metrics.measurements import default_positive
from .._metrics.paired import Gain, RateGain
from .._metrics.rates import Rate
from .._typing import SubgroupsLike
from .certificate import Certificate, reissue
from .finished import GIVEN_BY, certify_predictions

_MOST_MODELS = 1000


@dataclass(frozen=True, repr=False)
class Comparison(VersionedPickle):
    """Several models' certificates on the same rows, from :func:`compare_predictions`.

    Print it to see a leaderboard, or pass it to :func:`certificate_table` or
    :class:`CertificateDisplay`.

    Attributes
    ----------
    certificates : dict
        Each model's, by name, from the best to the worst. Each is valid alone, for a model that you
        would have reported whatever the results.
    best : name
        The model that did best on these rows, by the first metric. Of equals, it is the first.
    best_certificate : Certificate
        That model's, with bounds that pay for the choice. Report this one for the winner.
    contenders : list of names
        Those that no other is shown to beat, from the best on. The truly best model is among them,
        with probability ``1 - delta``.
    """

    certificates: dict[Hashable, Certificate]
    best: Hashable
    best_certificate: Certificate
    contenders: list[Hashable]

    def __repr__(self) -> str:
        return leaderboard_of(self.certificates, self.best_certificate, self.contenders).text()

    def _repr_html_(self) -> str:
        return leaderboard_of(self.certificates, self.best_certificate, self.contenders).html()


def _by_model(argument: str, table: Any) -> dict[Hashable, Any]:  # noqa: ANN401
    """Return the columns of a dict or a frame, by name."""
    if table is None:
        return {}
    names = list(table) if isinstance(table, Mapping) else column_names(table)
    if not names or len(set(map(str, names))) < len(names):
        wanted = "a dict or a frame, with a column for each model and no two of one name"
        raise validation.invalid(argument, names or table, wanted)
    validation.check_limit("models", len(names), _MOST_MODELS, "Compare fewer at once.")
    for name in names:
        if table[name] is None or validation.can_predict(table[name]):
            wanted = "that model's column, such as model.predict(X)"
            raise validation.invalid(f"{argument}[{name!r}]", table[name], wanted)
    return {name: table[name] for name in names}


def _check_columns(
    y_true: ArrayLike | None, predicted: dict[Hashable, Any], scores: dict[Hashable, Any]
) -> None:
    """Refuse a model that lacks one of its two columns, and columns that do not line up."""
    if not (predicted or scores):
        raise ValueError("Pass the models' predicted labels as y_pred, or their scores as y_score.")
    if predicted and scores and predicted.keys() != scores.keys():
        name = next(name for name in predicted | scores if (name in scores) != (name in predicted))
        lacking = "y_score" if name in predicted else "y_pred"
        raise ValueError(f"{lacking} has no column {name!r}. Give each model both of its columns.")
    for argument, columns in ("y_pred", predicted), ("y_score", scores):
        first = next(iter(columns.values()), None) if y_true is None else None
        for name, column in columns.items():
            lengths = {"y_true": y_true, "the first": first, f"{argument}[{name!r}]": column}
            check_lengths("Pass one entry per row.", **lengths)
    check_index(y_true=y_true, y_pred=predicted, y_score=scores)


def _check_classes(certificates: dict[Hashable, Certificate]) -> None:
    """Refuse models with unlike classes: a mean over them, or a table of costs, would differ."""
    classes = {}
    for name, certificate in certificates.items():
        classes[name] = {claim.on for claim in certificate.claims} - {None}
    first = next(iter(classes))
    for name, of_model in classes.items():
        if of_model != classes[first]:
            unshared = validation.brief(sorted(of_model ^ classes[first], key=str))
            raise ValueError(
                f"Only one of the models {first!r} and {name!r} predicts {unshared}, which y_true "
                "lacks. List every class in labels, or mend the predictions."
            )


def _named(certificate: Certificate, name: Hashable) -> Certificate:
    before = certificate._evidence
    evidence = provenance.sealed(replace(before, description=f"{GIVEN_BY} the column {name!r}"))
    evidence._uppers.update(before._uppers)  # A name changes no bound.
    return Certificate(evidence)


def _observed_loss(certificate: Certificate) -> float:
    """Return what the models are ranked by. One with no figure comes last."""
    loss = certificate.empirical_risk
    return math.inf if math.isnan(loss) else loss


@dataclass(frozen=True)
class _Duel:
    """Tests whether one model has a lower true loss than another, wrongly at most at `level`."""

    certificates: Mapping[Hashable, Certificate]
    predictions: Mapping[Hashable, Predictions]
    gain: Gain | None  # The paired difference in the leading metric, if there is one.
    level: float

    def beats(self, rival: Hashable, name: Hashable) -> bool:
        if self.gain is None:  # Then two intervals must not overlap.
            _, upper = self._intervals[rival]
            lower, _ = self._intervals[name]
            return upper < lower
        other = self.predictions[name]
        pair = replace(
            self.predictions[rival], baseline=other.predicted, baseline_scores=other.scores
        )
        return self.gain.is_shown(pair, math.log(self.level))

    @cached_property
    def _intervals(self) -> dict[Hashable, tuple[float, float]]:
        """Each model's loss, with each end at half of the level."""
        intervals = {}
        for name, certificate in self.certificates.items():
            lead = certificate._evidence.lead
            level = Level(math.log(self.level / 2), lead.method)
            lower = lead.metric.lower(lead.counts, level)
            intervals[name] = lower.item(), lead.metric.upper(lead.counts, level).item()
        return intervals


def _gain_in(lead: Metric) -> Gain | None:
    if isinstance(lead, Rate):
        return RateGain(lead.name, rate=lead, side="lower", positive=lead.positive)
    if "scores" in lead.needs:
        return replace(ROC_AUC_DIFFERENCE, positive=lead.positive)
    return None


def _paired_rows(
    coded: CodedLabels,
    y_score: Any,  # noqa: ANN401
    labels: ArrayLike | None,
    groups: ArrayLike | None,
    gain: Gain,
) -> Predictions:
    """Return what the gain is counted from. All models have the same classes, and so codes."""
    predictions = coded.predictions(groups=encode_groups(groups, coded.truth.size))
    if not gain.needs_scores:
        return predictions
    scores, _ = read_scores(y_score, coded.classes, cast(int, gain.positive), read_declared(labels))
    return replace(predictions, scores=scores)


def _contenders(duel: _Duel) -> list[Hashable]:
    """Keep each model that none of those which did better is shown to beat."""
    ranked = list(duel.certificates)
    contenders = []
    for place, name in enumerate(ranked):
        if not any(duel.beats(rival, name) for rival in ranked[:place]):
            contenders.append(name)
    return contenders


def compare_predictions(
    y_true: ArrayLike,
    y_pred: Mapping[Any, ArrayLike] | ArrayLike | None = None,
    *,
    y_score: Mapping[Any, ArrayLike] | ArrayLike | None = None,
    metrics: str | Sequence[str] | None = None,
    pos_label: object = None,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    subgroups: SubgroupsLike = None,
    reference: object = None,
    cost_matrix: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_weight: MaxWeight = None,
    strata: ArrayLike | None = None,
    strata_by_prediction: bool = False,
    delta: float = 0.05,
    metadata: Mapping[str, object] | None = None,
) -> Comparison:
    """Certify several models from their predictions on the same fresh rows, and name the best.

    The best of K models looks better than it is, so its certificate is computed at ``delta / K``.
    A model stops being a contender if another is shown to be better at ``delta / (K - 1)``. The
    rows must be i.i.d., and **no model may have seen them**. List every model that you tried on
    them.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : dict or data frame, default=None
        Each model's predicted labels, under its name.
    y_score : dict or data frame, default=None
        Each model's scores for `pos_label`, under the same names.
    metrics : str or list of str, default=None
        Metrics to claim, as :func:`certify_predictions` takes them, but no difference. The first
        ranks the models. None is the error rate or the cost, or with only scores the ROC AUC.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. It has a default only where the
        labels are 0 and 1, -1 and 1, or booleans.
    labels : array-like of shape (n_classes,), default=None
        Every class, if some may not occur in these rows. They are taken as they are.
    groups : array-like of shape (n_samples,), default=None
        The patient, document or other independent unit that each row belongs to. Each row then
        weighs one over its group's size, and the bounds are about new groups.
    subgroups : array-like of shape (n_samples,), data frame or dict of columns, default=None
        Each value of each column is a subgroup, in which each certificate has its claims too.
    reference : label or tuple, default=None
        The subgroup that a gap or a ratio compares each other one with.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting class j for class i, in the order of
        `labels` or else sorted. The expected cost is then claimed in place of the error rate.
    sample_weight : array-like of shape (n_samples,), default=None
        For rows that were not sampled alike: one over each one's chance of being labelled, on any
        scale. The bounds are then about the whole population. It needs `max_weight` or `strata`,
        and covers rates, costs and "brier". It is no cost, and no class weight.
    max_weight : float or dict, default=None
        For rows that were each taken by a chance of their own: the largest weight that any row
        could have had. A dict by predicted class serves for one model alone. Take it from the
        sampling plan, and **never from the sample**.
    strata : array-like of shape (n_samples,), default=None
        For a fixed number of rows from each part of the population: each row's part. Every part
        must have rows here, and those of one part have one weight.
    strata_by_prediction : bool, default=False
        True declares that all rows of a stratum get one prediction, whether they were sampled or
        not. That gives tighter bounds, and serves for one model alone.
    delta : float, default=0.05
        The probability that a bound is false, and separately that the truly best model is dropped.
    metadata : dict, default=None
        Names, versions and the like, in JSON's types. Each certificate stores and seals them.

    Returns
    -------
    comparison : Comparison

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import compare_predictions
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(2000) < 0.5
    >>> errors = {"tree": 0.2, "forest": 0.1, "boosting": 0.1}
    >>> y_pred = {name: y ^ (rng.random(2000) < error) for name, error in errors.items()}
    >>> sorted(compare_predictions(y, y_pred).contenders)
    ['boosting', 'forest']
    """
    predicted = _by_model("y_pred", y_pred)
    scores = _by_model("y_score", y_score)
    _check_columns(y_true, predicted, scores)
    varies = isinstance(max_weight, Mapping) and len(set(max_weight.values())) > 1
    if len(predicted or scores) > 1 and (varies or strata_by_prediction):
        raise ValueError(
            "A max_weight that varies by class, or strata_by_prediction=True, is about one model's "
            "predictions, and does not hold for the others. Give every class the largest weight, "
            "or keep the strata and leave strata_by_prediction out."
        )
    certificates = {}
    for name in predicted or scores:
        with validation.explaining(f"This happened for the model {name!r}."):
            certificate = certify_predictions(
                y_true,
                predicted.get(name),
                y_score=scores.get(name),
                metrics=metrics,
                pos_label=pos_label,
                labels=labels,
                groups=groups,
                subgroups=subgroups,
                reference=reference,
                cost_matrix=cost_matrix,
                sample_weight=sample_weight,
                max_weight=max_weight,
                strata=strata,
                strata_by_prediction=strata_by_prediction,
                delta=delta,
                metadata=metadata,
            )
        certificates[name] = _named(certificate, name)
        lead = certificate._evidence.lead.metric
        if not lead.has_direction:
            wanted = f"led by another metric, since no model is best by its {lead.wording}"
            raise validation.invalid("metrics", metrics, wanted)

    _check_classes(certificates)
    ranked = sorted(certificates, key=lambda name: _observed_loss(certificates[name]))
    certificates = {name: certificates[name] for name in ranked}
    winner = certificates[ranked[0]]
    gain = _gain_in(lead) if sample_weight is None else None
    units = None if winner.unit == "row" else groups
    predictions = {}
    for name in ranked:
        score = scores.get(name)
        coded = read_labels(read_predictions(y_true, predicted.get(name), score, None, labels))
        if scores and pos_label is None:  # For the other class, the worst AUC would be the best.
            default_positive(coded.labels, "pos_label")
        if gain is not None:
            predictions[name] = _paired_rows(coded, score, labels, units, gain)
    duel = _Duel(certificates, predictions, gain, delta / max(len(ranked) - 1, 1))
    return Comparison(certificates, ranked[0], reissue(winner, len(ranked), []), _contenders(duel))
