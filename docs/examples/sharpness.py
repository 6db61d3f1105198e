"""Proposition 4.1: a pool and a set on which the hammer's level is reached exactly.

This is the paper's construction on a circle of finitely many members, written with p-values in
place of test statistics. A set is an arc of random start and of a size drawn from the size prior.
The first ALPHA of the arc gets p-values that sit exactly on the level for that size.
"""

from collections.abc import Iterator

import numpy as np

from skhammer import CountPrior
from skhammer.bounds import hammer_log_levels

ALPHA = 0.1
N_MEMBERS = 100
SIZES = np.array([10, 30, 60])
WEIGHTS = np.array([0.5, 0.3, 0.2])


def outcomes() -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Yield every outcome: its probability, each member's p-value, and the chosen set."""
    betas = np.cumsum(SIZES * WEIGHTS)
    for size, weight, beta in zip(SIZES, WEIGHTS, betas, strict=True):
        for start in range(N_MEMBERS):
            position = (np.arange(N_MEMBERS) - start) % N_MEMBERS
            pvalues = np.where(position < round(ALPHA * size), ALPHA * beta / N_MEMBERS, 1.0)
            yield weight / N_MEMBERS, pvalues, position < size


def false_share(pvalues: np.ndarray, chosen: np.ndarray) -> float:
    """Return the share of the set whose statement is false at the hammer's level."""
    size_prior = CountPrior(SIZES, WEIGHTS)
    levels = np.exp(hammer_log_levels(chosen, delta=ALPHA, size_prior=size_prior))
    # Levels are rounded down, so "on the level" needs a hair of tolerance.
    return float(np.mean(pvalues[chosen] <= levels[chosen] * (1 + 1e-9)))


if __name__ == "__main__":
    rate = 0.0
    for chance, pvalues, chosen in outcomes():
        rate += chance * false_share(pvalues, chosen)
    print(f"False prediction rate: {rate:.6f}, at level {ALPHA}")
