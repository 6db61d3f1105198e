"""The certificate of one drawn member."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._theory import averages, checks, posteriors, tails
from .._theory.checks import Floats, Ints
from .._theory.size_priors import PowerPrior, SizePrior, log_factors, log_levels
from . import record
from .report import Report
from .statements import describe_draw
from .storage import Label


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certificate(record.Record):
    """A bound on the risk of one drawn classifier, with all that is needed to recompute it.

    With probability ``1 - delta`` over the held-out rows and the draw, the drawn member's true
    risk is at most `bound`. This assumes that the rows are i.i.d., and that they reached the
    member in no other way. Each averaged bound, and the class bounds taken together, hold
    separately at the same confidence.

    Certificates come from a fitted estimator, :func:`certify` or :meth:`from_json`.

    Attributes
    ----------
    bound, empirical_risk, n_samples : float, float, int
        The drawn member's bound, its mean held-out loss, and its number of held-out units.
    member, n_members : int
        Its index, and the size of the pool.
    description : str
        What it is.
    guaranteed : bool
        False if a caveat voids the guarantee. Every bound is then the trivial one.
    caveats : tuple of str
        What the library saw that weakens or voids the guarantee.
    delta, n_choices : float, int
        The chance of failure, and the number of candidates in any searches around the
        estimator. Every bound is computed at ``delta / n_choices``.
    loss, max_loss : {"error", "cost", "loss"}, float
        What is bounded, and the largest value that one unit can have.
    unit : {"row", "group"}
        What counts as one independent sample.
    method, size_prior : str, size prior or "harmonic"
        How one member is bounded, and the paper's Gamma.
    temperature : float or None
        That of the Gibbs posterior, or None for another kind.
    log_density, log_level : float
        The drawn member's log(posterior / prior), and the log of its level.
    average_bound, k : float
        Corollary 3.2 as published, for the risk averaged over draws, and its parameter.
    sharp_average_bound : float
        The sharpened form of that bound, under `size_prior`.
    average_empirical_risk, kl : float
        The posterior mean of the empirical risks, and KL(posterior || prior).
    posterior, prior : ndarray of shape (n_members,)
        Masses that sum to 1.
    member_losses, member_samples, member_risks : ndarray of shape (n_members,)
        Total loss, number of units, and their ratio. A member that failed has 0, 0 and NaN.
    classes : tuple
        The labels, in the order of ``classes_``. Empty for a loss matrix.
    class_errors, class_samples, class_bounds : ndarray of shape (n_classes,)
        The drawn member's misses in each class, the units that hold the class, and bounds on
        its miss rates that all hold together.
    balanced_error_bound : float or None
        The mean of `class_bounds`, which holds whenever they do.
    """

    bound: float
    empirical_risk: float
    n_samples: int
    member: int
    n_members: int
    description: str
    guaranteed: bool
    caveats: tuple[str, ...]
    delta: float
    n_choices: int
    loss: str
    max_loss: float
    unit: str
    method: str
    size_prior: SizePrior
    temperature: float | None
    log_density: float
    log_level: float
    average_bound: float
    k: float
    sharp_average_bound: float
    average_empirical_risk: float
    kl: float
    balanced_error_bound: float | None
    classes: tuple[Label, ...]
    class_errors: Floats
    class_samples: Ints
    class_bounds: Floats
    posterior: Floats
    prior: Floats
    member_losses: Floats
    member_samples: Ints
    member_risks: Floats

    def to_dict(self) -> dict[str, Any]:
        """Return the scalar fields and the joined caveats, as one row of a DataFrame."""
        return {**super().to_dict(), "caveats": " ".join(self.caveats)}

    @staticmethod
    def _figures(inputs: Any) -> dict[str, Any]:
        c = inputs
        factors = _factors(c)
        log_level = float(log_levels(factors[c.member], _log_delta(c)))
        risks = record.mean_losses(c.member_losses, c.member_samples)
        class_bounds = _class_bounds(c, log_level)
        return {
            "bound": float(record.member_bounds(c, c.member, log_level)),
            "empirical_risk": float(risks[c.member]),
            "n_samples": int(c.member_samples[c.member]),
            "n_members": c.prior.size,
            "log_density": math.log(c.posterior[c.member]) - math.log(c.prior[c.member]),
            "log_level": log_level,
            **average_figures(c, c.posterior),
            "balanced_error_bound": float(class_bounds.mean()) if c.classes else None,
            "class_bounds": class_bounds,
            "member_risks": risks,
        }

    def _check_shapes(self) -> None:
        self._check_same_length(
            "posterior", "prior", "member_losses", "member_samples", "member_risks"
        )
        self._check_same_length("classes", "class_errors", "class_samples", "class_bounds")
        if not 0 <= self.member < self.prior.size:
            raise checks.invalid("member", self.member, f"an index below {self.prior.size}")
        if self.classes and self.balanced_error_bound is None:
            raise checks.invalid("balanced_error_bound", None, "a number where there are classes")

    def _check_inputs(self) -> None:
        record.check_pool(self)
        record.check_masses("posterior", self.posterior)
        checks.check_delta(self.delta, warn_if_large=False)
        checks.check_integer("n_choices", self.n_choices, 1)
        checks.check_option("unit", self.unit, ("row", "group"))
        if self.method == "binomial" and (self.unit == "group" or self.loss == "cost"):
            raise checks.invalid("method", self.method, "'chernoff' for this unit and loss")
        if not self.posterior[self.member]:
            raise checks.invalid("member", self.member, "one that the posterior can draw")
        if self.posterior[(self.member_samples == 0) | (self.prior == 0)].any():
            raise ValueError("posterior has mass where member_samples or prior is 0.")
        if self.temperature is not None and not (
            self.temperature > 0
            and np.allclose(gibbs_at(self, self.temperature), self.posterior, 1e-9, 1e-12)
        ):
            raise ValueError(
                "posterior is not the Gibbs posterior of this prior, member_losses, "
                "member_samples, max_loss and temperature."
            )
        if self.classes:
            self._check_classes()

    def _check_classes(self) -> None:
        samples, n = self.class_samples, self.member_samples[self.member]
        by_row = self.unit == "row"
        if samples.max() > n or (samples.sum() != n if by_row else samples.sum() < n):
            raise ValueError("class_samples does not match this member's member_samples.")
        record.check_totals("class_errors", self.class_errors, samples, _class_method(self))
        errors = self.member_losses[self.member]
        if by_row and self.loss == "error" and self.class_errors.sum() != errors:
            raise ValueError("class_errors does not add up to this member's member_losses.")

    def _report(self) -> Report:
        return describe_draw(self)


def _log_delta(c: Any) -> float:
    """Level 0 makes every bound trivial, so a void certificate holds no false number."""
    return math.log(c.delta) - math.log(c.n_choices) if c.guaranteed else -math.inf


def _factors(c: Any) -> Floats:
    return log_factors(c.size_prior, c.posterior, c.prior, c.prior.size)


def _class_method(c: Any) -> str:
    return "binomial" if c.unit == "row" else "chernoff"


def _class_bounds(c: Any, log_level: float) -> Floats:
    """Share the member's level among the classes. One with no held-out unit is bounded by 1."""
    bounds, seen = np.ones(len(c.classes)), c.class_samples > 0
    if seen.any():
        method, level = _class_method(c), log_level - math.log(len(c.classes))
        errors = record.unit_totals(c.class_errors[seen], 1.0, method)
        bounds[seen] = tails.upper(errors, c.class_samples[seen], level, method)
    return bounds


