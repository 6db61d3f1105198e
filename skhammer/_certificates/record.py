"""What both kinds of certificate share: immutability, storage and verification."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._theory import checks, tails
from .._theory.checks import Floats
from . import storage
from .report import Report

LOSSES = ("error", "cost", "loss")


def unit_totals(losses: ArrayLike, max_loss: float, method: str) -> Floats:
    """Rescale totals from the user's units to those of a loss in [0, 1]."""
    totals = np.divide(losses, max_loss)
    return np.rint(totals) if method == "binomial" else totals


def member_bounds(record: Any, members: Any, log_levels: ArrayLike) -> Floats:
    """Bound the given members at the given levels, in the user's units."""
    totals = unit_totals(record.member_losses[members], record.max_loss, record.method)
    samples = record.member_samples[members]
    return record.max_loss * tails.upper(totals, samples, log_levels, record.method)


def mean_losses(losses: Floats, samples: ArrayLike) -> Floats:
    """Divide, giving NaN where there are no samples."""
    return np.divide(
        losses, samples, out=np.full(losses.shape, np.nan), where=np.not_equal(samples, 0)
    )


def check_masses(name: str, masses: Floats) -> None:
    checks.check_range(name, masses, 0, 1, "between 0 and 1")
    if abs(masses.sum() - 1) > 1e-12:
        raise checks.invalid(f"The sum of {name}", masses.sum(), "1")


def check_totals(name: str, totals: Floats, samples: Any, method: str) -> None:
    """Check totals of a loss in [0, 1] against the numbers of samples behind them."""
    legal = (totals >= 0) & (totals <= samples * (1 + 1e-12))
    if method == "binomial":
        legal &= np.isclose(totals, np.rint(totals), rtol=1e-12, atol=0)
    if not legal.all():
        at = int(legal.argmin())
        raise ValueError(f"{name}[{at}] is not a possible total over {samples[at]} samples.")


def check_pool(record: Any) -> None:
    """Check the inputs that describe the pool."""
    checks.check_option("method", record.method, tails.METHODS)
    checks.check_option("loss", record.loss, LOSSES)
    checks.check_positive("max_loss", record.max_loss)
    if record.loss == "error" and record.max_loss != 1:
        raise checks.invalid("max_loss", record.max_loss, "1 for an error rate")
    check_masses("prior", record.prior)
    samples = record.member_samples
    checks.check_range("member_samples", samples, 0, checks.MAX_ROWS, "within the row limit")
    check_totals("member_losses", record.member_losses / record.max_loss, samples, record.method)


def _agree(name: str, stored: Any, computed: Any) -> bool:
    if stored is None or computed is None or np.shape(stored) != np.shape(computed):
        return stored is computed
    if np.asarray(computed).dtype.kind == "i":
        return np.array_equal(stored, computed)
    # Logarithms near 0 have only an absolute accuracy. Bounds may be as small as they like.
    floor = 1e-12 if name.startswith(("log_", "kl")) else 1e-300
    return np.allclose(stored, computed, rtol=1e-10, atol=floor, equal_nan=True)


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """A frozen set of inputs, and the figures that follow from them."""

    def __post_init__(self) -> None:
        for name, value in self._values().items():
            if isinstance(value, np.ndarray):
                frozen = np.array(value)
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @staticmethod
    def _figures(inputs: Any) -> dict[str, Any]:
        """Compute every derived field from the inputs."""
        raise NotImplementedError

    def _check_shapes(self) -> None:
        """Raise unless the arrays and the indices fit one another."""
        raise NotImplementedError

    def _check_inputs(self) -> None:
        """Raise unless the inputs could have come from a real pool."""
        raise NotImplementedError

    def _report(self) -> Report:
        raise NotImplementedError

    @classmethod
    def _build(cls, inputs: Mapping[str, Any]) -> Self:
        return cls(**{**inputs, **cls._figures(SimpleNamespace(**inputs))})

    def _check_same_length(self, *names: str) -> None:
        lengths = {name: len(getattr(self, name)) for name in names}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"These fields must have the same length: {lengths}.")

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(
            np.array_equal(value, getattr(other, name), equal_nan=True)
            if isinstance(value, np.ndarray)
            else value == getattr(other, name)
            for name, value in self._values().items()
        )

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def to_dict(self) -> dict[str, Any]:
        """Return the scalar fields, flat, as one row of a DataFrame."""
        row = {
            name: value
            for name, value in self._values().items()
            if not isinstance(value, np.ndarray | tuple)
        }
        return {**row, "size_prior": str(row["size_prior"])}

    def to_json(self) -> str:
        """Return every field as strict JSON, with a ``schema_version``."""
        return storage.dump(type(self).__name__, self._values())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what :meth:`to_json` wrote, or raise ``ValueError``.

        Nothing that the text names is imported or run. The figures are taken as they stand:
        call :meth:`verify` to check them.
        """
        record = cls(**storage.load(cls, text))
        record._check_shapes()
        return record

    def verify(self) -> None:
        """Recompute every figure from the stored counts.

        This checks the arithmetic, to a relative 1e-10. It cannot check how the data were
        gathered, or that the counts are the ones that were observed.

        Raises
        ------
        ValueError
            Naming each field that disagrees.
        """
        self._check_shapes()
        with np.errstate(all="ignore"):
            self._check_inputs()
            wrong = [
                f"{name} is {_brief(getattr(self, name))}, but recomputes to {_brief(value)}"
                for name, value in self._figures(self).items()
                if not _agree(name, getattr(self, name), value)
            ]
        if wrong:
            raise ValueError(f"The certificate does not verify: {'; '.join(wrong)}.")


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, threshold=8, precision=12, max_line_width=10**4)
    return str(value)
