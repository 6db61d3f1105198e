"""Read how the rows were sampled: their weights, and the largest possible ones or their strata."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._metrics.base import Metric
from .._metrics.counts import are_given
from .._metrics.methods import CHANCES, QUOTAS
from .._metrics.weighted import Plan, Strata, can_weigh
from .._typing import Codes, Floats, Json, Label
from .labels import as_array, as_label, read_groups
from .scores import as_numbers

MaxWeight: TypeAlias = float | Mapping[Any, float] | None

_LIGHTEST = 1e-40
_HEAVIEST = 1e40
_NEVER = _LIGHTEST  # The largest weight of rows that cannot occur.
_ROUNDING = 1 + 1e-6  # Weights in single precision, or computed in another order, differ by less.
_WHAT_IT_IS = (
    "max_weight is the largest weight that any row could have had: one over the smallest chance of "
    "review in your sampling plan, on the scale of sample_weight. If flagged rows had a chance of "
    "1/2 and the others of 1/50, pass max_weight={1: 2, 0: 50}, by predicted class, or just 50. "
    "Never read it from the sample, which may hold none of the heaviest rows."
)
_FOR_UNSEEN = (
    "Give float('inf') to a class whose rows had no chance: that leaves the others' precisions, "
    "but no recall. Give any other the largest weight that a row predicted as it could have had."
)


@dataclass(frozen=True)
class Weighting:
    """The user's four arguments."""

    sample_weight: ArrayLike
    max_weight: MaxWeight
    strata: ArrayLike | None
    by_prediction: bool

    @classmethod
    def check(
        cls,
        sample_weight: ArrayLike | None,
        max_weight: MaxWeight,
        strata: ArrayLike | None,
        by_prediction: bool,
    ) -> Self | None:
        """Refuse arguments that do not describe one way to sample. Return None for plain rows."""
        validation.check_flag("strata_by_prediction", by_prediction)
        if by_prediction and strata is None:
            raise ValueError("strata_by_prediction=True needs strata. Pass each row's stratum.")
        if sample_weight is None:
            if strata is None and max_weight is None:
                return None
            raise ValueError(
                f"{'max_weight' if strata is None else 'strata'} needs sample_weight: for each "
                "row, the number of rows in the population that it stands for."
            )
        if strata is None and max_weight is None:
            raise ValueError(
                f"sample_weight needs max_weight, or strata. {_WHAT_IT_IS} If you took a fixed "
                "number of rows from each stratum, pass strata instead. For the costs of "
                "mistakes, pass cost_matrix and no weights."
            )
        if strata is not None and not isinstance(max_weight, Mapping | None):
            raise ValueError(
                "Got both a number as max_weight, and strata. Pass strata if you took a fixed "
                "number of rows from each, and max_weight if each row had a chance of its own."
            )
        return cls(sample_weight, max_weight, strata, bool(by_prediction))

    @classmethod
    def restore(
        cls, stored: Mapping[str, Any], sample_weight: ArrayLike, strata: ArrayLike | None
    ) -> Self:
        """Put a certificate's `describe` together with the columns that it does not hold."""
        max_weight = stored.get("max_weight")
        if isinstance(max_weight, list):
            max_weight = {label: math.inf if most is None else most for label, most in max_weight}
        return cls(sample_weight, max_weight, strata, bool(stored.get("strata_by_prediction")))

    def check_metrics(self, requested: Sequence[Metric]) -> None:
        """Refuse a metric that no theorem here bounds on such rows."""
        for metric in requested:
            if not can_weigh(metric):
                raise ValueError(
                    f"No theorem here covers sample_weight with the metric {metric.name!r}. Pass "
                    "y_pred, and as metrics only rates such as 'recall' and 'f1', or 'brier'."
                )
            if self.strata is not None and "truth" not in metric.needs:
                raise ValueError(
                    f"The strata's shares are taken as exact, and may fix the {metric.wording}. "
                    "It needs no labels, so bound it on the whole table: certify_predictions("
                    f"None, y_pred, metrics={metric.name!r})."
                )

    def check_declaration(self, predicted: Codes, classes: Sequence[Label]) -> None:
        """Refuse declared strata that leave no room for rows which had a chance of review."""
        given = _read_max_weight(self.max_weight)
        if not (self.by_prediction and isinstance(given, dict)):
            return
        of_strata = {classes[code] for code in np.unique(predicted).tolist()}
        for label, most in given.items():
            if label not in of_strata and most < math.inf:
                raise ValueError(
                    f"max_weight gives rows predicted as {label!r} a chance of review, but by "
                    "strata_by_prediction=True no stratum has any. If they had no chance, give "
                    "that class float('inf'). If there are none, leave strata_by_prediction out."
                )

    def describe(self, plan: Plan, predicted: Codes, classes: Sequence[Label]) -> dict[str, Json]:
        """Return what a certificate says of its sampling."""
        facts: dict[str, Json] = {}
        if plan.strata is not None:
            facts["n_strata"] = plan.strata.sizes.size
            facts["strata_by_prediction"] = self.by_prediction
        given = _read_max_weight(self.max_weight)
        if isinstance(given, dict):
            pairs = [[label, None if most == math.inf else most] for label, most in given.items()]
            facts["max_weight"] = pairs
        elif given is not None:
            facts["max_weight"] = given
        if are_given(predicted):  # By this a reader can see that the weights are upside down.
            shares = np.bincount(predicted, plan.weights, len(classes)) / plan.weights.sum()
            facts["least_predicted"] = [
                classes[int(shares.argmin())],
                round(float(shares.min()), 6),
            ]
        return facts

    def plan(self, predicted: Codes, classes: Sequence[Label]) -> Plan:
        """Check the arguments against one model's predictions."""
        weights = _read_weights(self.sample_weight, predicted.size)
        given = _read_max_weight(self.max_weight)
        if not are_given(predicted) and (self.by_prediction or isinstance(given, dict)):
            name = "strata_by_prediction" if self.by_prediction else "A dict as max_weight"
            raise ValueError(f"{name} needs the predicted labels. Pass y_pred=...")
        if are_given(predicted) and not isinstance(given, dict):
            _refuse_unseen_prediction(predicted, classes)

        strata = None if self.strata is None else _read_strata(self, weights, predicted, classes)
        if given is not None:
            most = _max_weights(given, weights, predicted, classes)
        elif self.by_prediction:
            most = np.full(len(classes) + 1, _NEVER)
            np.maximum.at(most, predicted, weights)
        else:
            most = np.full(len(classes) + 1, weights.max())
        has_quotas = strata is not None and strata.sizes.size > 1  # One stratum's rows are i.i.d.
        return Plan(QUOTAS if has_quotas else CHANCES, weights, most, strata)


