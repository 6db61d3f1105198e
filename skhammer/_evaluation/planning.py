"""How many held-out rows a bound needs."""

import bisect
import math
from functools import cache

import numpy as np
from scipy.special import betainc, betaincc

from .. import _validation as validation
from .._stats import tails
from .._stats.size_priors import SizePriorLike, log_levels, resolve_size_prior

_STEP = 2.0**-32  # The resolution of a quantile. A power of 2, so that whole counts are exact.
_TIE = 1e-12  # A chance that equals `power` but for rounding counts as reaching it.
_SHAVE = 1 - 1e-15  # Keeps ceil(0.07 * 100) at 7.


def _log_level(delta: float, n_members: int, size_prior: SizePriorLike) -> float:
    """Return the level of the narrowest draw that the size prior allows, in a uniform pool."""
    resolved = resolve_size_prior(size_prior)
    mass = 1 / resolved._narrowest_draw(n_members)
    factor = resolved._log_factors(np.array(mass), np.array(1 / n_members), n_members)
    return float(log_levels(factor, math.log(validation.check_delta(delta))))


def _binomial_quantile(risk: float, power: float, n: int) -> float:
    """Return the least k with P[Binomial(n, risk) <= k] >= power, as a real number above -1.

    The incomplete beta function fills in between whole counts. Round up to get the usual quantile.
    """

    def covers(steps: int) -> bool:
        k = steps * _STEP - 1
        if power < 0.1:  # Slower, but 1 - power would lose a small power's digits.
            return bool(betaincc(k + 1, n - k, risk) >= power * (1 - _TIE))
        return bool(betainc(k + 1, n - k, risk) <= (1 - power) * (1 + _TIE))

    n_steps = int((n + 1) / _STEP)
    steps = bisect.bisect(range(n_steps), False, lo=1, key=covers)
    return steps * _STEP - 1


def _lowest_rate(slope: float, offset: float, first: int, last: int) -> float:
    """Return a rate that ceil(slope * n - offset) / n is never below, for n from first to last."""
    n_pieces = min(last + 1 - first, 4096)  # Single sizes, if the range is short.
    edges = np.linspace(first, last + 1, n_pieces + 1).round()
    low = edges[:-1]
    high = edges[1:] - 1
    fewest_errors = np.ceil(slope * low * _SHAVE - offset)
    most_correct = high - np.ceil(slope * high * _SHAVE - offset)
    rates = [slope - offset / low, fewest_errors / high, 1 - most_correct / low]
    return float(np.clip(np.max(rates, axis=0).min(), 0, 1))


def _fewest_rows(
    target: float, risk: float, power: float | None, log_level: float, method: str
) -> int | None:
    """Return the first size whose planned errors give a bound within the target, if there is one.

    Whole errors make the bound jump up and down with the size, so bisection would miss the first.
    But at a fixed error rate the bound only falls with the size. A range of sizes is therefore
    ruled out if its last size fails at the lowest rate in the range. Any other range is halved.
    """

    @cache
    def errors(n: int) -> float:
        """Return the errors to plan for, before they are rounded up."""
        if power is None or risk == 0:
            return risk * n * _SHAVE
        return _binomial_quantile(risk, power, n)

    def line_below(first: int, last: int) -> tuple[float, float]:
        """Return a slope and an offset with errors(n) >= slope * n - offset in this range."""
        if power is None or risk == 0:
            return risk, 0
        # Both follow from the same fact, for a bound on the correct rows or on the errors.
        if power >= 0.5:  # (errors(n) + 1) / n only falls with n.
            return (errors(last) - _STEP + 1) / last, 1
        return max(errors(first) - _STEP, 0) / first, 0  # errors(n) / n only rises.

    def search(first: int, last: int) -> int | None:
        slope, offset = line_below(first, last)
        rate = _lowest_rate(slope, offset, first, last)
        if not tails.may_reach(rate * last, last, log_level, method, target):
            return None
        if first == last:
            bound = tails.upper(math.ceil(errors(last)), last, log_level, method)
            return last if bound <= target else None
        middle = (first + last) // 2
        size = search(first, middle)
        if size is None:
            size = search(middle + 1, last)
        return size

    return search(1, validation.MAX_ROWS)


