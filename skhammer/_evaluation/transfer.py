"""Carry a certificate from one model to another."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.changes import Step
from .._certificate.claims import Caveat, on_side
from .._certificate.evidence import Evidence
from .._certificate.selection import NoSelection
from .._certificate.storage import provenance
from .._certificate.threshold_draw import ThresholdDraw
from .._certificate.transfer import MAX_STEPS, SOURCE, STEPS, Transfer, with_error
from .._checks.copies import as_fitted, keys_of_fit
from .._checks.transfers import (
    check_not_retrained,
    check_possible,
    check_rate,
    check_same_source,
    check_unseen,
    refuse_shared_objects,
)
from .._data.agreement import check_transfer
from .._data.columns import digest_of_columns, read_truth
from .._data.labels import LabelColumn, encode_groups, is_one_per_row
from .._data.tables import check_index
from .._fitting.wrappers import Hammer, describe, is_pipeline, layers, unwrap_frozen
from .._metrics.counts import Predictions
from .._metrics.rates import Rate
from .._typing import Codes, Json, Label, Predictor, Rows, Subject, Table
from .certificate import Certificate, conclude
from .finished import GIVEN_BY
from .nesting import get_certificate
from .outputs import check_model, count_step, drawn_member, predict_all, predict_column


def starting_from(certificate: Certificate) -> Transfer:
    """Return the transfer that leads to a certificate's model. It may have no step yet."""
    if certificate.unit != "row" or certificate._evidence.is_weighted:
        units = "weighted rows" if certificate.unit == "row" else "groups"
        raise ValueError(
            f"No theorem here carries a bound on {units} to another model. Pass the new model and "
            f"labelled {units} to certify_model."
        )
    if certificate._file is not None:
        certificate.verify()
    selection = certificate._evidence.selection
    if isinstance(selection, Transfer):
        remedy = "Start again from an earlier model's certificate."
        validation.check_limit("transfers in a row", len(selection.steps) + 1, MAX_STEPS, remedy)
        return selection
    return Transfer(
        delta=certificate.delta,
        n_choices=certificate.n_choices,
        source=with_error(certificate._evidence),
        steps=(),
    )


def carry(
    certificate: Certificate,
    transfer: Transfer,
    step: Step,
    description: str,
    caveats: Sequence[Caveat],
    details: Mapping[str, Json],
) -> Certificate:
    """Take one more step. The source's caveats have been announced already."""
    transfer = replace(transfer, steps=(*transfer.steps, step))
    status = certificate._evidence.selection.status
    inherited = [Caveat(text, status) for text in certificate.caveats]
    if status != "guaranteed" and not inherited:
        inherited = [Caveat("The source's certificate is not guaranteed.", status)]
    if isinstance(certificate._evidence.selection, Transfer):
        first = certificate._evidence.details[SOURCE]
    else:
        first = json.loads(certificate.to_json())
    details = {**details, SOURCE: first, STEPS: list(map(asdict, transfer.steps))}
    evidence = Evidence(transfer, transfer.measurements)
    for measurement in evidence.measurements:
        if measurement.metric.takes_class and not measurement.metric.per_class:
            details[provenance.POSITIVE] = transfer.labels_of(measurement)[0]
    return conclude(evidence, description, [*inherited, *caveats], details)


def _is_hammer(source: Predictor) -> bool:
    return isinstance(layers(source, fitted=False)[-1], Hammer)


def _certificate_of(source: Predictor, certificate: object) -> Certificate:
    """Return the one that was given, or else a hammer's own."""
    if certificate is None and _is_hammer(source):
        return get_certificate(source)  # type: ignore[arg-type]
    if not isinstance(certificate, Certificate):
        wanted = "the source's Certificate, unless the source is a fitted skhammer estimator"
        raise validation.invalid("certificate", certificate, wanted)
    if isinstance(certificate._evidence.selection, ThresholdDraw) and not _is_hammer(source):
        raise ValueError(
            "This certificate is about a threshold, which only the hammer estimator applies. "
            "Pass that as the source, not its estimator_."
        )
    return certificate


def _describes(description: str, model: object) -> bool:
    """Tell whether it describes this model, or what a search or a frozen wrapper passes on to."""
    nest = layers(model, through=lambda layer: not is_pipeline(layer))
    return description in map(describe, nest)