def _refuse_unseen_prediction(predicted: Codes, classes: Sequence[Label]) -> None:
    """The model may never predict a class, or nobody may have reviewed the rows where it does."""
    is_seen = np.bincount(predicted, minlength=max(len(classes), 2)) > 0
    if not is_seen.all():
        unseen = repr(classes[int(is_seen.argmin())]) if len(classes) > 1 else "another class"
        raise ValueError(
            f"No row here is predicted as {unseen}, so perhaps such rows had no chance of review. "
            f"Pass max_weight as a dict with every class, also beside strata. {_FOR_UNSEEN}"
        )


def _read_weights(sample_weight: ArrayLike, n_rows: int) -> Floats:
    table = as_array(sample_weight)
    if table.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"sample_weight must have one number per row, {n_rows:,} in all; got "
            f"{table.shape or validation.brief(sample_weight)}. Pass a column's values, for the "
            "labelled rows alone."
        )
    weights = as_numbers("sample_weight", table.reshape(-1, 1))[:, 0]
    is_legal = (weights >= _LIGHTEST) & (weights <= _HEAVIEST)
    if not is_legal.all():
        row = is_legal.argmin()
        raise ValueError(
            f"sample_weight is {weights[row]:g} at row {row}, but must be above 0 and finite, from "
            f"{_LIGHTEST:g} to {_HEAVIEST:g}. Give each row one over its chance of review."
        )
    return weights


