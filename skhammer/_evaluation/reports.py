"""Read certificates, fitted estimators and repeated experiments as the rows of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, product
from typing import Any, TypeAlias, cast

import numpy as np

from .. import _validation as validation
from .._certificate.record import CertificateRecord
from .._display.leaderboard import standing
from .._display.statements import against_reference, loss_name_of
from .._display.tables import FORMATS, Entry, write_table
from .._metrics import METRICS
from .._metrics.methods import BY_RATIO
from .._typing import Columns, Estimator, Shaped
from .certificate import Certificate
from .comparison import Comparison
from .nesting import get_certificate

Certified: TypeAlias = Certificate | Estimator
Runs: TypeAlias = Certified | Sequence[Certified] | Columns | Shaped  # The last two: repeats.
Results: TypeAlias = Runs | Mapping[Any, Runs] | Comparison


def as_certificate(value: Certified) -> Certificate:
    """Return a certificate as it is, or that of a fitted estimator."""
    if isinstance(value, Mapping):
        raise ValueError("Got a dict for a certificate. To plot repeats, use from_results.")
    return value if isinstance(value, Certificate) else get_certificate(value)


def _is_repeats(value: object) -> bool:
    """Tell whether this is what cross_certify returns, or a DataFrame of it."""
    keys = value if isinstance(value, Mapping) else getattr(value, "columns", ())
    return "certificate" in keys and "test_risk" in keys


def _is_certified(value: object) -> bool:
    return isinstance(value, Certificate) or hasattr(value, "fit")


def _kind_of(certificate: CertificateRecord) -> tuple[object, ...]:
    """Return what the repeats of one entry must share."""
    lead = certificate.claims[0]
    loss_name = loss_name_of(certificate._evidence)
    is_ratio = certificate.method in BY_RATIO  # A stored one may weigh groups' rows otherwise.
    is_weighted = certificate._evidence.is_weighted
    return lead.risk, lead.on, certificate.unit, certificate.delta, loss_name, is_ratio, is_weighted


def _entry(key: object, runs: Results) -> Entry:
    """Read one named value, in any of its forms."""
    value: Any = runs
    names = tuple(map(str, key)) if isinstance(key, tuple) else (str(key),)
    where = f"The entry {key!r}" if names else "results"
    test_risks = None
    n_failed = 0
    if _is_repeats(value):
        failed = np.fromiter(map(validation.is_missing, value["certificate"]), bool)
        test_risks = np.asarray(value["test_risk"], dtype=float)[~failed]
        n_failed = int(failed.sum())
        value = list(compress(value["certificate"], ~failed))
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not items or not all(map(_is_certified, items)):
        wanted = "the result of cross_certify, a Certificate, a fitted estimator, or a list of them"
        raise ValueError(f"{where} must be {wanted}; got a {type(value).__name__}.")
    certificates: list[CertificateRecord] = list(map(as_certificate, items))
    if test_risks is not None and certificates[0].claims[0].side == "lower":
        test_risks = 1 - test_risks
    if len(set(map(_kind_of, certificates))) > 1:
        raise ValueError(
            f"{where} mixes losses, methods for groups, units or deltas. Give each its own entry."
        )
    leads = [certificate.claims[0] for certificate in certificates]
    return Entry(names, certificates, leads, test_risks, n_failed)


def _by_metric(entries: list[Entry], metrics: str | Sequence[str]) -> list[Entry]:
    """Give each entry a row for each metric. Only the leading one was measured on test rows."""
    risks = [metrics] if isinstance(metrics, str) or not np.iterable(metrics) else list(metrics)
    if not risks:
        raise validation.invalid("metrics", metrics, "at least one name, or None")
    rows = []
    for entry, risk in product(entries, risks):
        certificates = cast(list[Certificate], entry.certificates)
        on = None
        if str(risk) in METRICS and METRICS[risk].per_class:  # It is of the class that leads.
            on = certificates[0].claims[0].on
        claims = [certificate._on_either_side(risk, on) for certificate in certificates]
        test_risks = entry.test_risks if claims == entry.claims else None
        rows.append(replace(entry, claims=claims, test_risks=test_risks))
        for compared in against_reference(certificates[0].claims, claims[0]):
            subgroup = compared.subgroup
            claims = [each._on_either_side(risk, subgroup=subgroup) for each in certificates]
            rows.append(replace(entry, claims=claims, test_risks=None))
    return rows


def entries_of(comparison: Comparison) -> list[Entry]:
    """List the winner with the bounds that pay for the choice, and then each model alone."""
    entries = [_entry((comparison.best, "best, paid for"), comparison.best_certificate)]
    for name, certificate in comparison.certificates.items():
        entries.append(
            _entry((name, f"{standing(name, comparison.contenders)}, alone"), certificate)
        )
    return entries


def read_entries(results: Results) -> list[Entry]:
    """Read a comparison, a dict of named runs, or one unnamed value."""
    if isinstance(results, Comparison):
        return entries_of(results)
    if _is_repeats(results) or not isinstance(results, Mapping):
        return [_entry((), results)]
    entries = [_entry(key, value) for key, value in results.items()]
    if len({len(entry.names) for entry in entries}) != 1:
        wanted = "a dict with at least one entry, whose keys are names or tuples of one length"
        raise validation.invalid("results", results, wanted)
    return entries


def certificate_table(
    results: Results,
    *,
    format: str = "markdown",
    names: Sequence[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    digits: int | None = None,
) -> Any:  # noqa: ANN401
    """Tabulate bounds, with the mean and standard deviation over repeats.

    Bounds round to the safe side, and a void certificate shows none. Where figures are shown
    without a guarantee, the table starts with a column that says so. Where a row is about anything
    but an error rate or a cost, a column names each row's claim. Names stay text.

    Parameters
    ----------
    results : dict or Comparison
        Maps each row's name, or a tuple of names, to the result of :func:`cross_certify`, a
        :class:`Certificate`, a fitted estimator, or a list of either. One such value may be
        passed on its own. So may a :class:`Comparison`, whose first row is then the winner's, with
        the figures that pay for the choice.
    format : {"markdown", "latex", "text", "csv", "frame"}, default="markdown"
        The LaTeX needs no package. The CSV holds plain numbers, not percentages, with the mean
        and the spread in separate columns. "frame" gives those as a pandas DataFrame. Where it has
        a column "claim", its headings say "observed", "test" and "metric" in place of
        "empirical_risk", "test_risk" and "loss".
    names : sequence of str, default=None
        The headings of the name columns.
    metrics : str or list of str, default=None
        Gives each result a row for each of these claims, with its observed figure and its interval
        unless `columns` says otherwise. A gap or a ratio adds one for each subgroup that was
        compared with a `reference`. A recall, a precision or an F1 is that of the `pos_label` that
        it was certified with. None is one row, for the leading claim.
    columns : sequence of str, default=None
        The figures to show, in order: any of "empirical_risk", "bound", "average_bound",
        "sharp_average_bound", "maurer_bound", "interval" and "test_risk". By default the first
        three and the last, where there are such figures. "average_bound" is Corollary 3.2, as a
        rule the loosest of the three averages, so on its own it flatters the pointwise bound. Over
        repeats, "interval" shows the mean of each end.
    digits : int, default=None
        Decimals of a percentage or a cost, with two more in CSV. By default 2, or more for a
        small figure, and 6 in CSV.

    Returns
    -------
    table : str or DataFrame

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import certificate_table, certify
    >>> wrong = np.arange(1000).reshape(-1, 1) < 50
    >>> print(certificate_table({"my_model": certify(wrong, size_prior="razor")}))
    | Name      | Observed | Bound | Average bound | Confidence |
    | --------- | -------: | ----: | ------------: | ---------: |
    | my\\_model |    5.00% | 6.29% |         8.21% |        95% |
    """
    validation.check_option("format", format, FORMATS)
    if digits is not None and validation.check_integer("digits", digits, 0) > 20:
        raise validation.invalid("digits", digits, "at most 20")
    entries = read_entries(results)
    if isinstance(results, Comparison):
        names = ["Model", "Standing"] if names is None else names
        metrics = entries[0].lead.risk if metrics is None else metrics
    if metrics is not None:
        entries = _by_metric(entries, metrics)
        if columns is None:
            columns = "empirical_risk", "interval"
    n_names = len(entries[0].names)
    if names is None and n_names == 1:
        names = ["Name"]
    elif names is None:
        names = [f"Name {i + 1}" for i in range(n_names)]
    headings = [names] if isinstance(names, str) else list(map(str, names))
    if len(headings) != n_names:
        raise validation.invalid("names", names, f"one heading for each of {n_names} name columns")
    return write_table(entries, format, headings, columns, digits)
