"""An upper confidence bound on 1 - macro F1 that pools the classes. docs/theory.md has the proof.

Draw a Poisson number of each class's rows. The chance that all are right is at most exp(-rate *
the sum of the classes' losses), and the counts estimate that chance without an upward bias.
"""

import math
from functools import cache
from itertools import count

import numpy as np
from scipy.special import gammaln, log_softmax, logsumexp

from .._typing import Floats

_PAD = 1e-9  # It covers the rounding, and the Poisson tail that is left out.
_MAX_DRAWS = 2**20  # Expected in all classes. It limits the memory.
# Each range of losses is tested at its own rate and at two lower ones, which suit rare classes.
_SHARES = {0: 0.8, 3: 0.1, 6: 0.1}


def _log_all_right(hits: Floats, misses: Floats, rate: float) -> float:
    """Return the log of the chance that Poisson(rate) rows of each class exist and are all hits."""
    draws = np.arange(math.ceil(rate + 10 * math.sqrt(rate) + 40))  # The rest is below exp(-49).
    log_poisson = log_softmax(draws * math.log(rate) - gammaln(draws + 1))
    left = np.maximum(hits[:, None] - draws[:-1], 0)
    with np.errstate(divide="ignore"):
        log_runs = np.cumsum(np.log(left / np.maximum(left + misses[:, None], 1)), axis=1)
    log_runs = np.pad(log_runs, ((0, 0), (1, 0)))  # No draws are all right for certain.
    return float(logsumexp(log_poisson + log_runs, axis=1).sum())


def upper(hits: Floats, mistakes: Floats, log_level: float) -> float:
    """Bound it from each class's true positives, and its false positives plus false negatives."""
    n = hits.sum() + mistakes.sum() / 2
    budget = -min(log_level, math.log(0.5))

    @cache
    def evidence(step: int) -> tuple[float, float]:
        """Return how many draws suit a loss near 2 ** -(step + 1.5), and what they show."""
        n_draws = min(math.sqrt(5 * budget * n * 2.0**step), _MAX_DRAWS)
        return n_draws, -_log_all_right(hits, mistakes / 2, n_draws / hits.size)

    def by_markov(step: int, share: float) -> float:
        n_draws, surprise = evidence(step)
        return (surprise + budget - math.log(share)) / n_draws * (1 + _PAD)

    # Rule out the losses above 1/4, then those above 1/8, and so on.
    ceiling = 1.0
    for step in count():
        bound = min(by_markov(step - down, share) for down, share in _SHARES.items())
        floor = 0.25 / 2**step
        if bound > floor:
            break
        ceiling = floor
    return min(bound, ceiling)
