"""A certificate as flat numbers, for experiment trackers."""

import math
import re
from collections import Counter

from .._certificate.claims import Claim, name_subject
from .._certificate.record import CertificateRecord
from .statements import first_of_repeats

_LONGEST_KEY = 200  # MLflow takes keys of 250 characters.


def _key(claim: Claim) -> str:
    key = claim.risk
    if claim.on is not None:
        key += f"_on_{claim.on}"
    if claim.subgroup is not None:
        key += f"_in_{name_subject(claim.subgroup)}"
    return re.sub(r"(?:[^\w-]|_)+", "_", key)[:_LONGEST_KEY].strip("_")


def flat_metrics(certificate: CertificateRecord) -> dict[str, float]:
    """Name each figure. A name that two subjects would share is numbered."""
    metrics = {
        "guaranteed": float(certificate.guaranteed),
        "delta": certificate.delta,
        "n_samples": float(certificate.n_samples),
    }
    keys: dict[object, str] = {}
    uses: Counter[str] = Counter()
    for claim in first_of_repeats(certificate.claims):
        subject = claim.risk, claim.on, claim.subgroup
        if subject not in keys:
            key = _key(claim)
            uses[key.casefold()] += 1  # Some stores ignore the case.
            if uses[key.casefold()] > 1:
                key += f"__{uses[key.casefold()]}"
            keys[subject] = key
        if not math.isnan(claim.observed):
            metrics.setdefault(f"{keys[subject]}_observed", claim.observed)
        if certificate._evidence.guarantees(claim):
            metrics[f"{keys[subject]}_{claim.side}_bound"] = claim.bound
    return metrics
