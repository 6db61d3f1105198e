"""A draw from a finite pool (Theorem 2.4): the pool as the theorem sees it, and how to draw."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .. import _validation as validation
from .._metrics.base import Level, Metric, unit_totals
from .._metrics.counts import Counts
from .._metrics.measurements import Measurement
from .._stats import averages, posteriors, tails
from .._stats.seeds import Stream, generator
from .._stats.size_priors import SizePrior, SizePriorLike, log_levels, resolve_size_prior
from .._typing import Bools, Floats, PosteriorLike, Rows
from .selection import Averages, Selection, bound_averages


def _check_masses(name: str, masses: Floats) -> None:
    validation.check_range(name, masses, 0, 1, "between 0 and 1")
    if abs(masses.sum() - 1) > 1e-12:
        raise validation.invalid(f"The sum of {name}", masses.sum(), "1")


@dataclass(frozen=True)
class ScoredPool:
    """The members' counts of one metric, and all that was fixed before they were counted."""

    metric: Metric
    method: str
    size_prior: SizePrior
    prior: Floats
    counts: Counts
    failed: Bools  # A member that failed keeps its prior mass, but has no counts.

    @classmethod
    def of(
        cls,
        metric: Metric,
        method: str,
        size_prior: SizePrior,
        prior: Floats,
        counts: Sequence[Counts | None],
    ) -> Self:
        """Build one from each member's counts, or None where it failed."""
        failed = np.array([entry is None for entry in counts])
        entries = [Counts.zeros(1) if entry is None else entry for entry in counts]
        return cls(metric, method, size_prior, prior, Counts.join(entries), failed)

    def describe(self) -> dict[str, Any]:
        """Return the attributes in which both kinds of certificate show it."""
        return {
            "n_members": self.prior.size,
            "size_prior": self.size_prior._public_form(),
            "prior": self.prior,
            "member_losses": self.counts.totals,
            "member_samples": self.counts.sizes,
        }

    def log_factors(self, posterior: Floats, members: Rows | slice = slice(None)) -> Floats:
        """Return log(level / delta) for members that are drawn with the given masses."""
        return self.size_prior._log_factors(posterior, self.prior[members], self.prior.size)

    def last_count_weights(self, posterior: Floats, members: Rows) -> Floats:
        """Return the fractional bound's weights for members drawn with these masses, or ones."""
        if self.method != tails.FRACTIONAL:
            return np.ones(members.size)
        return self.size_prior._last_count_weights(posterior, self.prior[members])

    def upper(self, posterior: Floats, members: Rows, levels: Floats) -> Floats:
        """Bound the losses of members that are drawn with these masses and log levels."""
        level = Level(levels, self.method, self.last_count_weights(posterior, members))
        return self.metric.upper(self.counts.take(members), level)

    def hypotheses(self, log_delta: float) -> posteriors.Hypotheses:
        """Return what a posterior is chosen from."""

        def levels(posterior: Floats, prior: Floats) -> Floats:
            factors = self.size_prior._log_factors(posterior, prior, self.prior.size)
            return log_levels(factors, log_delta)

        totals = unit_totals(self.counts, self.method, self.metric.max_loss)
        return posteriors.Hypotheses(
            totals, self.counts.sizes, self.failed, self.prior, levels, self.method
        )

    def gibbs(self, temperature: float) -> Floats:
        """Return the Gibbs posterior at a temperature in the user's units. No delta enters it."""
        return posteriors.gibbs(self.hypotheses(0.0), temperature / self.metric.max_loss)

    def averages(self, posterior: Floats, log_delta: float) -> Averages:
        """Bound the risk averaged over draws, which only an overall metric has."""
        kl = averages.kl_divergence(posterior, self.prior)
        if not self.metric.is_overall:
            return Averages(math.nan, kl, 1.0, 1.0)
        k = self.size_prior._corollary_k()
        published = float(averages.corollary_log_level(kl, log_delta, k))
        sharp = averages.sharp_log_level(posterior, self.log_factors(posterior), log_delta)
        drawable = posterior > 0
        observed = float(np.sum(posterior[drawable] * self.counts.means[drawable]))
        fewest = self.counts.sizes[drawable].min()
        return bound_averages(observed, kl, fewest, self.metric.max_loss, [published, sharp])

    def check(self) -> None:
        _check_masses("prior", self.prior)
        self.size_prior._check_method(self.method)


