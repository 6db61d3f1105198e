"""The paper's size priors, and the levels that Theorem 2.4 gives them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import compress
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

from .._typing import Floats, Ints
from .._validation import (
    check_counts,
    check_option,
    check_positive,
    check_share,
    check_weights,
    invalid,
)
from . import posteriors
from .posteriors import Hypotheses
from .tails import FRACTIONAL

# In floats 1 / (1 / 93) < 93, so a size that sits on an atom may fall just short of it. Every
# atom is therefore moved down by this relative amount. That is another legal size prior, whose
# beta is smaller by the same factor, and the levels below are exactly its levels.
_ATOM_SHIFT = 1e-13


class SizePrior(ABC):
    """The paper's Gamma: among how many members the draw is expected to be.

    Its methods are the library's to call. They have underscores because its subclasses are public.
    """

    _default_posterior = "top"  # What ``posterior="auto"`` means.

    @abstractmethod
    def _log_factor(self, posterior: Floats, prior: Floats, n_members: int) -> Floats:
        """Return log(level / delta) for members of positive prior mass."""

    @abstractmethod
    def _top_posterior(self, pool: Hypotheses) -> Floats:
        """Spread the posterior over the best members, as widely as suits this prior."""

    def _log_factors(self, posterior: Floats, prior: Floats, n_members: int) -> Floats:
        """Return log(level / delta), before the level is capped at 1, from the two masses."""
        with np.errstate(all="ignore"):
            return np.where(prior > 0, self._log_factor(posterior, prior, n_members), -np.inf)

    def _public_form(self) -> PublicSizePrior:
        """Return what stands for it in ``certificate.size_prior``."""
        return self

    def _theorem(self) -> str:
        """Return the place in the paper that gives its levels."""
        return "Theorem 2.4"

    def _corollary_k(self) -> float:
        """Return the k at which Corollary 3.2 is reported beside it."""
        return PowerPrior.k

    def _narrowest_draw(self, n_members: int) -> float:
        """Return the fewest members of a uniform pool that a draw can be among, above level 0."""
        return 1.0

    def _last_count_weights(self, posterior: Floats, prior: Floats) -> Floats:
        """Return the fractional bound's weight on the chance of each member's own count."""
        raise ValueError(
            f"method='fractional' needs a FractionPrior; got size_prior={self._public_form()!r}. "
            "Pass size_prior=FractionPrior(), or leave method at 'auto'."
        )

    def _check_method(self, method: str) -> None:
        """Raise unless this method is valid under this prior."""
        if method == FRACTIONAL:
            self._last_count_weights(np.ones(0), np.ones(0))


@dataclass(frozen=True)
class PowerPrior(SizePrior):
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
    _default_posterior = "gibbs"

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", check_positive("k", self.k))

    def _log_factor(self, posterior: Floats, prior: Floats, n_members: int) -> Floats:
        return self._log_factor_at(np.log(posterior) - np.log(prior))

    def _log_factor_at(self, log_density: ArrayLike) -> Floats:
        """Return log(level / delta) from the density alone, which needs no finite pool."""
        excess = np.maximum(log_density, 0.0)
        with np.errstate(over="ignore"):
            return -math.log1p(self.k) - excess - excess / self.k

    def _top_posterior(self, pool: Hypotheses) -> Floats:
        return posteriors.top_count(pool, np.arange(1, pool.drawable.size + 1), by_prior=True)

    def _theorem(self) -> str:
        return "Proposition 3.1"

    def _corollary_k(self) -> float:
        return self.k


@dataclass(frozen=True)
class FractionPrior(SizePrior):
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

    def _log_factor(self, posterior: Floats, prior: Floats, n_members: int) -> Floats:
        reached = prior / posterior >= self.fraction * (1 - _ATOM_SHIFT)
        return np.where(reached, math.log(self.fraction) - _ATOM_SHIFT, -np.inf)

    def _top_posterior(self, pool: Hypotheses) -> Floats:
        return posteriors.top_fraction(pool, self.fraction)

    def _theorem(self) -> str:
        return "Proposition 2.3"

    def _narrowest_draw(self, n_members: int) -> float:
        return max(self.fraction * n_members, 1)

    def _last_count_weights(self, posterior: Floats, prior: Floats) -> Floats:
        # The level is that of the shifted atom, which leaves room for the rounding here.
        with np.errstate(over="ignore"):
            return np.minimum(self.fraction * np.maximum(posterior / prior, 1), 1)


class CountingPrior(SizePrior):
    """A size prior that counts members, whatever their prior mass (section 2.4)."""

    @abstractmethod
    def _beta(self, sizes: Floats, n_members: int) -> Floats:
        """Return the paper's beta at each size."""

    @abstractmethod
    def _sizes_up_to(self, available: int) -> Ints:
        """Return the sizes worth drawing among, in ascending order."""

    def _log_factor(self, posterior: Floats, prior: Floats, n_members: int) -> Floats:
        beta = self._beta(1 / (posterior * (1 - _ATOM_SHIFT)), n_members)
        return np.log(prior) + np.log(beta) - _ATOM_SHIFT

    def _top_posterior(self, pool: Hypotheses) -> Floats:
        return posteriors.top_count(pool, self._sizes_up_to(pool.drawable.size), by_prior=False)


