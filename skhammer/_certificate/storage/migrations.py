"""Bring a stored state up to the current version, whether it came from JSON or from a pickle.

A step only rearranges what was stored. It recomputes no bound, so that `verify` still judges the
figures that the file came with, and it calls no live class, so that it never has to change.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from .schema import VERSION, State, check_same_length


def _class_claims_1(state: State) -> list[State]:
    """Restate version 1's miss rates as recalls, and their mean as the balanced error."""
    misses = state["class_errors"]
    sizes = state["class_samples"]
    upper = state["class_bounds"]
    check_same_length(state, "classes", "class_errors", "class_samples", "class_bounds")
    if state["balanced_error_bound"] is None:
        raise ValueError("balanced_error_bound must be a number where there are classes; got None.")
    with np.errstate(all="ignore"):
        recalls = np.where(sizes > 0, (sizes - misses) / sizes, np.nan)
        lower = np.where(1 - (1 - upper) < upper, np.nextafter(1 - upper, 0), 1 - upper)
        balanced_error = float((1 - recalls).mean())
    claims = []
    for i, label in enumerate(state["classes"]):
        claims.append(
            {
                "risk": "recall",
                "on": label,
                "side": "lower",
                "observed": float(recalls[i]),
                "bound": float(lower[i]),
                "n_samples": int(sizes[i]),
                "family": "classes",
            }
        )
    mean = {
        "risk": "balanced_error",
        "on": None,
        "side": "upper",
        "observed": balanced_error,
        "bound": state["balanced_error_bound"],
        "n_samples": state["n_samples"],
        "family": "classes",
    }
    return [*claims, mean]


def _class_measurements_1(state: State) -> list[State]:
    """Move version 1's class counts into the list of measurements."""
    recall = {
        "risk": "recall",
        "max_loss": 1.0,
        "on": state["classes"],
        "family": "classes",
        "method": "binomial" if state["unit"] == "row" else "chernoff",
        "totals": state["class_errors"],
        "counts": state["class_samples"],
        "arguments": {},
    }
    nothing = {"totals": np.zeros(0), "counts": np.zeros(0, dtype=np.int64), "arguments": {}}
    return [
        recall,
        recall | nothing | {"risk": "balanced_error", "on": (None,), "method": "derived"},
    ]


def _certificate_1(state: State) -> State:
    """Restate version 1's figures as claims, beside the attributes that stay."""
    lead = {
        "risk": state["loss"],
        "on": None,
        "side": "upper",
        "observed": state["empirical_risk"],
        "bound": state["bound"],
        "n_samples": state["n_samples"],
        "family": "overall",
    }
    claims = [lead]
    measurements = []
    if state["classes"]:
        claims += _class_claims_1(state)
        measurements = _class_measurements_1(state)
    return {
        **state,
        "claims": tuple(claims),
        "measurements": tuple(measurements),
        "evidence": "pool",
        "indicative": False,
        "details": {},
    }


def _set_certificate_1(state: State) -> State:
    return {**state, "details": {}}


# By kind and by the version that a step starts from. A kind with no step did not change.
_STEPS: dict[tuple[str, int], Callable[[State], State]] = {
    ("Certificate", 1): _certificate_1,
    ("SetCertificate", 1): _set_certificate_1,
}


def check_version(version: int) -> None:
    """Refuse what a later release wrote, since it cannot be read whole."""
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"This file has schema_version {version}, and this skhammer reads versions 1 to "
            f"{VERSION}. Upgrade skhammer to open a newer file."
        )


def upgrade(state: State, version: int, *, kind: str) -> State:
    """Return the state of a "Certificate", "SetCertificate" or "estimator" as of today."""
    check_version(version)
    for start in range(version, VERSION):
        if (kind, start) in _STEPS:
            state = _STEPS[kind, start](state)
    return state


_VERSION_KEY = "_schema_version"  # Version 1 has none.


def stamp(state: State) -> State:
    """Mark a state for a pickle with the current version."""
    return {**state, _VERSION_KEY: VERSION}


def unstamp(state: State, kind: str) -> State:
    """Return a pickled state as of the current version."""
    state = dict(state)
    return upgrade(state, state.pop(_VERSION_KEY, 1), kind=kind)


class VersionedPickle:
    """Lets a class gain keywords and attributes after its instances have been pickled.

    A keyword that a pickle lacks gets its default, which must therefore keep the old behaviour.
    """

    # Fitted attributes that earlier releases did not set, with what stands in for each.
    _added_attributes: ClassVar[Mapping[str, object]] = {}

    def __getstate__(self) -> State | tuple[State, State]:
        state: Any = super().__getstate__()
        if isinstance(state, tuple):  # A subclass with __slots__ has those as a second part.
            return stamp(state[0] or {}), state[1]
        return stamp(state or {})

    def __setstate__(self, stored: State | tuple[State | None, State]) -> None:
        if not isinstance(stored, tuple):
            stored = stored, {}
        state, slots = stored
        state = unstamp(state or {}, "estimator")
        is_fitted = any(name.endswith("_") and not name.startswith("_") for name in state)
        if is_fitted:
            state = {**self._added_attributes, **state}
        state = {**dict(_keyword_defaults(type(self))), **state}
        set_state = getattr(super(), "__setstate__", vars(self).update)
        set_state(state)
        for name, value in slots.items():
            setattr(self, name, value)


def _keyword_defaults(kind: type) -> Iterator[tuple[str, object]]:
    """Yield each constructor's defaults, the subclass's last, but none that would hide a method."""
    for owner in reversed(kind.__mro__):
        constructor = vars(owner).get("__init__")
        if inspect.isfunction(constructor):
            for name, parameter in inspect.signature(constructor).parameters.items():
                if parameter.default is not parameter.empty and not hasattr(kind, name):
                    yield name, parameter.default
