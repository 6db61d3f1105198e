"""Share one level between two bounds on independent rows, at less cost than halving it.

A corner is a level for each bound. The corners are placed so that, with a chance of 1 - alpha, both
bounds hold at one of them at least. So the worst of the corners is a bound at the level alpha.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from .._typing import Floats

_N_CORNERS = 32
_HALF = math.log(0.5)  # No single bound is tight above this level.


def _log_miss(first: Floats, second: Floats) -> float:
    """Return the log of the area of the unit square that lies above no corner."""
    widths = np.append(first[1:], 0) + np.log(-np.expm1(-np.diff(first, append=0)))
    return float(logsumexp(np.append(widths + second, first[0])))


@lru_cache(maxsize=1024)
def corners(ratio: float, log_level: float) -> tuple[Floats, Floats]:
    """Return the two log levels of each corner.

    They lie on a line, as in Fisher's weighted combination of p-values. `ratio` is the second
    figure's expected spread over the first's. It must not depend on what is bounded.
    """
    if ratio > 1:
        second, first = corners(1 / ratio, log_level)
        return first, second
    if log_level == -math.inf:
        return np.full(1, log_level), np.full(1, log_level)
    shares = np.linspace(0, 1, _N_CORNERS) ** (2 - ratio)  # Closer where the worst will be.

    def on_line(budget: float) -> tuple[Floats, Floats]:
        first = _HALF - budget * (1 - shares)
        second = _HALF - budget * shares / ratio
        return first, second

    target = min(log_level, _HALF) - 1e-10

    def excess(budget: float) -> float:
        return _log_miss(*on_line(budget)) - target

    budget = brentq(excess, 1e-3, 10 - 2 * target, xtol=1e-13)
    return on_line(budget)
