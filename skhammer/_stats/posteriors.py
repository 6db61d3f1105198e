"""Posteriors over a pool, and their tuning.

Theorem 2.4 lets the posterior depend on the losses in any way. The approximations here can
therefore cost tightness, but never validity.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Bools, Floats, Ints
from .._validation import check_weights, normalize
from .tails import FRACTIONAL, estimate_upper

_QUANTILES = 256


@dataclass(frozen=True)
class Hypotheses:
    """The finite hypothesis class that a posterior is chosen on. Losses are scaled to [0, 1]."""

    totals: Floats
    samples: Ints
    failed: Bools
    prior: Floats
    log_levels: Callable[[Floats, Floats], Floats]  # Of members' posterior and prior masses.
    method: str

    @cached_property
    def risks(self) -> Floats:
        """The empirical risks, with the worst possible one for a member that failed."""
        return np.where(self.failed, 1.0, self.totals / np.maximum(self.samples, 1))

    @cached_property
    def drawable(self) -> Ints:
        """The members that can be drawn, lowest risk first."""
        usable = np.flatnonzero(~self.failed & (self.prior > 0))
        return usable[np.argsort(self.risks[usable], kind="stable")]

    @cached_property
    def kinds(self) -> tuple[Ints, Ints]:
        """One member of each distinct (total, samples, prior), and the number like it."""
        keys = np.stack([self.prior, self.samples, self.risks])[:, self.drawable]
        order = np.lexsort(keys)
        starts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
        return self.drawable[order[starts]], np.diff(np.append(starts, order.size))

    def estimate_bounds(self, members: Ints, mass: Floats) -> Floats:
        """Estimate the bound that each member would get if drawn with the given mass."""
        levels = self.log_levels(mass, self.prior[members])
        return estimate_upper(self.totals[members], self.samples[members], levels, self.method)

    def expected_bounds(self, posteriors: Iterable[tuple[Ints, Floats, Floats]]) -> Floats:
        """Estimate the mean bound under each posterior.

        A posterior is its members, each one's mass, and the total mass that each stands for.
        One with many members is summarised by its quantiles.
        """
        parts = []
        for members, mass, share in posteriors:
            keep = np.flatnonzero(share > 1e-12)
            if keep.size > _QUANTILES:
                points = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
                keep, hits = np.unique(np.cumsum(share).searchsorted(points), return_counts=True)
                parts.append((members[keep], mass[keep], hits / _QUANTILES))
            else:
                parts.append((members[keep], mass[keep], share[keep]))
        owner = np.repeat(np.arange(len(parts)), [part[0].size for part in parts])
        members, mass, share = (np.concatenate(column) for column in zip(*parts, strict=True))
        bounds = self.estimate_bounds(members, mass)
        return np.asarray(np.bincount(owner, share * bounds), float)

    def spread(self, members: Ints, weights: Floats) -> Floats:
        """Return the posterior that is proportional to `weights` on `members`."""
        posterior = np.zeros(self.prior.size)
        posterior[members] = normalize(weights)
        return posterior


def _gibbs_weights(pool: Hypotheses, members: Ints, temperature: float) -> Floats:
    """Return the members' Gibbs weights, scaled so that the largest is 1."""
    risks = pool.risks[members]
    with np.errstate(over="ignore"):
        log_weights = np.log(pool.prior[members]) - (risks - risks.min()) / max(temperature, 1e-300)
    return np.exp(log_weights - log_weights.max())


def gibbs(pool: Hypotheses, temperature: float) -> Floats:
    """Return the posterior proportional to ``prior * exp(-risk / temperature)``."""
    return pool.spread(pool.drawable, _gibbs_weights(pool, pool.drawable, temperature))


def expected_gibbs_bounds(pool: Hypotheses, temperatures: Floats) -> Floats:
    """Estimate the mean bound under the Gibbs posterior at each temperature."""
    members, counts = pool.kinds

    def posterior_at(temperature: float) -> tuple[Ints, Floats, Floats]:
        weights = _gibbs_weights(pool, members, temperature)
        mass = weights / np.sum(weights * counts)
        return members, mass, mass * counts

    return pool.expected_bounds(map(posterior_at, temperatures))


def temperature_range(pool: Hypotheses) -> tuple[float, float]:
    """Return temperatures at which Gibbs is all but the best members, and all but the prior."""
    gaps = pool.risks[pool.drawable] - pool.risks[pool.drawable[0]]
    if gaps[-1] < 1e-12:
        return 1.0, 1.0
    return float(gaps[gaps >= 1e-12][0]) / 30, float(gaps[-1]) * 1e4


