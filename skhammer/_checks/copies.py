"""Look for test rows that are copies of training rows, or of one another.

Independent rows can be equal by chance, so a copy alone proves nothing. These checks are
safeguards, and only the bound on the uncopied rows rests on a theorem.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.stats import beta, binom, gamma, poisson
from sklearn.frozen import FrozenEstimator

from .._certificate.claims import Caveat
from .._data.subgroups import Subgroups
from .._data.tables import Column, columns_of, take, take_columns, width
from .._fitting.wrappers import layers, parts_of, through_steps
from .._metrics.counts import UNLABELLED, Predictions
from .._typing import Bools, Codes, Ints, Rows, Subject, Table
from .hashes import Keys, joined, lasting_keys, row_keys, sample_keys, words_of

_SIGNIFICANCE = 0.001
_FEWEST_COPIES = 5
_MOST_SEARCHED = 100_000
COPIES_REMEDY = (
    "If rows were copied, pass each only once. If they are independent and only repeat by chance, "
    "declare that with one group for each row of X, groups=np.arange(n_rows), which costs nothing."
)
_REMEDY_IN_GROUPS = (
    "If rows were copied, put each in one group with its copies. If the groups are independent and "
    "only share rows by chance, add their IDs to X, as a column that the model drops."
)


class Copies(NamedTuple):
    """Where copies put a bound in doubt: a caveat, and the predictions of the other rows."""

    caveats: tuple[Caveat, ...] = ()
    uncopied: Predictions | None = None


# Fits the drawn member again on some rows, and predicts its held-out ones. None if that fails.
PredictAfterRefit: TypeAlias = Callable[[Rows], Predictions | None]


class Training(NamedTuple):
    """What a hammer knows of all rows of X, beside the predictions of the held-out ones."""

    labels: Codes
    groups: Codes | None
    trained: Bools | None = None  # The drawn member's training rows, unless it is frozen.
    refit: PredictAfterRefit | None = None


def is_repeated_whole(times: Ints) -> bool:
    """Chance does not repeat every distinct row twice, or every one three times.

    A table of combinations may share a small factor too, but then no row is that rare.
    """
    factor = np.gcd.reduce(times)
    return times.size >= 12 and (factor > 4 or 1 < factor == times.min())


def _n_possible(column: Column) -> float:
    """Estimate how many values a column of distinct rows can take: its own, or its grid's."""
    n_values = np.unique(words_of(column)).size
    if n_values <= 16:
        return n_values
    if isinstance(column, np.ndarray) and column.dtype.kind in "if":
        values = np.unique(column[np.isfinite(column)].astype(float))
        with np.errstate(over="ignore"):
            return float(np.ptp(values) / np.diff(values).min(initial=np.inf) + 1)
    if 4 * n_values <= len(column):
        return n_values
    return math.inf  # It is a text or an ID.


def _is_coarse(distinct: Table, times: Ints, n_labelled: int) -> bool:
    """Tell whether X, whose distinct rows occur so often, is too coarse to tell rows apart."""
    n_rows = times.sum()
    n_combinations = 1.0
    for column in columns_of(distinct):
        n_possible = _n_possible(column)
        if n_possible > n_rows:
            return False
        n_combinations *= n_possible
    # Either the rows fill half of that grid, or equal ones often differ in label, as no copies do.
    labels_differ = n_labelled - times.size >= max(np.count_nonzero(times > 1) / 10, 3)
    return times.size <= 8 or 2 * times.size >= n_combinations or labels_differ


def _hybrids_recur(X: Table, times: Ints) -> bool:
    """Tell whether rows made of the halves of two others are in X too, as chance would have it.

    No copying makes those. Columns that depend on each other leave fewer of them and fewer distinct
    rows, so the share to reach falls with both. Its factor of 4 was set on benchmarks/copies.py.
    """
    n_columns = width(X)
    if n_columns is None:
        return False
    halves = np.array_split(np.arange(n_columns), 2)
    try:
        left, right = [row_keys(take_columns(X, half)) for half in halves]
    except Exception:  # Its rows differ in length, say.
        return False
    other = np.random.default_rng(0).permutation(left.size)
    is_hybrid = (left != left[other]) & (right != right[other])
    if not is_hybrid.any():
        return False
    is_found = np.isin(joined(left, right[other]), joined(left, right))
    repeated_share = times[times > 1].sum() / left.size
    return bool(4 * is_found[is_hybrid].mean() >= repeated_share * times.size / left.size)


