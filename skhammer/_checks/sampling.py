"""Notice rows that were plainly picked, or put in order, by what they hold."""

import math

import numpy as np
from scipy.stats import hypergeom

from .._certificate.claims import Caveat
from .._data.columns import CodedLabels
from .._data.subgroups import Subgroups
from .._metrics.counts import UNLABELLED
from .._typing import Codes

_FEWEST_DIFFERING = 50
_LOG_SIGNIFICANCE = math.log(1e-10)  # A stream may be looked at very often.


def only_differing_rows(coded: CodedLabels, baseline: Codes) -> list[Caveat]:
    """Notice that the rows where a model and its baseline agree were left out."""
    truth = coded.truth
    both_win = (truth == coded.predicted).any() and (truth == baseline).any()
    if truth.size >= _FEWEST_DIFFERING and both_win and (coded.predicted != baseline).all():
        text = (
            f"The two models differ on all {truth.size:,} rows, which suggests that the rows were "
            "picked for that. So the bounds are not guaranteed. Pass the rows where they agree "
            "too, with None as their label. If they never agree, certify each model on its own."
        )
        return [Caveat(text, warns=True)]
    return []


def _is_sorted(codes: Codes) -> bool:
    """Tell whether the commonest value has far fewer runs than a random order gives it."""
    is_commonest = codes == np.bincount(codes).argmax()
    n_runs = np.count_nonzero(np.diff(is_commonest.astype(int), prepend=0) == 1)
    n_rows = np.count_nonzero(is_commonest)
    n_places = codes.size - n_rows + 1  # Where a run could begin.
    if n_runs * codes.size >= n_rows * n_places:  # At least as many as are expected.
        return False
    return bool(hypergeom.logpmf(n_runs, codes.size, n_places, n_rows) < _LOG_SIGNIFICANCE)


def check_stream(coded: CodedLabels, groups: Codes | None, subgroups: Subgroups | None) -> None:
    """Refuse rows in an order from which the first so many are no random sample."""
    otherwise = "If these are all the rows, and you look only once, pass anytime=False."
    first_rows = np.arange(coded.truth.size)
    if groups is not None:
        changes = np.diff(groups, prepend=-1)  # They are numbered as they first appear.
        if changes.min() < 0:
            raise ValueError(
                f"With anytime=True each group must come whole, but row {np.argmax(changes < 0)} "
                "goes back to an earlier one. Large groups would then come first. Shuffle the "
                f"groups, and add all rows of each together. {otherwise}"
            )
        first_rows = np.flatnonzero(changes)

    columns = [("labels", coded.truth), ("predictions", coded.predicted)]
    if subgroups is not None:
        columns += [("subgroups", codes) for _, codes in subgroups.columns]
    for name, codes in columns:
        if UNLABELLED not in codes and _is_sorted(codes[first_rows]):
            raise ValueError(
                f"With anytime=True the rows must come in a random order, but these are sorted by "
                f"their {name}. Shuffle the whole file, before you take its first rows. {otherwise}"
            )