@dataclass(frozen=True, kw_only=True)
class PoolDraw(Selection):
    """One member was drawn from a pool, every member of which was scored."""

    kind = "pool"

    pool: ScoredPool
    posterior: Floats
    member: int
    temperature: float | None = None

    @cached_property
    def _log_factors(self) -> Floats:
        return self.pool.log_factors(self.posterior)

    @property
    def log_factor(self) -> float:
        return float(self._log_factors[self.member])

    @property
    def counts(self) -> Counts:
        """The drawn member's counts of the metric that it was drawn by."""
        return self.pool.counts.take([self.member])

    @property
    def has_threshold(self) -> bool:
        """Whether `predict` uses a threshold that the held-out rows helped to set."""
        return False

    def upper(self, measurement: Measurement, level: Level) -> Floats:
        if measurement.method == tails.FRACTIONAL:  # Only the leading one can be.
            drawn = np.array([self.member])
            weight = self.pool.last_count_weights(self.posterior[drawn], drawn)
            level = replace(level, weight=weight)
        return super().upper(measurement, level)

    def uppers_if_drawn(self) -> Floats:
        """Bound each member's loss as if it had been drawn. It is NaN where that is not known."""
        drawable = np.flatnonzero(self.posterior)
        levels = log_levels(self._log_factors[drawable], self.log_delta)
        uppers = np.full(self.posterior.size, np.nan)
        uppers[drawable] = self.pool.upper(self.posterior[drawable], drawable, levels)
        return uppers

    def recounted(self, counts: Counts) -> Self:
        """Replace the drawn member's counts. Any posterior is valid, but it is no longer Gibbs'."""
        n_members = len(self.pool.counts)
        entries = np.arange(n_members)
        entries[self.member] = n_members
        recount = Counts.join([self.pool.counts, counts]).take(entries)
        return replace(self, pool=replace(self.pool, counts=recount), temperature=None)

    def describe_draw(self, lead: Measurement) -> dict[str, Any]:
        mass = self.posterior[self.member]
        return {
            **self.pool.describe(),
            **vars(self.pool.averages(self.posterior, self.log_delta)),
            "posterior": self.posterior,
            "member": self.member,
            "member_risks": self.pool.metric.observed_loss(self.pool.counts),
            "temperature": self.temperature,
            "log_density": math.log(mass) - math.log(self.pool.prior[self.member]),
            "k": self.pool.size_prior._corollary_k(),
        }

    def check(self) -> None:
        super().check()
        self.pool.check()
        _check_masses("posterior", self.posterior)
        if not self.posterior[self.member]:
            raise validation.invalid("member", self.member, "one that the posterior can draw")
        if self.posterior[self.pool.failed | (self.pool.prior == 0)].any():
            raise ValueError("posterior has mass where member_samples or prior is 0.")
        if self.temperature is not None and not self._is_gibbs(self.temperature):
            raise ValueError(
                "posterior is not the Gibbs posterior of this prior, member_losses, "
                "member_samples, max_loss and temperature."
            )

    def _is_gibbs(self, temperature: float) -> bool:
        if not temperature > 0:
            return False
        return np.allclose(self.pool.gibbs(temperature), self.posterior, rtol=1e-9, atol=1e-12)


def _digest(counts: Counts) -> list[int]:
    """Hash counts alike on every platform, without the last bits, which rounding can change."""
    with np.errstate(over="ignore"):
        data = counts.totals.astype("<f4").tobytes() + counts.sizes.astype("<i8").tobytes()
    return np.frombuffer(hashlib.sha256(data).digest(), dtype="<u4").tolist()


@dataclass(frozen=True)
class DrawRule:
    """How to draw, checked before any loss is seen."""

    delta: float
    size_prior: SizePrior
    posterior: PosteriorLike | Floats  # A rule, or else a weight for each member.
    temperature: float | None = None

    @classmethod
    def check(
        cls,
        delta: float,
        size_prior: SizePriorLike,
        posterior: PosteriorLike,
        temperature: str | float,
    ) -> Self:
        """Build one from the user's arguments."""
        resolved = resolve_size_prior(size_prior)
        if not callable(posterior):
            options = "auto", "gibbs", "top"
            validation.check_option("posterior", posterior, options, ", or a callable")
            if posterior == "auto":
                posterior = resolved._default_posterior
        if isinstance(temperature, str) and temperature == "auto":
            return cls(validation.check_delta(delta), resolved, posterior)
        if not (validation.is_number(temperature) and temperature > 0):
            raise validation.invalid("temperature", temperature, "'auto' or a number above 0")
        if posterior != "gibbs":
            raise ValueError(
                f"temperature={temperature} has no effect on this posterior. "
                "Pass posterior='gibbs', or leave temperature at 'auto'."
            )
        return cls(validation.check_delta(delta), resolved, posterior, float(temperature))

    def _weigh(self, pool: ScoredPool) -> tuple[Floats, float | None]:
        """Return the posterior, and its temperature if it has one."""
        hypotheses = pool.hypotheses(math.log(self.delta))
        if isinstance(self.posterior, np.ndarray):
            return posteriors.custom(hypotheses, self.posterior), None
        if callable(self.posterior):
            weights = self.posterior(hypotheses.risks * pool.metric.max_loss)
            return posteriors.custom(hypotheses, weights), None
        if self.posterior == "top":
            return self.size_prior._top_posterior(hypotheses), None
        temperature = self.temperature
        if temperature is None:
            temperature = posteriors.tune_temperature(hypotheses) * pool.metric.max_loss
        return pool.gibbs(temperature), temperature

    def draw(self, pool: ScoredPool, seed: int) -> PoolDraw:
        """Draw one member.

        A popular seed would always draw from the same place in the pool, and the order of the pool
        is the user's. So the counts join the seed.
        """
        posterior, temperature = self._weigh(pool)
        rng = generator(seed, Stream.DRAW, *_digest(pool.counts))
        member = int(rng.choice(posterior.size, p=posterior))
        return PoolDraw(
            pool=pool, posterior=posterior, member=member, temperature=temperature, delta=self.delta
        )