def _read_max_weight(max_weight: object) -> float | dict[Label, float] | None:
    """A class that had no chance of review has an infinite weight."""
    if max_weight is None:
        return None
    if validation.is_number(max_weight) and _LIGHTEST <= max_weight <= _HEAVIEST:
        return float(max_weight)
    if isinstance(max_weight, Mapping) and all(map(validation.is_number, max_weight.values())):
        are_labels = not any(map(validation.is_missing, max_weight))
        if are_labels and all(most >= _LIGHTEST for most in max_weight.values()):
            return {as_label(label): float(most) for label, most in max_weight.items()}
    wanted = "a finite number above 0, or a dict by class (from a Series, by to_dict)"
    raise ValueError(f"{validation.invalid('max_weight', max_weight, wanted)} {_WHAT_IT_IS}")


def _max_weights(
    given: float | dict[Label, float], weights: Floats, predicted: Codes, classes: Sequence[Label]
) -> Floats:
    """Return the most that a row could weigh, for each predicted class and then for any other."""
    if isinstance(given, float):
        most = np.full(len(classes) + 1, given)
    else:
        lacking = [label for label in classes if label not in given]
        if lacking or len(given) < 2:
            which = f"the class {lacking[0]!r}" if lacking else "a second class"
            raise ValueError(
                f"max_weight lacks {which}; it has {validation.brief(list(given))}."
                f" List every class. {_FOR_UNSEEN}"
            )
        others = [weight for label, weight in given.items() if label not in classes]
        most = np.array([*(given[label] for label in classes), max(others, default=_NEVER)])
    is_heavier = weights > most[predicted] * _ROUNDING
    if is_heavier.any():
        row = is_heavier.argmax()
        raise ValueError(
            f"sample_weight is {weights[row]:.8g} at row {row}, above its max_weight of "
            f"{most[predicted[row]]:.8g}. {_WHAT_IT_IS}"
        )
    np.maximum.at(most, predicted, weights)  # Only by their rounding.
    return most


def _read_strata(
    weighting: Weighting, weights: Floats, predicted: Codes, classes: Sequence[Label]
) -> Strata:
    column = read_groups("strata", cast(ArrayLike, weighting.strata), weights.size)
    unsampled = column.declared - set(column.stored)
    if unsampled:
        raise ValueError(
            f"strata has the category {min(unsampled, key=str)!r}, but no row of it. Label some of "
            "its rows. If the population has none, remove that category."
        )
    codes = column.codes
    sizes = np.bincount(codes)
    first = np.full(sizes.size, codes.size)  # Each stratum's first row.
    np.minimum.at(first, codes, np.arange(codes.size))
    like = first[codes]

    differs = np.abs(weights - weights[like]) > weights * (_ROUNDING - 1)
    if differs.any():
        row = differs.argmax()
        raise ValueError(
            f"Rows {like[row]} and {row} are of one stratum, but weigh {weights[like[row]]:.8g} "
            f"and {weights[row]:.8g}. Give each row its stratum's rows in the population, divided "
            "by those that are labelled. For chances that vary, pass max_weight and no strata."
        )
    differs = predicted != predicted[like]
    if weighting.by_prediction and differs.any():
        row = differs.argmax()
        raise ValueError(
            f"strata_by_prediction=True, but rows {like[row]} and {row} are of one stratum, and "
            f"are predicted as {classes[predicted[like[row]]]!r} and {classes[predicted[row]]!r}. "
            "Leave it out, unless the strata were made from this very model's predictions."
        )
    shares = np.bincount(codes, weights) / weights.sum()
    return Strata(codes, sizes, shares, predicted[first] if weighting.by_prediction else None)