def _count_distinct(ids: Ints, cells: Codes, rows: Bools, times: int = 1) -> Ints:
    """Count in each cell the distinct rows among these that occur at least so many times."""
    n_cells = int(cells.max()) + 1
    keys, counts = np.unique(ids[rows] * n_cells + cells[rows], return_counts=True)
    return np.bincount(keys[counts >= times] % n_cells, minlength=n_cells)


def _mostly_repeated(
    ids: Ints, groups: Codes | None, partitions: Sequence[Codes], fewest: int
) -> bool:
    """Tell whether most distinct rows of some cell occur in more than one independent unit."""
    counted = np.ones(ids.size, dtype=bool)
    if groups is not None:  # Copies within one group count once already.
        _, firsts = np.unique(ids * (groups.max() + 1) + groups, return_index=True)
        counted = np.isin(np.arange(ids.size), firsts)
    for cells in partitions:
        n_distinct = _count_distinct(ids, cells, counted)
        n_repeated = _count_distinct(ids, cells, counted, times=2)
        if np.any((2 * n_repeated > n_distinct) & (n_repeated >= fewest)):
            return True
    return False


def _gains(
    ids: Ints, training: Training, predictions: Predictions, partitions: list[Codes]
) -> bool:
    """Fit without the copies, and test whether the model then errs more often on the copied rows.

    This is a sign test in each cell, where a distinct row counts once. The classes are pooled,
    since any refit shifts a little toward one of them. A gain in one class still shows, because
    only the copied rows whose outcome changes are counted.
    """
    if training.trained is None or training.refit is None:
        return False
    held_out = ids[predictions.rows]
    times_trained = np.bincount(ids[training.trained], minlength=ids.size)
    shared = np.unique(held_out[times_trained[held_out] > 0])
    shared = shared[np.argsort(times_trained[shared], kind="stable")]
    leaves_half = np.cumsum(times_trained[shared]) <= training.trained.sum() / 2
    shared = shared[leaves_half]
    if 0.5**shared.size > _SIGNIFICANCE:
        return False

    without = training.refit(np.flatnonzero(training.trained & ~np.isin(ids, shared)))
    wrong = np.ones(held_out.size, dtype=bool) if without is None else without.wrong
    got_worse = wrong & ~predictions.wrong
    got_better = ~wrong & predictions.wrong
    tested = np.isin(held_out, shared)
    for cells in partitions:
        lost = _count_distinct(held_out, cells, tested & got_worse)
        won = _count_distinct(held_out, cells, tested & got_better)
        usual = 0.5
        if without is not None:
            # Fewer rows make a worse model. The other rows show by how much, less a standard error.
            lost_elsewhere = _count_distinct(held_out, cells, ~tested & got_worse)
            won_elsewhere = _count_distinct(held_out, cells, ~tested & got_better)
            usual = np.maximum(beta.ppf(0.16, lost_elsewhere + 1, won_elsewhere + 1), 0.5)
        chances = binom.sf(lost - 1, lost + won, usual)
        if np.any(chances < _SIGNIFICANCE / chances.size):
            return True
    return False


def check_copies(
    X: Table,
    predictions: Predictions,
    subgroups: Subgroups | None = None,
    *,
    training: Training | None = None,
    answered: Bools | None = None,
) -> Copies:
    """Notice copies that inflate the sample of some claim, or that the model gains from.

    A finished model has no `training`, and its predictions are of all rows of X in their order.
    """
    try:
        keys = row_keys(X)
    except Exception:  # Only the model knows how to read this X.
        return Copies()
    if np.all(np.diff(np.sort(keys))):
        return Copies()
    if training is None:
        labels = np.where(predictions.truth == UNLABELLED, predictions.predicted, predictions.truth)
        predictions = replace(predictions, truth=labels)
        training = Training(labels, predictions.groups)

    _, firsts, ids, times = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    labelled_ids = ids * predictions.n_classes + training.labels
    _, labelled_times = np.unique(labelled_ids, return_counts=True)
    is_tiled = is_repeated_whole(labelled_times)
    if not is_tiled:
        is_coarse = _is_coarse(take(X, firsts), times, labelled_times.size)
        if is_coarse or _hybrids_recur(X, times):
            return Copies()

    partitions = [np.zeros_like(predictions.truth)]  # Each way in which the claims part the rows.
    if subgroups:
        partitions += [codes[predictions.rows] for _, codes in subgroups.columns]
    if answered is not None:
        partitions.append(answered.astype(np.int32))
    with_classes = [*partitions, predictions.truth, predictions.predicted]
    held_out = ids[predictions.rows]
    inflates = _mostly_repeated(held_out, predictions.groups, with_classes, _FEWEST_COPIES)
    if is_tiled and not inflates:
        inflates = _mostly_repeated(ids, training.groups, [np.zeros_like(training.labels)], 1)
    if inflates:
        reason = "Each counts as independent"
    elif _gains(ids, training, predictions, partitions):
        reason = "The model errs more often on them when it is fitted without those"
    else:
        return Copies()
    return _report(ids, training.trained, predictions, subgroups, reason)


