"""Upper confidence bounds for one member, never below the exact value.

Roots are found in t = -log(1 - p), which resolves p near both 0 and 1. In t the equations are
increasing, and convex or very nearly so. Newton's method therefore descends to the root from any
point above it. Each root is then moved up until the equation confirms that it is on the safe
side, and moved up once more to cover the rounding in that confirmation.

Nothing here checks its arguments; `skhammer.bounds` does.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv, entr, gammaln

from .._typing import Floats, Ints

METHODS = ("binomial", "chernoff")  # Each bounds one member alone.
FRACTIONAL = "fractional"  # Binomial inversion, less what the draw gives back.

_PAD = 5e-13
_BLOCK_CELLS = 2**18

# Maps t, and the positions that it belongs to, to the equation's excess and its slope.
_Equation = Callable[[Floats, Ints], tuple[Floats, Floats]]


def _x_minus_log1p(x: Floats, log1p_x: Floats) -> Floats:
    """Return x - log(1 + x), by a series where the subtraction would cancel."""
    u = x / (2 + x)  # log(1 + x) = 2 artanh(u)
    square = u * u
    series = np.zeros_like(x)
    for odd in range(17, 1, -2):
        series = (series + 1 / odd) * square
    return np.where(np.abs(x) < 0.2, u * (x - 2 * series), x - log1p_x)


def _kl(q: Floats, rest: Floats, t: Floats) -> tuple[Floats, Floats]:
    """Return kl(q || p) as two non-negative terms, and its slope in t. `rest` is 1 - q."""
    p = -np.expm1(-t)
    gap = p - q
    up = gap / q
    down = -gap / rest
    by_series = q * _x_minus_log1p(up, np.log1p(up))
    by_logs = gap - q * (np.log(p) - np.log(q))
    first = np.where(up < 1e100, by_series, by_logs)
    log1p_down = np.where(down > -0.5, np.log1p(down), -t - np.log(rest))
    return first + rest * _x_minus_log1p(down, log1p_down), gap / p


def _stirling_error(n: Floats) -> Floats:
    """Return log(n!) minus Stirling's approximation to it."""
    direct = gammaln(n + 1) - (n + 0.5) * np.log(n) + n - 0.5 * math.log(2 * math.pi)
    s = 1 / (n * n)
    series = (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - s / 1188) * s) * s) * s) / n
    return np.where(n < 16, direct, series)


