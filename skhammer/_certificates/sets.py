"""One bound for each member of a shortlist."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._theory import checks
from .._theory.checks import Floats, Ints
from .._theory.size_priors import SizePrior, log_factors, log_levels, resolve_size_prior
from . import record
from .report import Report
from .statements import describe_set
from .totals import member_prior, total_losses


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetCertificate(record.Record):
    """Bounds for a set of members, with all that is needed to recompute them.

    Over the draw of i.i.d. held-out rows, the expected share of `members` whose true risk
    exceeds their bound is at most `alpha`: the paper's false prediction rate. One member picked
    from the set afterwards has no guarantee of its own.

    Set certificates come from :func:`certify_set` or :meth:`from_json`.

    Attributes
    ----------
    members : ndarray of int
        The shortlist, in the order given.
    bounds, empirical_risks, n_samples, log_levels : ndarray
        One entry for each of `members`.
    alpha : float
        The limit on the expected share of false bounds.
    n_members : int
        The size of the whole pool.
    loss, max_loss, method, size_prior, prior, member_losses, member_samples
        As in :class:`Certificate`. The arrays cover the whole pool.
    """

    alpha: float
    n_members: int
    loss: str
    max_loss: float
    method: str
    size_prior: SizePrior
    members: Ints
    bounds: Floats
    empirical_risks: Floats
    n_samples: Ints
    log_levels: Floats
    prior: Floats
    member_losses: Floats
    member_samples: Ints

    @staticmethod
    def _figures(inputs: Any) -> dict[str, Any]:
        c = inputs
        uniform = np.full(c.members.size, 1 / max(c.members.size, 1))
        factors = log_factors(c.size_prior, uniform, c.prior[c.members], c.prior.size)
        levels = log_levels(factors, math.log(c.alpha))
        samples = c.member_samples[c.members]
        return {
            "n_members": c.prior.size,
            "bounds": record.member_bounds(c, c.members, levels),
            "empirical_risks": record.mean_losses(c.member_losses[c.members], samples),
            "n_samples": samples,
            "log_levels": levels,
        }

    def _check_shapes(self) -> None:
        self._check_same_length("prior", "member_losses", "member_samples")
        self._check_same_length("members", "bounds", "empirical_risks", "n_samples", "log_levels")
        _check_members(self.members, self.prior.size)

    def _check_inputs(self) -> None:
        record.check_pool(self)
        checks.check_delta(self.alpha, "alpha", warn_if_large=False)
        checks.check_counts("member_samples", self.member_samples, 1)

    def _report(self) -> Report:
        return describe_set(self)


def _check_members(members: Any, n_members: int) -> Ints:
    chosen = np.asarray(sorted(members) if isinstance(members, set | frozenset) else members)
    if chosen.dtype == bool and chosen.shape == (n_members,):
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        wanted = f"a list of column indices, or a boolean mask of length {n_members}"
        raise checks.invalid("members", members, wanted)
    outside = (chosen < 0) | (chosen >= n_members)
    if outside.any():
        raise checks.invalid("members", chosen[outside][0], f"indices from 0 to {n_members - 1}")
    values, counts = np.unique(chosen, return_counts=True)
    if (counts > 1).any():
        raise ValueError(f"members repeats {values[counts > 1][0]}. List each member once.")
    return chosen.astype(np.int64)


def certify_set(
    losses: ArrayLike,
    members: ArrayLike,
    *,
    held_out: ArrayLike | None = None,
    max_loss: float = 1.0,
    alpha: float = 0.05,
    method: str = "auto",
    size_prior: Any = "harmonic",
    prior: ArrayLike | None = None,
) -> SetCertificate:
    """Bound each member of a shortlist that was chosen, in any way, from the same losses.

    Over the draw of i.i.d. held-out rows, the expected share of false bounds in the shortlist
    is at most `alpha` (Theorem 2.4). Every argument but `members` must be fixed beforehand.

    Parameters
    ----------
    losses, held_out, max_loss, method, prior
        As for :func:`certify`. `losses` must hold every member that you chose among.
    members : array-like
        Column indices, or a boolean mask over the columns.
    alpha : float, default=0.05
        The limit on the expected share of false bounds.
    size_prior : {"harmonic", "razor", "power"} or size prior, default="harmonic"
        How large a shortlist to expect. With "razor", all bounds hold together with
        probability 1 - alpha.

    Returns
    -------
    certificate : SetCertificate

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import certify_set
    >>> wrong = np.random.default_rng(0).random((2000, 4)) < [0.3, 0.05, 0.2, 0.06]
    >>> shortlist = certify_set(wrong, wrong.mean(axis=0) < 0.1)
    >>> shortlist.members, shortlist.bounds < 0.09
    (array([1, 3]), array([ True,  True]))
    """
    inputs: dict[str, Any] = {
        "alpha": checks.check_delta(alpha, "alpha"),
        "size_prior": resolve_size_prior(size_prior),
    }
    totals = total_losses(losses, held_out, max_loss, method)
    size = totals.losses.size
    if np.asarray(members).dtype == bool:
        checks.check_order("members", members, getattr(losses, "columns", None))
    inputs.update(
        totals.as_fields(),
        members=_check_members(members, size),
        prior=member_prior(prior, losses, size),
    )
    return SetCertificate._build(inputs)
