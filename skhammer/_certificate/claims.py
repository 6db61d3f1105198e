"""What a certificate says: its claims, and the caveats that may weaken them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .. import _validation as validation
from .._metrics import METRICS
from .._metrics.base import Side, one_minus
from .._metrics.measurements import CLASSES, PRECISIONS, SUBGROUPS
from .._typing import Floats, Label, Subject

MISSING: Subject = (None,)  # The subgroup whose value is missing. None alone is all rows.
RECALLS = "recalls"  # The family of every class's recall, once carried to another model.
OF_EVERY_CLASS = CLASSES, PRECISIONS, RECALLS

# "indicative" keeps the figures although no theorem covers them. "void" makes them trivial.
GuaranteeStatus: TypeAlias = Literal["guaranteed", "indicative", "void"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Claim:
    """A bound on one quantity of the certified classifier.

    With the certificate's confidence, every claim of one `family` is true at once. Claims come
    from :attr:`Certificate.claims` and :meth:`Certificate.claim`, and mean something only if that
    certificate is ``guaranteed``. The printout notes any exception for a family.

    Attributes
    ----------
    risk : str
        The metric that is bounded, such as "error", "cost", "f1", "roc_auc" or "recall_gap".
    on : label or None
        The class whose recall, precision or F1 it is about, and otherwise None.
    side : {"upper", "lower"}
        Whether the true value is at most `bound`, or at least `bound`.
    observed : float
        The value on the held-out units, or NaN if there were none to observe it on. In a difference
        or after a transfer, each unlabelled row where the models differ counts against this one.
    bound : float
        The bound, rounded to the safe side.
    n_samples : int
        The held-out rows, or groups, behind it.
    family : str
        Shared by the claims that it holds together with. Different families hold separately.
    subgroup : label, tuple or None
        The subgroup that it is about, if any. One of a frame is ``(column, value)``. A missing
        value is ``(column, None)``, or ``(None,)`` for a column on its own. Where copies were
        found, the rows that have none are the subgroup "uncopied rows".

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import certify
    >>> claim = certify(np.arange(1000).reshape(-1, 1) < 50, size_prior="razor").claim("error")
    >>> claim.side, claim.observed, claim.bound
    ('upper', 0.05, 0.0628...)
    """

    risk: str
    on: Subject
    side: Side
    observed: float
    bound: float
    n_samples: int
    family: str
    subgroup: Subject = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle of any release. Earlier ones held a subgroup in `on`."""
        vars(self).update(state)
        if self.on is not None and not METRICS[self.risk].per_class:
            vars(self).update(on=None, subgroup=self.on)

    def _key(self) -> tuple[object, ...]:
        """Return its values, with NaN in a form that equals itself."""
        figures = float(self.observed).hex(), float(self.bound).hex()
        return self.risk, self.on, self.subgroup, self.side, self.family, self.n_samples, figures

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Claim):
            return NotImplemented
        return self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def claims_from(rows: Iterable[dict[str, Any]]) -> tuple[Claim, ...]:
    """Build claims from rows whose ``on`` is a measurement's subject: a class, or a subgroup.

    A class's figure within a subgroup is about the class of that metric's first claim.
    """
    claims = []
    first_class: dict[str, Subject] = {}
    for row in rows:
        risk = row["risk"]
        subject = row["on"]
        first_class.setdefault(risk, subject)
        if not METRICS[risk].per_class:
            row = row | {"on": None, "subgroup": subject}
        elif row["family"].endswith(SUBGROUPS):
            row = row | {"on": first_class[risk], "subgroup": subject}
        claims.append(Claim(**row))
    return tuple(claims)


def subject_of(claim: Claim) -> Subject:
    """Return what tells a claim from the others of its measurement."""
    return claim.on if claim.subgroup is None else claim.subgroup


def on_side(upper: Floats, side: Side) -> Floats:
    """Turn bounds on a loss into those on the figure, rounded to the safe side."""
    return upper if side == "upper" else one_minus(upper)


def as_label(value: object) -> Label:
    """Return a class label as a certificate stores it: a number, a bool, or else its text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float) and type(value) in (int, float, bool):
        return value
    return str(value)


def as_value(value: object) -> Label | None:
    """Return a subgroup's value as JSON can hold it, with None for any missing one."""
    if validation.is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):  # Spell them as Python and pandas do.
        value = value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, timedelta):
        return timedelta.__str__(value)
    label = as_label(value)
    if isinstance(label, float) and math.isinf(label):
        return str(label)
    return label


def as_subject(subject: object) -> Subject:
    """Return a class or a subgroup as a certificate stores it."""
    if isinstance(subject, tuple | list):
        return tuple(map(as_value, subject))
    if subject is not None and validation.is_missing(subject):
        return MISSING
    return as_value(subject)


def name_subject(subject: Subject) -> str:
    """Word a subgroup, such as "sex: F"."""
    if isinstance(subject, tuple):
        return ": ".join(map(name_subject, subject))
    return "(missing)" if subject is None else str(subject)


@dataclass(frozen=True)
class Caveat:
    """A remark for the certificate, and the best status that it allows."""

    text: str
    status: GuaranteeStatus = "indicative"
    warns: bool = False
    spares: tuple[Subject, ...] = ()  # The subgroups whose claims it leaves guaranteed.


def weakest(statuses: Iterable[GuaranteeStatus]) -> GuaranteeStatus:
    """Return the status that promises least."""
    return max(statuses, key=get_args(GuaranteeStatus).index, default="guaranteed")


def announce(caveats: Iterable[Caveat]) -> None:
    """Raise one warning for all the caveats that call for it."""
    texts = [caveat.text for caveat in caveats if caveat.warns]
    if texts:
        validation.warn(" ".join(texts))
