"""Check a certificate against a model and its rows, or its predictions, by counting again."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.claims import as_label, spell_call
from .._certificate.evidence import Evidence
from .._certificate.io import provenance
from .._certificate.io.storage import raise_if_any
from .._certificate.record import (
    CertificateRecord,
    evidence_of,
    first_certificate,
    is_target,
    stored_fields,
)
from .._certificate.selection import NoSelection, Selection
from .._certificate.threshold_draw import ThresholdDraw
from .._certificate.transfer import Step, Transfer
from .._checks.copies import UNCOPIED
from .._checks.recount import last_bits
from .._data.columns import (
    LabelColumn,
    PredictionColumns,
    baseline_errs,
    digest_of_columns,
    read_score_column,
    read_truth,
)
from .._data.labels import encode_groups, with_labels
from .._data.subgroups import Subgroups
from .._data.tables import count_rows
from .._fitting.predictions import (
    RESPONSES,
    Response,
    call_in_batches,
    check_has_scores,
    threshold_outcomes,
)
from .._fitting.wrappers import layers, through_steps
from .._metrics import metric_named
from .._metrics.base import SCORES, CannotCount, Level
from .._metrics.composite import TRIVIAL
from .._metrics.counts import UNLABELLED, Counts, Predictions
from .._metrics.measurements import COPIES, Measurement, is_subgroup_family
from .._metrics.targets import Confusion
from .._typing import Label, Labels, Predictor, Rows, SubgroupsLike, Subject, Table

REMEDY = (
    " The model or the rows are not the certified ones, the rows are in another order, the model "
    "was refitted, or it is random at predict."
)
_OTHER_EXTRAS = (
    " The labels and predictions are the certified ones, so check that groups, subgroups and "
    "baseline, and any scores, are as they were given."
)


def check_model(name: str, model: object) -> None:
    """Refuse what cannot predict."""
    if isinstance(model, type) or not callable(getattr(model, "predict", None)):
        wanted = "a fitted model, or any object with a method predict(X) that returns labels"
        raise validation.invalid(name, model, wanted)


def _held_out(c: CertificateRecord, model: Predictor | None, n_given: int) -> Rows:
    """Find the certified rows among those given."""
    facts = provenance.facts_of(stored_fields(c).details)
    n_rows = facts.get("n_rows", c.n_samples if c.unit == "row" and c.classes else None)
    rows = None if n_given == n_rows else getattr(layers(model)[-1], "held_out_", None)
    if rows is None and n_rows in (None, n_given):
        return np.arange(n_given)
    if rows is not None and n_rows in (None, rows.size) and rows[-1] < n_given:
        return rows
    remedy = "Pass the same rows, in the same order."
    if stored_fields(c).evidence != NoSelection.kind:
        remedy = "Pass the hammer estimator with all rows of its fit, or only its rows held_out_."
    if "digest" not in facts:
        remedy = (
            "Like any of format version 1, it has no digest and no record of which rows were held "
            "out, so it cannot check more than counts. Pass those rows alone, or fit again."
        )
    raise ValueError(f"The certificate is about {n_rows} rows, but got {n_given}. {remedy}")


@dataclass
class _Recount:
    """The certified rows as they are predicted now, and the means to count each measurement."""

    certificate: CertificateRecord
    selection: Selection
    model: Predictor | None  # None where its predictions were given.
    X: Table
    seen: Predictions
    positions: dict[Any, int]  # Of the labels.
    subgroups: Subgroups | None

    @cached_property
    def _confusion(self) -> Confusion:
        draw = cast(ThresholdDraw, self.selection)
        positive = None if draw.target.abstains else self.positions.get(draw.positive, -1)
        return Confusion.of(*threshold_outcomes(self.model, self.X, self.seen, positive))

    def _class_of(self, each: Measurement) -> Subject:
        key = each.metric.name, each.family
        return next(x.on for x in self.certificate.claims if (x.risk, x.family) == key)

    def _count(self, each: Measurement) -> tuple[Sequence[Subject], Counts]:
        """Return the subjects that there are now, and their counts."""
        c = self.certificate
        if isinstance(self.selection, ThresholdDraw) and each in self.selection.own:
            return each.on, self._confusion.counts(each.metric)
        if each.family == COPIES:
            raise CannotCount(f"the claim on the {UNCOPIED}")
        settings = {"cost_matrix": getattr(layers(self.model)[-1], "cost_matrix", None)}
        settings |= stored_fields(c).details
        metric = each.metric.with_settings(settings, np.array(c.classes, dtype=object))
        if metric.takes_class and each.family != metric.family:
            label = self._class_of(each) if metric.per_class else settings.get(provenance.POSITIVE)
            if (position := self.positions.get(cast(Subject, label))) is None:
                raise CannotCount(f"the {metric.wording} of a class that it does not list")
        else:
            position = None
        metric = metric.given(position, self.subgroups.columns if self.subgroups else ())
        if "predicted" in metric.needs and UNLABELLED in self.seen.predicted[:1]:
            raise CannotCount("the claims on predicted labels, without y_pred=")
        if not is_subgroup_family(each.family):
            counts = metric.count_claimed(self.seen)
            if len(counts) != len(each.on):
                raise CannotCount(f"the {metric.wording} on {validation.brief(each.on[0])}")
            return each.on, metric.kept(counts, each.method)
        if self.subgroups is None:
            raise CannotCount("the subgroups, without subgroups=")
        parts = map(metric.count_claimed, self.seen.by_subgroup(self.subgroups.columns))
        return self.subgroups.names, metric.kept(Counts.join(list(parts)), each.method)

    def _spell(self, each: Measurement, on: Subject) -> str:
        both = each.metric.per_class and is_subgroup_family(each.family)
        side = each.metric.side if each.metric.side != metric_named(each.metric.name).side else None
        return spell_call(
            each.metric.name, *((self._class_of(each), on) if both else (on, None)), side
        )

    def differences(self, each: Measurement, slack: int) -> Iterator[str]:
        """Describe the counts that differ.

        An estimator's were counted in another process and batch than its digest, so their last
        bits may differ by `slack` rows. Only those of a target or of scores can be the smaller.
        """
        subjects, counts = self._count(each)
        if each.method == TRIVIAL and not each.counts.sizes.any():  # Nothing could be counted.
            return
        stored = _entries(each.on, each.counts, counts.extra)
        counted = _entries(subjects, counts, counts.extra)
        below = (
            slack if isinstance(self.selection, ThresholdDraw) or each.metric.needs_scores else 0
        )
        agree = True
        for on in stored | counted:
            (was, size_was), (now, size_now) = stored.get(on, (0, 0)), counted.get(on, (0, 0))
            excess = (was - now) / each.metric.max_loss
            near = -below <= excess <= slack or math.isclose(was, now, abs_tol=1e-6)
            if not near or abs(size_was - size_now) > slack:
                agree = False
                yield (
                    f"{self._spell(each, on)} rests on a loss of {was:.10g} in {size_was:,}, but "
                    f"the recount gives {now:.10g} in {size_now:,}"
                )
        if agree and each.counts.parts:
            places = {on: i for i, on in enumerate(subjects)}  # One with no row may be absent.
            padded = Counts.join([counts, Counts.zeros(1)])
            own = padded.take([places.get(on, -1) for on in each.on])
            yield from self._other_parts(each, own, slack)

    def _other_parts(self, each: Measurement, counts: Counts, slack: int) -> Iterator[str]:
        """Equal totals may hide other parts, such as a narrower histogram. Their bounds show it."""
        level, stored = Level(self.selection.log_level, each.method, log_thresholds=0), each.counts
        was, now = (each.metric.bound(x, level).upper for x in (stored, counts))
        room = each.metric.max_loss * (1e-6 + 2 * slack / np.maximum(stored.sizes, 1))
        for i in np.flatnonzero(was < now - room).tolist():
            yield f"{self._spell(each, each.on[i])} rests on other parts than the recount gives"


def _entries(
    on: Sequence[Subject], counts: Counts, extra: Iterable[str]
) -> dict[Subject, tuple[Any, int]]:
    """Return the total and the size of each subject, and of each of the named extra totals."""
    pairs = zip(counts.totals.tolist(), counts.sizes.tolist(), strict=True)
    return {name: (counts.extra.get(name, 0), counts.size) for name in extra} | dict(
        zip(on, pairs, strict=True)
    )


def _check_arguments(
    c: CertificateRecord, groups: object, subgroups: object, baseline: object
) -> None:
    """Refuse a certificate of no model, and arguments that do not go with this one."""
    if not (c.classes or is_target(c) or "digest" in provenance.facts_of(stored_fields(c).details)):
        raise ValueError(
            "This certificate was made from losses, not from a model's predictions, so it cannot "
            "check a model or rows. Call verify() with no arguments."
        )
    if (groups is None) == (c.unit == "group"):
        how = "Pass the same groups=..." if groups is None else "Leave groups out."
        raise ValueError(f"This certificate counts {c.unit}s. {how}")
    for name, given, was_given in (
        ("subgroups", subgroups, any(claim.subgroup is not None for claim in c.claims)),
        ("baseline", baseline, "baseline" in stored_fields(c).details),
    ):
        if given is not None and not was_given:
            raise ValueError(f"This certificate was made with no {name}. Leave that argument out.")


def _positions(c: CertificateRecord) -> dict[Label, int]:
    return {label: i for i, label in enumerate(c.classes)}


def _compare(again: _Recount, evidence: Evidence, *, has_extras: bool) -> None:
    """Raise unless the digest and the counts are the certified ones. Warn of all that is left."""
    c, positions, seen = again.certificate, again.positions, again.seen
    if c.classes and len(positions) > len(c.classes):
        unknown = validation.brief(list(positions)[len(c.classes) :])
        raise_if_any([f"it knows nothing of the labels {unknown}"], REMEDY)
    digest = provenance.facts_of(stored_fields(c).details).get("digest")
    wrong, unchecked = [], []
    unpredicted = replace(seen, predicted=np.full_like(seen.predicted, UNLABELLED))
    needs = {name for each in evidence.measurements for name in each.metric.needs}
    hashed = seen if "predicted" in needs else unpredicted
    matches = digest == provenance.digest(list(positions), hashed)
    if digest is None:
        unchecked.append(
            "that these are the very predictions and rows, or the description, since it has no "
            "digest, like any certificate of format version 1"
        )
    elif "predicted" in needs and UNLABELLED in seen.predicted[:1]:
        unchecked.append("its digest")
    elif not matches:
        wrong.append("the labels and predictions do not match its digest")
    exact = digest is None or isinstance(evidence.selection, NoSelection)
    for each in (each for each in evidence.measurements if each.metric.source is None):
        try:
            slack = 0 if exact or is_subgroup_family(each.family) else last_bits(seen.rows.size)
            if each.metric.needs_scores and again.model is not None:  # No digest holds their bits.
                slack = last_bits(seen.rows.size)
            wrong += again.differences(each, slack)
        except CannotCount as reason:
            unchecked.append(str(reason))
    remedy = (
        REMEDY if again.model is not None else " Pass the certified columns, in the same order."
    )
    raise_if_any(wrong[:4], _OTHER_EXTRAS if matches and has_extras else remedy)
    if unchecked:
        listed = "; nor ".join(dict.fromkeys(unchecked))
        validation.warn(f"The counts agree, but verify cannot check {listed}.")


def _positive(c: CertificateRecord, labels: Labels) -> tuple[Labels, int]:
    """Return the two sorted classes that scores are of, and the place of the positive one."""
    label = stored_fields(c).details[provenance.POSITIVE]
    classes = with_labels(labels, {label, *c.classes})
    return classes, list(map(as_label, classes.tolist())).index(cast(Label, label))


def verify_model(
    c: CertificateRecord,
    model: Predictor | None,
    X: Table | None,
    y: ArrayLike | None,
    groups: ArrayLike | None,
    subgroups: SubgroupsLike,
    baseline: object,
) -> None:
    """Raise unless the model does on these rows what was certified. Warn of all that is left."""
    compares = "baseline" in stored_fields(c).details
    if model is None or X is None or (y is None and not compares):
        raise ValueError(
            "verify needs all of model, X and y to count again, or y_true=... with y_pred=... or "
            "y_score=..., or no arguments."
        )
    check_model("model", model)
    _check_arguments(c, groups, subgroups, baseline)
    if baseline is not None:
        check_model("baseline", baseline)
    truth = read_truth(X, y, may_be_missing=compares)
    X, rows = indexable(X)[0], _held_out(c, model, n_rows := truth.codes.size)
    parts = Subgroups.check(subgroups, n_rows)
    units = None if groups is None else encode_groups(groups, n_rows)[rows]
    truth, positions = truth.take(rows), _positions(c)
    predicted = LabelColumn.of(call_in_batches(model.predict, X, rows))
    codes, extras = [each.numbered(positions) for each in (truth, predicted)], dict[str, Any]()
    if baseline is not None:
        theirs = LabelColumn.of(call_in_batches(cast(Predictor, baseline).predict, X, rows))
        extras["baseline_wrong"] = baseline_errs(truth, predicted, theirs)
    evidence = evidence_of(c)
    counted = (each.metric for each in evidence.measurements if each.counts.sizes.any())
    for name in {name for metric in counted for name in metric.needs & SCORES}:
        check_has_scores(model, (x.metric for x in evidence.measurements if name in x.metric.needs))
        classes, positive = _positive(c, np.union1d(truth.labels, predicted.labels))
        extras[name] = Response(RESPONSES[name], positive).of_rows(model, X, classes, rows)
    seen = Predictions(len(positions), rows, codes[0], codes[1], units, **extras)
    again = _Recount(c, evidence.selection, model, X, seen, positions, parts)
    _compare(again, evidence, has_extras=any(x is not None for x in (groups, subgroups, baseline)))


def verify_predictions(
    c: CertificateRecord,
    y_true: ArrayLike | None,
    y_pred: ArrayLike | None,
    y_score: ArrayLike | None,
    groups: ArrayLike | None,
    subgroups: SubgroupsLike,
    baseline: object,
) -> None:
    """Raise unless these columns give the certified counts. Warn of all that is left."""
    _check_arguments(c, groups, subgroups, baseline)
    columns = PredictionColumns.read(y_true, y_pred, y_score, baseline)
    rows, positions = _held_out(c, None, n_rows := columns.truth.codes.size), _positions(c)
    truth, predicted = (each.numbered(positions) for each in (columns.truth, columns.predicted))
    evidence, extras = evidence_of(c), dict[str, Any]()
    if columns.baseline is not None:
        extras["baseline_wrong"] = baseline_errs(columns.truth, columns.predicted, columns.baseline)
    if y_score is not None and any(each.metric.needs_scores for each in evidence.measurements):
        scores = read_score_column(y_score, *_positive(c, columns.truth.labels))
        extras |= dict.fromkeys(SCORES, scores)
    units = None if groups is None else encode_groups(groups, n_rows)
    seen = Predictions(len(positions), rows, truth, predicted, units, **extras)
    parts = Subgroups.check(subgroups, n_rows)
    again = _Recount(c, evidence.selection, None, rows, seen, positions, parts)
    _compare(
        again,
        evidence,
        has_extras=any(x is not None for x in (groups, subgroups, baseline, y_score)),
    )


def count_step(
    transfer: Transfer,
    source: str,
    truth: LabelColumn,
    old: LabelColumn,
    new: LabelColumn,
    *,
    drawn: bool = False,
) -> Step:
    """Count where two models differ, for each claim that this transfer carries."""
    numbers = {} if drawn else dict(transfer.classes)
    n_classes = len(numbers)
    before, after = old.numbered(numbers), new.numbered(numbers)
    n_known, labels = len(numbers), truth.numbered(numbers)
    labels[labels >= n_known] = UNLABELLED  # A label that neither has may be a placeholder.
    return Step.count(source, labels, before, after, n_classes, drawn=drawn)


def predict_column(model: Predictor, X: Table) -> LabelColumn:
    return LabelColumn.of(call_in_batches(model.predict, indexable(X)[0], np.arange(count_rows(X))))


def drawn_member(hammer: object) -> Predictor | None:
    """Return a refitted search as it was before the refit, or None for any other model."""
    if (member := getattr(hammer, "_member", None)) is None:
        return None
    twin: Any = copy.copy(hammer)
    twin.estimator_, twin.held_out_, twin._kernel_columns = member
    return twin


def verify_transfer(
    c: CertificateRecord,
    transfer: Transfer,
    model: Predictor | None,
    X: Table | None,
    y: ArrayLike | None,
    source: Any,  # noqa: ANN401
    unlabeled: Table | None,
) -> None:
    """Raise unless the model predicts these rows as it did. Count again what can be counted."""
    step, facts = transfer.steps[-1], provenance.facts_of(stored_fields(c).details)
    if model is None or X is None or (step.drawn and y is None):
        needed = "model, X and y" if step.drawn else "model and X"
        raise ValueError(f"verify needs the {needed} of this certificate, or no arguments.")
    if (source if step.drawn else unlabeled) is not None:
        raise ValueError("verify takes X_unlabeled for a refit, and baseline for another transfer.")
    check_model("model", model)
    truth, new = read_truth(X, y, may_be_missing=not step.drawn), predict_column(model, X)
    if facts.get("digest") != digest_of_columns(truth, new):
        raise_if_any(["the labels and predictions do not match its digest"], REMEDY)
    lacking = "without the source as baseline="
    if step.drawn:
        *outer, hammer = layers(model)
        source, lacking = drawn_member(hammer), "without the fitted search and X_unlabeled="
        if source is not None:
            verify_model(first_certificate(c), source, through_steps(outer, X), y, None, None, None)
        if source is None or unlabeled is None:
            source = None
        else:
            X = through_steps(outer, unlabeled)
            truth = read_truth(unlabeled, None, may_be_missing=True)
            new = predict_column(hammer, X)
    if source is None:
        validation.warn(
            f"The predictions agree, but verify cannot check where the models differ, {lacking}."
        )
        return
    check_model("baseline", source)
    again = count_step(
        transfer, step.source, truth, predict_column(source, X), new, drawn=step.drawn
    )
    if again != step:
        how = " rows, but now on ".join(f"{x.n_differ:,} of {x.n_rows:,}" for x in (step, again))
        raise_if_any([f"the models differed on {how}, or otherwise"], REMEDY)