def _cdf_over_pmf(errors: Floats, n: Floats, t: Floats, weight: Floats) -> Floats:
    """Return P[X < errors] / P[X = errors] + weight for p >= errors / n, where the terms shrink."""
    odds = 1 / np.expm1(t)
    total = weight.copy()
    term = np.ones_like(t)
    live = np.arange(t.size)
    done = 0
    width = 32
    while live.size:
        width = max(8, min(2 * width, _BLOCK_CELLS // live.size))
        i = np.maximum(errors[live, None] - np.arange(done, done + width), 0)
        terms = np.cumprod(i / (n[live, None] - i + 1) * odds[live, None], axis=1)
        total[live] += term[live] * terms.sum(axis=1)
        term[live] *= terms[:, -1]
        done += width
        live = live[term[live] > 1e-24]
    return total


def _descend(equation: _Equation, start: Floats) -> Floats:
    """Run Newton's method down from points above the roots."""
    t = start.copy()
    live = np.arange(start.size)
    for _ in range(100):
        excess, slope = equation(t[live], live)
        step = np.where((excess > 0) & (slope > 0) & np.isfinite(excess), excess / slope, 0)
        t[live] -= step
        live = live[step > 1e-14 * t[live]]
        if not live.size:
            break
    return t


def _climb_back(equation: _Equation, start: Floats, live: Ints) -> Floats:
    """Finish Newton's method where an equation is not quite convex, so that it overshot."""
    t = start.copy()
    for _ in range(20):
        if not live.size:
            break
        excess, slope = equation(t[live], live)
        step = np.nan_to_num(excess / slope, posinf=0, neginf=0)
        t[live] -= step
        live = live[np.abs(step) > 1e-14 * t[live]]
    return t


def _confirm(equation: _Equation, t: Floats) -> Floats:
    """Return a p at or above the root, wherever Newton's method stopped."""
    p = -np.expm1(-t)
    live = np.arange(t.size)
    pad = _PAD
    p[~(p > 0)] = 1.0
    while live.size:
        p[live] = np.minimum(np.nextafter(p[live] * (1 + pad), 2), 1)
        live = live[p[live] < 1]
        excess, _ = equation(-np.log1p(-p[live]), live)
        live = live[~(excess >= 0)]
        pad *= 4
    return p


def _pad(p: Floats) -> Floats:
    """Move a bound up by more than the rounding in computing it."""
    return np.minimum(np.nextafter(p * (1 + _PAD), 2), 1)


def _kl_root(q: Floats, budget: Floats) -> tuple[_Equation, Floats]:
    """Return the equation kl(q || p) = budget for 0 < q < 1, and its root."""
    rest = 1 - q

    def equation(t: Floats, at: Ints) -> tuple[Floats, Floats]:
        kl, slope = _kl(q[at], rest[at], t)
        return kl - budget[at], slope

    # Two classical relaxations of kl, each of which lies above the root.
    near = np.minimum(q + np.sqrt(2 * q) * np.sqrt(budget) + 2 * budget, 1)
    far = (budget + entr(q) - rest * np.log1p(-q)) / rest
    return equation, _descend(equation, np.minimum(-np.log1p(-near), far))


def _log_peak(errors: Floats, n: Floats) -> Floats:
    """Return log P[X = errors] at p = errors / n, for 0 < errors < n."""
    return (
        _stirling_error(n)
        - _stirling_error(errors)
        - _stirling_error(n - errors)
        - 0.5 * np.log(2 * math.pi * errors * ((n - errors) / n))
    )


def log_mass(errors: Floats, n: Floats) -> Callable[[Floats], Floats]:
    """Return log P[X = errors] as a function of t, for errors < n."""
    some = np.maximum(errors, 1e-300)  # The formulas take their limits there.
    peak = np.where(errors > 0, _log_peak(some, n), 0)

    def at(t: Floats) -> Floats:
        kl, _ = _kl(some / n, (n - errors) / n, t)
        return peak - n * np.where(errors > 0, kl, t)

    return at


def _binomial_equation(errors: Floats, n: Floats, log_level: Floats, weight: Floats) -> _Equation:
    """Return log(P[X < errors] + weight * P[X = errors]) = log_level, for 0 < errors < n."""
    correct = n - errors
    q = errors / n
    rest = correct / n
    log_peak = _log_peak(errors, n)

    def equation(t: Floats, at: Ints) -> tuple[Floats, Floats]:
        ratio = _cdf_over_pmf(errors[at], n[at], t, weight[at])
        kl, _ = _kl(q[at], rest[at], t)
        log_cdf = log_peak[at] - n[at] * kl + np.log(ratio)
        density = weight[at] * correct[at] + (1 - weight[at]) * errors[at] / np.expm1(t)
        return log_level[at] - log_cdf, density / ratio

    return equation


def _binomial_root(errors: Floats, n: Floats, log_level: Floats, weight: Floats) -> Floats:
    equation = _binomial_equation(errors, n, log_level, weight)
    _, chernoff_root = _kl_root(errors / n, -log_level / n)
    t = _descend(equation, chernoff_root)
    t = _climb_back(equation, t, np.flatnonzero(weight < 1))
    return _confirm(equation, t)


def _broadcast(*values: ArrayLike) -> list[Floats]:
    arrays = [np.asarray(value, dtype=np.float64) for value in values]
    return list(np.broadcast_arrays(*arrays))


def chernoff(risk: ArrayLike, n: ArrayLike, log_level: ArrayLike) -> Floats:
    """Return the largest p >= risk with n * kl(risk || p) <= -log_level."""
    q, size, level = _broadcast(risk, n, log_level)
    with np.errstate(all="ignore"):
        budget = -level / size
        p = np.where(q == 0, -np.expm1(-budget), 1.0)
        inner = (q > 0) & (q < 1) & np.isfinite(budget)
        if inner.any():
            p[inner] = _confirm(*_kl_root(q[inner], budget[inner]))
        return _pad(p)


def binomial(
    n_errors: ArrayLike, n: ArrayLike, log_level: ArrayLike, weight: ArrayLike = 1.0
) -> Floats:
    """Return the largest p with log(P[X < n_errors] + weight * P[X = n_errors]) >= log_level.

    X is Binomial(n, p). A `weight` below 1 gives the fractional bound, and must exceed the level.
    Above a level of (1 + weight) / 4 the result is safe but not tight.
    """
    errors, size, level, share = _broadcast(n_errors, n, log_level, weight)
    start = np.where(errors == 0, np.minimum(level - np.log(share), 0), level)
    p = np.array(chernoff(errors / size, size, start))  # Already exact at 0 and n errors.
    inner = (errors > 0) & (errors < size) & np.isfinite(level)
    if inner.any():
        with np.errstate(all="ignore"):
            # Up to this level the root lies above errors / n.
            capped = np.minimum(level[inner], math.log(0.5) + np.log((1 + share[inner]) / 2))
            root = _pad(_binomial_root(errors[inner], size[inner], capped, share[inner]))
        p[inner] = np.minimum(p[inner], root)
    return p


def plain(method: str) -> str:
    """Return the inversion that a method comes to for a member alone."""
    return "binomial" if method == FRACTIONAL else method


def upper(
    total: ArrayLike, n: ArrayLike, log_level: ArrayLike, method: str, weight: ArrayLike = 1.0
) -> Floats:
    """Bound the mean of a loss in [0, 1] from its total over n draws."""
    if plain(method) == "binomial":
        return binomial(total, n, log_level, weight)
    return chernoff(np.minimum(np.divide(total, n), 1), n, log_level)


def may_reach(total: float, n: float, log_level: float, method: str, target: float) -> bool:
    """Tell quickly whether `upper` can be within a target. The total need not be whole."""
    if plain(method) == "binomial" and log_level > math.log(0.5):  # As `binomial` caps the level.
        if may_reach(total, n, math.log(0.5), method, target):
            return True
        return may_reach(total, n, log_level, "chernoff", target)
    if total <= 1000 and log_level > -200:  # The estimate is accurate only up to about here.
        return bool(estimate_upper(total, n, log_level, method) <= target * (1 + 1e-9))
    if total <= 1e-6:
        return bool(upper(0, n, log_level, method) <= target)
    if total >= target * n:
        return False
    if plain(method) != "binomial":
        return bool(upper(total - 1e-6, n, log_level, method) <= target)
    equation = _binomial_equation(*_broadcast([total - 1e-6], n, log_level, 1))
    with np.errstate(all="ignore"):
        t = -np.log1p([-target / (1 + _PAD)])
        excess, _ = equation(t, np.zeros(1, int))
    return bool(excess[0] >= 0)


def estimate_upper(total: ArrayLike, n: ArrayLike, log_level: ArrayLike, method: str) -> Floats:
    """Approximate `upper` quickly. It may be too small: use it to choose, never to report."""
    errors, size, level = _broadcast(total, n, log_level)
    p = np.full(errors.shape, np.nan)
    if plain(method) == "binomial":
        easy = (errors < size) & (level > -200)
        p[easy] = betainccinv(errors[easy] + 1, (size - errors)[easy], np.exp(level[easy]))
    hard = np.isnan(p)
    if hard.any():
        p[hard] = upper(errors[hard], size[hard], level[hard], "chernoff")
    return p
