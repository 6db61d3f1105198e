"""Notice arguments that are legal but probably will not give what the user meant."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy.stats import mannwhitneyu

from .. import _validation as validation
from .._certificate.claims import Caveat, as_label
from .._data.columns import LabelColumn
from .._data.dataset import Dataset
from .._metrics.counts import UNLABELLED, Predictions
from .._typing import Floats, Labels

_FEWEST_MISSPELT = 10
_FEWEST_DIFFERING = 50


def check_direction(seen: Predictions, data: Dataset) -> None:
    """Warn of a column of scores that is clearly that of the other class."""
    label = validation.brief(data.classes[data.metrics.positive])
    some = seen.take(np.arange(0, seen.rows.size, max(seen.rows.size // 5000, 1)))
    positive, scores = some.truth == data.metrics.positive, cast(Floats, some.scores)
    if positive.any() and not positive.all():
        test = mannwhitneyu(
            scores[positive], scores[~positive], alternative="less", method="asymptotic"
        )
        if test.pvalue < 1e-6:
            validation.warn(
                f"The scores are lower on the positive class, {label}. If they are those of the "
                "other one, pass that as pos_label."
            )


def unknown_labels(
    truth: LabelColumn, known: Labels, predicted: LabelColumn, baseline: LabelColumn
) -> Iterator[Caveat]:
    """Notice a true label that neither model has, on rows where they differ. It may be no class."""
    numbers = {as_label(label): i for i, label in enumerate(known.tolist())}
    differ = predicted.numbered(numbers) != baseline.numbered(numbers)
    n_known, labels = len(numbers), truth.numbered(numbers)[differ]
    if (unknown := labels[labels >= n_known]).size:
        text = (
            f"Of the {labels.size:,} rows where the two models differ, {unknown.size:,} have a "
            f"label that neither has, such as {list(numbers)[unknown[0]]!r}. Both count as wrong "
            "there. If it marks a missing label, the difference is too small: write None or NaN."
        )
        yield Caveat(
            text, "guaranteed" if 2 * unknown.size < labels.size else "indicative", warns=True
        )


def misspelt_baseline(
    truth: LabelColumn, known: Labels, predicted: LabelColumn, baseline: LabelColumn
) -> Iterator[Caveat]:
    """Notice a baseline with another name for one of the model's labels. It would seem to err."""
    numbers = {as_label(label): i for i, label in enumerate(known.tolist())}
    y, own = truth.numbered(numbers), predicted.numbered(numbers)
    n_known, theirs = len(numbers), baseline.numbered(numbers)
    unknown = theirs[(theirs >= n_known) & (y != UNLABELLED)]
    if unknown.size < _FEWEST_MISSPELT:
        return
    n_lacking = np.sum(~np.isin(own, theirs))  # Few, if it abstains and misses a rare class.
    if 2 * n_lacking >= np.sum(theirs >= n_known):
        text = (
            f"On {unknown.size:,} labelled rows the baseline predicts a label that occurs nowhere "
            f"else, such as {list(numbers)[unknown[0]]!r}, and it lacks one of the model's. That "
            "is not guaranteed to be an error, so spell the labels alike."
        )
        yield Caveat(text, warns=True)


def only_differing_rows(
    truth: LabelColumn, predicted: LabelColumn, baseline: LabelColumn
) -> Iterator[Caveat]:
    """Notice that the rows where a model and its baseline agree were left out."""
    numbers: dict[object, int] = {}
    y, own, theirs = (each.numbered(numbers) for each in (truth, predicted, baseline))
    each_wins = (y == own).any() and (y == theirs).any()
    if y.size >= _FEWEST_DIFFERING and each_wins and (own != theirs).all():
        text = (
            f"The two models differ on all {y.size:,} rows, which suggests that the rows were "
            "picked for that. So the bounds are not guaranteed. Pass the rows where they agree "
            "too, with None as their label."
        )
        yield Caveat(text, warns=True)
