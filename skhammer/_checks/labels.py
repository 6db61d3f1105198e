"""Notice labels that would make a comparison with a baseline look better than it is."""

from collections.abc import Iterator

import numpy as np

from .._certificate.claims import Caveat
from .._data.columns import CodedLabels
from .._metrics.counts import UNLABELLED
from .._typing import Codes

_FEWEST_MISSPELT = 10
_FEWEST_DIFFERING = 50


def unknown_labels(coded: CodedLabels, baseline: Codes) -> Iterator[Caveat]:
    """Notice a true label that neither model has, on rows where they differ. It may be no class."""
    truth = coded.truth[coded.predicted != baseline]
    is_known = np.isin(truth, coded.known) | np.isin(truth, baseline)
    unknown = truth[~is_known & (truth != UNLABELLED)]
    if unknown.size:
        text = (
            f"Of the {truth.size:,} rows where the two models differ, {unknown.size:,} have a "
            f"label that neither has, such as {coded.labels[unknown[0]]!r}. Both count as wrong "
            "there. If it marks a missing label, the difference is too small: write None or NaN."
        )
        is_rare = 2 * unknown.size < truth.size
        yield Caveat(text, "guaranteed" if is_rare else "indicative", warns=True)


def misspelt_baseline(coded: CodedLabels, baseline: Codes) -> Iterator[Caveat]:
    """Notice a baseline with another name for one of the model's labels. It would seem to err."""
    is_strange = baseline >= coded.n_classes
    counted = baseline[is_strange & (coded.truth != UNLABELLED)]
    if counted.size < _FEWEST_MISSPELT:
        return
    # These are few, if it abstains and misses a rare class.
    n_lacking = np.sum(~np.isin(coded.predicted, baseline))
    if 2 * n_lacking >= is_strange.sum():
        text = (
            f"On {counted.size:,} labelled rows the baseline predicts a label that occurs nowhere "
            f"else, such as {coded.labels[counted[0]]!r}, and it lacks one of the model's. That "
            "is not guaranteed to be an error, so spell the labels alike."
        )
        yield Caveat(text, warns=True)


def only_differing_rows(coded: CodedLabels, baseline: Codes) -> Iterator[Caveat]:
    """Notice that the rows where a model and its baseline agree were left out."""
    truth = coded.truth
    both_win = (truth == coded.predicted).any() and (truth == baseline).any()
    if truth.size >= _FEWEST_DIFFERING and both_win and (coded.predicted != baseline).all():
        text = (
            f"The two models differ on all {truth.size:,} rows, which suggests that the rows were "
            "picked for that. So the bounds are not guaranteed. Pass the rows where they agree "
            "too, with None as their label."
        )
        yield Caveat(text, warns=True)