def average_figures(c: Any, posterior: Floats) -> dict[str, float]:
    """Return the averaged bounds, and their inputs, for a posterior on this pool."""
    drawn = posterior > 0
    samples = c.member_samples[drawn]
    risk = float(np.sum(posterior[drawn] * (c.member_losses[drawn] / samples)))
    kl = averages.kl_divergence(posterior, c.prior)
    k = c.size_prior.k if isinstance(c.size_prior, PowerPrior) else PowerPrior().k
    factors = log_factors(c.size_prior, posterior, c.prior, c.prior.size)
    levels = [
        float(averages.corollary_log_level(kl, _log_delta(c), k)),
        averages.sharp_log_level(posterior, factors, _log_delta(c)),
    ]
    published, sharp = c.max_loss * tails.chernoff(min(risk / c.max_loss, 1), samples.min(), levels)
    return {
        "average_bound": float(published),
        "k": k,
        "sharp_average_bound": float(sharp),
        "average_empirical_risk": risk,
        "kl": kl,
    }


def as_pool(c: Any) -> posteriors.Pool:
    totals = record.unit_totals(c.member_losses, c.max_loss, c.method)
    return posteriors.Pool(totals, c.member_samples, c.prior, c.size_prior, _log_delta(c), c.method)


def gibbs_at(c: Any, temperature: float) -> Floats:
    """Return the Gibbs posterior at a temperature in the user's units."""
    return posteriors.gibbs(as_pool(c), temperature / c.max_loss)


def bounds_if_drawn(c: Certificate) -> Floats:
    """Return the bound that each member would have got, or NaN if it could not be drawn."""
    drawn = np.flatnonzero(c.posterior)
    bounds = np.full(c.n_members, np.nan)
    bounds[drawn] = record.member_bounds(c, drawn, log_levels(_factors(c)[drawn], _log_delta(c)))
    bounds[c.member] = c.bound
    return bounds


def revise(c: Certificate, **inputs: Any) -> Certificate:
    """Return the certificate recomputed with some inputs changed."""
    return Certificate._build({**c._values(), **inputs})
