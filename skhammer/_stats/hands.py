"""Deal independent units into hands at random. docs/theory.md has the proofs that rest on this.

No result may depend on the order of the rows, so the deal is seeded by a hash of what they hold.
A fixed seed would always deal the same ranks alike. With tied scores the same rows come up often,
and one lucky deal of them would too, so the AUC takes the median of several.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._typing import Bools, Floats, Ints, Rows

_DEALS = 63  # Odd, so that the median is one of them. With 31, a known sample is lucky in most.
_SMALLEST_FOR_TWO = 500  # The units of the rarer class, from which on a hand gets two of them.


def _bits(seed: int, count: int) -> NDArray[np.uint64]:
    """Return random words that are the same under every version of NumPy."""
    return np.random.PCG64(seed).random_raw(count)


def shuffles(columns: Ints, units: Rows, count: int) -> Iterator[tuple[Rows, Floats]]:
    """Yield random orders of the units, and a uniform number for each place in it.

    `columns` has all that is known of each row, and `units` numbers the rows' units from 0.
    """
    order = np.lexsort(columns)
    rows = columns[:, order].astype("<i8")
    kinds = np.cumsum(np.diff(rows, prepend=-1).any(axis=0))
    keys = np.zeros(units.max() + 1, dtype="<u8")  # Only units with equal rows share one.
    np.add.at(keys, units[order], _bits(0, order.size + 1)[kinds])
    digest = hashlib.sha256(rows.tobytes() + np.sort(keys).tobytes()).digest()
    by_key = np.argsort(keys)
    for turn in range(count):
        places, uniform = _bits(int.from_bytes(digest) + turn, 2 * keys.size).reshape(2, -1)
        yield by_key[np.argsort(places)], (uniform >> np.uint64(11)) / 2.0**53


def _n_hands(n_rarer: int) -> int:
    """Larger hands compare more pairs, but fewer hands leave more room for an unseen one."""
    per_hand = int((8 * n_rarer / _SMALLEST_FOR_TWO) ** (1 / 3) + 1e-9)
    return n_rarer // max(per_hand, 1)


def _auc_of_each(hands: Rows, ranks: Ints, is_positive: Bools, weights: Floats) -> Floats:
    """Return each hand's weighted AUC. A tie counts as one half."""
    n_ranks = int(ranks.max()) + 1
    order = np.argsort(weights, kind="stable")  # Then no sum depends on the order of the rows.
    cells, cell_of = np.unique((hands * n_ranks + ranks)[order], return_inverse=True)
    hand_of = cells // n_ranks
    positives = np.bincount(cell_of, (weights * is_positive)[order])
    negatives = np.bincount(cell_of, (weights * ~is_positive)[order])
    all_negatives = np.bincount(hand_of, negatives)
    in_earlier_hands = np.cumsum(all_negatives) - all_negatives
    beaten = np.cumsum(negatives) - negatives / 2 - in_earlier_hands[hand_of]
    n_pairs = np.bincount(hand_of, positives) * all_negatives
    return np.clip(np.bincount(hand_of, positives * beaten) / n_pairs, 0, 1)


def weighted_auc(is_positive: Bools, scores: Floats, weights: Floats) -> float:
    """Return the AUC of all rows, as scikit-learn's with these weights. Both classes must occur."""
    _, ranks = np.unique(scores, return_inverse=True)
    return _auc_of_each(np.zeros_like(ranks), ranks, is_positive, weights).item()


def _deal(is_positive: Bools, units: Rows, order: Rows, picked: Floats) -> Rows:
    """Return each row's hand, or -1.

    The `picked` one of its rows fixes each unit's label, and its rows with that label stand for it.
    If that row is not among these, as in a subgroup, the unit is left out.
    """
    is_picked_positive = picked < np.bincount(units, is_positive)[order]
    positives = order[is_picked_positive]
    negatives = order[~is_picked_positive & (picked < np.bincount(units)[order])]
    n_hands = _n_hands(min(positives.size, negatives.size))
    hand_of = np.full((2, order.size), -1)  # By a row's label, and its unit.
    if n_hands:
        hand_of[0, negatives] = np.arange(negatives.size) % n_hands
        hand_of[1, positives] = np.arange(positives.size) % n_hands
    return np.where(is_positive, hand_of[1, units], hand_of[0, units])


def aucs(is_positive: Bools, scores: list[Floats], units: Rows, sizes: Ints) -> Iterator[Floats]:
    """For each deal, yield each model's AUCs on independent hands, whose mean is its true AUC.

    `sizes` has the number of each unit's rows, even of those that are not among these.
    """
    ranks = [np.unique(column, return_inverse=True)[1] for column in scores]
    known = np.array([is_positive, sizes[units], *ranks])
    for order, uniform in shuffles(known, units, _DEALS):
        hands = _deal(is_positive, units, order, uniform * sizes[order])
        dealt = hands >= 0
        if not dealt.any():
            yield np.zeros((len(scores), 0))
            continue
        weights = 1 / np.bincount(units[dealt])[units[dealt]]
        of_models = []
        for column in ranks:
            of_models.append(_auc_of_each(hands[dealt], column[dealt], is_positive[dealt], weights))
        yield np.array(of_models)
