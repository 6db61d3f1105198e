"""High-precision reference values for the Occam's Hammer bounds.

Usage: python make_reference_values.py --seed 0 --output reference_values.json

Needs only mpmath. Every float input is taken at its exact binary64 value. Roots
are solved in t = -log(1 - p), which resolves p near both 0 and 1, and each root
is confirmed by a sign change at a relative distance of 1e-35.
"""

from __future__ import annotations

import argparse
import json
import math
import random
from collections.abc import Callable, Iterator
from decimal import ROUND_CEILING, Context, Decimal
from pathlib import Path
from typing import Any

from mpmath import mp, mpf

WORKING_DIGITS = 80
OUTPUT_DIGITS = 20
FIXED_POINT_BITS = 256

Case = dict[str, Any]

FIELDS = {
    "kind": "kl_upper, binomial_upper, prop31 or cor32; see 'definitions'",
    "origin": "'edge' (the same for every seed) or 'random' (drawn from the seed)",
    "n_errors": "number of misclassified certification rows",
    "n": "number of certification rows",
    "log_level": "natural log of the failure probability, negative",
    "delta": "failure probability of the whole statement",
    "k": "the paper's free parameter, k > 0",
    "theta": "posterior density of the drawn classifier with respect to the "
    "probability measure Lambda (M * mass for a uniform pool of M)",
    "inversion": "'chernoff' (kl_upper) or 'binomial' (binomial_upper)",
    "mean_error": "posterior mean of the empirical error rates",
    "kl": "KL(posterior || Lambda) in nats",
    "value": "the bound: 20 significant digits, rounded up",
    "one_minus_value": "1 minus the exact bound: 20 significant digits, nearest",
    "float_ceiling": "smallest binary64 >= the exact bound; an outward-rounded "
    "implementation must return at least this",
}

DEFINITIONS = {
    "kl_upper": "max{p >= q : n * kl(q || p) <= -log_level}, q = n_errors / n",
    "binomial_upper": "max{p : log P[Binomial(n, p) <= n_errors] >= log_level}",
    "prop31": "kl_upper or binomial_upper at log_level = log(delta) - log(k + 1) "
    "- (1 + 1/k) * max(log(theta), 0)",
    "cor32": "max{p >= q : n * kl(q || p) <= log((k + 1) / delta) + (1 + 1/k) * kl "
    "+ 3.5 + 1/(2k)}, q = mean_error",
}


def _rate(t: mpf) -> mpf:
    """Map t = -log(1 - p) back to p."""
    return -mp.expm1(-t)


def _confirm_root(increasing: Callable[[mpf], mpf], t: mpf) -> mpf:
    """Return t after checking that the function changes sign around it."""
    step = t * mpf(10) ** -35
    if not increasing(t - step) < 0 < increasing(t + step):
        raise ArithmeticError(f"no sign change at t = {t}")
    return t


def kl_root(q: mpf, budget: mpf) -> mpf:
    """Return t for the p >= q with kl(q || p) = budget, by bisection."""
    if q == 1:
        return mp.inf
    if q == 0:
        return budget
    entropy = -q * mp.log(q) - (1 - q) * mp.log1p(-q)

    def excess(t: mpf) -> mpf:
        return (1 - q) * t - q * mp.log(_rate(t)) - entropy - budget

    low, high = -mp.log1p(-q), (budget + entropy) / (1 - q)
    while high - low > high * mpf(10) ** -45:
        middle = (low + high) / 2
        low, high = (middle, high) if excess(middle) < 0 else (low, middle)
    return _confirm_root(excess, high)


def _cdf_over_pmf(n_errors: int, n: int, t: mpf) -> mpf:
    """Return P[X <= n_errors] / P[X = n_errors], summed in fixed point."""
    one = 1 << FIXED_POINT_BITS
    odds = int(mp.ldexp(1 / mp.expm1(t), FIXED_POINT_BITS))  # (1 - p) / p
    term = total = one
    for i in range(n_errors, 0, -1):
        term = (term * odds >> FIXED_POINT_BITS) * i // (n - i + 1)
        total += term
        if term < total >> 200:
            break
    return mpf(total) / one


def binomial_root(n_errors: int, n: int, log_level: mpf) -> mpf:
    """Return t for the p with log P[Binomial(n, p) <= n_errors] = log_level.

    The log CDF is concave and decreasing in t, so Newton's method started from
    the Chernoff bound descends to the root without overshooting.
    """
    if n_errors == n:
        return mp.inf
    n_correct = n - n_errors
    log_choose = mp.loggamma(n + 1) - mp.loggamma(n_errors + 1) - mp.loggamma(n_correct + 1)

    def excess_and_slope(t: mpf) -> tuple[mpf, mpf]:
        ratio = _cdf_over_pmf(n_errors, n, t)
        log_pmf = log_choose + n_errors * mp.log(_rate(t)) - n_correct * t
        return log_level - log_pmf - mp.log(ratio), n_correct / ratio

    t = kl_root(mpf(n_errors) / n, -log_level / n)
    for _ in range(200):
        excess, slope = excess_and_slope(t)
        t -= excess / slope
        if abs(excess / slope) < t * mpf(10) ** -42:
            break
    return _confirm_root(lambda u: excess_and_slope(u)[0], t)