def required_samples(
    target_bound: float,
    expected_risk: float = 0.0,
    *,
    power: float | None = None,
    delta: float = 0.05,
    n_members: int = 1,
    size_prior: SizePriorLike = "razor",
    method: str = "binomial",
) -> int:
    """Return the fewest held-out rows that give a target bound, at an expected error rate.

    By default the plan is for ``ceil(expected_risk * n)`` errors on n rows. The real count is
    often higher, so a model with that error rate reaches the target only about 60% of the time:
    nearer 50% if many errors are expected, and more if almost none are. Pass `power` to choose
    that chance.

    The other defaults describe one model on a plain holdout.

    Parameters
    ----------
    target_bound : float
        The bound to reach, between 0 and 1.
    expected_risk : float, default=0.0
        The error rate that you expect. It must be below `target_bound`.
    power : float, default=None
        The chance of reaching the target that you want, above 0 and below 1, such as 0.9. The
        result is then the fewest rows n at which the bound is within `target_bound` with at least
        this probability, when the number of errors is Binomial(n, `expected_risk`). That assumes
        i.i.d. rows, and that `expected_risk` is the true error rate. None plans for the expected
        number of errors, rounded up. It has nothing to do with ``size_prior="power"``.
    delta : float, default=0.05
        The probability that the bound is false.
    n_members : int, default=1
        The size of the pool. It sets the price of the draw. The errors that are planned for are
        those of one member, whose error rate is `expected_risk`.
    size_prior : {"razor", "power", "harmonic"} or size prior, default="razor"
        The draw is taken to be as narrow as it allows, which is the dearest case. For
        a search, pass its number of members and ``FractionPrior(0.2)``, or its `top_fraction`.
    method : {"binomial", "chernoff"}, default="binomial"
        How one member is bounded.

    Returns
    -------
    n_samples : int
        Held-out rows per member. The training rows come on top.

    Raises
    ------
    ValueError
        If an argument is out of its range, or if more than 1,000,000,000 rows would be needed.

    See Also
    --------
    certify_model : Bounds a finished model's error on held-out rows.
    Certificate.require : Passes or fails a bound against a limit.

    Notes
    -----
    Errors are whole numbers, so the chance does not rise steadily with the rows. It jumps up
    whenever the target allows one more error, and falls in between. A few rows more than the
    result can therefore have a chance below `power`.

    The search is exact up to the rounding in SciPy's chances, and usually takes well under a
    second. It is slow if `expected_risk` is very near `target_bound` and `power` is also about as
    low as `delta`.

    Examples
    --------
    >>> from skhammer import required_samples
    >>> required_samples(0.01)
    299

    To prove an error of at most 2% for a model whose error is 1%, with a chance of 62% or of 90%:

    >>> required_samples(0.02, 0.01)
    590
    >>> required_samples(0.02, 0.01, power=0.9)
    1271
    """
    target = validation.check_share("target_bound", target_bound)
    if not (validation.is_number(expected_risk) and 0 <= expected_risk < target):
        wanted = f"at least 0 and below target_bound={target}"
        raise validation.invalid("expected_risk", expected_risk, wanted)
    if power is not None:
        power = validation.check_share("power", power)
    validation.check_option("method", method, tails.METHODS)
    n_members = validation.check_integer("n_members", n_members, 1)
    level = _log_level(delta, n_members, size_prior)

    n_samples = _fewest_rows(target, float(expected_risk), power, level, method)
    if n_samples is None:
        raise ValueError(
            f"A bound of {target} at an error rate of {expected_risk} needs more rows than the "
            f"limit of {validation.MAX_ROWS:,}. Leave more room between the two."
        )
    return n_samples
