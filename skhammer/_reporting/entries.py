"""Read what users hand to tables and plots: named runs, each of one or more certificates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._certificates.certificate import Certificate
from .._estimators.nesting import get_certificate
from .._theory import checks
from .._theory.checks import Floats


@dataclass(frozen=True)
class Entry:
    names: tuple[str, ...]
    certificates: list[Certificate]
    test_risks: Floats | None

    @property
    def guaranteed(self) -> bool:
        return all(each.guaranteed for each in self.certificates)

    def column(self, name: str) -> Floats:
        return np.array([getattr(each, name) for each in self.certificates])


def as_certificate(value: Any) -> Certificate:
    if isinstance(value, Mapping):
        raise ValueError("Got a dict for a certificate. To plot repeats, use from_results.")
    return value if isinstance(value, Certificate) else get_certificate(value)


def _is_repeats(value: Any) -> bool:
    """Tell whether this is what cross_certify returns, or a DataFrame of it."""
    keys = value if isinstance(value, Mapping) else getattr(value, "columns", ())
    return "certificate" in keys and "test_risk" in keys


def _entry(key: Any, value: Any) -> Entry:
    names = tuple(map(str, key if isinstance(key, tuple) else (key,)))
    where = f"The entry {key!r}" if names else "results"
    test_risks = None
    if _is_repeats(value):
        value, test_risks = list(value["certificate"]), np.asarray(value["test_risk"], dtype=float)
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not items or not all(isinstance(x, Certificate) or hasattr(x, "fit") for x in items):
        wanted = "the result of cross_certify, a Certificate, a fitted estimator, or a list of them"
        raise ValueError(f"{where} must be {wanted}; got a {type(value).__name__}.")
    certificates = [as_certificate(item) for item in items]
    if len({(each.loss, each.unit, each.delta) for each in certificates}) > 1:
        raise ValueError(f"{where} mixes losses, units or deltas. Give each its own entry.")
    return Entry(names, certificates, test_risks)


def read_entries(results: Any) -> list[Entry]:
    if _is_repeats(results) or not isinstance(results, Mapping):
        return [_entry((), results)]
    entries = [_entry(key, value) for key, value in results.items()]
    if len({len(entry.names) for entry in entries}) != 1:
        wanted = "a dict with at least one entry, whose keys are names or tuples of one length"
        raise checks.invalid("results", results, wanted)
    return entries