def _check_subject(
    source: Predictor, model: Predictor, certificate: Certificate, steps: Sequence[Step]
) -> Iterator[Caveat]:
    """Notice that the certificate which was given seems to be another model's."""
    name = describe(unwrap_frozen(source))
    kind = name.partition("(")[0]
    described = certificate.description
    evidence = certificate._evidence
    of_a_fit = steps[-1].drawn if steps else not isinstance(evidence.selection, NoSelection)
    if of_a_fit and _is_hammer(source):
        if certificate != get_certificate(source):  # type: ignore[arg-type]
            raise ValueError(
                "certificate is not the source's own, as get_certificate gives it. Leave it out."
            )
        return
    refuse_shared_objects(source, model)
    if of_a_fit:  # It describes a candidate, which lacks the fitted model's seeds.
        fits = "digest" not in evidence.detail(provenance.KEY) or kind in described
    elif _describes(described, source) or described.startswith(GIVEN_BY):
        fits = True
    else:  # The source may be the winner of the search that it describes.
        is_searched = "Search" in described.partition("(")[0] and f"estimator={kind}(" in described
        fits = is_searched and not _describes(described, model)
    if not fits:
        text = (
            f"The certificate describes {described}, but the source is {name}, so the bound is "
            "not guaranteed. Pass the certified model first, and the new one second. If only its "
            "text has changed, certify the source again."
        )
        yield Caveat(text, warns=True)


def _check_labels(
    transfer: Transfer, step: Step, truth: LabelColumn, old: LabelColumn, new: LabelColumn
) -> Iterator[Caveat]:
    """Test each bound that is carried against the labels, before the step and after it."""
    codes: dict[Subject, int] = {}
    for label in *truth.stored, *old.stored, *new.stored, *transfer.classes:
        codes.setdefault(label, len(codes))
    labels, before, after = [
        column.recoded([codes[label] for label in column.stored]) for column in (truth, old, new)
    ]
    agree = before == after
    onward = replace(transfer, steps=(*transfer.steps, step))
    for who, chain, predicted in ("The source", transfer, before), ("The new model", onward, after):
        rows = Predictions(len(codes), np.arange(labels.size), labels, predicted)
        for measurement in chain.measurements:
            rate = cast(Rate, measurement.metric)
            if "truth" not in rate.needs:
                continue
            uppers = np.add(*chain.parts(measurement))
            bounds = on_side(uppers.clip(0, 1), rate.side)
            for place, label in enumerate(chain.labels_of(measurement) or [None]):
                subject = f"{who}'s {rate.wording}"
                if label is not None:
                    subject += f" on {label!r}"
                of_class = rate.bind(codes.get(label), ())
                yield from check_rate(subject, of_class, bounds[place], rows, agree)
                yield from check_possible(subject, uppers[place])


def _check_population(
    transfer: Transfer, source: Predictor, X: Table, old: LabelColumn
) -> Iterator[Caveat]:
    """Compare the first model's predictions here with those that its certificate counted."""
    if transfer.steps:
        member = drawn_member(layers(source)[-1])
        if member is None or not transfer.steps[-1].drawn:
            return
        old = predict_column(member, as_fitted(source, X, np.arange(old.codes.size)))
    certified, n_certified = transfer.first_predictions()
    counts = dict(zip(old.stored, np.bincount(old.codes, minlength=old.labels.size), strict=True))
    before = np.array(list(certified.values()))
    now = np.array([counts.get(cast(Label, label), 0) for label in certified])
    yield from check_same_source(before, n_certified, now, old.codes.size, "The source", "X")


def _check_fresh(
    models: Sequence[Predictor], X: Table, rows: Rows, groups: Codes | None
) -> list[Caveat]:
    """Notice rows that a hammer among the models was fitted on, and copies."""
    hammers = [model for model in models if keys_of_fit(model) is not None]
    if not hammers:
        return check_unseen(None, X, "X", groups)
    caveats: list[Caveat] = []
    for hammer in hammers:
        caveats += check_unseen(keys_of_fit(hammer), as_fitted(hammer, X, rows), "X", groups)
    return list(dict.fromkeys(caveats))


