"""The certificate of a shortlist: a bound for each of several members of a pool."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.draw import ScoredPool
from .._certificate.storage import files, layout
from .._certificate.storage.schema import State, check_same_length
from .._display.grids import MAX_LINES, capped, figure_row
from .._display.text import Report, one_line, share
from .._metrics import metric_named
from .._metrics.methods import METHOD_NAMES
from .._stats.size_priors import PublicSizePrior, log_levels
from .._typing import Floats, Ints, Json


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetCertificate(files.Stored):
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
    loss, max_loss : str, float
        What is bounded, "error" or "loss", and the largest value that one row can have.
    method, size_prior : str, size prior or "harmonic"
        How one member is bounded, and how large a set was expected (the paper's Gamma).
    prior, member_losses, member_samples : ndarray of shape (n_members,)
        Over the whole pool: each member's prior mass, total loss, and number of rows.
    """

    alpha: float
    n_members: int
    loss: str
    max_loss: float
    method: str
    size_prior: PublicSizePrior
    members: Ints
    bounds: Floats
    empirical_risks: Floats
    n_samples: Ints
    log_levels: Floats
    prior: Floats
    member_losses: Floats
    member_samples: Ints
    _details: Mapping[str, Json] = field(default_factory=dict)

    _kind = "SetCertificate"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = files.read_only(value)

    def _state(self) -> State:
        return {name.lstrip("_"): value for name, value in vars(self).items()}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        check_same_length(state, "prior", "member_losses", "member_samples")
        per_member = "members", "bounds", "empirical_risks", "n_samples", "log_levels"
        check_same_length(state, *per_member)
        check_members(state["members"], state["prior"].size)
        layout.read_pool(state, layout.read_metric(state["loss"], state["max_loss"]))
        return cls(**{item.name: state[item.name.lstrip("_")] for item in fields(cls)})

    def verify(self) -> None:
        """Recompute every figure from the stored counts.

        This checks the arithmetic, to a relative 1e-10. It cannot check how the data were
        gathered, or that the counts are the ones that were observed.

        Raises
        ------
        ValueError
            Naming each field that disagrees.
        """
        state = self._state()
        pool = layout.read_pool(state, layout.read_metric(self.loss, self.max_loss))
        pool.check()
        validation.check_delta(self.alpha, "alpha", may_be_large=True)
        with files.recomputing():
            computed = bound_set(pool, self.members, self.alpha, self._details)
        differences = files.differences(state, computed._state())
        files.raise_if_any([f"{name} {how}" for name, how in differences.items()])

    def to_dict(self) -> dict[str, Any]:
        """Return the scalar fields, flat, as one row of a DataFrame."""
        names = "alpha", "n_members", "loss", "max_loss", "method"
        return {name: getattr(self, name) for name in names} | {"size_prior": str(self.size_prior)}

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        metric = metric_named(self.loss)
        names = self._details.get("names")
        if not isinstance(names, Mapping):
            names = {}
        rows = []
        for i, member in enumerate(self.members[:MAX_LINES].tolist()):
            name = one_line(names.get(str(member), f"Member {member}"))
            risk = self.empirical_risks[i]
            rows.append(figure_row(name, risk, self.bounds[i], percent=metric.is_share))
        return Report(
            f"The expected share of false bounds in this set is at most {share(self.alpha)}.",
            f"Set  {self.members.size:,} of {self.n_members:,} members, each with a bound on its "
            f"{metric.wording} (Theorem 2.4, {METHOD_NAMES[self.method]})",
            capped(rows, self.members.size),
            [
                "The guarantee is about the set as a whole. It does not cover one member picked "
                "from it afterwards. It assumes i.i.d. held-out rows, and priors fixed beforehand."
            ],
        )


def bound_set(
    pool: ScoredPool, members: Ints, alpha: float, details: Mapping[str, Json] | None = None
) -> SetCertificate:
    """Bound each member at the level of the uniform posterior on the set."""
    uniform = np.full(members.size, 1 / max(members.size, 1))
    levels = log_levels(pool.log_factors(uniform, members), math.log(alpha))
    counts = pool.counts.take(members)
    return SetCertificate(
        **pool.describe(),
        loss=pool.metric.loss_name,
        max_loss=pool.metric.max_loss,
        method=pool.method,
        alpha=alpha,
        members=members,
        bounds=pool.upper(uniform, members, levels),
        empirical_risks=counts.means,
        n_samples=counts.sizes,
        log_levels=levels,
        _details=details or {},
    )


def check_members(members: ArrayLike | Set[int], n_members: int) -> Ints:
    """Return distinct column indices, from indices or from a mask."""
    if isinstance(members, Set):
        members = sorted(members)
    chosen = np.asarray(members)
    if chosen.dtype == bool and chosen.shape == (n_members,):
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        wanted = f"a list of column indices, or a boolean mask of length {n_members}"
        raise validation.invalid("members", members, wanted)
    outside = (chosen < 0) | (chosen >= n_members)
    if outside.any():
        raise validation.invalid(
            "members", chosen[outside][0], f"indices from 0 to {n_members - 1}"
        )
    values, counts = np.unique(chosen, return_counts=True)
    if (counts > 1).any():
        raise ValueError(f"members repeats {values[counts > 1][0]}. List each member once.")
    return chosen.astype(np.int64)
