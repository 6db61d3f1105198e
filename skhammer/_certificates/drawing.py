"""From loss totals to one drawn member and its certificate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._theory import checks, posteriors
from .._theory.checks import Floats
from .._theory.seeds import Stream, as_seed, generator
from .._theory.size_priors import PowerPrior, SizePrior, resolve_size_prior
from .certificate import Certificate, as_pool, gibbs_at
from .totals import Totals, member_prior, total_losses


@dataclass(frozen=True)
class Rule:
    """How to draw, checked before any loss is seen."""

    delta: float
    size_prior: SizePrior
    posterior: str | Callable[[Floats], Any]
    temperature: float | None

    @classmethod
    def check(cls, delta: Any, size_prior: Any, posterior: Any, temperature: Any) -> Self:
        size_prior = resolve_size_prior(size_prior)
        if not callable(posterior):
            checks.check_option("posterior", posterior, ("auto", "gibbs", "top"), ", or a callable")
            if posterior == "auto":
                posterior = "gibbs" if isinstance(size_prior, PowerPrior) else "top"
        if isinstance(temperature, str) and temperature == "auto":
            return cls(checks.check_delta(delta), size_prior, posterior, None)
        if not (checks.is_number(temperature) and temperature > 0):
            raise checks.invalid("temperature", temperature, "'auto' or a number above 0")
        if posterior != "gibbs":
            raise ValueError(
                f"temperature={temperature} has no effect on this posterior. "
                "Pass posterior='gibbs', or leave temperature at 'auto'."
            )
        return cls(checks.check_delta(delta), size_prior, posterior, float(temperature))

    def _weigh(self, inputs: Any) -> tuple[Floats, float | None]:
        pool = as_pool(inputs)
        if callable(self.posterior):
            return posteriors.custom(pool, self.posterior, inputs.max_loss), None
        if self.posterior == "top":
            return posteriors.top(pool), None
        temperature = self.temperature or posteriors.tune_temperature(pool) * inputs.max_loss
        return gibbs_at(inputs, temperature), temperature

    def draw(
        self, totals: Totals, prior: Floats, seed: int, details: Callable[[int], dict[str, Any]]
    ) -> Certificate:
        """Draw one member. `details` gives the fields that only the caller knows about it."""
        inputs: dict[str, Any] = {
            **totals.as_fields(),
            "delta": self.delta,
            "n_choices": 1,
            "size_prior": self.size_prior,
            "prior": prior,
            "guaranteed": True,
            "caveats": (),
            "unit": "row",
            "classes": (),
            "class_errors": np.zeros(0),
            "class_samples": np.zeros(0, dtype=np.int64),
        }
        posterior, temperature = self._weigh(SimpleNamespace(**inputs))
        member = int(generator(seed, Stream.DRAW).choice(posterior.size, p=posterior))
        inputs.update(details(member), posterior=posterior, temperature=temperature, member=member)
        certificate = Certificate._build(inputs)
        if certificate.log_level == -math.inf:
            caveat = (
                f"The draw was among fewer members than {self.size_prior} allows, so the bound "
                "is trivial. Use more members, or a size prior that expects fewer."
            )
            checks.warn(caveat)
            return Certificate._build({**inputs, "caveats": (*inputs["caveats"], caveat)})
        return certificate


def certify(
    losses: ArrayLike,
    *,
    held_out: ArrayLike | None = None,
    max_loss: float = 1.0,
    delta: float = 0.05,
    method: str = "auto",
    size_prior: Any = "power",
    prior: ArrayLike | None = None,
    posterior: str | Callable[[Floats], ArrayLike] = "auto",
    temperature: str | float = "auto",
    random_state: Any = None,
) -> Certificate:
    """Draw one member of a pool from its loss matrix, and bound that member's risk.

    With probability 1 - delta over the rows and the draw, the true risk of member
    ``certificate.member`` is at most ``certificate.bound`` (Theorem 2.4). Each member's held-out
    rows must be i.i.d., and must have played no part in making it. Fix every argument but
    `posterior` and `temperature` before seeing the losses, and call this once.

    Parameters
    ----------
    losses : array-like of shape (n_samples, n_members)
        Booleans that are True for an error, or numbers from 0 to `max_loss`. An array, in
        memory or memory-mapped, is read in tiles and never copied whole.
    held_out : array-like of bool, of the same shape, default=None
        True where the member never saw the row. Other losses are ignored. All True by default.
    max_loss : float, default=1.0
        The largest loss that is possible, not the largest that was seen.
    delta : float, default=0.05
        The probability that the bound is false.
    method : {"auto", "binomial", "chernoff"}, default="auto"
        "auto" is binomial inversion for boolean `losses`, and Chernoff otherwise.
    size_prior, posterior, temperature
        As for :class:`HammerClassifier`.
    prior : array-like of shape (n_members,), default=None
        Weights on any scale. Equal by default.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draw.

    Returns
    -------
    certificate : Certificate

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import certify
    >>> wrong = np.random.default_rng(0).random((2000, 3)) < [0.3, 0.05, 0.2]
    >>> certificate = certify(wrong, random_state=0)
    >>> certificate.member, 0.05 < certificate.bound < 0.08
    (1, True)
    """
    rule = Rule.check(delta, size_prior, posterior, temperature)
    seed = as_seed(random_state)
    totals = total_losses(losses, held_out, max_loss, method)
    masses = member_prior(prior, losses, totals.losses.size)
    return rule.draw(totals, masses, seed, lambda member: {"description": f"member {member}"})
