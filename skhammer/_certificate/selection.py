"""What choosing a model costs. A selection gives the level at which its counts are bounded."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from .. import _validation as validation
from .._metrics.base import Level
from .._metrics.measurements import Measurement
from .._stats import averages, tails
from .._stats.size_priors import PowerPrior, log_levels
from .._typing import Floats
from .claims import GuaranteeStatus


@dataclass(frozen=True, kw_only=True)
class Selection:
    """How the certified model came to be the one, which says nothing of any metric."""

    kind: ClassVar[str]  # Its name in stored files.

    delta: float
    n_choices: int = 1  # The candidates of any searches around the estimator.
    status: GuaranteeStatus = "guaranteed"
    log_share: float = 0.0  # Of delta, where a transfer to another model takes a part.

    @property
    def log_factor(self) -> float:
        """The log of the model's level over delta, before the cap at 1."""
        return 0.0

    @property
    def log_delta(self) -> float:
        """Level 0 makes every bound trivial, so a void certificate holds no false number."""
        if self.status == "void":
            return -math.inf
        return math.log(self.delta) - math.log(self.n_choices) + self.log_share

    @cached_property
    def log_level(self) -> float:
        return float(log_levels(self.log_factor, self.log_delta))

    def upper(self, measurement: Measurement, level: Level) -> Floats:
        """Bound a measurement's losses at its share of the level."""
        return measurement.metric.upper(measurement.counts, level)

    def lower(self, measurement: Measurement, level: Level) -> Floats:
        """Bound them from below."""
        return measurement.metric.lower(measurement.counts, level)

    def observed_loss(self, measurement: Measurement) -> Floats:
        return measurement.metric.observed_loss(measurement.counts)

    def observed(self, measurement: Measurement) -> Floats:
        return measurement.metric.observed(measurement.counts)

    def describe_draw(self, lead: Measurement) -> dict[str, Any]:
        """Return those of the certificate's attributes that are about a draw, if there was one."""
        return {}

    def check(self) -> None:
        """Raise unless a selection that was read from a file could have happened."""
        validation.check_delta(self.delta, may_be_large=True)
        validation.check_integer("n_choices", self.n_choices, 1)


class NoSelection(Selection):
    """The model was finished before its rows were seen, so the level is delta itself."""

    kind = "model"


@dataclass(frozen=True)
class Averages:
    """Bounds on the risk averaged over draws, under the names of the certificate's attributes."""

    average_empirical_risk: float
    kl: float
    average_bound: float  # Corollary 3.2.
    sharp_average_bound: float


def bound_averages(
    observed: float, kl: float, size: int, max_loss: float, log_levels: ArrayLike
) -> Averages:
    """Invert Chernoff's bound at the two levels. With an unknown input both are trivial."""
    if math.isnan(observed + kl):
        return Averages(observed, kl, max_loss, max_loss)
    bounds = max_loss * tails.chernoff(min(observed / max_loss, 1), size, log_levels)
    return Averages(observed, kl, *bounds.tolist())


@dataclass(frozen=True, kw_only=True)
class DensityDraw(Selection):
    """A draw from any posterior whose density is known (Proposition 3.1).

    The averaged bounds need the posterior's mean empirical risk and its divergence. Where either
    is NaN, they are trivial.
    """

    kind = "density"

    size_prior: PowerPrior
    log_density: float
    average_risk: float = math.nan
    kl: float = math.nan

    @property
    def log_factor(self) -> float:
        return float(self.size_prior._log_factor_at(self.log_density))

    def describe_draw(self, lead: Measurement) -> dict[str, Any]:
        k = self.size_prior.k
        published = float(averages.corollary_log_level(self.kl, self.log_delta, k))
        sharp = averages.sharp_log_level_of_kl(self.kl, self.log_delta, k)
        means = bound_averages(
            self.average_risk, self.kl, lead.counts.size, lead.metric.max_loss, [published, sharp]
        )
        return dict(vars(means), size_prior=self.size_prior, log_density=self.log_density, k=k)

    def check(self) -> None:
        super().check()
        if not isinstance(self.size_prior, PowerPrior):
            raise validation.invalid("size_prior", self.size_prior, "a PowerPrior for a density")
        validation.check_range("log_density", self.log_density, -math.inf, math.inf, "a number")
        if self.kl < 0 or self.average_risk < 0 or self.average_risk > 1:
            raise ValueError("kl or average_empirical_risk is out of its range.")