def solve(case: Case) -> mpf:
    """Return t = -log(1 - bound) for one case."""
    n = case["n"]
    if case["kind"] in ("prop31", "cor32"):
        k = mpf(case["k"])
        log_level = mp.log(mpf(case["delta"]) / (k + 1))
        if case["kind"] == "cor32":
            log_level -= (1 + 1 / k) * mpf(case["kl"]) + mpf(3.5) + 1 / (2 * k)
            return kl_root(mpf(case["mean_error"]), -log_level / n)
        log_level -= (1 + 1 / k) * max(mp.log(mpf(case["theta"])), 0)
    else:
        log_level = mpf(case["log_level"])
    if case["kind"] == "binomial_upper" or case.get("inversion") == "binomial":
        return binomial_root(case["n_errors"], n, log_level)
    return kl_root(mpf(case["n_errors"]) / n, -log_level / n)


def outputs(t: mpf) -> Case:
    """Format the bound 1 - exp(-t)."""
    p = _rate(t)
    ceiling = float(p)
    if mpf(ceiling) < p:
        ceiling = math.nextafter(ceiling, math.inf)
    upward = Context(prec=OUTPUT_DIGITS, rounding=ROUND_CEILING)
    value = upward.plus(Decimal(mp.nstr(p, 40)))
    return {
        "value": f"{value:.{OUTPUT_DIGITS - 1}e}",
        "one_minus_value": mp.nstr(mp.exp(-t), OUTPUT_DIGITS, strip_zeros=False),
        "float_ceiling": ceiling,
    }


def _tail_cases(n_errors: int, n: int, log_level: float) -> Iterator[Case]:
    for kind in ("kl_upper", "binomial_upper"):
        yield {"kind": kind, "n_errors": n_errors, "n": n, "log_level": log_level}


def _prop31_cases(n_errors: int, n: int, delta: float, k: float, theta: float) -> Iterator[Case]:
    shared = {"n_errors": n_errors, "n": n, "delta": delta, "k": k, "theta": theta}
    for inversion in ("chernoff", "binomial"):
        yield dict(kind="prop31", inversion=inversion, **shared)


def _cor32_case(mean_error: float, n: int, delta: float, k: float, kl: float) -> Case:
    return {"kind": "cor32", "mean_error": mean_error, "n": n, "delta": delta, "k": k, "kl": kl}


def edge_cases() -> Iterator[Case]:
    """Yield the fixed extremes."""
    usual, billion = math.log(0.05), 10**9
    for tail in [
        (0, 1, usual),
        (1, 1, usual),
        (0, 100, usual),
        (10, 100, usual),
        (99, 100, usual),
        (100, 100, -2000.0),
        (10, 100, -2000.0),
        (10, 100, -1e-3),
        (30, 1000, -700.0),
        (5, 10**4, -746.0),
        (1000, 10**5, -2000.0),
        (0, billion, usual),
        (0, billion, -2000.0),
        (1, billion, usual),
        (1, billion, -2000.0),
        (999, billion, usual),
        (billion // 2, billion, usual),
        (billion // 10, billion, -2000.0),
        (billion - 1, billion, usual),
        (billion, billion, usual),
    ]:
        yield from _tail_cases(*tail)
    for pointwise in [
        (10, 200, 0.05, 1.0, 1.0),
        (10, 200, 0.05, 1.0, 1e-300),
        (10, 200, 0.05, 199.0, 100.0),
        (0, 200, 0.05, 3.0, 1e4),
        (200, 200, 0.05, 1.0, 10.0),
        (500, 10**5, 0.05, 0.005, 1e4),
        (10**4, 10**6, 1e-300, 1.0, 1e300),
        (10**7, billion, 0.01, billion - 1.0, 1e4),
    ]:
        yield from _prop31_cases(*pointwise)
    for aggregated in [
        (0.0, 200, 0.05, 1.0, 0.0),
        (1.0, 200, 0.05, 1.0, 2.0),
        (0.05, 200, 0.05, 199.0, math.log(100)),
        (0.5, 1, 0.5, 1.0, 0.0),
        (1e-12, billion, 0.05, 2.0, 1.0),
        (0.5, billion, 1e-300, 0.01, 20.0),
    ]:
        yield _cor32_case(*aggregated)


def random_cases(rng: random.Random) -> Iterator[Case]:
    """Yield cases spread log-uniformly over the supported range."""

    def spread(low: float, high: float) -> float:
        return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.6g}")

    def counts() -> tuple[int, int]:
        n = round(spread(10, rng.choice([1e4, 1e9])))
        rate = rng.choice([rng.random(), spread(1 / n, 0.5), spread(0.005, 0.3)])
        return round(n * rate), n

    for _ in range(20):
        yield from _tail_cases(*counts(), -spread(0.5, 2000))
    for _ in range(16):
        yield from _prop31_cases(*counts(), spread(1e-6, 0.5), spread(0.1, 1e3), spread(0.05, 1e5))
    for _ in range(16):
        mean_error, n = spread(1e-3, 0.9), counts()[1]
        yield _cor32_case(mean_error, n, spread(1e-6, 0.5), spread(0.1, 1e3), spread(1e-2, 30))


def build(seed: int) -> dict[str, Any]:
    """Return the whole reference document for one seed."""
    sources = {"edge": edge_cases(), "random": random_cases(random.Random(seed))}
    with mp.workdps(WORKING_DIGITS):
        cases = [
            {**case, "origin": origin, **outputs(solve(case))}
            for origin, source in sources.items()
            for case in source
        ]
    return {
        "description": "Upper bounds on an error rate, computed with mpmath at "
        f"{WORKING_DIGITS} digits. Float inputs mean their exact binary64 values.",
        "seed": seed,
        "definitions": DEFINITIONS,
        "fields": FIELDS,
        "cases": cases,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Write reference bounds as JSON.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("reference_values.json"))
    arguments = parser.parse_args()
    document = build(arguments.seed)
    arguments.output.write_text(json.dumps(document, indent=1) + "\n")
    print(f"wrote {len(document['cases'])} cases to {arguments.output}")


if __name__ == "__main__":
    main()