def _report(
    ids: Ints,
    trained: Bools | None,
    predictions: Predictions,
    subgroups: Subgroups | None,
    reason: str,
) -> Copies:
    held_out = ids[predictions.rows]
    n_copies = held_out.size - np.unique(held_out).size
    finding = f"{n_copies:,} of the {held_out.size:,} rows are exact copies of others"
    uncopied = None
    if trained is not None:
        copied = np.isin(held_out, ids[trained])
        if copied.any():
            uncopied = predictions.take(~copied)
            finding = (
                f"{copied.sum():,} of the {held_out.size:,} held-out rows have an exact copy among "
                "the training rows"
            )
    remedy = COPIES_REMEDY if predictions.groups is None else _REMEDY_IN_GROUPS
    text = f"{finding}. {reason}, so the bound is not guaranteed. {remedy}"

    spared: tuple[Subject, ...] = ()
    if subgroups:
        repeats = np.bincount(ids)[held_out] > 1
        is_clean: list[bool] = []
        for n_values, codes in subgroups.columns:
            is_clean.extend(np.bincount(codes[predictions.rows], repeats, n_values) == 0)
        spared = tuple(compress(subgroups.names, is_clean))
    if spared:
        text += " A subgroup with no repeated row keeps its guarantee."
    return Copies((Caveat(text, warns=True, spares=spared),), uncopied)


def keys_of_fit(model: object) -> Keys | None:
    """Return the keys that a hammer kept of its rows, or None for any other model."""
    return getattr(layers(model)[-1], "_row_keys", None)


def as_fitted(model: object, X: Table, rows: Rows) -> Table:
    """Give rows the form that those of a hammer's fit had: after its steps, and in its columns."""
    *outer, hammer = layers(model)
    table: Any = through_steps(outer, take(X, rows))
    names = getattr(hammer, "feature_names_in_", None)
    is_frame = hasattr(table, "columns") and not hasattr(table, "column_names")
    if names is not None and is_frame and set(names) <= set(table.columns):
        return table[list(names)]
    return table


def _was_fitted_on(model: object, X: Table, rows: Rows) -> bool:
    """Tell whether a hammer's fit had these rows, or more of them than chance would give.

    By Cauchy-Schwarz, for any two populations, the rows that occur once in both tables are expected
    to number at most twice the geometric mean of those that occur twice in each.
    """
    fitted_on = keys_of_fit(model)
    if fitted_on is None:
        return False
    if rows.size > _MOST_SEARCHED:
        rows = np.random.default_rng(0).choice(rows, _MOST_SEARCHED, replace=False)
    table = as_fitted(model, X, np.sort(rows))
    old, old_times = np.unique(fitted_on, return_counts=True)
    if old.size > 1 and np.array_equal(fitted_on, np.asarray(sample_keys(table))):
        return True
    new, new_times = np.unique(lasting_keys(table), return_counts=True)
    n_shared = np.intersect1d(old[old_times == 1], new[new_times == 1]).size
    most_twice = gamma.ppf(0.99, [1 + np.sum(old_times == 2), 1 + np.sum(new_times == 2)])
    return bool(poisson.sf(n_shared - 1, 2 * np.sqrt(most_twice.prod())) < _SIGNIFICANCE / 10)


def check_fitted_rows(
    name: str, model: object, X: Table, rows: Rows, *, only_frozen: bool = False
) -> list[Caveat]:
    """Notice a hammer, or a frozen one inside the model, that is tested on rows of its own fit."""
    finished = [part for part in parts_of(model) if isinstance(part, FrozenEstimator)]
    if not only_frozen or any(isinstance(layer, FrozenEstimator) for layer in layers(model)):
        finished.insert(0, model)
    for part in finished:
        with suppress(Exception):  # A part may need other rows than the whole takes.
            if _was_fitted_on(part, X, rows):
                text = (
                    f"The {name} has a hammer estimator that was fitted or chosen on these very "
                    "rows, or on some of them, or is an export that they shaped. So the bound is "
                    "not guaranteed. Pass fresh rows, or report that hammer's own certificate_."
                )
                return [Caveat(text, warns=True)]
    return []
