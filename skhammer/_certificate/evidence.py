"""A selection, measurements and caveats, and the claims that follow from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._metrics import RECALL
from .._metrics.base import Level
from .._metrics.measurements import CLASSES, Measurement
from .._metrics.methods import ANYTIME, BY_WEIGHTS, DERIVED, TRIVIAL
from .._typing import Floats, Json
from .claims import Claim, as_subject, claims_from, on_side, subject_of
from .selection import NoSelection, Selection

SPARED = "guaranteed_subgroups"  # The detail that lists them, where the other claims are not.


@dataclass(frozen=True)
class Evidence:
    """All that a certificate holds. Its figures are computed from this, and from nothing else."""

    selection: Selection
    measurements: Sequence[Measurement]  # The first leads.
    unit: str = "row"
    description: str = ""
    caveats: tuple[str, ...] = ()
    details: Mapping[str, Json] = field(default_factory=dict)  # docs/storage.md lists them.
    _uppers: dict[Measurement, Floats] = field(default_factory=dict, init=False, compare=False)

    @property
    def lead(self) -> Measurement:
        return self.measurements[0]

    @property
    def is_anytime(self) -> bool:
        """Whether the bounds hold at every number of units at once."""
        return self.lead.method in ANYTIME

    @cached_property
    def is_weighted(self) -> bool:
        """Whether the rows were sampled with unequal chances, or by quotas."""
        return any(measurement.method in BY_WEIGHTS for measurement in self.measurements)

    @cached_property
    def misses(self) -> Measurement | None:
        """The recalls of all classes, if they are claimed together."""
        for measurement in self.measurements:
            if measurement.family == CLASSES and measurement.metric == RECALL:
                return measurement
        return None

    @property
    def classes_hold_alone(self) -> bool:
        """Whether the number of classes, which share the level, may depend on their losses.

        A drawn member knows its classes before it is tested, and any other has a trivial bound.
        """
        if self.misses is None or (self.unit == "row" and not self.is_weighted):
            return False
        return isinstance(self.selection, NoSelection) and self.misses.may_lack_subjects

    @cached_property
    def n_units(self) -> int:
        """The held-out rows or groups, as far as the measurements show them."""
        n_rows = self.detail("threshold").get("n_held_out")
        if isinstance(n_rows, int):
            return n_rows
        for measurement in self.measurements:
            if measurement.metric.is_overall and measurement.on == (None,):
                return measurement.counts.size
        return self.lead.counts.size

    def detail(self, name: str) -> Mapping[str, Any]:
        """Return one of the details that are objects, or an empty one."""
        detail = self.details.get(name)
        return detail if isinstance(detail, Mapping) else {}

    def measurement_of(self, claim: Claim) -> Measurement:
        for measurement in self.measurements:
            if (measurement.metric.name, measurement.family) == (claim.risk, claim.family):
                return measurement
        raise ValueError(f"The claim on {claim.risk!r} has no measurement.")

    def level(self, measurement: Measurement) -> Level:
        """Return the level of each of a measurement's entries. A family shares it equally."""
        if measurement.method == TRIVIAL:
            return Level(-math.inf, TRIVIAL)
        n_shares = 0
        for other in self.measurements:
            if other.family == measurement.family:
                n_shares += len(other.counts)
        if self.is_anytime and measurement.may_lack_subjects:
            n_shares *= n_shares + 1  # The list may grow, and these shares add up to 1 as it does.
        return Level(self.selection.log_level, measurement.method).shared(n_shares)

    def upper(self, measurement: Measurement) -> Floats:
        """Return the bound on each subject's loss, which is computed only once."""
        if measurement not in self._uppers:
            self._uppers[measurement] = self._bound(measurement, None)
        return self._uppers[measurement]

    def _bound(self, measurement: Measurement, times: float | None) -> Floats:
        if measurement.method != DERIVED:
            return self.selection.upper(measurement, replace(self.level(measurement), times=times))
        misses = self.misses_behind(measurement)
        if len(misses.on) == 1:  # One class is never all that there are.
            return np.ones(1)
        upper = self.upper(misses) if times is None else self._bound(misses, times)
        return upper.mean(keepdims=True)

    def misses_behind(self, derived: Measurement) -> Measurement:
        """The balanced error is their mean, so its bound holds whenever theirs all do."""
        if self.misses is None or derived.family != CLASSES:
            raise ValueError("A balanced error must follow the recalls of its own family.")
        return self.misses

    def bound_alone(self, claim: Claim, times: float | None = None) -> float:
        """Compute one claim's bound and no other's, or estimate it on `times` the units."""
        measurement = self.measurement_of(claim)
        if len(measurement.on) == 1:
            upper = self._bound(measurement, times)
        else:
            entry = measurement.entry(subject_of(claim))
            upper = self.selection.upper(entry, replace(self.level(measurement), times=times))
        return on_side(upper, measurement.metric.side).item()

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield each claim as files store it, with its subject as ``on``."""
        for measurement in self.measurements:
            metric = measurement.metric
            bounds = on_side(self.upper(measurement), metric.side)
            if measurement.method == DERIVED:
                misses = self.misses_behind(measurement)
                observed = self.selection.observed_loss(misses).mean(keepdims=True)
                sizes = np.array([self.n_units])
            else:
                observed = self.selection.observed(measurement)
                sizes = measurement.counts.sizes
            for place, subject in enumerate(measurement.on):
                yield {
                    "risk": metric.name,
                    "on": subject,
                    "side": metric.side,
                    "observed": float(observed[place]),
                    "bound": float(bounds[place]),
                    "n_samples": int(sizes[place]),
                    "family": measurement.family,
                }

    @cached_property
    def claims(self) -> tuple[Claim, ...]:
        return claims_from(self.rows())

    @cached_property
    def _spared(self) -> set[object]:
        listed = self.details.get(SPARED)
        if self.selection.status != "indicative" or not isinstance(listed, list):
            return set()
        return set(map(as_subject, listed))

    def guarantees(self, claim: Claim) -> bool:
        """Tell whether one claim has the guarantee. A doubt may touch only some claims."""
        if self.measurement_of(claim).method == TRIVIAL:
            return False
        if self.selection.status == "guaranteed":
            return True
        return claim.subgroup is not None and claim.subgroup in self._spared
