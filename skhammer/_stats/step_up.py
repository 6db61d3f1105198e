"""The distribution-free step-up procedures of section 3.2."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Bools, Floats
from .._validation import as_floats, check_option, check_order, check_weights, invalid, is_integer
from .size_priors import CountingPrior, SizePriorLike, resolve_size_prior


def resolve_counting(size_prior: SizePriorLike) -> CountingPrior:
    """Resolve a size prior, and refuse one that does not count hypotheses."""
    resolved = resolve_size_prior(size_prior)
    if not isinstance(resolved, CountingPrior):
        raise invalid(
            "size_prior", size_prior, "a count of hypotheses: 'harmonic', 'razor' or a CountPrior"
        )
    return resolved


def _adjust(pvalues: Floats, weights: Floats | None, size_prior: CountingPrior) -> Floats:
    """Adjust one family. A NaN counts, but is never in play."""
    count = pvalues.size
    adjusted = np.ones(count)
    with np.errstate(all="ignore"):
        # A hypothesis of weight 0 gets inf or NaN here, and so is never in play.
        inverse_prior = count if weights is None else weights.sum() / weights
        ratios = pvalues * inverse_prior
        # Beyond the largest beta, a ratio adjusts to 1 at any rank. Most need no sorting.
        largest_beta = size_prior._beta(np.array(float(count)), count)
        in_play = np.flatnonzero(ratios < largest_beta)
        order = in_play[np.argsort(ratios[in_play])]
        beta = size_prior._beta(np.arange(1.0, order.size + 1), count)
        ranked = np.fmin(ratios[order] / beta, 1)  # fmin turns 0 / 0, at level 0, into 1.
    adjusted[order] = np.minimum.accumulate(ranked[::-1])[::-1]
    return adjusted


def adjust_pvalues(
    pvalues: ArrayLike,
    *,
    prior: ArrayLike | None = None,
    size_prior: SizePriorLike = "harmonic",
    axis: int | None = 0,
    nan_policy: str = "omit",
) -> Floats:
    """Adjust p-values so as to control the false discovery rate under any dependence.

    Reject where ``adjusted <= alpha``, for an alpha below 1. Over the draw of the data, the
    expected share of true hypotheses among the rejected is then at most alpha times the prior
    mass of the true hypotheses (Proposition 3.3). Each p-value must be valid on its own, and
    both priors must be fixed before looking at them. The default is Benjamini-Yekutieli.

    Parameters
    ----------
    pvalues : array-like
        Values in [0, 1], or NaN.
    prior : array-like of shape (n_hypotheses,), default=None
        One weight per hypothesis along `axis`, on any scale (the paper's Pi). A hypothesis of
        weight 0 is never rejected. Equal by default.
    size_prior : {"harmonic", "razor"} or CountPrior, default="harmonic"
        How many rejections to expect (the paper's Gamma). "razor" is weighted Bonferroni.
    axis : int or None, default=0
        The axis along which each family lies. None treats all values as one family.
    nan_policy : {"omit", "count", "raise"}, default="omit"
        "omit" leaves NaN in place, and counts neither it nor its weight. That is valid only if
        which tests are missing says nothing about the other p-values. "count" leaves it in place
        but keeps it in the family, as a test that is never rejected, which is always valid.

    Returns
    -------
    adjusted : ndarray
        In the order and shape of `pvalues`.

    Examples
    --------
    >>> from skhammer import adjust_pvalues
    >>> adjust_pvalues([0.01, 0.001, float("nan")])
    array([0.015, 0.003,   nan])
    """
    counting = resolve_counting(size_prior)
    check_option("nan_policy", nan_policy, ("omit", "count", "raise"))
    values = as_floats("pvalues", pvalues)
    outside = (values < 0) | (values > 1)
    if outside.any():
        raise invalid("pvalues", values[outside].flat[0], "between 0 and 1")
    if nan_policy == "raise" and np.isnan(values).any():
        position = np.argwhere(np.isnan(values))[0].tolist()
        raise ValueError(f"pvalues has NaN at {position}. Pass nan_policy='count' to allow it.")

    families = np.atleast_1d(values)
    if axis is None:
        families = values.ravel()
        axis = 0
    if not (is_integer(axis) and -families.ndim <= axis < families.ndim):
        raise invalid("axis", axis, f"None or an axis of an array of shape {values.shape}")
    families = np.moveaxis(families, axis, -1)
    weights = None
    if prior is not None:
        labels = getattr(pvalues, "axes", None)
        if isinstance(labels, list):
            check_order("prior", prior, labels[axis])
        weights = check_weights("prior", prior, families.shape[-1], "hypothesis")

    adjusted = np.empty(families.shape)
    for index in np.ndindex(families.shape[:-1]):
        family = families[index]
        missing = np.isnan(family)
        counted: Bools | slice = slice(None)
        if nan_policy == "omit" and missing.any():
            counted = ~missing
        counted_weights = None if weights is None else weights[counted]
        adjusted[index][counted] = _adjust(family[counted], counted_weights, counting)
        adjusted[index][missing] = np.nan
    return np.moveaxis(adjusted, -1, axis).reshape(values.shape)
