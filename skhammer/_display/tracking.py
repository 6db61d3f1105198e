"""A certificate as flat numbers, for experiment trackers."""

import hashlib
import math
import re

from .._certificate.claims import MISSING, name_subject
from .._certificate.record import CertificateRecord
from .._metrics.measurements import UNCOPIED
from .._typing import Subject
from .statements import first_of_repeats

_LONGEST_NAME = 100  # A key has at most two, and MLflow takes 250 characters.
_NOT_TEXT = re.compile(r"-?\d+(_\d+)?(e[-_]\d+)?|True|False|missing|")  # Other values' words.


def _words(subject: Subject) -> str:
    return re.sub(r"(?:[^\w-]|_)+", "_", name_subject(subject)).strip("_")


def _is_plain(value: Subject) -> bool:
    """Tell whether a value can be read back from its words."""
    if isinstance(value, str):
        return _words(value) == value and not _NOT_TEXT.fullmatch(value)
    return not isinstance(value, tuple)


def _is_plain_subgroup(subgroup: Subject) -> bool:
    """The last word must be the value, and any before it the column."""
    if _words(subgroup) == _words(UNCOPIED):
        return subgroup == UNCOPIED
    if isinstance(subgroup, tuple) and len(subgroup) == 2:
        return all(map(_is_plain, subgroup)) and "_" not in _words(subgroup[1])
    return subgroup == MISSING or (_is_plain(subgroup) and "_" not in _words(subgroup))


def _name(subject: Subject, is_plain: bool) -> str:
    """Return its words and, unless they can be no other subject's, a hash of it."""
    words = _words(subject)
    if is_plain and len(words) <= _LONGEST_NAME:
        return words
    digest = hashlib.sha256(ascii(subject).encode()).hexdigest()
    return f"{words[: _LONGEST_NAME - 14]}__{digest[:12]}"


def flat_metrics(certificate: CertificateRecord) -> dict[str, float]:
    """Name each figure by its own metric, class and subgroup."""
    metrics = {
        "guaranteed": float(certificate.guaranteed),
        "delta": certificate.delta,
        "n_samples": float(certificate.n_samples),
    }
    for claim in first_of_repeats(certificate.claims):
        key = claim.risk
        if claim.on is not None:
            is_plain = _is_plain(claim.on) and "_in_" not in f"{claim.on}_"
            key += f"_on_{_name(claim.on, is_plain)}"
        if claim.subgroup is not None:
            key += f"_in_{_name(claim.subgroup, _is_plain_subgroup(claim.subgroup))}"
        if not math.isnan(claim.observed):
            metrics.setdefault(f"{key}_observed", claim.observed)
        if certificate._evidence.guarantees(claim):
            metrics[f"{key}_{claim.side}_bound"] = claim.bound
    return metrics