@dataclass(frozen=True, init=False)
class CountPrior(CountingPrior):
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
        if weights is not None:
            weights = tuple(np.asarray(weights, dtype=float).tolist())
        object.__setattr__(self, "sizes", tuple(counts.astype(np.int64).tolist()))
        object.__setattr__(self, "weights", weights)

    def _beta(self, sizes: Floats, n_members: int) -> Floats:
        atoms = np.array(self.sizes, dtype=np.float64)
        weights = check_weights("weights", self.weights, atoms.size, "size")
        order = np.argsort(atoms)
        steps = np.cumsum((atoms * weights)[order], dtype=np.longdouble) / weights.sum()
        reached = np.searchsorted(atoms[order], sizes, side="right")
        return np.append(0.0, steps.astype(np.float64))[reached]

    def _sizes_up_to(self, available: int) -> Ints:
        return np.unique(np.minimum(self.sizes, available))

    def _theorem(self) -> str:
        if self == CountPrior([1]):
            return "Proposition 2.1"
        return super()._theorem()

    def _narrowest_draw(self, n_members: int) -> float:
        size = min(self.sizes)
        if self.weights is not None:
            size = min(compress(self.sizes, self.weights))
        if size > n_members:
            raise invalid("n_members", n_members, f"at least {size} for this size_prior")
        return size


@dataclass(frozen=True)
class HarmonicPrior(CountingPrior):
    """Weights 1/i on the counts from 1 to the pool's size. Users know it only by its name."""

    def _beta(self, sizes: Floats, n_members: int) -> Floats:
        harmonic_number = digamma(n_members + 1) + np.euler_gamma
        return np.floor(np.minimum(sizes, n_members)) / harmonic_number

    def _sizes_up_to(self, available: int) -> Ints:
        return np.arange(1, available + 1)

    def _public_form(self) -> PublicSizePrior:
        return "harmonic"


PublicSizePrior: TypeAlias = SizePrior | Literal["harmonic"]
SizePriorLike: TypeAlias = SizePrior | str


def resolve_size_prior(value: SizePriorLike) -> SizePrior:
    """Return the size prior that a user's argument stands for."""
    if isinstance(value, SizePrior):
        return value
    named = {"power": PowerPrior(), "razor": CountPrior([1]), "harmonic": HarmonicPrior()}
    classes = ", or a PowerPrior, FractionPrior or CountPrior"
    return named[check_option("size_prior", value, named, classes)]


def log_levels(factors: ArrayLike, log_delta: float) -> Floats:
    """Turn log(level / delta) into the log of the level, capped at 1."""
    return np.minimum(np.add(log_delta, factors), 0.0)
