"""A certificate as plain data: its evidence, and the attributes that are read from it."""

from functools import cached_property
from operator import attrgetter
from typing import Any, Self

from .._stats.size_priors import PublicSizePrior
from .._typing import Floats, Ints, Subject
from .claims import Claim, claims_from
from .evidence import Evidence
from .storage import layout
from .storage.files import Stored, read_only
from .storage.schema import State


def _attribute(path: str) -> Any:  # noqa: ANN401
    """Return a read-only attribute that is found at a dotted path from the record."""
    return property(lambda record: attrgetter(path)(record))


def _entry_of(table: str, name: str) -> Any:  # noqa: ANN401
    """Return a read-only attribute that is looked up in one of the record's tables."""
    return property(lambda record: read_only(getattr(record, table).get(name)))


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

    claims: tuple[Claim, ...] = _attribute("_claims")
    description: str = _attribute("_evidence.description")
    caveats: tuple[str, ...] = _attribute("_evidence.caveats")
    unit: str = _attribute("_evidence.unit")
    delta: float = _attribute("_evidence.selection.delta")
    n_choices: int = _attribute("_evidence.selection.n_choices")
    log_level: float = _attribute("_evidence.selection.log_level")
    loss: str = _attribute("_evidence.lead.metric.loss_name")
    max_loss: float = _attribute("_evidence.lead.metric.max_loss")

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
    def guaranteed(self) -> bool:
        return self._evidence.selection.status == "guaranteed"

    @property
    def method(self) -> str:
        return layout.method_of(self._evidence)

    @cached_property
    def _classes(self) -> State:
        return layout.describe_classes(self._evidence)

    classes: tuple[Subject, ...] = _entry_of("_classes", "classes")
    class_errors: Floats = _entry_of("_classes", "class_errors")
    class_samples: Ints = _entry_of("_classes", "class_samples")
    class_bounds: Floats = _entry_of("_classes", "class_bounds")
    balanced_error_bound: float | None = _entry_of("_classes", "balanced_error_bound")

    @cached_property
    def _draw(self) -> State:
        """It is empty where there was no draw."""
        attributes = self._evidence.selection.describe_draw(self._evidence.lead)
        if not self._evidence.lead.metric.is_overall:  # No theorem bounds its average over draws.
            for name in "average_bound", "sharp_average_bound", "average_empirical_risk":
                attributes.pop(name, None)
        return attributes

    member: int | None = _entry_of("_draw", "member")
    n_members: int | None = _entry_of("_draw", "n_members")
    size_prior: PublicSizePrior | None = _entry_of("_draw", "size_prior")
    temperature: float | None = _entry_of("_draw", "temperature")
    log_density: float | None = _entry_of("_draw", "log_density")
    average_bound: float | None = _entry_of("_draw", "average_bound")
    k: float | None = _entry_of("_draw", "k")
    sharp_average_bound: float | None = _entry_of("_draw", "sharp_average_bound")
    average_empirical_risk: float | None = _entry_of("_draw", "average_empirical_risk")
    kl: float | None = _entry_of("_draw", "kl")
    posterior: Floats | None = _entry_of("_draw", "posterior")
    prior: Floats | None = _entry_of("_draw", "prior")
    member_losses: Floats | None = _entry_of("_draw", "member_losses")
    member_samples: Ints | None = _entry_of("_draw", "member_samples")
    member_risks: Floats | None = _entry_of("_draw", "member_risks")