def transfer_certificate(
    source: Predictor,
    model: Predictor,
    X: Table,
    y: ArrayLike | None = None,
    *,
    certificate: Certificate | None = None,
    groups: ArrayLike | None = None,
) -> Certificate:
    """Carry a certificate to another model, such as an export, a smaller copy or a successor.

    The new bound is the source's plus a bound on the change, which share its ``delta``. The change
    rests on the rows where the two models differ, so it needs no labels. It holds with the source's
    confidence, over the source's rows and these. These must be i.i.d. from the same population,
    and **neither model may have seen them**, which the library can notice only for a hammer
    estimator. Transfer to one model, chosen without them, and do not choose their number by the
    source's figures. The source must be as it was certified: to retrain it, fit a clone.

    Parameters
    ----------
    source : object
        A fitted hammer estimator, or a Pipeline or search that ends in one. With `certificate`,
        anything whose ``predict(X)`` returns one label per row.
    model : object
        The new model: anything whose ``predict(X)`` returns the same kind of labels.
    X : array-like, sparse matrix, data frame or list, of length n_samples
        Fresh rows that both models accept, and not part of those that certified the source.
    y : array-like of shape (n_samples,), default=None
        Their labels, of which any may be None or NaN. Only those of the rows where the models
        differ enter the bound. Each of those that is missing, or that neither model has, counts
        against `model`. To find them, compare ``source.predict(X)`` with ``model.predict(X)``. If
        the labels refute a bound, the certificate is not guaranteed.
    certificate : Certificate, default=None
        The source's, if it is a finished model. It may come from an earlier transfer.
    groups : array-like of shape (n_samples,), default=None
        Only one for each row, as in ``np.arange(n_samples)``. That declares the rows independent,
        so that equal ones are not taken for copies.

    Returns
    -------
    certificate : Certificate
        It claims the error rate and each other rate that the source has, such as a recall or an
        F1, and keeps its caveats. The printout names the claims that it drops, such as an AUC.

    See Also
    --------
    certify_model : Bounds the new model directly, on labelled rows.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skhammer import HammerGridSearchCV, transfer_certificate
    >>> X, y = make_classification(12_000, class_sep=2, random_state=0)
    >>> search = HammerGridSearchCV(LogisticRegression(), {}, random_state=0)
    >>> search = search.fit(X[:2000], y[:2000])
    >>> copy = transfer_certificate(search, search.best_estimator_, X[2000:])
    >>> copy.bound - search.certificate_.bound < 0.002
    True
    """
    if isinstance(source, Certificate):
        raise ValueError(
            "source is a Certificate. Call transfer_certificate(old, new, X, certificate=...)."
        )
    check_model("source", source)
    check_model("model", model)
    was_given = certificate is not None
    certificate = _certificate_of(source, certificate)
    transfer = starting_from(certificate)
    caveats: list[Caveat] = []
    if was_given:
        caveats += _check_subject(source, model, certificate, transfer.steps)
    truth = read_truth(X, y, may_be_missing=True)
    check_index(X=X, y=y)
    units = encode_groups(groups, truth.codes.size)
    if units is not None and not is_one_per_row(units):
        raise ValueError(
            "No theorem here carries a bound over groups of several rows. Pass the new model and "
            "labelled groups to certify_model."
        )
    X = indexable(X)[0]
    rows = np.arange(truth.codes.size)
    if not transfer.steps and rows.size == transfer.source.n_units:
        # These may be the rows that certified the source, and corners need two samples.
        transfer = replace(transfer, may_use_corners=False)

    caveats += check_not_retrained(source, model)  # First, since predicting may fill a cache.
    old, source_doubts = predict_all("source", source, X, rows)
    new, model_doubts = predict_all("model", model, X, rows)
    step = count_step(transfer, certificate.description, truth, old, new, check=check_transfer)

    caveats += [*source_doubts, *model_doubts, *_check_fresh([source, model], X, rows, units)]
    # The last two checks see only effects, so any cause that was found says more.
    if not caveats:
        caveats += islice(_check_labels(transfer, step, truth, old, new), 1)
    if not caveats:
        caveats += _check_population(transfer, source, X, old)
    facts: dict[str, Json] = {"n_rows": step.n_rows, "digest": digest_of_columns(truth, new)}
    description = describe(unwrap_frozen(model))
    return carry(certificate, transfer, step, description, caveats, {provenance.KEY: facts})
