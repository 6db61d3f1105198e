"""An upper confidence bound for any total that is less spread out than a binomial one.

Sums of n independent losses in [0, 1] are, in the convex order, and so are averages of such sums.
Such a total falls below the mean of the binomial's lowest share a with a chance of at most a.
"""

import math

from scipy.optimize import brentq
from scipy.stats import binom

from . import tails

_PAD = 1e-9  # It covers the rounding in SciPy's tail, which is accurate down to the level below.
_MIN_LOG_LEVEL = math.log(1e-60)


def upper(total: float, n: float, log_level: float) -> float:
    """Return the largest p at which the lowest share of Binomial(n, p) has a mean of `total`."""
    # Chernoff's bound is valid too, and larger.
    chernoff = float(tails.chernoff(min(total / n, 1), n, log_level))
    if total >= n or log_level < _MIN_LOG_LEVEL:
        return chernoff
    alpha = min(math.exp(log_level), 0.5) * (1 - _PAD)
    n = round(n)

    def excess(p: float) -> float:
        """That mean is the largest of j - E[max(j - X, 0)] / alpha, so any j is safe."""
        j = min(max(binom.ppf(alpha, n, p), math.floor(total) + 1), n)
        shortfall = (j - n * p) * binom.cdf(j - 1, n, p) + j * (1 - p) * binom.pmf(j, n, p)
        return j - total - shortfall / alpha

    if not excess(chernoff) > 0:
        return chernoff
    root = brentq(excess, total / n, chernoff, xtol=1e-300, rtol=1e-13)
    return min(root * (1 + 1e-12), 1.0)
