"""A certificate as plain data: its evidence, and the attributes that are read from it."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from .._metrics.base import DERIVED
from .._metrics.counts import Counts
from .._stats.size_priors import PublicSizePrior
from .._typing import Floats, Ints, Subject
from .claims import Claim, claims_from
from .evidence import Evidence
from .storage import layout
from .storage.files import Stored, read_only
from .storage.schema import State


class CertificateRecord(Stored):
    """The attributes of ``Certificate``, which documents them and adds its methods."""

    _kind = "Certificate"

    def __init__(self, evidence: Evidence, file: State | None = None) -> None:
        self._evidence = evidence
        # What it was read from, if anything. That is written back whole, and `verify` judges it.
        self._file = file
        self._claims = evidence.claims if file is None else claims_from(file["claims"])

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(layout.read(state), state)

    def _state(self) -> State:
        return layout.write(self._evidence) if self._file is None else self._file

    @property
    def claims(self) -> tuple[Claim, ...]:
        return self._claims

    @property
    def bound(self) -> float:
        return self.claims[0].bound

    @property
    def n_samples(self) -> int:
        return self.claims[0].n_samples

    @property
    def empirical_risk(self) -> float:
        return self._evidence.selection.observed_loss(self._evidence.lead).item()

    @property
    def description(self) -> str:
        return self._evidence.description

    @property
    def guaranteed(self) -> bool:
        return self._evidence.selection.status == "guaranteed"

    @property
    def caveats(self) -> tuple[str, ...]:
        return self._evidence.caveats

    @property
    def delta(self) -> float:
        return self._evidence.selection.delta

    @property
    def n_choices(self) -> int:
        return self._evidence.selection.n_choices

    @property
    def log_level(self) -> float:
        return self._evidence.selection.log_level

    @property
    def loss(self) -> str:
        return self._evidence.lead.metric.loss_name

    @property
    def max_loss(self) -> float:
        return self._evidence.lead.metric.max_loss

    @property
    def unit(self) -> str:
        return self._evidence.unit

    @property
    def method(self) -> str:
        return layout.method_of(self._evidence)

    # The classes.

    @property
    def _misses(self) -> Counts:
        misses = self._evidence.misses
        return Counts.zeros(0) if misses is None else misses.counts

    @property
    def classes(self) -> tuple[Subject, ...]:
        misses = self._evidence.misses
        return () if misses is None else misses.on

    @property
    def class_errors(self) -> Floats:
        return read_only(self._misses.totals)

    @property
    def class_samples(self) -> Ints:
        return read_only(self._misses.sizes)

    @property
    def class_bounds(self) -> Floats:
        misses = self._evidence.misses
        return read_only(np.zeros(0) if misses is None else self._evidence.upper(misses))

    @property
    def balanced_error_bound(self) -> float | None:
        for measurement in self._evidence.measurements:
            if measurement.method == DERIVED:
                return self._evidence.upper(measurement).item()
        return None

    # The draw. Each of these is None where there was none.

    @cached_property
    def _draw(self) -> dict[str, Any]:
        attributes = self._evidence.selection.describe_draw(self._evidence.lead)
        if not self._evidence.lead.metric.is_overall:  # No theorem bounds its average over draws.
            for name in "average_bound", "sharp_average_bound", "average_empirical_risk":
                attributes.pop(name, None)
        return {name: read_only(value) for name, value in attributes.items()}

    @property
    def member(self) -> int | None:
        return self._draw.get("member")

    @property
    def n_members(self) -> int | None:
        return self._draw.get("n_members")

    @property
    def size_prior(self) -> PublicSizePrior | None:
        return self._draw.get("size_prior")

    @property
    def temperature(self) -> float | None:
        return self._draw.get("temperature")

    @property
    def log_density(self) -> float | None:
        return self._draw.get("log_density")

    @property
    def average_bound(self) -> float | None:
        return self._draw.get("average_bound")

    @property
    def k(self) -> float | None:
        return self._draw.get("k")

    @property
    def sharp_average_bound(self) -> float | None:
        return self._draw.get("sharp_average_bound")

    @property
    def average_empirical_risk(self) -> float | None:
        return self._draw.get("average_empirical_risk")

    @property
    def kl(self) -> float | None:
        return self._draw.get("kl")

    @property
    def posterior(self) -> Floats | None:
        return self._draw.get("posterior")

    @property
    def prior(self) -> Floats | None:
        return self._draw.get("prior")

    @property
    def member_losses(self) -> Floats | None:
        return self._draw.get("member_losses")

    @property
    def member_samples(self) -> Ints | None:
        return self._draw.get("member_samples")

    @property
    def member_risks(self) -> Floats | None:
        return self._draw.get("member_risks")
