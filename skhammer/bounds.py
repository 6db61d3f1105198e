"""The formulas, for people who bring their own numbers.

Arguments before the ``*`` are scalars or arrays that broadcast. Every bound is rounded to the
safe side: it is never below the exact value, and exceeds it by about one part in 10**12.
Levels are natural logarithms, so that tiny ones do not underflow.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _validation as validation
from ._stats import averages, size_priors, tails
from ._typing import Floats

__all__ = [
    "average_bound",
    "binomial_upper",
    "chernoff_upper",
    "hammer_log_levels",
    "pac_bayes_kl_bound",
    "pointwise_bound",
]


def _result(bound: Floats) -> Any:
    """Return a float for scalar arguments, and an array otherwise."""
    return float(bound) if bound.ndim == 0 else bound


def _risk(risk: ArrayLike) -> Floats:
    return validation.check_range("risk", risk, 0, 1, "a mean loss between 0 and 1")


def _kl(kl: ArrayLike) -> Floats:
    # A divergence that the caller summed in floats can come out just below 0.
    return np.maximum(validation.check_range("kl", kl, -1e-12, math.inf, "at least 0"), 0)


def _log_level(log_level: ArrayLike) -> Floats:
    wanted = "the logarithm of a probability, so at most 0, such as log(0.05)"
    return validation.check_range("log_level", log_level, -math.inf, 0, wanted)


def _log_delta(delta: float) -> float:
    return math.log(validation.check_delta(delta))


def _errors_and_n(n_errors: ArrayLike, n: ArrayLike, method: str) -> tuple[Floats, Floats]:
    """Check and broadcast the totals and the sizes. Only Chernoff takes fractional totals."""
    if method == "binomial":
        errors = validation.check_counts("n_errors", n_errors, 0)
    else:
        errors = validation.check_range("n_errors", n_errors, 0, math.inf, "at least 0")
    size = validation.check_counts("n", n, 1)
    errors, size = np.broadcast_arrays(errors, size)
    over = errors > size
    if over.any():
        raise validation.invalid("n_errors", errors[over][0], f"at most n = {size[over][0]:.0f}")
    return errors, size


def chernoff_upper(risk: ArrayLike, n: ArrayLike, log_level: ArrayLike) -> Any:
    """Bound the mean of a loss in [0, 1] by inverting Chernoff's inequality.

    For one model fixed before n i.i.d. rows are drawn, the true mean exceeds the result with
    probability at most ``exp(log_level)``.

    Parameters
    ----------
    risk : array-like
        The mean loss on the rows.
    n : array-like of int
        The number of rows.
    log_level : array-like
        At most 0. ``-inf`` gives the trivial bound, 1.

    Returns
    -------
    bound : float or ndarray
        The largest p >= risk with ``n * kl(risk || p) <= -log_level``.

    Examples
    --------
    >>> from math import log
    >>> chernoff_upper(0.1, 100, log(0.05))
    0.1888...
    """
    risks = _risk(risk)
    size = validation.check_counts("n", n, 1)
    return _result(tails.chernoff(risks, size, _log_level(log_level)))


def binomial_upper(n_errors: ArrayLike, n: ArrayLike, log_level: ArrayLike) -> Any:
    """Bound an error rate by inverting the binomial tail (Clopper-Pearson).

    For one classifier fixed before n i.i.d. rows are drawn, the true error rate exceeds the
    result with probability at most ``exp(log_level)``.

    Parameters
    ----------
    n_errors : array-like of int
        The number of rows that it got wrong.
    n : array-like of int
        The number of rows.
    log_level : array-like
        At most 0. Above ``log(1/2)`` the result is safe but not tight.

    Returns
    -------
    bound : float or ndarray
        The largest p with ``log P[Binomial(n, p) <= n_errors] >= log_level``.

    Examples
    --------
    >>> from math import log
    >>> binomial_upper(10, 100, log(0.05))
    0.1637...
    """
    errors, size = _errors_and_n(n_errors, n, "binomial")
    return _result(tails.binomial(errors, size, _log_level(log_level)))


def pointwise_bound(
    n_errors: ArrayLike,
    n: ArrayLike,
    log_density: ArrayLike,
    *,
    delta: float = 0.05,
    k: float = 2.0,
    method: str = "binomial",
) -> Any:
    """Bound the risk of one classifier drawn from a posterior (Proposition 3.1).

    It holds with probability 1 - delta over n i.i.d. rows and the one draw. The posterior may
    depend on the rows; the prior, `delta`, `k` and `method` may not.

    Parameters
    ----------
    n_errors : array-like
        The drawn classifier's errors. With "chernoff", any total of losses in [0, 1].
    n : array-like of int
        The number of rows.
    log_density : array-like
        The log of the posterior's density with respect to the prior, at the draw (the paper's
        theta). For a uniform prior on M members it is ``log(M * mass)``, not ``log(mass)``.
    delta : float, default=0.05
        The probability that the bound is false.
    k : float, default=2.0
        Positive. A larger value charges less for a narrow posterior, and more up front.
    method : {"binomial", "chernoff"}, default="binomial"
        How one classifier is bounded.

    Returns
    -------
    bound : float or ndarray

    Examples
    --------
    >>> from math import log
    >>> pointwise_bound(10, 100, log(5))
    0.2192...
    """
    validation.check_option("method", method, tails.METHODS)
    density = validation.check_range("log_density", log_density, -math.inf, math.inf, "a number")
    factor = size_priors.PowerPrior(k)._log_factor_at(density)
    level = size_priors.log_levels(factor, _log_delta(delta))
    errors, size = _errors_and_n(n_errors, n, method)
    return _result(tails.upper(errors, size, level, method))


def average_bound(
    risk: ArrayLike, n: ArrayLike, kl: ArrayLike, *, delta: float = 0.05, k: float = 2.0
) -> Any:
    """Bound the risk averaged over draws from a posterior (Corollary 3.2).

    It holds with probability 1 - delta over n i.i.d. rows, for a loss in [0, 1] and a prior
    fixed beforehand. It says nothing about any one draw.

    Parameters
    ----------
    risk : array-like
        The posterior mean of the empirical risks.
    n : array-like of int
        The number of rows; where members differ, the smallest among those that can be drawn.
    kl : array-like
        KL(posterior || prior), in nats.
    delta : float, default=0.05
        The probability that the bound is false.
    k : float, default=2.0
        Positive. A larger value charges less for a narrow posterior, and more up front.

    Returns
    -------
    bound : float or ndarray

    Examples
    --------
    >>> average_bound(0.1, 100, kl=1.0)
    0.2750...
    """
    log_delta = _log_delta(delta)
    level = averages.corollary_log_level(_kl(kl), log_delta, validation.check_positive("k", k))
    return chernoff_upper(risk, n, level)


def pac_bayes_kl_bound(risk: ArrayLike, n: ArrayLike, kl: ArrayLike, *, delta: float = 0.05) -> Any:
    """Bound the averaged risk by Maurer's PAC-Bayes-kl inequality, for comparison.

    It holds with probability 1 - delta over n i.i.d. rows, for a loss in [0, 1] and a prior fixed
    beforehand. It says nothing about any one draw.

    Parameters
    ----------
    risk : array-like
        The posterior mean of the empirical risks.
    n : array-like of int
        The number of rows, on which every member was scored.
    kl : array-like
        KL(posterior || prior), in nats.
    delta : float, default=0.05
        The probability that the bound is false.

    Returns
    -------
    bound : float or ndarray
        The largest p with ``n * kl(risk || p) <= kl + log(2 * sqrt(n) / delta)``.

    Examples
    --------
    >>> pac_bayes_kl_bound(0.1, 100, kl=1.0)
    0.2467...
    """
    size = validation.check_counts("n", n, 1)
    level = averages.maurer_log_level(_kl(kl), size, _log_delta(delta))
    return chernoff_upper(risk, size, level)


def hammer_log_levels(
    posterior: ArrayLike,
    *,
    delta: float = 0.05,
    prior: ArrayLike | None = None,
    size_prior: size_priors.SizePriorLike = "power",
) -> Floats:
    """Return the level at which to bound each member, if it is the one drawn (Theorem 2.4).

    Take any family of bounds that is valid for each member alone and loosens as the level
    falls. Draw one member from `posterior`, and use its bound at its level. That bound holds
    with probability 1 - delta over the data and the draw. Only `posterior` may depend on the
    data. The levels do not hold together, so they give no licence to pick a member by hand.

    Parameters
    ----------
    posterior : array-like of shape (..., n_members)
        Weights on any scale, one posterior along the last axis. A boolean mask is a set.
    delta : float, default=0.05
        The probability that the drawn member's bound is false.
    prior : array-like of shape (n_members,), default=None
        Weights on any scale (the paper's Pi). Equal by default.
    size_prior : {"power", "razor", "harmonic"} or size prior, default="power"
        Among how many members the draw is expected to be (the paper's Gamma).

    Returns
    -------
    log_levels : ndarray of the shape of `posterior`
        ``-inf`` where only the trivial bound is available.

    Examples
    --------
    >>> import numpy as np
    >>> np.exp(hammer_log_levels([0.7, 0.1, 0.1, 0.1], size_prior="razor"))
    array([0.0125, 0.0125, 0.0125, 0.0125])
    """
    log_delta = _log_delta(delta)
    resolved = size_priors.resolve_size_prior(size_prior)
    weights = validation.as_floats("posterior", posterior)
    if not weights.ndim or not weights.size:
        raise validation.invalid("posterior", posterior, "an array with one weight per member")
    size = weights.shape[-1]

    def masses(values: ArrayLike | None, name: str) -> Floats:
        return validation.normalize(validation.check_weights(name, values, size, "member"))

    mass = np.apply_along_axis(masses, -1, weights, "posterior")
    factors = resolved._log_factors(mass, masses(prior, "prior"), size)
    return size_priors.log_levels(factors, log_delta)