def tune_temperature(pool: Hypotheses) -> float:
    """Minimise the expected bound on a logarithmic grid, refined twice around its best point."""
    low, high = temperature_range(pool)
    if low >= high:
        return low
    for size in (33, 9, 9):
        grid = np.geomspace(low, high, size)
        best = int(np.argmin(expected_gibbs_bounds(pool, grid)))
        low = grid[max(best - 1, 0)]
        high = grid[min(best + 1, size - 1)]
    return float(grid[best])


def _ranked(pool: Hypotheses, mass: Floats) -> Ints:
    """Order the drawable members by the bound that each would get at the given mass."""
    members = pool.drawable
    if np.ptp(pool.samples[members]) == 0 and np.ptp(pool.prior[members]) == 0:
        return members
    return members[np.argsort(pool.estimate_bounds(members, mass[members]), kind="stable")]


def _first_to_reach(mass: Floats, fraction: float) -> int:
    """Return the position at which the running total of the masses reaches the fraction."""
    # The slack keeps rounding from leaving a crumb of mass for one more member.
    return int(np.cumsum(mass, dtype=np.longdouble).searchsorted(fraction * (1 - 1e-14)))


def share_among_lowest(keys: Floats, prior: Floats, fraction: float) -> Floats:
    """Take `fraction` of the prior mass from the lowest keys up, and alike from equal keys."""
    kinds = np.unique(keys, return_inverse=True)[1]
    order = np.argsort(kinds, kind="stable")
    reached = _first_to_reach(prior[order], fraction)
    last = kinds[order[min(reached, order.size - 1)]]
    taken = np.where(kinds < last, prior, 0.0)
    tied = kinds == last
    left = fraction - math.fsum(taken.tolist())
    taken[tied] = prior[tied] * min(left / math.fsum(prior[tied].tolist()), 1)
    return taken


def _rounded_sizes(samples: Ints) -> Ints:
    """Give one size to members whose held-out parts differ only as the folds of one split do."""
    sizes, which = np.unique(samples, return_inverse=True)
    for i in range(1, sizes.size):
        if sizes[i] <= 1.02 * sizes[i - 1] + 1:
            sizes[i] = sizes[i - 1]
    return sizes[which]


def _top_with_ties(pool: Hypotheses, fraction: float) -> Floats:
    """Let members with as many errors share their mass, which the fractional bound rewards."""
    members = pool.drawable
    keys = pool.totals[members]
    sizes = _rounded_sizes(pool.samples[members])
    if np.ptp(sizes):
        level = pool.log_levels(np.ones(1), np.ones(1))
        keys = estimate_upper(np.minimum(keys, sizes), sizes, level, pool.method)
    return pool.spread(members, share_among_lowest(keys, pool.prior[members], fraction))


def top_fraction(pool: Hypotheses, fraction: float) -> Floats:
    """Give the best members the largest density that ``FractionPrior`` allows."""
    if pool.method == FRACTIONAL:
        return _top_with_ties(pool, fraction)
    with np.errstate(over="ignore"):
        ranked = _ranked(pool, pool.prior / fraction)
    mass = pool.prior[ranked]
    last = _first_to_reach(mass, fraction)
    if last < mass.size:
        mass = mass[: last + 1]
        mass[last] = min(mass[last], fraction - math.fsum(mass[:last].tolist()))
    return pool.spread(ranked[: mass.size], mass)


def top_count(pool: Hypotheses, sizes: Ints, *, by_prior: bool) -> Floats:
    """Draw among the best members, as many of the `sizes` as give the lowest expected bound.

    They get equal mass, or equal density if `by_prior`.
    """
    ranked = _ranked(pool, np.full(pool.prior.size, 1 / sizes[0]))
    if sizes.size > 64:
        ranks = np.geomspace(1, sizes.size, 64).round().astype(int)
        sizes = sizes[np.unique(ranks) - 1]
    volume = pool.prior[ranked] if by_prior else np.ones(ranked.size)

    def best(size: int) -> tuple[Ints, Floats, Floats]:
        mass = volume[:size] / volume[:size].sum()
        return ranked[:size], mass, mass

    size = sizes[0]
    if sizes.size > 1:
        bounds = pool.expected_bounds(map(best, sizes.tolist()))
        size = sizes[np.argmin(bounds)]
    return pool.spread(ranked[:size], volume[:size])


def custom(pool: Hypotheses, returned: ArrayLike | None) -> Floats:
    """Normalise any weights. A member that failed, or has no prior mass, gets no weight."""
    name = "The result of posterior"
    if returned is None:
        raise ValueError(f"{name} is None. Return one weight per member.")
    weights = check_weights(name, returned, pool.prior.size, "member")[pool.drawable]
    if not weights.any():
        raise ValueError(
            f"{name} has weight only on members that failed or whose prior is 0. "
            "Give weight to a member that can be drawn."
        )
    return pool.spread(pool.drawable, weights)
