"""Find the claim that a user's arguments name."""

import re
import reprlib
from collections.abc import Sequence
from typing import get_args

import numpy as np

from .. import _validation as validation
from .._metrics import METRICS
from .._metrics.base import Side
from .._metrics.measurements import CLASSES, COMES_WITH, PRECISIONS
from .._typing import Subject
from .claims import RECALLS, Claim, as_subject, as_value, name_subject

_MOST_LISTED = 20


def spell_call(risk: str, on: object, subgroup: object, side: object = None) -> str:
    """Spell a call to ``claim``."""
    arguments = [reprlib.repr(risk)]
    for name, value in ("on", on), ("subgroup", subgroup), ("side", side):
        if value is not None:
            arguments.append(f"{name}={reprlib.repr(value)}")
    return f"claim({', '.join(arguments)})"


def spell_claim(claim: Claim) -> str:
    """Spell the call that finds a claim."""
    if claim.side == METRICS[claim.risk].side:
        return spell_call(claim.risk, claim.on, claim.subgroup)
    return spell_call(claim.risk, claim.on, claim.subgroup, claim.side)


def _loosely(subject: Subject) -> str:
    """Spell a subject so that equal values agree, such as the intervals (0, 40] and (0.0, 40.0]."""
    return re.sub(r"(\.\d*[1-9])0+\b|(?<=\d)\.0+\b", r"\1", name_subject(subject))


class ClaimIndex:
    """Finds a claim in a time that does not grow with their number."""

    def __init__(self, claims: Sequence[Claim], positive: Subject) -> None:
        self._positive = positive  # The class of the claims that depend on one, but name none.
        self._by_risk: dict[str, list[Claim]] = {}
        self._by_key: dict[tuple[object, ...], Claim] = {}
        self._by_text: dict[str, Subject] = {}
        self._columns = set()
        for claim in claims:
            self._by_risk.setdefault(claim.risk, []).append(claim)
            self._by_key.setdefault((claim.risk, claim.on, claim.subgroup, claim.side), claim)
            if claim.subgroup is not None:
                self._by_text[_loosely(claim.subgroup)] = claim.subgroup
            if isinstance(claim.subgroup, tuple) and len(claim.subgroup) == 2:
                self._columns.add(claim.subgroup[0])

    def find(self, risk: str, on: object, subgroup: object, side: Side | None) -> Claim:
        """Return one claim, or raise a KeyError that lists those that exist."""
        if side is not None:
            validation.check_option("side", side, get_args(Side), ", or None")
        name = str(risk)
        if name in self._by_risk:
            label = self._class_meant(name, on)
            for meaning in self._subgroups_meant(subgroup):
                key = name, label, meaning, side or METRICS[name].side
                if key in self._by_key:
                    return self._by_key[key]
        call = spell_call(risk, on, subgroup, side)
        hint = self._hint(name, on)
        raise KeyError(f"This certificate has no {call}. It has {self._list()}.{hint}")

    def _class_meant(self, risk: str, on: object) -> Subject:
        """Return the ``on`` of the claim that is meant."""
        metric = METRICS[risk]
        first = self._by_risk[risk][0]
        label = as_subject(on)
        if metric.per_class and on is None and first.family not in (CLASSES, PRECISIONS, RECALLS):
            return first.on  # It was asked for on this one class.
        if metric.takes_class and not metric.per_class and label == self._positive:
            return None
        return label

    def _subgroups_meant(self, subgroup: object) -> list[Subject]:
        """Return the subgroups that an argument may mean. With one column, its value is enough."""
        meanings = [as_subject(subgroup)]
        if len(self._columns) == 1 and subgroup is not None:
            meanings.append((*self._columns, as_value(subgroup)))
        value = subgroup
        if isinstance(subgroup, tuple | list) and subgroup:
            value = subgroup[-1]
        if not isinstance(value, str | int | float | np.generic | None):  # It was stored as text.
            for text in list(map(_loosely, meanings)):
                if text in self._by_text:
                    meanings.append(self._by_text[text])
        return meanings

    def _list(self) -> str:
        calls: list[str] = []
        for risk, claims in self._by_risk.items():
            calls += dict.fromkeys(map(spell_claim, claims[:_MOST_LISTED]))
            if len(claims) > _MOST_LISTED:
                calls.append(f"{len(claims) - _MOST_LISTED:,} more on {risk!r}")
        return ", ".join(calls)

    def _hint(self, risk: str, on: object) -> str:
        if risk not in METRICS:
            return ""
        metric = METRICS[risk]
        if risk not in self._by_risk:
            arguments = f"metrics={risk!r}"
            for name in sorted(metric.needs & {"baseline", "subgroups"}):
                arguments += f" and {name}=..."
            return f" A claim on {risk!r} comes with {COMES_WITH.get(risk, arguments)}."
        if on is None or metric.per_class:
            return ""
        about = "takes no class"
        if metric.takes_class:
            about = f"has the positive class {self._positive!r}"
        return f" on= is only ever a class, and {risk!r} {about}. Name a subgroup with subgroup=."
