"""The paper's size priors, and the levels that Theorem 2.4 gives them."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

from .checks import (
    Floats,
    check_counts,
    check_option,
    check_positive,
    check_share,
    check_weights,
    invalid,
)

# In floats 1 / (1 / 93) < 93, so a size that sits on an atom may fall just short of it. Every
# atom is therefore moved down by this relative amount. That is another legal size prior, whose
# beta is smaller by the same factor, and the levels below are exactly its levels.
_ATOM_SHIFT = 1e-13


@dataclass(frozen=True)
class PowerPrior:
    """The size prior of Proposition 3.1, which suits any posterior.

    A member drawn at density theta gets the level
    ``delta / ((k + 1) * max(theta, 1) ** (1 + 1 / k))``.

    Parameters
    ----------
    k : float, default=2.0
        Positive. A larger value charges less for density and more up front.

    Examples
    --------
    >>> from skhammer import PowerPrior
    >>> PowerPrior(3)
    PowerPrior(k=3.0)
    """

    k: float = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", check_positive("k", self.k))


@dataclass(frozen=True)
class FractionPrior:
    """A size prior that expects a draw among a fixed share of the pool (Proposition 2.3).

    The level is ``delta * fraction`` at densities up to ``1 / fraction``, and 0 above.

    Parameters
    ----------
    fraction : float, default=0.2
        The share of prior mass to draw among, in (0, 1].

    Examples
    --------
    >>> from skhammer import FractionPrior
    >>> FractionPrior(0.1)
    FractionPrior(fraction=0.1)
    """

    fraction: float = 0.2

    def __post_init__(self) -> None:
        share = check_share("fraction", self.fraction, allow_one=True)
        object.__setattr__(self, "fraction", share)


@dataclass(frozen=True, init=False)
class CountPrior:
    """A size prior on the number of members, or hypotheses, that will be chosen.

    A set of j members gets the levels ``delta * prior * beta(j)``, where ``beta(j)`` is the sum
    of ``size * weight`` over the sizes up to j. Below the smallest size, the level is 0.

    Parameters
    ----------
    sizes : sequence of int
        The sizes to expect, each at least 1. ``CountPrior([1])`` is Occam's razor.
    weights : sequence of float, default=None
        One weight per size, on any scale. Equal by default.

    Examples
    --------
    >>> from skhammer import CountPrior
    >>> CountPrior([1, 10], weights=[1, 3])
    CountPrior(sizes=(1, 10), weights=(1.0, 3.0))
    """

    sizes: tuple[int, ...]
    weights: tuple[float, ...] | None

    def __init__(self, sizes: ArrayLike, weights: ArrayLike | None = None) -> None:
        counts = check_counts("sizes", sizes, 1)
        if counts.ndim != 1 or not counts.size:
            raise invalid("sizes", sizes, "a list of at least one size, such as [50]")
        check_weights("weights", weights, counts.size, "size")
        stored = None if weights is None else tuple(np.asarray(weights, dtype=float).tolist())
        object.__setattr__(self, "sizes", tuple(counts.astype(np.int64).tolist()))
        object.__setattr__(self, "weights", stored)


Counting: TypeAlias = CountPrior | Literal["harmonic"]
SizePrior: TypeAlias = PowerPrior | FractionPrior | Counting


def resolve_size_prior(value: Any) -> SizePrior:
    """Expand the names. "harmonic" stays a name, since it depends on the pool's size."""
    if isinstance(value, PowerPrior | FractionPrior | CountPrior):
        return value
    named: dict[str, SizePrior] = {
        "power": PowerPrior(),
        "razor": CountPrior([1]),
        "harmonic": "harmonic",
    }
    classes = ", or a PowerPrior, FractionPrior or CountPrior"
    return named[check_option("size_prior", value, named, classes)]


def count_beta(size_prior: Counting, sizes: Floats, n_members: int) -> Floats:
    """Return the paper's beta at each size, for a prior that counts members."""
    if not isinstance(size_prior, CountPrior):
        harmonic_number = digamma(n_members + 1) + np.euler_gamma
        return np.floor(np.minimum(sizes, n_members)) / harmonic_number
    atoms = np.array(size_prior.sizes, dtype=np.float64)
    weights = check_weights("weights", size_prior.weights, atoms.size, "size")
    order = np.argsort(atoms)
    steps = np.cumsum((atoms * weights)[order], dtype=np.longdouble) / weights.sum()
    reached = np.searchsorted(atoms[order], sizes, side="right")
    return np.append(0.0, steps.astype(np.float64))[reached]


def power_log_factor(log_density: ArrayLike, k: float) -> Floats:
    """Return log(level / delta) under ``PowerPrior(k)``."""
    excess = np.maximum(log_density, 0.0)
    with np.errstate(over="ignore"):
        return -math.log1p(k) - excess - excess / k


def log_factors(size_prior: SizePrior, posterior: Floats, prior: Floats, n_members: int) -> Floats:
    """Return log(level / delta), before the level is capped at 1, from the two masses."""
    with np.errstate(all="ignore"):
        if isinstance(size_prior, PowerPrior):
            factor = power_log_factor(np.log(posterior) - np.log(prior), size_prior.k)
        elif isinstance(size_prior, FractionPrior):
            reached = prior / posterior >= size_prior.fraction * (1 - _ATOM_SHIFT)
            factor = np.where(reached, math.log(size_prior.fraction) - _ATOM_SHIFT, -np.inf)
        else:
            beta = count_beta(size_prior, 1 / (posterior * (1 - _ATOM_SHIFT)), n_members)
            factor = np.log(prior) + np.log(beta) - _ATOM_SHIFT
    return np.where(prior > 0, factor, -np.inf)


def log_levels(factors: ArrayLike, log_delta: float) -> Floats:
    """Turn log(level / delta) into the log of the level, capped at 1."""
    return np.minimum(np.add(log_delta, factors), 0.0)
